#include "fusegraph/bench/measure/difference.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/graph/ir/element.h"

namespace fusegraph::bench {
namespace {

// One element may be off by this many times the tolerance, of the largest element.
constexpr double kOutlierFactor = 4;

// Two roundings for 16 bits, whose sums are wider. For the rest, the drift of a long sum.
double ErrorOfOneSum(DType dtype) {
  switch (dtype) {
    case DType::kF8E5M2:
      return 0x1p-2;
    case DType::kF8E4M3:
      return 0x1p-3;
    case DType::kBF16:
      return 0x1p-7;
    case DType::kF16:
      return 0x1p-10;
    case DType::kF32:
      return 1e-4;
    case DType::kF64:
      return 1e-12;
    default:
      return 0;
  }
}

bool Reorders(const ir::Node& node) {
  const auto* reduce = node.As<ir::Reduce>();
  const bool picks = reduce != nullptr && (reduce->combiner == ir::ScalarOp::kMin ||
                                           reduce->combiner == ir::ScalarOp::kMax);
  return IsFloat(node.dtype) && !picks &&
         (node.is_contraction() || node.Is<ir::Reduce, ir::Scan>());
}

bool AllowsTf32(const ir::Node& node) {
  return std::visit(
      [](const auto& kind) {
        if constexpr (requires { kind.allow_tf32; }) return kind.allow_tf32;
        return false;
      },
      node.kind);
}

// `Array::operator[]`, made quick for the floats that large outputs hold.
class Elements {
 public:
  explicit Elements(const Array& array) : array_(array), bytes_(array.bytes().data()) {
    static const absl::NoDestructor f16(Decoded(DType::kF16));
    static const absl::NoDestructor bf16(Decoded(DType::kBF16));
    if (ir::IsHalf(array.dtype())) halves_ = (array.dtype() == DType::kF16 ? f16 : bf16)->data();
  }

  double operator[](int64_t i) const {
    if (halves_ != nullptr) return halves_[Read<uint16_t>(i)];
    return array_.dtype() == DType::kF32 ? Read<float>(i) : array_[i].ToDouble();
  }

 private:
  static std::vector<float> Decoded(DType dtype) {
    std::vector<float> values(1 << 16);
    for (size_t bits = 0; bits < values.size(); ++bits) {
      values[bits] = static_cast<float>(ir::DecodeFloat(dtype, bits));
    }
    return values;
  }

  template <typename T>
  T Read(int64_t i) const {
    T value;
    std::memcpy(&value, bytes_ + i * sizeof(T), sizeof(T));
    return value;
  }

  const Array& array_;
  const std::byte* bytes_;
  const float* halves_ = nullptr;
};

struct Errors {
  int64_t unequal = 0;  // In their bits, with all NaNs counting as equal.
  double largest = 0;
  double squares = 0;

  // Of the reference's finite elements.
  double largest_wanted = 0;
  double squares_wanted = 0;
};

Errors ErrorsOf(const Array& array, const Array& reference) {
  const int size = SizeOf(array.dtype());
  const std::byte* const got_bytes = array.bytes().data();
  const std::byte* const wanted_bytes = reference.bytes().data();
  const int64_t count = array.num_elements();
  Errors errors;
  if (count == 0 || std::memcmp(got_bytes, wanted_bytes, count * size) == 0) return errors;

  const Elements got_elements(array);
  const Elements wanted_elements(reference);
  for (int64_t i = 0; i < count; ++i) {
    const double got = got_elements[i];
    const double wanted = wanted_elements[i];
    if (std::isfinite(wanted)) {
      errors.largest_wanted = std::max(errors.largest_wanted, std::abs(wanted));
      errors.squares_wanted += wanted * wanted;
    }
    if (got == wanted) {  // As 0 and -0 are, and two close i64s.
      if (wanted != 0 && size < 8) continue;
      if (std::memcmp(got_bytes + i * size, wanted_bytes + i * size, size) != 0) ++errors.unequal;
    } else if (!std::isnan(got) || !std::isnan(wanted)) {
      const double error = std::isnan(got - wanted) ? std::numeric_limits<double>::infinity()
                                                    : std::abs(got - wanted);
      ++errors.unequal;
      errors.largest = std::max(errors.largest, error);
      errors.squares += error * error;
    }
  }
  return errors;
}

bool IsWithin(const Errors& errors, const Array& reference, double tolerance) {
  // A rounding can flip a comparison or an argmax, but only a rare one.
  if (tolerance == 0 || !IsFloat(reference.dtype())) {
    return static_cast<double>(errors.unequal) <=
           tolerance * static_cast<double>(reference.num_elements());
  }
  return errors.squares <= tolerance * tolerance * errors.squares_wanted &&
         errors.largest <= kOutlierFactor * tolerance * errors.largest_wanted;
}

}  // namespace

// Errors along a path add up as independent ones do, each as large as the coarsest rounding there.
std::vector<double> TolerancesOf(const Graph& graph) {
  struct Path {
    int sums = 0;
    double error = 0;
  };
  const ir::Dag& dag = ir::DagOf(graph);
  std::vector<Path> paths(dag.nodes.size());
  for (size_t id = 0; id < paths.size(); ++id) {
    const ir::Node& node = dag.nodes[id];
    auto& [sums, error] = paths[id];
    for (const ir::NodeId operand : node.operands) {
      sums = std::max(sums, paths[operand].sums);
      error = std::max(error, paths[operand].error);
      if (node.is_contraction()) error = std::max(error, ErrorOfOneSum(dag.nodes[operand].dtype));
    }
    if (Reorders(node)) ++sums;
    if (AllowsTf32(node)) error = std::max(error, ErrorOfOneSum(DType::kF16));
    if (sums > 0) error = std::max(error, ErrorOfOneSum(node.dtype));
  }
  std::vector<double> tolerances(dag.arguments.size());
  for (const auto& [argument, value] : dag.results) {
    tolerances[argument] = paths[value].error * std::sqrt(paths[value].sums);
  }
  return tolerances;
}

Reference::Reference(Graph graph, Outputs outputs)
    : graph_(std::move(graph)), outputs_(std::move(outputs)), tolerances_(TolerancesOf(graph_)) {}

Difference Reference::Compare(const Outputs& outputs) const {
  Difference difference;
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    const Errors errors = ErrorsOf(outputs[slot], outputs_[slot]);
    difference.largest = std::max(difference.largest, errors.largest);
    if (IsWithin(errors, outputs_[slot], tolerances_[slot])) continue;
    difference.agreement.Update(absl::InternalError(absl::StrCat(
        QuotedName(slot), " differs by up to ", errors.largest, " in ", errors.unequal, " of ",
        outputs[slot].num_elements(), " elements, which rounding does not explain")));
  }
  return difference;
}

absl::Status Reference::CheckTelling() const {
  for (size_t slot = 0; slot < outputs_.size(); ++slot) {
    const Elements elements(outputs_[slot]);
    const int64_t count = outputs_[slot].num_elements();
    int64_t nans = 0;
    while (nans < count && std::isnan(elements[nans])) ++nans;
    if (count == 0 || nans < count) continue;
    return absl::InvalidArgumentError(absl::StrCat("with these inputs all of ", QuotedName(slot),
                                                   " is NaN, so results cannot be compared"));
  }
  return absl::OkStatus();
}

std::string Reference::QuotedName(size_t slot) const {
  return absl::StrCat("'", absl::Utf8SafeCEscape(graph_.arguments()[slot].name), "'");
}

}  // namespace fusegraph::bench

#include "fusegraph/io/onnx/size_evaluator.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/scalar_math.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::onnx_import {
namespace {

using enum ir::ScalarOp;
using Element = SizeEvaluator::Element;
using Elements = SizeEvaluator::Elements;

constexpr int64_t kMostElements = 4 * ir::kMaxRank;

// Exporters scale sizes by halves and quarters.
constexpr int64_t kFinest = 1 << 10;

bool IsSmall(const ir::Node& node) {
  return node.symbolic == nullptr && ir::NumElements(node.dims) <= kMostElements;
}

std::optional<Fraction> AsFraction(const Element& element) {
  const auto* scalar = std::get_if<Scalar>(&element);
  if (scalar == nullptr) return std::get<Fraction>(element);
  if (scalar->is_integer()) return Fraction{scalar->ToInt64()};
  const double top = scalar->ToDouble() * kFinest;
  if (top != std::floor(top) || std::abs(top) > 0x1p40) return std::nullopt;
  const int64_t common = std::gcd(static_cast<int64_t>(top), kFinest);
  return Fraction{static_cast<int64_t>(top) / common, kFinest / common};
}

bool IsRounded(const Fraction& x) { return !std::has_single_bit(static_cast<uint64_t>(x.bottom)); }

Dim Truncated(const Dim& a, const Dim& b) { return Dim::Max(a, 0) / b - Dim::Max(-a, 0) / b; }

Dim Differs(const Dim& a, const Dim& b) { return ir::IsLess(a, b) + ir::IsLess(b, a); }

// Of floats only.
std::optional<Fraction> Divided(const Fraction& a, const Fraction& b) {
  const std::optional<int64_t> divisor = b.top.known();
  if (!divisor || *divisor < 1 || *divisor > kFinest * kFinest) return std::nullopt;
  return Fraction{a.top * b.bottom, a.bottom * *divisor};
}

std::optional<Fraction> Converted(const Fraction& x, DType dtype) {
  if (dtype == DType::kF32 || dtype == DType::kF64) return x;
  if (dtype == DType::kBool) return Fraction{Differs(x.top, 0)};
  if (dtype != DType::kI64 && dtype != DType::kI32) return std::nullopt;
  return Fraction{x.bottom == 1 ? x.top : Truncated(x.top, x.bottom)};
}

std::optional<Fraction> Unbounded(ir::ScalarOp op, DType dtype, absl::Span<const Fraction> in) {
  const Fraction& x = in.size() > 1 ? in.end()[-2] : in[0];
  const Fraction& y = in.back();
  if (op == kCast) return Converted(x, dtype);
  if (op == kFloor) return Fraction{x.top / x.bottom};
  if (op == kCeil) return Fraction{ir::CeilDiv(x.top, x.bottom)};
  if (IsRounded(x) || IsRounded(y) || x.bottom > kFinest || y.bottom > kFinest) return std::nullopt;

  const int64_t bottom = std::max(x.bottom, y.bottom);
  const Dim a = x.top * (bottom / x.bottom);
  const Dim b = y.top * (bottom / y.bottom);
  const bool divides = !IsFloat(dtype) && b.min() >= 0;
  switch (op) {
    case kNeg:
      return Fraction{-a, bottom};
    case kAbs:
      return Fraction{Dim::Max(a, -a), bottom};
    case kAdd:
      return Fraction{a + b, bottom};
    case kSub:
      return Fraction{a - b, bottom};
    case kMul:
      return Fraction{x.top * y.top, x.bottom * y.bottom};
    case kMin:
      return Fraction{Dim::Min(a, b), bottom};
    case kMax:
      return Fraction{Dim::Max(a, b), bottom};
    case kDiv:
      return divides ? Fraction{Truncated(a, b)} : IsFloat(dtype) ? Divided(x, y) : std::nullopt;
    case kRem:
      return divides ? std::optional(Fraction{Dim::Max(a, 0) % b - Dim::Max(-a, 0) % b})
                     : std::nullopt;
    case kEqual:
      return Fraction{1 - Differs(a, b)};
    case kNotEqual:
      return Fraction{Differs(a, b)};
    case kLess:
      return Fraction{ir::IsLess(a, b)};
    case kLessEqual:
      return Fraction{1 - ir::IsLess(b, a)};
    case kSelect:
      return Fraction{b + in[0].top * (a - b), bottom};
    default:
      break;
  }
  if (dtype != DType::kBool) return std::nullopt;
  if (op == kAnd) return Fraction{Dim::Min(a, b)};
  if (op == kOr) return Fraction{Dim::Max(a, b)};
  return op == kXor ? std::optional(Fraction{Differs(a, b)}) : std::nullopt;
}

std::optional<Element> Applied(const ir::Node& node, DType from,
                               absl::Span<const Element> operands) {
  const ir::ScalarOp op = node.As<ir::Map>()->op;
  const auto* choice = op == kSelect ? std::get_if<Scalar>(&operands.front()) : nullptr;
  if (choice != nullptr) return operands[choice->ToInt64() != 0 ? 1 : 2];
  std::vector<Scalar> scalars;
  for (const Element& operand : operands) {
    if (const auto* scalar = std::get_if<Scalar>(&operand)) scalars.push_back(*scalar);
  }
  if (scalars.size() == operands.size()) {
    const std::optional<Scalar> result = ir::Apply(op, from, scalars);
    return result ? std::optional<Element>(result->As(node.dtype)) : std::nullopt;
  }

  std::vector<Fraction> fractions;
  for (const Element& operand : operands) {
    const std::optional<Fraction> fraction = AsFraction(operand);
    if (!fraction) return std::nullopt;
    fractions.push_back(*fraction);
  }
  std::optional<Fraction> result = Unbounded(op, node.dtype, fractions);
  if (!result || !ir::DimAlgebra::IsDefined(result->top)) return std::nullopt;
  for (const Fraction& fraction : fractions) result->peak = Dim::Max(result->peak, fraction.peak);
  if (IsFloat(node.dtype))
    result->peak = Dim::Max(result->peak, Dim::Max(result->top, -result->top));
  if (result->top.known() && result->peak == 0) return Scalar(*result->top.known()).As(node.dtype);
  return *result;
}

std::optional<Elements> Mapped(const ir::Node& node, DType from,
                               absl::Span<const Elements> operands) {
  Elements results;
  for (size_t i = 0; i < operands[0].size(); ++i) {
    Elements at;
    for (const Elements& operand : operands) at.push_back(operand[i]);
    const std::optional<Element> result = Applied(node, from, at);
    if (!result) return std::nullopt;
    results.push_back(*result);
  }
  return results;
}

// Of a whole vector, as in the product of a shape.
std::optional<Elements> Folded(const ir::Node& node, const Elements& terms) {
  const ir::ScalarOp combiner = node.As<ir::Reduce>()->combiner;
  if (ir::NumElements(node.dims) != 1) return std::nullopt;
  std::optional<Element> total = ir::IdentityOf(combiner, node.dtype);
  for (size_t i = 0; i < terms.size() && total; ++i) {
    total = i == 0 ? terms[0]
                   : Applied({ir::Map{combiner}, node.dtype}, node.dtype, {*total, terms[i]});
  }
  return total ? std::optional(Elements{*total}) : std::nullopt;
}

// The node is run on the elements' places in a list of them all.
std::optional<Elements> Moved(const ir::Dag& dag, ir::Node node,
                              absl::Span<const Elements> operands) {
  Elements all;
  std::vector<Array> arrays;
  for (size_t i = 0; i < operands.size(); ++i) {
    std::vector<Scalar> numbers;
    for (const Element& element : operands[i]) {
      const bool is_index = i > 0 && node.Is<ir::Gather>();
      if (is_index && !std::holds_alternative<Scalar>(element)) return std::nullopt;
      numbers.push_back(is_index ? std::get<Scalar>(element) : Scalar(all.size()));
      all.push_back(element);
    }
    arrays.push_back(*Array::FromScalars(DType::kI64, dag.nodes[node.operands[i]].dims, numbers));
  }
  node.dtype = DType::kI64;
  const Array places = *ir::ComputeNode(node, arrays);
  Elements moved;
  for (int64_t i = 0; i < places.num_elements(); ++i) moved.push_back(all[places[i].ToInt64()]);
  return moved;
}

}  // namespace

const Elements* SizeEvaluator::Evaluate(const ir::Dag& dag, ir::NodeId id) {
  if (dag.sizes.empty()) return nullptr;
  for (; next_ <= id; ++next_) {
    if (std::optional<Elements> elements = Compute(dag, dag.nodes[next_]))
      values_[next_] = *std::move(elements);
  }
  const auto found = values_.find(id);
  return found != values_.end() ? &found->second : nullptr;
}

std::optional<Elements> SizeEvaluator::Compute(const ir::Dag& dag, const ir::Node& node) {
  if (const auto* size = node.As<ir::Size>()) return Elements{Fraction{dag.sizes[size->index]}};
  if (!IsSmall(node) ||
      std::ranges::none_of(node.operands, [&](ir::NodeId id) { return values_.contains(id); })) {
    return std::nullopt;
  }
  std::vector<Elements> operands;
  for (const ir::NodeId id : node.operands) {
    if (const auto found = values_.find(id); found != values_.end()) {
      operands.push_back(found->second);
      continue;
    }
    if (!IsSmall(dag.nodes[id]) || !constants_.IsKnown(dag, id)) return std::nullopt;
    const absl::StatusOr<Array> array = constants_.Evaluate(dag, id);
    if (!array.ok()) return std::nullopt;
    Elements& elements = operands.emplace_back();
    for (int64_t i = 0; i < array->num_elements(); ++i) elements.emplace_back((*array)[i]);
  }
  if (node.Is<ir::Map>()) return Mapped(node, dag.nodes[node.operands.back()].dtype, operands);
  if (node.Is<ir::Reduce>()) return Folded(node, operands[0]);
  if (node.Is<ir::Reshape, ir::View, ir::Concat, ir::Gather>()) return Moved(dag, node, operands);
  return std::nullopt;
}

SizeEvaluator::Partial SizeEvaluator::Trace(const ir::Dag& dag, ir::NodeId id, int64_t index,
                                            int depth) {
  constexpr int kDeepest = 256;
  const ir::Node& node = dag.nodes[id];
  const auto named = [&](const Partial& found) -> Partial {
    const auto* unknown = std::get_if<Unknown>(&found);
    const auto name = unknown != nullptr ? named_.find(*unknown) : named_.end();
    return name != named_.end() ? Element(Fraction{name->second}) : found;
  };
  const Unknown itself{id, index};
  if (const Elements* elements = Evaluate(dag, id)) return (*elements)[index];
  if (constants_.IsKnown(dag, id)) {
    if (const absl::StatusOr<Array> array = constants_.Evaluate(dag, id); array.ok())
      return (*array)[index];
  }
  if (const auto found = traced_.find(itself); found != traced_.end()) return named(found->second);
  const auto is_large = [&](ir::NodeId used) { return !IsSmall(dag.nodes[used]); };
  if (depth == kDeepest || is_large(id) || std::ranges::any_of(node.operands, is_large))
    return named(itself);
  if (node.Is<ir::Map>())
    return named(traced_.emplace(itself, TraceMap(dag, id, index, depth + 1)).first->second);
  if (!node.Is<ir::Reshape, ir::View, ir::Concat, ir::Gather>()) return named(itself);

  // Each operand's elements stand for their own places.
  std::vector<Elements> places;
  for (const ir::NodeId operand : node.operands) {
    const bool is_index = !places.empty() && node.Is<ir::Gather>();
    Elements& own = places.emplace_back();
    for (int64_t i = 0; i < ir::NumElements(dag.nodes[operand].dims); ++i) {
      const Partial place = is_index ? Trace(dag, operand, i, depth + 1)
                                     : Element(Scalar(operand * kMostElements + i));
      if (!std::holds_alternative<Element>(place)) return named(itself);
      own.push_back(std::get<Element>(place));
    }
  }
  const std::optional<Elements> moved = Moved(dag, node, places);
  if (!moved) return named(itself);
  const int64_t place = std::get<Scalar>((*moved)[index]).ToInt64();
  return named(traced_
                   .emplace(itself, Trace(dag, static_cast<ir::NodeId>(place / kMostElements),
                                          place % kMostElements, depth + 1))
                   .first->second);
}

SizeEvaluator::Partial SizeEvaluator::TraceMap(const ir::Dag& dag, ir::NodeId id, int64_t index,
                                               int depth) {
  const ir::Node& node = dag.nodes[id];
  const ir::ScalarOp op = node.As<ir::Map>()->op;
  const DType from = dag.nodes[node.operands.back()].dtype;
  std::vector<Partial> operands;
  Elements known;
  for (const ir::NodeId operand : node.operands) {
    const Partial& partial = operands.emplace_back(Trace(dag, operand, index, depth));
    if (const auto* element = std::get_if<Element>(&partial)) known.push_back(*element);
  }
  const Unknown itself{id, index};
  if (known.size() == operands.size()) {
    const std::optional<Element> result = Applied(node, from, known);
    return result ? Partial(*result) : itself;
  }
  const auto scalar_at = [&](size_t i) {
    return std::get_if<Scalar>(std::get_if<Element>(&operands[i]));
  };
  if (op == kSelect && scalar_at(0) != nullptr)
    return operands[scalar_at(0)->ToInt64() != 0 ? 1 : 2];
  if (node.dtype != DType::kI64 || (from != DType::kI64 && from != DType::kI32)) return itself;
  if (op == kCast) return operands[0];
  const size_t constant = op == kAdd && scalar_at(0) != nullptr ? 0 : 1;
  if ((op != kAdd && op != kSub) || scalar_at(constant) == nullptr ||
      std::abs(scalar_at(constant)->ToDouble()) > 0x1p40)
    return itself;
  Unknown shifted = std::get<Unknown>(operands[1 - constant]);
  shifted.offset += scalar_at(constant)->ToInt64() * (op == kAdd ? 1 : -1);
  return shifted;
}

}  // namespace fusegraph::onnx_import

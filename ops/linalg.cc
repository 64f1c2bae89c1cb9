#include "fusegraph/ops/linalg.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/types/span.h"
#include "fusegraph/graph/builder.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/control_flow.h"
#include "fusegraph/ops/indexing.h"
#include "fusegraph/ops/internal/contractions.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/matmul.h"
#include "fusegraph/ops/reductions.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {
namespace {

using compose::Part;
using ir::OpScope;

constexpr size_t kMostOperands = 64;

// A letter for each axis. Those of an ellipsis are the characters 1, 2, ... from its end.
using Labels = std::string;

struct Labelled {
  bool Has(char label) const { return labels.find(label) != Labels::npos; }
  int AxisOf(char label) const { return static_cast<int>(labels.find(label)); }

  Tensor tensor;
  Labels labels;
};

// An ellipsis stands for `rank` less the letters, or else for `dots` axes.
Labels Parse(OpScope& op, std::string_view term, std::optional<int> rank, int& dots) {
  const size_t at = term.find("...");
  Labels labels(term);
  if (at != Labels::npos) labels.erase(at, 3);
  if (!std::ranges::all_of(labels, absl::ascii_isalpha))
    op.Fail("a subscript must be a letter or one ellipsis");
  const int count = !rank ? dots : *rank - static_cast<int>(labels.size());
  if (rank && (count < 0 || (count > 0 && at == Labels::npos))) {
    op.Fail(absl::StrCat("an operand of rank ", *rank, " has ", labels.size(), " subscripts"));
  }
  if (at == Labels::npos || !op.ok()) return labels;
  dots = std::max(dots, count);
  for (int i = 1; i <= count; ++i) labels.insert(at, 1, static_cast<char>(i));
  return labels;
}

class Contractor {
 public:
  Contractor(OpScope& op, bool allow_tf32) : op_(op), allow_tf32_(allow_tf32) {}

  Tensor Run(const std::vector<Labelled>& factors, const Labels& output, DType dtype) && {
    for (const Labelled& factor : factors) NoteSizes(factor);
    if (!op_.ok()) return op_.Invalid();
    for (const Labelled& factor : factors) factors_.push_back(Diagonal(factor));
    output_ = output;
    while (factors_.size() > 1 && op_.ok()) ContractCheapestPair(dtype);
    const Labelled last = std::move(factors_.back());
    return Cast(Arranged(SummedTo(last, output), {output}, /*joins=*/false), dtype);
  }

 private:
  void NoteSizes(const Labelled& x) {
    for (size_t axis = 0; axis < x.labels.size(); ++axis) {
      const Dim dim = x.tensor.shape()[axis];
      Dim& size = sizes_.emplace(x.labels[axis], dim).first->second;
      if (size == 1) size = dim;
      RequireBroadcast(op_, {dim}, {size}, "the axes of one subscript differ in size");
      if (dim != 1 && dim.known()) size = dim;
    }
  }

  Shape ShapeOf(const Labels& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  // With each label once, and without the axes that are only broadcast.
  Labelled Diagonal(const Labelled& x) {
    const Shape shape = x.tensor.shape();
    ir::View view{.starts = Dims(shape.size())};
    Labels labels;
    std::vector<compose::Lookup> lookups;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const char label = x.labels[axis];
      if ((shape[axis] == 1 && sizes_.at(label) != 1) || labels.find(label) != Labels::npos)
        continue;
      labels += label;
      view.axes.push_back({static_cast<int>(axis)});
    }
    const auto rank = static_cast<int>(labels.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const auto place = static_cast<int>(labels.find(x.labels[axis]));
      if (shape[axis] == 1) {
        lookups.emplace_back(op_.Add(ir::Literal{0}, DType::kI32, {}));
      } else if (std::cmp_equal(view.axes[place].source, axis)) {
        lookups.emplace_back(place);
      } else {
        lookups.emplace_back(
            compose::Along(compose::Coordinates(op_, sizes_.at(labels[place])), place, rank));
      }
    }
    const bool repeats = std::set(x.labels.begin(), x.labels.end()).size() < x.labels.size();
    return {repeats ? compose::Take(op_, x.tensor, lookups, ShapeOf(labels))
                    : op_.Add(std::move(view), x.tensor.dtype(), ShapeOf(labels), {x.tensor}),
            labels};
  }

  static Labelled SummedTo(const Labelled& x, const Labels& needed) {
    Labelled sum;
    std::vector<int> axes;
    for (const char label : x.labels) {
      needed.find(label) != Labels::npos ? sum.labels.push_back(label)
                                         : axes.push_back(x.AxisOf(label));
    }
    sum.tensor =
        axes.empty()
            ? x.tensor
            : Sum(x.tensor, axes,
                  {.output_dtype = IsFloat(x.tensor.dtype()) ? x.tensor.dtype()
                                                             : ir::Widened(x.tensor.dtype())});
    return sum;
  }

  // In the order of `groups`. If it `joins`, each but the first becomes one axis.
  Tensor Arranged(const Labelled& x, absl::Span<const Labels> groups, bool joins) const {
    std::vector<int> order;
    Shape shape = ShapeOf(groups[0]);
    for (const Labels& group : groups) {
      for (const char label : group) order.push_back(x.AxisOf(label));
      if (&group != groups.begin()) shape.push_back(ShapeOf(group).num_elements());
    }
    const Tensor moved = Transpose(x.tensor, order);
    return joins ? Reshape(moved, shape) : moved;
  }

  // The labels that the output or any factor but these two has.
  Labels NeededBeyond(size_t a, size_t b) const {
    Labels needed = output_;
    for (size_t i = 0; i < factors_.size(); ++i)
      needed += i == a || i == b ? "" : factors_[i].labels;
    return needed;
  }

  double SizeOfProduct(size_t a, size_t b) const {
    const Labels needed = NeededBeyond(a, b);
    double size = 1;
    for (const auto& [label, dim] : sizes_) {
      const bool stays =
          (factors_[a].Has(label) || factors_[b].Has(label)) && needed.find(label) != Labels::npos;
      size *= stays ? ir::Real(dim.max()) : 1;
    }
    return size;
  }

  void ContractCheapestPair(DType dtype) {
    std::tuple<double, size_t, size_t> best(SizeOfProduct(0, 1), 0, 1);
    for (size_t j = 2; j < factors_.size(); ++j) {
      for (size_t i = 0; i < j; ++i) best = std::min(best, {SizeOfProduct(i, j), i, j});
    }
    const auto [size, i, j] = best;
    const Labels needed = NeededBeyond(i, j);
    Labelled a = SummedTo(factors_[i], needed + factors_[j].labels);
    Labelled b = SummedTo(factors_[j], needed + factors_[i].labels);
    if (a.tensor.dtype() != b.tensor.dtype()) {
      for (Labelled* x : {&a, &b}) x->tensor = Cast(x->tensor, ir::Widened(dtype));
    }
    Labels batch, rows, depth, columns;
    for (const char label : a.labels)
      (!b.Has(label) ? rows : needed.find(label) != Labels::npos ? batch : depth) += label;
    for (const char label : b.labels) columns += a.Has(label) ? Labels() : Labels(1, label);
    const MatmulOptions options{
        allow_tf32_, factors_.size() == 2 && IsFloat(dtype) ? std::optional(dtype) : std::nullopt};
    const Tensor product = Matmul(Arranged(a, {batch, rows, depth}, /*joins=*/true),
                                  Arranged(b, {batch, depth, columns}, /*joins=*/true), options);
    const Labels labels = batch + rows + columns;
    factors_[i] = {Reshape(product, ShapeOf(labels)), labels};
    factors_.erase(factors_.begin() + static_cast<ptrdiff_t>(j));
  }

  OpScope& op_;
  const bool allow_tf32_;
  std::map<char, Dim> sizes_;
  std::vector<Labelled> factors_;
  Labels output_;
};

}  // namespace

Tensor Einsum(std::string_view equation, absl::Span<const Tensor> operands,
              const MatmulOptions& options, SourceLocation where) {
  std::vector<Operand> located;
  for (const Tensor& operand : operands) located.emplace_back(operand, where);
  OpScope op("Einsum", located);
  if (operands.size() > kMostOperands) op.Fail("it takes 64 operands at most");
  if (!op.ok()) return op.Invalid();
  compose::RequireFactors(op, located);
  const DType dtype = compose::ContractionDType(op, operands[0].dtype(), options.output_dtype);
  const std::string text = absl::StrReplaceAll(equation, {{" ", ""}});
  const std::vector<std::string_view> sides = absl::StrSplit(text, absl::MaxSplits("->", 1));
  const std::vector<std::string_view> terms = absl::StrSplit(sides[0], ',');
  if (terms.size() != operands.size())
    return op.Fail(absl::StrCat("the equation has ", terms.size(), " operands"));

  int dots = 0;
  std::vector<Labelled> factors;
  std::map<char, int> uses;
  for (const Tensor& operand : operands) {
    factors.push_back({operand, Parse(op, terms[factors.size()], operand.rank(), dots)});
    for (const char label : factors.back().labels) ++uses[label];
  }
  std::string implied = "...";
  for (const auto& [label, count] : uses)
    implied += count == 1 && absl::ascii_isalpha(label) ? Labels(1, label) : Labels();
  const Labels output = Parse(op, sides.size() > 1 ? sides[1] : implied, std::nullopt, dots);
  for (const char label : output) {
    if (uses.erase(label) == 0)
      op.Fail("each subscript of the result must be an operand's, and come once");
  }
  return op.ok() ? Contractor(op, options.allow_tf32).Run(factors, output, dtype) : op.Invalid();
}

Tensor Det(const Operand& x) {
  OpScope op("Det", {x});
  const Tensor matrices = compose::RequireFloats(op, x, "the operand");
  const int rank = matrices.rank();
  if (rank < 2 || !op.RequireEqual(matrices.shape()[rank - 2], matrices.shape().back(),
                                   "the matrices must be square")) {
    return op.Fail("the operand must be [..., N, N]");
  }
  const Shape batch = Part(matrices.shape(), 0, rank - 2);
  const Dim size = matrices.shape().back();
  const DType wide = ir::Widened(matrices.dtype());
  const Tensor one = op.Add(ir::Literal{1.0}, wide, compose::Joined({batch, {1, 1}}));
  if (size == 0) return Cast(Reshape(one, batch), matrices.dtype());

  const Tensor rows = compose::Along(compose::Coordinates(op, size, DType::kI64), 0, 2);
  const auto eliminate = [&](const Tensor& k, const Tensors& carried) -> Iteration {
    const auto kth = [&](const Tensor& of, int axis) {
      return Gather(of, Reshape(k, {1}), axis, {.clamp = true});
    };
    const Tensor best = ArgMax(Where(GreaterEqual(rows, k), Abs(kth(carried[0], -1)), -1), {-2},
                               {.keep_dims = true});
    const Tensor pivot_row = GatherElements(
        carried[0], BroadcastTo(best, compose::Joined({batch, {1, size}})), -2, {.clamp = true});
    const Tensor pivot = kth(pivot_row, -1);
    // Row k is done with, so only the pivot's row need get its place.
    const Tensor swapped = Where(Equal(rows, best), kth(carried[0], -2), carried[0]);
    const Tensor factors = Where(Equal(pivot, 0), 0, kth(swapped, -1) / pivot);
    return {{swapped - factors * pivot_row, carried[1] * Where(Equal(best, k), pivot, -pivot)}};
  };
  GraphBuilder builder = *GraphBuilder::Of(matrices);
  const Tensor square = BroadcastTo(Cast(matrices, wide), compose::Joined({batch, {size, size}}));
  return Cast(Reshape(Loop(builder, {square, one}, eliminate, {.count = size}).carried[1], batch),
              matrices.dtype());
}

}  // namespace fusegraph

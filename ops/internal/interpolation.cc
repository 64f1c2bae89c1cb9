#include "fusegraph/ops/internal/interpolation.h"

#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "absl/types/span.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/logic.h"

namespace fusegraph::compose {
namespace {

// With room to add the taps' offsets.
Tensor AsIndex(const Tensor& whole) { return Cast(Clip(whole, -0x1p30, 0x1p30), DType::kI32); }

}  // namespace

Taps LinearTaps(const Tensor& at) {
  const Tensor below = Floor(at);
  const Tensor index = AsIndex(below);
  const Tensor fraction = at - below;
  return {{index, 1 - fraction}, {index + 1, fraction}};
}

Tensor CubicWeight(const Tensor& distance, double a) {
  const Tensor x = Abs(distance);
  const Tensor near = (x * (a + 2) - (a + 3)) * x * x + 1;
  const Tensor far = ((x * a - 5 * a) * x + 8 * a) * x - 4 * a;
  return Where(LessEqual(x, 1), near, Where(GreaterEqual(x, 2), 0, far));
}

Taps CubicTaps(const Tensor& at, double a) {
  const Tensor below = Floor(at);
  const Tensor index = AsIndex(below);
  Taps taps;
  for (int offset = -1; offset <= 2; ++offset)
    taps.push_back({index + offset, CubicWeight(at - below - offset, a)});
  return taps;
}

Taps WithinAxis(ir::OpScope& op, Taps taps, const Dim& size) {
  for (Tap& tap : taps) {
    tap.is_inside = LogicalAnd(GreaterEqual(tap.index, 0),
                               Less(tap.index, SizeOperand(op, size, tap.index.dtype())));
  }
  return taps;
}

std::vector<Tensor> WeightedTaps(ir::OpScope& op, const Tensor& x, absl::Span<const Sampling> axes,
                                 const Shape& shape, DType dtype) {
  struct Corner {
    std::vector<Lookup> lookups;
    std::optional<Tensor> weight;
    std::optional<Tensor> is_inside;
  };
  std::vector<Corner> corners(1);
  for (const Sampling& axis : axes) {
    for (Corner& corner : std::exchange(corners, {})) {
      if (const int* followed = std::get_if<int>(&axis)) {
        corners.emplace_back(std::move(corner)).lookups.emplace_back(*followed);
        continue;
      }
      for (const auto& [index, weight, is_inside] : std::get<Taps>(axis)) {
        Corner& next = corners.emplace_back(corner);
        next.lookups.emplace_back(index);
        if (weight) next.weight = next.weight ? *next.weight * *weight : *weight;
        if (is_inside)
          next.is_inside = next.is_inside ? LogicalAnd(*next.is_inside, *is_inside) : *is_inside;
      }
    }
  }
  std::vector<Tensor> terms;
  for (const auto& [lookups, weight, is_inside] : corners) {
    Tensor term = Cast(Take(op, x, lookups, shape), dtype);
    if (weight) term = term * *weight;
    terms.push_back(is_inside ? AddMap(op, ir::ScalarOp::kSelect, {*is_inside, term, 0}) : term);
  }
  return terms;
}

Tensor Interpolate(ir::OpScope& op, const Tensor& x, absl::Span<const Sampling> axes,
                   const Shape& shape, DType dtype) {
  const std::vector<Tensor> terms = WeightedTaps(op, x, axes, shape, dtype);
  Tensor sum = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) sum = sum + terms[i];
  return sum;
}

}  // namespace fusegraph::compose

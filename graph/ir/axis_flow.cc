#include "fusegraph/graph/ir/axis_flow.h"

#include <algorithm>
#include <variant>

namespace fusegraph::ir {

std::optional<int> SourceAxis(const Node& node, int axis, int i, const Node& operand) {
  using Source = std::optional<int>;
  const int rank = static_cast<int>(node.dims.size());
  const auto unless = [&](bool mixes) { return mixes ? Source() : axis; };
  return std::visit(
      Overloaded{
          [&](const View& view) -> Source {
            const auto [source, step] = view.axes[axis];
            if (source == View::kNoSource) return kNoAxis;
            const bool is_whole = step == 1 &&
                                  std::ranges::count(view.axes, source, &View::Axis::source) == 1 &&
                                  operand.shape()[source] == node.shape()[axis];
            return is_whole ? source : Source();
          },
          [&](const Gather& gather) -> Source {
            if (i > 0) return axis;
            const auto source = std::ranges::find(gather.from, axis);
            if (source == gather.from.end()) return kNoAxis;
            return static_cast<int>(source - gather.from.begin());
          },
          [&](const Update&) -> Source {
            if (i < 2) return axis;
            if (i - 2 == axis) {
              const auto* literal = operand.As<Literal>();
              return literal != nullptr && literal->value.ToDouble() == 0 ? kNoAxis : Source();
            }
            return operand.dims.empty() || axis != 0 ? kNoAxis : 0;
          },
          [&](const Concat& concat) { return unless(axis == concat.axis); },
          [&](const Scan& scan) { return unless(axis == scan.axis); },
          [&](const Sort&) { return unless(axis != 0); },
          [&](const Scatter&) { return unless(axis != 0); },
          [&](const Matmul&) -> Source {
            if (i == 2) return axis == rank - 1 ? 0 : kNoAxis;
            return axis < rank - 2 || axis == rank - 2 + i ? axis : kNoAxis;
          },
          [&](const Conv&) -> Source { return axis != 0 ? Source()
                                              : i == 0  ? 0
                                                        : kNoAxis; },
          [&](const Attention&) { return unless(axis != 0); },
          [&](const auto&) { return unless(!node.Is<Map, BoundsCheck, Reduce, Carried>()); }},
      node.kind);
}

}  // namespace fusegraph::ir

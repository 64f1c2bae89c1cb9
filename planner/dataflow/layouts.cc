#include "fusegraph/planner/dataflow/layouts.h"

#include <algorithm>

#include "fusegraph/planner/program/strides.h"

namespace fusegraph::planner {
namespace {

using ir::Node;

// Whether `reshape` only joins an axis of `operand` with the next one, which is a broadcast.
bool RepeatsAlong(const Node& reshape, const Node& operand, int axis) {
  const auto* view = operand.As<ir::View>();
  if (view == nullptr || axis + 1 >= std::ssize(operand.dims)) return false;
  Dims joined = operand.dims;
  joined[axis] *= joined[axis + 1];
  joined.erase(joined.begin() + axis + 1);
  return view->axes[axis + 1].source == ir::View::kNoSource && reshape.dims == joined;
}

// Which axis of `node` is axis `channels` of its operand.
int Followed(const Node& node, const Node& operand, int channels) {
  if (const auto* view = node.As<ir::View>()) {
    // A convolution's windows step through the channels by groups, and then within one.
    const bool is_split = std::ranges::count(view->axes, channels, &ir::View::Axis::source) > 1;
    const auto found = std::ranges::find_if(view->axes, [&](const ir::View::Axis& axis) {
      return axis.source == channels && (axis.step == 1 || is_split);
    });
    return found == view->axes.end() ? kRowMajor : static_cast<int>(found - view->axes.begin());
  }
  if (node.Is<ir::Reshape>()) {
    const auto through_channels = [&](const Node& tensor) {
      return absl::MakeSpan(tensor.dims).subspan(0, channels + 1);
    };
    const bool keeps_channels = through_channels(node) == through_channels(operand) ||
                                RepeatsAlong(node, operand, channels);
    return keeps_channels ? channels : kRowMajor;
  }
  if (const auto* gather = node.As<ir::Gather>()) {
    return operand.dims.size() == gather->from.size() ? gather->from[channels] : kRowMajor;
  }
  return node.Is<ir::Map, ir::Concat, ir::Update, ir::Reduce, ir::Scan>() ? channels : kRowMajor;
}

// Pixels that are no whole vectors are slower to work on than planes.
bool IsChannelsLastImage(const Argument& argument) {
  const Dims& dims = argument.dims;
  return dims.size() >= 4 && dims[1] * SizeOf(argument.dtype) % kVectorBytes == 0 &&
         argument.strides == DenseStrides(dims, 1);
}

}  // namespace

void SpreadChannelsLast(Dataflow& flow, absl::Span<const Argument> arguments) {
  static_assert(ir::Gather::kIndexed == kRowMajor);
  for (NodeId id = 0; id < flow.size(); ++id) {
    const Node& node = flow.nodes[id];
    int& inner_axis = flow.facts[id].inner_axis;
    const auto* input = node.As<ir::Input>();
    if (node.Is<ir::Conv>() ||
        (input != nullptr && IsChannelsLastImage(arguments[input->argument]))) {
      inner_axis = 1;
    }
    for (const NodeId operand : node.operands) {
      const int channels = flow.facts[operand].inner_axis;
      if (inner_axis == kRowMajor && channels != kRowMajor) {
        inner_axis = Followed(node, flow.nodes[operand], channels);
      }
    }
  }
}

}  // namespace fusegraph::planner

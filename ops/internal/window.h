#ifndef FUSEGRAPH_OPS_INTERNAL_WINDOW_H_
#define FUSEGRAPH_OPS_INTERNAL_WINDOW_H_

// The geometry that convolution and pooling share.

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/ops/convolution.h"

namespace fusegraph::compose {

inline constexpr int kFirstSpatialAxis = 2;

// How a window slides along one spatial axis of `size` elements.
struct Slide {
  // How many elements lie from the first window's first tap to the last window's last.
  Dim reach() const { return outputs == 0 ? 0 : (outputs - 1) * stride + span(); }
  int64_t span() const { return (taps - 1) * dilation + 1; }

  Dim size;
  int64_t taps;
  int64_t stride;
  int64_t dilation;
  Padding padding;
  Dim outputs = 0;
};

// `list`, of `name`, with an entry for each of `axes` spatial axes.
template <typename List>
List PerAxis(ir::OpScope& op, std::string_view name, const List& list, size_t axes,
             typename List::value_type by_default) {
  if (list.size() == axes) return list;
  if (list.size() > 1) {
    op.Fail(absl::StrCat("there are ", list.size(), " ", name, " for ", axes, " spatial axes"));
  }
  return List(axes, list.empty() ? by_default : list.front());
}

// One slide for each spatial axis of `shape`, or an error in `op`. Strides are 1 by default.
std::vector<Slide> ResolveWindow(ir::OpScope& op, const Shape& shape, const Dims& taps,
                                 const PoolOptions& options);

}  // namespace fusegraph::compose

#endif  // FUSEGRAPH_OPS_INTERNAL_WINDOW_H_

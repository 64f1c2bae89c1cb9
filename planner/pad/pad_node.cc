#include "fusegraph/planner/pad/pad_node.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <variant>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::planner {
namespace {

using enum ir::ScalarOp;
using ir::NodeId;

// The layout that the fewest elements must move for.
Padded::Axis CommonAxis(absl::Span<const Padded> values, size_t axis) {
  const auto weight = [&](const Padded& value) {
    return std::pair(!value.axes[axis].is_uniform, value.axes[axis].layout.digits().size());
  };
  return std::ranges::max_element(values, {}, weight)->axes[axis];
}

class NodePadder {
 public:
  NodePadder(const ir::Dag& source, const ir::Node& node, NarrowShape narrow, PaddedNodes& done,
             PaddedWriter& out)
      : source_(source),
        node_(node),
        narrow_(narrow),
        done_(done),
        out_(out),
        shape_(narrow(node.shape())),
        numbers_(node.symbolic != nullptr ? narrow(node.symbolic->numbers) : Shape()) {
    for (const NodeId operand : node.operands) operands_.push_back(done.values[operand]);
  }

  absl::Status Run() && {
    out_.WorkFor(node_.op);
    const Dims dims = Plain().dims();
    ABSL_RETURN_IF_ERROR(ir::CheckInnerShape(node_.dtype, dims))
        << "that is in a " << source_.ops[node_.op].type << ", at the top of its bucket";
    Padded value = ir::NumElements(dims) == 0
                       ? Pad(ir::Literal{Scalar().As(node_.dtype)})
                       : std::visit([&](const auto& kind) { return Pad(kind); }, node_.kind);
    for (int axis = 0; axis < std::ssize(shape_); ++axis) {
      if (shape_[axis].known()) value = out_.Conform(value, axis, AxisLayout::Plain(shape_[axis]));
    }
    done_.values.push_back(std::move(value));
    return absl::OkStatus();
  }

 private:
  // The node, on its present operands, with the axes of `result`.
  Padded Emit(ir::Node::Kind kind, Padded result) {
    std::vector<NodeId> operands;
    operands.reserve(operands_.size());
    for (const Padded& operand : operands_) operands.push_back(operand.node);
    result.node = out_.Add(std::move(kind), node_.dtype, result.dims(), operands);
    return result;
  }

  Padded Plain() const { return WithLayouts(PlainLayouts(shape_)); }

  void Conform(size_t operand, int axis, const AxisLayout& layout) {
    operands_[operand] = out_.Conform(std::move(operands_[operand]), axis, layout);
  }

  void Conform(size_t operand, const Layouts& layouts) {
    operands_[operand] = out_.Conform(std::move(operands_[operand]), layouts);
  }

  void MakePlain(size_t operand, int axis) {
    const AxisLayout layout = operands_[operand].axes[axis].layout;
    if (!layout.is_plain()) Conform(operand, axis, AxisLayout::Plain(layout.extent()));
  }

  Shape ShapeOf(size_t operand) { return narrow_(source_.nodes[node_.operands[operand]].shape()); }

  // Attention is found more easily if its softmax and its sums only say how long they are.
  int LengthOf(const AxisLayout& layout) {
    const bool suits = layout.is_plain() && !layout.is_whole() && layout.extent().min() > 0 &&
                       !out_.HasDataDim(layout.extent());
    return suits ? out_.IndexOf(layout.extent()) : ir::kWholeAxis;
  }

  // Constants and the generator have no padding.
  Padded Pad(const auto& kind) { return Emit(kind, Plain()); }

  // The results of a call must have the same operands.
  Padded Pad(const ir::Opaque& opaque) {
    const auto [found, is_new] = done_.operands_of_calls.try_emplace(opaque.call.get());
    for (size_t i = 0; is_new && i < operands_.size(); ++i) Conform(i, PlainLayouts(ShapeOf(i)));
    if (is_new) found->second = operands_;
    operands_ = found->second;
    return Emit(WithNumbers(opaque), Plain());
  }

  // Padding comes after every true key, and so does not pass an equal one.
  Padded Pad(const ir::Sort& sort) {
    MakePlain(0, 1);
    Padded& keys = operands_[0] =
        out_.Mask(operands_[0], {1}, ir::IdentityOf(kMin, out_[operands_[0].node].dtype));
    const int64_t kept = std::min(shape_[1].max(), keys.axes[1].layout.padded());
    return Emit(sort, WithLayouts({keys.axes[0].layout, AxisLayout::Plain(shape_[1], kept)}));
  }

  Padded Pad(const ir::Scatter& scatter) {
    const Padded result = Plain();
    const Layouts layouts = result.layouts();
    const AxisLayout updates = CommonAxis(absl::MakeSpan(operands_).first(2), 1).layout;
    Conform(0, {layouts[0], updates});
    Conform(1, {layouts[0], updates, layouts[2]});
    if (operands_.size() > 2) Conform(2, layouts);
    operands_[0] = out_.Mask(operands_[0], {0, 1}, -1);
    return Emit(scatter, result);
  }

  // Both branches give the padded dims of the `Outcome`s, whatever their true ones.
  Padded Pad(const ir::If& choice) {
    const size_t count = operands_.size() / 2;
    for (size_t i = 1; i <= count; ++i) {
      Dims dims = WithLayouts(PlainLayouts(ShapeOf(i))).dims();
      const Shape other = ShapeOf(i + count);
      for (size_t axis = 0; axis < dims.size(); ++axis)
        dims[axis] = std::max(dims[axis], other[axis].max());
      Fit(i, dims);
      Fit(i + count, dims);
    }
    return Emit(choice, {});
  }

  Padded Pad(const ir::Carried& carried) {
    const Padded result = Plain();
    Fit(0, result.dims());
    return Emit(carried, result);
  }

  Padded Pad(const ir::While& loop) {
    const size_t count = operands_.size() / 2;
    for (size_t i = 0; i < count; ++i) Fit(i + count, operands_[i].dims());
    return Emit(loop, {});
  }

  Padded Pad(const ir::Outcome& outcome) {
    const ir::Node& construct = out_[operands_[0].node];
    const Dims dims = out_[construct.operands[construct.Is<ir::If>() + outcome.index]].dims;
    Layouts layouts;
    for (size_t axis = 0; axis < dims.size(); ++axis)
      layouts.push_back(AxisLayout::Plain(shape_[axis], dims[axis]));
    return Emit(outcome, WithLayouts(layouts));
  }

  // Puts an operand's true elements first along each axis, which it pads to `dims`.
  void Fit(size_t operand, const Dims& dims) {
    Padded& x = operands_[operand];
    for (int axis = 0; axis < std::ssize(dims); ++axis) {
      MakePlain(operand, axis);
      x.node = out_.Window(x.node, axis, 0, dims[axis]);
      x.axes[axis] = {AxisLayout::Plain(dims[axis])};
    }
  }

  Padded Pad(const ir::Literal& literal) {
    operands_.clear();
    return Emit(literal, WithLayouts(PlainLayouts(shape_), /*is_uniform=*/true));
  }

  Padded Pad(const ir::Size& size) {
    return {out_.SizeOf(narrow_({source_.sizes[size.index]})[0])};
  }

  Padded Pad(const ir::Iota& iota) {
    Padded result = WithLayouts(PlainLayouts(shape_), /*is_uniform=*/true);
    result.axes[iota.axis].is_uniform = false;
    return Emit(iota, result);
  }

  // From a node whose first rows are the true ones, and whose others are not to be read.
  Padded FromDense(const ir::Node::Kind& kind) {
    if (shape_.known()) return Emit(kind, Plain());
    Padded result = Plain();
    const Rows rows(result.layouts());
    const NodeId dense = Emit(kind, WithLayouts(PlainLayouts(rows.dims()))).node;
    result.node = out_.Reshape(out_.Take(dense, 0, out_.TruePositions(rows.layout)), result.dims());
    return result;
  }

  Padded Pad(const ir::Input& input) { return FromDense(input); }

  Padded Pad(const ir::Philox& philox) { return FromDense(philox); }

  Padded Pad(const ir::Map& map) {
    Padded result;
    for (size_t axis = 0; axis < shape_.size(); ++axis)
      result.axes.push_back(CommonAxis(operands_, axis));
    for (size_t i = 0; i < operands_.size(); ++i) Conform(i, result.layouts());
    return Emit(map, result);
  }

  Padded Pad(const ir::Reshape& reshape) {
    Padded& x = operands_[0];
    if (ShapeOf(0) == shape_) return Emit(reshape, x);
    const bool is_uniform =
        absl::c_all_of(x.axes, [](const Padded::Axis& axis) { return axis.is_uniform; });
    const AxisLayout flat = AxisLayout::Joined(x.layouts());
    const std::optional<Regrouping> view = Regroup(flat, shape_);
    const Padded result = WithLayouts(view ? view->axes : PlainLayouts(shape_), is_uniform);
    if (!view) {
      x = {out_.Reshape(x.node, {flat.padded()}), {{flat, is_uniform}}};
      Conform(0, 0, AxisLayout::Joined(result.layouts()));
    } else if (ir::NumElements(result.dims()) < flat.padded()) {
      Dims digits;
      for (const Digit& digit : flat.digits()) digits.push_back(digit.padded);
      x.node = out_.Reshape(x.node, digits);
      for (int i = 0; i < std::ssize(digits); ++i)
        x.node = out_.Window(x.node, i, 0, view->kept[i]);
    }
    return Emit(reshape, result);
  }

  Padded Pad(ir::View view) {
    const Shape from = ShapeOf(0);
    const Shape starts = numbers_.empty() ? Shape(view.starts) : numbers_;
    view.starts.assign(from.size(), 0);
    Padded result = WithLayouts(PlainLayouts(shape_), /*is_uniform=*/true);
    for (int source = 0; source < std::ssize(from); ++source) {
      std::vector<size_t> users;
      for (size_t axis = 0; axis < view.axes.size(); ++axis) {
        if (view.axes[axis].source == source) users.push_back(axis);
      }
      if (users.size() == 1 && view.axes[users[0]].step == 1 && starts[source] == 0 &&
          shape_[users[0]] == from[source]) {
        result.axes[users[0]] = operands_[0].axes[source];
        continue;
      }
      MakePlain(0, source);
      // How far the view goes either way from its start.
      int64_t below = 0;
      int64_t above = 0;
      for (const size_t axis : users) {
        const int64_t step = view.axes[axis].step;
        (step < 0 ? below : above) += std::abs(step) * (result.axes[axis].layout.padded() - 1);
        result.axes[axis].is_uniform = false;
      }
      Padded& x = operands_[0];
      const std::optional<int64_t> start = starts[source].known();
      if (start >= below && *start + above < x.axes[source].layout.padded()) {
        view.starts[source] = *start;
      } else {
        x.node = out_.Window(x.node, source, starts[source] - below, below + above + 1);
        x.axes[source] = {AxisLayout::Plain(below + above + 1)};
        view.starts[source] = below;
      }
    }
    return Emit(std::move(view), result);
  }

  Padded Pad(const ir::Concat& concat) {
    const int joined = concat.axis;
    Padded result;
    for (int axis = 0; axis < std::ssize(shape_); ++axis)
      result.axes.push_back({CommonAxis(operands_, axis).layout});
    // Each piece's padding is a gap, unless nothing follows or it can hold what does.
    std::vector<std::pair<Dim, Dim>>
        gaps;  // Where each begins among the true elements, and its size.
    Dim end = 0;
    int64_t padded = 0;
    for (size_t i = 0; i < operands_.size(); ++i) {
      MakePlain(i, joined);
      Layouts layouts = result.layouts();
      const AxisLayout own = layouts[joined] = operands_[i].axes[joined].layout;
      Conform(i, layouts);
      end = end + own.extent();
      padded += own.padded();
      if (own.is_whole() || i + 1 == operands_.size()) continue;
      const auto* fill = out_[operands_.back().node].As<ir::Literal>();
      if (fill != nullptr && i + 2 == operands_.size()) {
        operands_[i] = out_.Mask(operands_[i], {joined}, fill->value);
      } else {
        gaps.emplace_back(end, own.padded() - own.extent());
      }
    }
    result.axes[joined].layout = AxisLayout::Plain(shape_[joined], padded);
    result = Emit(concat, result);
    if (gaps.empty()) return result;

    const NodeId at = out_.Coordinates(padded);
    NodeId index = at;
    for (const auto& [start, size] : gaps) {
      const NodeId is_before = out_.Map(kLess, {at, out_.Fill(at, start)});
      index = out_.Map(kSelect, {is_before, index, out_.Map(kAdd, {index, out_.Fill(at, size)})});
    }
    result.node = out_.Take(result.node, joined, index);
    return result;
  }

  Padded Pad(const ir::Gather& gather) {
    const Shape from = ShapeOf(0);
    Padded result;
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      result.axes.push_back({CommonAxis(absl::MakeSpan(operands_).subspan(1), axis).layout});
    }
    for (int source = 0; source < std::ssize(from); ++source) {
      const int axis = gather.from[source];
      if (axis == ir::Gather::kIndexed || shape_[axis] != from[source]) MakePlain(0, source);
      if (axis == ir::Gather::kIndexed) continue;
      Padded& x = operands_[0];
      if (shape_[axis] != from[source]) {
        x.node = out_.Window(x.node, source, 0, shape_[axis].max());
        x.axes[source] = {AxisLayout::Plain(shape_[axis])};
      }
      result.axes[axis].layout = x.axes[source].layout;
    }
    // At sizes with no index the source may be empty.
    if (ir::NumElements(operands_[0].dims()) == 0)
      return Pad(ir::Literal{Scalar().As(node_.dtype)});
    for (size_t source = 0, i = 1; source < from.size(); ++source) {
      if (gather.from[source] != ir::Gather::kIndexed) continue;
      Conform(i, result.layouts());
      NodeId& index = operands_[i++].node;
      if (operands_[0].axes[source].layout.is_whole()) continue;
      index = out_.Cast(index, DType::kI64);
      index = out_.Map(kMin, {index, out_.Fill(index, from[source] - 1)});
    }
    return Emit(gather, result);
  }

  Padded Pad(const ir::Update& update) {
    const Padded result = Plain();
    const Dims dims = result.dims();
    const Shape shape = ShapeOf(1);
    Layouts layouts;
    std::vector<int> overhanging;
    const bool is_scattered = !shape.empty() && !operands_[2].axes.empty();
    if (is_scattered) layouts.push_back(AxisLayout::Plain(shape[0]));
    for (int axis = is_scattered; axis < std::ssize(shape); ++axis) {
      layouts.push_back(
          AxisLayout::Plain(shape[axis], std::clamp<int64_t>(shape[axis].max(), 0, dims[axis])));
      if (shape[axis] != shape_[axis] && !layouts.back().is_whole()) overhanging.push_back(axis);
    }
    Conform(0, result.layouts());
    Conform(1, layouts);
    for (size_t i = 2; i < operands_.size(); ++i) {
      if (!operands_[i].axes.empty()) Conform(i, 0, layouts[0]);
    }
    if (is_scattered) {
      operands_[2] = out_.Mask(operands_[2], {0}, dims[0]);  // Padding lands nowhere.
    }
    if (!overhanging.empty() && ir::NumElements(operands_[1].dims()) > 0) {
      operands_[1] = out_.Blend(operands_[1], overhanging, UnderPatch());
    }
    return Emit(update, result);
  }

  // What the present update's base has where its patch goes.
  NodeId UnderPatch() {
    const Dims dims = operands_[1].dims();
    ir::Gather gather;
    std::vector<NodeId> operands = {operands_[0].node};
    for (int axis = 0; axis < std::ssize(dims); ++axis) {
      const NodeId start = operands_[2 + axis].node;
      const bool stays = out_[start].kind == ir::Node::Kind(ir::Literal{0});
      gather.from.push_back(stays ? axis : ir::Gather::kIndexed);
      if (stays) continue;
      const NodeId first = out_.Spread(out_.Cast(start, DType::kI64), dims);
      operands.push_back(out_.Map(kAdd, {first, out_.Add(ir::Iota{axis}, DType::kI64, dims)}));
    }
    if (operands.size() > 1) return out_.Add(std::move(gather), node_.dtype, dims, operands);
    NodeId corner = operands[0];
    for (int axis = 0; axis < std::ssize(dims); ++axis)
      corner = out_.Window(corner, axis, 0, dims[axis]);
    return corner;
  }

  Padded Pad(ir::BoundsCheck check) {
    std::vector<int> axes(shape_.size());
    std::iota(axes.begin(), axes.end(), 0);
    Padded indices = operands_[0] = out_.Mask(operands_[0], axes, 0);
    if (numbers_.known()) return Emit(WithNumbers(std::move(check)), indices);

    // It is given only the indices that are out of range, and 0 for the others.
    check.range = absl::StrCat(numbers_[0], " to ", numbers_[1]);
    check.min = check.max = 0;
    const NodeId wide = out_.Cast(indices.node, DType::kI64);
    const NodeId is_bad = out_.Map(kOr, {out_.Map(kLess, {wide, out_.Fill(wide, numbers_[0])}),
                                         out_.Map(kLess, {out_.Fill(wide, numbers_[1]), wide})});
    operands_[0].node = out_.Map(kSelect, {is_bad, indices.node, out_.Fill(indices.node, 0)});
    indices.node = out_.Map(kSelect, {is_bad, Emit(std::move(check), indices).node, indices.node});
    return indices;
  }

  ir::Node::Kind WithNumbers(ir::Node::Kind kind) const {
    ir::Node node{std::move(kind)};
    node.SetNumbers(*numbers_.known());
    return std::move(node.kind);
  }

  Padded Pad(ir::Reduce reduce) {
    Padded& x = operands_[0];
    if (reduce.axes.size() == 1) reduce.length = LengthOf(x.axes[reduce.axes[0]].layout);
    if (reduce.length == ir::kWholeAxis) {
      x = out_.Mask(x, reduce.axes, ir::IdentityOf(reduce.combiner, node_.dtype));
    }
    Padded result = x;
    for (const int axis : reduce.axes) result.axes[axis] = {};
    return Emit(std::move(reduce), result);
  }

  Padded Pad(const ir::Scan& scan) {
    Padded& x = operands_[0];
    if (!x.axes[scan.axis].layout.is_plain()) x = out_.Mask(x, {scan.axis}, 0);
    return Emit(scan, WithLayouts(x.layouts()));
  }

  Padded Pad(ir::Matmul matmul) {
    const int row = static_cast<int>(shape_.size()) - 2;
    const int column = row + 1;
    Layouts left = operands_[0].layouts();
    for (int axis = 0; axis < row; ++axis) {
      left[axis] = CommonAxis(absl::MakeSpan(operands_).first(2), axis).layout;
    }
    Layouts right = left;
    if (operands_[1].axes[row].layout.is_whole()) left[column] = operands_[1].axes[row].layout;
    right[row] = left[column];
    right[column] = operands_[1].axes[column].layout;
    Conform(0, left);
    Conform(1, right);
    if (operands_.size() > 2) Conform(2, 0, right[column]);
    matmul.length = LengthOf(left[column]);
    if (matmul.length == ir::kWholeAxis) {
      operands_[0] = out_.Mask(operands_[0], {column}, 0);
      operands_[1] = out_.Mask(operands_[1], {row}, 0);
    }
    left[column] = right[column];
    return Emit(matmul, WithLayouts(left));
  }

  Padded Pad(const ir::Conv& conv) {
    const Shape from = ShapeOf(0);
    const Dims filters = operands_[1].dims();
    Layouts layouts = PlainLayouts(from);
    Padded result = Plain();
    layouts[0] = result.axes[0].layout = operands_[0].axes[0].layout;
    layouts[1] = AxisLayout::Plain(filters[1] * conv.groups);
    Conform(0, layouts);
    if (operands_.size() > 2) Conform(2, 0, result.axes[1].layout);
    std::vector<int> read_past;
    for (int axis = 2; axis < std::ssize(from); ++axis) {
      const bool stays_inside = filters[axis] == 1 && conv.padding[axis - 2] == 0 &&
                                shape_[axis] == ir::CeilDiv(from[axis], conv.strides[axis - 2]);
      if (!stays_inside) read_past.push_back(axis);
    }
    operands_[0] = out_.Mask(operands_[0], read_past, 0);
    return Emit(conv, result);
  }

  Padded Pad(ir::Attention attention) {
    const Padded result = Plain();
    const Layouts heads = result.layouts();
    const Layouts keys = PlainLayouts(ShapeOf(1));
    const AxisLayout& slots = keys[2];
    const AxisLayout depth = AxisLayout::Plain(ShapeOf(0)[3]);
    Conform(0, {heads[0], heads[1], heads[2], depth});
    Conform(1, {heads[0], keys[1], slots, depth});
    Conform(2, {heads[0], keys[1], slots, heads[3]});
    for (size_t i = 3; i < operands_.size(); ++i) {
      const bool is_per_batch = operands_[i].axes.size() == 1;
      Conform(i, is_per_batch ? Layouts{heads[0]} : Layouts{heads[0], heads[1], heads[2], slots});
    }
    if (slots.is_whole()) return Emit(std::move(attention), result);

    const auto length = operands_.begin() + attention.length_operand();
    const NodeId count =
        out_.Fill(out_.Add(ir::Literal{0}, DType::kI32, {heads[0].padded()}), slots.extent());
    if (std::exchange(attention.has_length, true)) {
      length->node = out_.Map(kMin, {length->node, count});
    } else {
      operands_.insert(length, {count});
    }
    return Emit(std::move(attention), result);
  }

  const ir::Dag& source_;
  const ir::Node& node_;
  const NarrowShape narrow_;
  PaddedNodes& done_;
  PaddedWriter& out_;
  const Shape shape_;
  const Shape numbers_;
  std::vector<Padded> operands_;
};

}  // namespace

Layouts PlainLayouts(const Shape& shape) {
  Layouts layouts;
  layouts.reserve(shape.size());
  for (const Dim& dim : shape) layouts.push_back(AxisLayout::Plain(dim));
  return layouts;
}

Padded WithLayouts(const Layouts& layouts, bool is_uniform) {
  Padded value;
  for (const AxisLayout& layout : layouts) value.axes.push_back({layout, is_uniform});
  return value;
}

absl::Status PadNode(const ir::Dag& source, const ir::Node& node, NarrowShape narrow,
                     PaddedNodes& done, PaddedWriter& out) {
  return NodePadder(source, node, narrow, done, out).Run();
}

}  // namespace fusegraph::planner

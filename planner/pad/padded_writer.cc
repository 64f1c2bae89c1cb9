#include "fusegraph/planner/pad/padded_writer.h"

#include <limits>
#include <numeric>
#include <optional>
#include <utility>

#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::planner {
namespace {

using enum ir::ScalarOp;
using ir::NodeId;

// With room for the sum of two.
DType DTypeToCount(int64_t count) {
  return count <= std::numeric_limits<int32_t>::max() / 2 ? DType::kI32 : DType::kI64;
}

Dims PaddedDigits(const AxisLayout& layout) {
  Dims dims;
  for (const Digit& digit : layout.digits()) dims.push_back(digit.padded);
  return dims;
}

ir::View Identity(size_t rank) {
  ir::View view{.starts = Dims(rank)};
  for (size_t axis = 0; axis < rank; ++axis) view.axes.push_back({static_cast<int>(axis)});
  return view;
}

}  // namespace

std::vector<AxisLayout> Padded::layouts() const {
  std::vector<AxisLayout> all;
  all.reserve(axes.size());
  for (const Axis& axis : axes) all.push_back(axis.layout);
  return all;
}

Dims Padded::dims() const {
  Dims all;
  for (const Axis& axis : axes) all.push_back(axis.layout.padded());
  return all;
}

NodeId PaddedWriter::Add(ir::Node::Kind kind, DType dtype, Dims dims,
                         absl::Span<const NodeId> operands) {
  dag_.nodes.push_back(
      {std::move(kind), dtype, std::move(dims), {operands.begin(), operands.end()}, op_});
  return static_cast<NodeId>(dag_.nodes.size()) - 1;
}

NodeId PaddedWriter::Map(ir::ScalarOp op, absl::Span<const NodeId> operands) {
  const ir::Node& last = (*this)[operands.back()];
  return Add(ir::Map{op}, ir::IsComparison(op) ? DType::kBool : last.dtype, last.dims, operands);
}

NodeId PaddedWriter::Cast(NodeId x, DType dtype) {
  return (*this)[x].dtype == dtype ? x : Add(ir::Map{kCast}, dtype, (*this)[x].dims, {x});
}

NodeId PaddedWriter::Reshape(NodeId x, const Dims& dims) {
  return (*this)[x].dims == dims ? x : Add(ir::Reshape{}, (*this)[x].dtype, dims, {x});
}

NodeId PaddedWriter::Spread(NodeId x, const Dims& dims, int axis) {
  if ((*this)[x].dims == dims) return x;
  ir::View view{std::vector<ir::View::Axis>(dims.size()), Dims((*this)[x].dims.size())};
  if (!view.starts.empty()) view.axes[axis].source = 0;
  return Add(std::move(view), (*this)[x].dtype, dims, {x});
}

int PaddedWriter::IndexOf(const Dim& dim) {
  const auto [found, is_new] = sizes_.emplace(dim.ToString(), dag_.sizes.size());
  if (is_new) dag_.sizes.push_back(dim);
  return found->second;
}

void PaddedWriter::Define(const std::string& name, NodeId size) { data_dims_[name] = size; }

bool PaddedWriter::HasDataDim(const Dim& dim) const {
  bool found = false;
  ir::DimAlgebra::ForEachName(
      dim, [&](const NamedDim& named) { found |= data_dims_.contains(named.name); });
  return found;
}

NodeId PaddedWriter::SizeOf(const Dim& dim) {
  if (dim.known()) return Add(ir::Literal{*dim.known()}, DType::kI64, {});
  if (!HasDataDim(dim)) return Add(ir::Size{IndexOf(dim)}, DType::kI64, {});
  std::optional<NodeId> sum;
  for (const auto& [coefficient, factors] : ir::DimAlgebra::TermsOf(dim)) {
    std::optional<NodeId> term;
    if (coefficient != 1 || factors.empty()) term = SizeOf(coefficient);
    for (const auto& factor : factors)
      term = term ? Map(kMul, {*term, SizeOf(*factor)}) : SizeOf(*factor);
    sum = sum ? Map(kAdd, {*sum, *term}) : *term;
  }
  return *sum;
}

NodeId PaddedWriter::SizeOf(const ir::DimAtom& atom) {
  using Kind = ir::DimAtom::Kind;
  if (atom.kind == Kind::kName) {
    const auto found = data_dims_.find(atom.named.name);
    return found != data_dims_.end() ? found->second : SizeOf(ir::DimAlgebra::Named(atom.named));
  }
  if (const auto found = atoms_.find(atom.text); found != atoms_.end()) return found->second;
  const NodeId a = SizeOf(atom.left);
  const NodeId b = SizeOf(atom.right);
  if (atom.kind == Kind::kMin || atom.kind == Kind::kMax) {
    return atoms_[atom.text] = Map(atom.kind == Kind::kMin ? kMin : kMax, {a, b});
  }
  // Dims are floored, where nodes truncate.
  NodeId rest = Map(kRem, {a, b});
  if (atom.left.min() < 0 || atom.right.min() < 0) rest = Map(kRem, {Map(kAdd, {rest, b}), b});
  return atoms_[atom.text] = atom.kind == Kind::kMod ? rest : Map(kDiv, {Map(kSub, {a, rest}), b});
}

NodeId PaddedWriter::Fill(NodeId like, const Dim& dim) {
  const DType dtype = (*this)[like].dtype;
  const Dims dims = (*this)[like].dims;
  if (dim.known()) return Add(ir::Literal{Scalar(*dim.known()).As(dtype)}, dtype, dims);
  return Spread(Cast(SizeOf(dim), dtype), dims);
}

NodeId PaddedWriter::Coordinates(int64_t count) {
  return Add(ir::Iota{0}, DTypeToCount(count), {count});
}

NodeId PaddedWriter::IsTrue(const AxisLayout& layout) {
  const Dims dims = PaddedDigits(layout);
  std::optional<NodeId> all;
  for (int axis = 0; const Digit& digit : layout.digits()) {
    const NodeId at = Add(ir::Iota{axis++}, DTypeToCount(digit.padded), dims);
    if (digit.is_whole()) continue;
    const NodeId is_true = Map(kLess, {at, Fill(at, digit.extent)});
    all = all ? Map(kAnd, {*all, is_true}) : is_true;
  }
  return Reshape(all ? *all : Add(ir::Literal{1}, DType::kBool, dims), {layout.padded()});
}

NodeId PaddedWriter::TruePositions(const AxisLayout& layout) {
  const Dims dims = PaddedDigits(layout);
  std::optional<NodeId> position;
  for (int axis = 0; const Digit& digit : layout.digits()) {
    NodeId at = Add(ir::Iota{axis++}, DTypeToCount(layout.padded()), dims);
    if (!digit.is_whole()) at = Map(kMin, {at, Fill(at, digit.extent - 1)});
    position = position ? Map(kAdd, {Map(kMul, {*position, Fill(at, digit.extent)}), at}) : at;
  }
  return position ? Reshape(*position, {layout.padded()}) : Coordinates(1);
}

NodeId PaddedWriter::Take(NodeId x, int axis, NodeId indices) {
  Dims dims = (*this)[x].dims;
  dims[axis] = (*this)[indices].dims[0];
  ir::Gather gather{std::vector<int>(dims.size())};
  std::iota(gather.from.begin(), gather.from.end(), 0);
  gather.from[axis] = ir::Gather::kIndexed;
  return Add(std::move(gather), (*this)[x].dtype, dims, {x, Spread(indices, dims, axis)});
}

NodeId PaddedWriter::Window(NodeId x, int axis, const Dim& start, int64_t count) {
  Dims dims = (*this)[x].dims;
  const int64_t size = std::exchange(dims[axis], count);
  if (start == 0 && size == count) return x;
  if (size == 0) return Add(ir::Literal{Scalar().As((*this)[x].dtype)}, (*this)[x].dtype, dims);
  if (start.known() >= 0 && *start.known() + count <= size) {
    ir::View view = Identity(dims.size());
    view.starts[axis] = *start.known();
    return Add(std::move(view), (*this)[x].dtype, dims, {x});
  }
  const NodeId steps = Cast(Coordinates(count), DTypeToCount(count + size));
  return Take(x, axis, Map(kAdd, {steps, Fill(steps, start)}));
}

NodeId PaddedWriter::Rearrange(NodeId x, int axis, const AxisLayout& from, const AxisLayout& to) {
  if ((from.is_plain() && to.is_plain()) || from.padded() == 0)
    return Window(x, axis, 0, to.padded());
  // Whole runs move together, which keeps the loads wide.
  const int64_t run = std::gcd(from.run(), to.run());
  const AxisLayout source = from.OfRuns(run);
  NodeId rest =
      Cast(TruePositions(to.OfRuns(run)), DTypeToCount(std::max(from.padded(), to.padded())));
  NodeId index = Fill(rest, 0);
  int64_t stride = 1;
  for (size_t i = source.digits().size(); i-- > 0;) {
    const Digit& digit = source.digits()[i];
    NodeId at = rest;
    if (i > 0) {
      const NodeId extent = Fill(rest, Dim::Max(digit.extent, 1));
      rest = Map(kDiv, {at, extent});
      at = Map(kSub, {at, Map(kMul, {rest, extent})});
    }
    index = Map(kAdd, {index, Map(kMul, {at, Fill(at, stride)})});
    stride *= digit.padded;
  }
  Dims dims = (*this)[x].dims;
  Dims by_runs = dims;
  by_runs[axis] /= run;
  by_runs.insert(by_runs.begin() + axis + 1, run);
  dims[axis] = to.padded();
  return Reshape(Take(Reshape(x, by_runs), axis, index), dims);
}

Padded PaddedWriter::Conform(Padded x, int axis, const AxisLayout& layout) {
  const AxisLayout from = std::exchange(x.axes[axis].layout, layout);
  const bool is_uniform = x.axes[axis].is_uniform && from.padded() > 0;
  if (is_uniform ? from.padded() == layout.padded() : from.Matches(layout)) return x;
  const ir::Node node = (*this)[x.node];
  if (node.Is<ir::Literal>()) {
    x.node = Add(node.kind, node.dtype, x.dims());
  } else if (is_uniform) {
    ir::View view = Identity(x.axes.size());
    view.axes[axis] = {};
    x.node = Add(std::move(view), node.dtype, x.dims(), {x.node});
  } else {
    x.node = Rearrange(x.node, axis, from, layout);
  }
  return x;
}

Padded PaddedWriter::Conform(Padded x, absl::Span<const AxisLayout> layouts) {
  for (int axis = 0; axis < std::ssize(layouts); ++axis)
    x = Conform(std::move(x), axis, layouts[axis]);
  return x;
}

Padded PaddedWriter::Mask(Padded x, absl::Span<const int> axes, Scalar fill) {
  const DType dtype = (*this)[x.node].dtype;
  const NodeId other = Add(ir::Literal{fill.As(dtype)}, dtype, x.dims());
  return Blend(std::move(x), axes, other);
}

Padded PaddedWriter::Blend(Padded x, absl::Span<const int> axes, NodeId other) {
  std::optional<NodeId> all;
  for (const int axis : axes) {
    if (x.axes[axis].layout.is_whole()) continue;
    const NodeId is_true = Spread(IsTrue(x.axes[axis].layout), x.dims(), axis);
    all = all ? Map(kAnd, {*all, is_true}) : is_true;
  }
  if (!all) return x;
  for (Padded::Axis& axis : x.axes) axis.is_uniform = false;
  x.node = Map(kSelect, {*all, x.node, other});
  return x;
}

}  // namespace fusegraph::planner

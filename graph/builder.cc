#include "fusegraph/graph/builder.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/graph/ir/draft.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/graph/ir/value_ranges.h"

namespace fusegraph {
namespace {

using ir::OpScope;

// With named dims, strides are checked again for the sizes that are run.
Dims LeastDims(const Tensor& tensor) {
  Dims dims;
  for (const Dim& dim : tensor.shape()) dims.push_back(dim.known().value_or(1));
  return dims;
}

// Labels a node that the current op has just added.
Tensor Label(OpScope& op, Tensor tensor, std::string_view name, const LayoutOptions& layout) {
  if (!op.ok()) return op.Invalid();
  ir::Draft& draft = op.draft();
  if (name.empty()) return op.Fail("the name is empty");
  if (draft.names.contains(name)) {
    return op.Fail(absl::StrCat("the name '", name, "' is already taken"));
  }
  if (!layout.strides.empty() && !op.Check(ir::CheckStrides(LeastDims(tensor), layout.strides))) {
    return op.Invalid();
  }
  draft.names.emplace(name);
  draft.labels[OpScope::IdOf(tensor)] = {std::string(name), layout.strides};
  return tensor;
}

// A second handle on `value`, since one value may go by several names. Plans see through it.
Tensor Alias(OpScope& op, const Operand& value, std::string_view name,
             const LayoutOptions& layout) {
  if (!op.ok()) return op.Invalid();
  const Tensor* tensor = value.tensor();
  if (tensor == nullptr) return op.Fail("a literal has no dtype or dims; use GraphBuilder::Full");
  std::string& op_name = op.draft().dag.Edit().ops[op.NodeOf(*tensor).op].name;
  if (op_name.empty()) op_name = name;
  op.draft().dag.Edit().names.push_back({std::string(name), OpScope::IdOf(*tensor)});
  return Label(op, op.Add(ir::Reshape{}, tensor->dtype(), tensor->shape(), {*tensor}), name,
               layout);
}

// Whether the greatest size of `dim` depends on a size that the host gives or reads back.
bool IsSetByHost(const ir::Draft& draft, const Dim& dim) {
  absl::flat_hash_set<std::string> seen;
  bool found = false;
  for (Shape pending = {dim}; !pending.empty();) {
    const Dim next = pending.back();
    pending.pop_back();
    ir::DimAlgebra::ForEachName(next, [&](const NamedDim& named) {
      if (!seen.insert(named.name).second) return;
      const auto position = draft.data_dims.find(named.name);
      const std::optional<Dim> bound = position != draft.data_dims.end()
                                           ? draft.dag->data_dims[position->second].bound
                                           : std::nullopt;
      found |= !bound;
      if (bound) pending.push_back(*bound);
    });
  }
  return found;
}

// Refuses a shape that a caller would have to know before the launch computes it.
bool CheckNoDataDim(OpScope& op, const Shape& shape, std::string_view what) {
  for (const Dim& dim : shape) {
    ir::DimAlgebra::ForEachName(dim, [&](const NamedDim& named) {
      if (!op.ok() || !op.draft().data_dims.contains(named.name)) return;
      op.Fail(absl::StrCat(what, " cannot have the dim ", dim, ", which depends on data"));
    });
  }
  return op.ok();
}

bool CheckOutsideControlFlow(OpScope& op) {
  if (op.ok() && op.draft().nesting > 0) op.Fail("it cannot be within a branch or a loop");
  return op.ok();
}

int AddArgument(ir::Draft& draft, const Tensor& tensor, Access access) {
  ir::Dag& dag = draft.dag.Edit();
  const Shape& shape = dag.shapes.emplace_back(tensor.shape());
  Argument& argument =
      dag.arguments.emplace_back(Argument{{tensor.name(), tensor.dtype()}, access});
  for (const Dim& dim : shape)
    argument.dims.push_back(IsSetByHost(draft, dim) ? Argument::kNamed : dim.max());
  argument.strides = draft.labels[OpScope::IdOf(tensor)].strides;
  if (argument.strides.empty() && std::ranges::count(argument.dims, Argument::kNamed) == 0) {
    argument.strides = RowMajorStrides(argument.dims);
  }
  return static_cast<int>(dag.arguments.size() - 1);
}

void CheckCapacity(OpScope& op, const Tensor& output) {
  Dims dims;
  for (const Dim& dim : output.shape())
    dims.push_back(IsSetByHost(op.draft(), dim) ? 1 : dim.max());
  op.Check(ir::CheckShape(output.dtype(), dims));
}

bool CheckWritable(OpScope& op, const Tensor& tensor) {
  if (!op.ok() || !tensor.shape().known()) return op.ok();
  return op.Check(
      ir::CheckWritable({tensor.name(), tensor.dtype(), tensor.dims(), tensor.strides()}));
}

}  // namespace

GraphBuilder::GraphBuilder() : draft_(std::make_shared<ir::Draft>()) {}

std::optional<GraphBuilder> GraphBuilder::Of(const Tensor& tensor) {
  if (OpScope::DraftOf(tensor) == nullptr) return std::nullopt;
  return GraphBuilder(OpScope::DraftOf(tensor));
}

Dim GraphBuilder::Dim(std::string_view name, const DimBounds& bounds, SourceLocation where) {
  OpScope op("Dim", {}, draft_, where, ir::Tally::kSource);
  if (name.empty()) op.Fail("the name is empty");
  if (bounds.min < 0 || bounds.min > bounds.max || bounds.max > ir::kMaxElements) {
    op.Fail(absl::StrCat("the bounds of ", ir::DimAlgebra::Spelled(name),
                         " must ascend within [0, 2^44], but are ", bounds.min, " and ",
                         bounds.max));
  }
  if (!op.ok()) return 1;
  const NamedDim named{std::string(name), bounds};
  const auto [known, is_new] = draft_->named_dims.emplace(name, bounds);
  if (is_new) draft_->dag.Edit().named_dims.push_back(named);
  if (draft_->data_dims.contains(name)) op.Fail("the name is that of a dim that depends on data");
  if (known->second != bounds) {
    op.Fail(absl::StrCat(ir::DimAlgebra::Spelled(name), " already has the bounds ",
                         known->second.min, " and ", known->second.max));
  }
  return ir::DimAlgebra::Named(named);
}

Tensor GraphBuilder::ValueOf(const fusegraph::Dim& dim, DType dtype, SourceLocation where) {
  OpScope op("ValueOf", {}, draft_, where, ir::Tally::kSource);
  if (op.CheckShape(dtype, {})) {
    const double most = planner::ValueRange::Whole(dtype).high;
    if (most < 0x1p63) {
      op.RequireAtMost(dim, static_cast<int64_t>(most), dtype, " cannot hold ", dim);
      op.RequireAtMost(static_cast<int64_t>(planner::ValueRange::Whole(dtype).low), dim, dtype,
                       " cannot hold ", dim);
    }
  }
  return ir::AddSize(op, dim, dtype);
}

Tensor GraphBuilder::Input(std::string_view name, DType dtype, const Shape& shape,
                           const LayoutOptions& layout, SourceLocation where) {
  OpScope op("Input", {}, draft_, where, ir::Tally::kSource);
  if (!CheckOutsideControlFlow(op) || !CheckNoDataDim(op, shape, "an input")) return op.Invalid();
  const ir::Input input{static_cast<int>(draft_->dag->arguments.size())};
  Tensor tensor = Label(op, op.Add(input, dtype, shape), name, layout);
  if (op.ok()) AddArgument(*draft_, tensor, Access::kRead);
  return tensor;
}

Tensor GraphBuilder::Constant(const Array& array, SourceLocation where) {
  OpScope op("Constant", {}, draft_, where, ir::Tally::kSource);
  if (!op.ok()) return op.Invalid();
  std::vector<Array>& constants = draft_->dag.Edit().constants;
  constants.push_back(array);
  return op.Add(ir::Constant{static_cast<int>(constants.size() - 1)}, array.dtype(), array.dims());
}

Tensor GraphBuilder::Full(DType dtype, const Shape& shape, Scalar value, SourceLocation where) {
  OpScope op("Full", {}, draft_, where, ir::Tally::kSource);
  if (op.CheckShape(dtype, shape)) ir::CheckLiteralFits(op, value, dtype);
  return op.Add(ir::Literal{value.As(dtype)}, dtype, shape);
}

Tensor GraphBuilder::RandomState(SourceLocation where) {
  OpScope op("RandomState", {}, draft_, where, ir::Tally::kSource);
  return op.Add(ir::Generator{}, DType::kI64, {2});
}

Tensor GraphBuilder::Output(std::string_view name, const Operand& value,
                            const LayoutOptions& layout) {
  OpScope op("Output", {value}, draft_, value.where(), ir::Tally::kName);
  CheckOutsideControlFlow(op);
  Tensor output = Alias(op, value, name, layout);
  if (!layout.strides.empty()) CheckNoDataDim(op, output.shape(), "an output with strides");
  if (op.ok() && !draft_->data_dims.empty()) CheckCapacity(op, output);
  if (!CheckWritable(op, output)) return op.Invalid();
  const int argument = AddArgument(*draft_, output, Access::kWrite);
  draft_->dag.Edit().results.push_back({argument, OpScope::IdOf(output)});
  return output;
}

void GraphBuilder::Assign(const Operand& input, const Operand& value) {
  OpScope op("Assign", {input, value}, draft_, input.where(), ir::Tally::kName);
  if (!CheckOutsideControlFlow(op)) return;
  const Tensor* target = input.tensor();
  if (target == nullptr || !op.NodeOf(*target).Is<ir::Input>()) {
    op.Fail("only an input can be assigned to");
    return;
  }
  const int argument = op.NodeOf(*target).As<ir::Input>()->argument;
  Access& access = draft_->dag.Edit().arguments[argument].access;
  if (access != Access::kRead) op.Fail("the input is already assigned to");
  const Tensor source =
      value.tensor() != nullptr ? *value.tensor() : Full(target->dtype(), {}, *value.literal());
  if (source.dtype() != target->dtype()) op.Fail("the dtypes differ");
  const Tensor stretched = ir::AddBroadcast(op, source, target->shape());
  if (!CheckWritable(op, *target)) return;
  access = Access::kReadWrite;
  draft_->dag.Edit().results.push_back({argument, OpScope::IdOf(stretched)});
}

Tensor GraphBuilder::Name(std::string_view name, const Operand& value) {
  OpScope op("Name", {value}, draft_, value.where(), ir::Tally::kName);
  return Alias(op, value, name, {});
}

absl::Status GraphBuilder::status() const {
  return draft_ == nullptr ? absl::FailedPreconditionError("the builder was moved from")
                           : draft_->first_error;
}

absl::Status GraphBuilder::TakeError() {
  absl::Status error = status();
  if (!error.ok() && draft_ != nullptr) {
    draft_->Retract();
    draft_->first_error = absl::OkStatus();
  }
  return error;
}

absl::StatusOr<Graph> GraphBuilder::Build() const {
  if (!status().ok()) return status();
  if (draft_->dag->results.empty()) {
    return absl::InvalidArgumentError("the graph has no Output and no Assign");
  }
  return ir::GraphInternals::AsGraph(draft_->dag.Share());
}

}  // namespace fusegraph

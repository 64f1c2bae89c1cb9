#include "fusegraph/graph/graph.h"

#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "fusegraph/graph/ir/batching.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/graph/ir/specialize.h"

namespace fusegraph {

absl::Span<const Argument> Graph::arguments() const { return dag_->arguments; }

absl::Span<const NamedDim> Graph::named_dims() const { return dag_->named_dims; }

std::vector<NamedDim> Graph::read_back_dims() const {
  std::vector<NamedDim> dims;
  for (const ir::DataDim& dim : dag_->data_dims) {
    if (!dim.bound) dims.push_back(dim.named);
  }
  return dims;
}

absl::StatusOr<Shape> Graph::ShapeOf(std::string_view argument) const {
  ABSL_ASSIGN_OR_RETURN(const int index, ir::FindArgument(*dag_, argument));
  return dag_->shapes.empty() ? Shape(dag_->arguments[index].dims) : dag_->shapes[index];
}

absl::Status Graph::CheckBatchable() const { return ir::CheckBatchable(*dag_); }

absl::StatusOr<TensorSpec> Graph::SpecOf(std::string_view argument, const Sizes& sizes) const {
  ABSL_ASSIGN_OR_RETURN(const int index, ir::FindArgument(*dag_, argument));
  ABSL_RETURN_IF_ERROR(ir::CheckSizes(*dag_, sizes));
  return ir::ArgumentAt(*dag_, index, sizes);
}

absl::StatusOr<Graph> Graph::Specialize(const Sizes& sizes) const {
  ABSL_RETURN_IF_ERROR(ir::CheckSizes(*dag_, sizes));
  if (dag_->named_dims.empty() && sizes.empty()) return *this;
  ABSL_ASSIGN_OR_RETURN(ir::Dag dag, ir::Specialize(*dag_, sizes));
  return ir::AsGraph(std::move(dag));
}

absl::StatusOr<Sizes> Graph::SizesOf(const NamedArrays& inputs, const Sizes& given) const {
  std::vector<ir::SeenDims> seen;
  for (const auto& [name, array] : inputs) {
    ABSL_ASSIGN_OR_RETURN(const int index, ir::FindArgument(*dag_, name));
    seen.push_back({index, array.dims()});
  }
  ABSL_ASSIGN_OR_RETURN(Sizes sizes, ir::InferSizes(*dag_, seen, given));
  ABSL_RETURN_IF_ERROR(ir::CheckSizes(*dag_, sizes));
  return sizes;
}

Graph ir::AsGraph(Dag dag) {
  return GraphInternals::AsGraph(std::make_shared<const Dag>(std::move(dag)));
}

}  // namespace fusegraph

#include "fusegraph/graph/tensor.h"

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/draft.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph {

std::string Tensor::name() const {
  if (!valid()) return "";
  const auto found = draft_->labels.find(node_);
  return found == draft_->labels.end() ? "" : found->second.name;
}

DType Tensor::dtype() const { return valid() ? draft_->dag->nodes[node_].dtype : DType::kF32; }

Shape Tensor::shape() const { return valid() ? draft_->dag->nodes[node_].shape() : Shape(); }

int Tensor::rank() const {
  return valid() ? static_cast<int>(draft_->dag->nodes[node_].dims.size()) : 0;
}

Dims Tensor::dims() const {
  if (!valid()) return {};
  const ir::Node& node = draft_->dag->nodes[node_];
  if (node.symbolic == nullptr || node.symbolic->shape.known()) return node.dims;
  if (draft_->first_error.ok()) {
    const std::string cause =
        absl::StrCat("the dims of ", dtype(), shape(), " are known only at run time");
    draft_->first_error = absl::InvalidArgumentError(
        draft_->declaring != nullptr
            ? absl::StrCat(draft_->declaring->DescribeCall(), ": ", cause, ", too late for this op")
            : absl::StrCat(cause, "; ask the tensor for its shape()"));
  }
  return Dims(node.dims.size(), 1);
}

int64_t Tensor::num_elements() const { return ir::NumElements(dims()); }

Dims Tensor::strides() const {
  if (!valid()) return {};
  const auto found = draft_->labels.find(node_);
  const bool is_declared = found != draft_->labels.end() && !found->second.strides.empty();
  return is_declared ? found->second.strides : RowMajorStrides(dims());
}

}  // namespace fusegraph

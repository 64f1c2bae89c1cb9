#include "fusegraph/planner/program/step_crop.h"

#include <variant>

#include "fusegraph/planner/program/strides.h"

namespace fusegraph::planner {

LoopNest Cropped(LoopNest nest, const StepCrop& crop, int64_t size) {
  Dims extents = nest.extents;
  extents[0] = crop.Of(extents[0], size);
  nest.Substitute(VariablesOf(extents), extents, nest.num_parallel);
  return nest;
}

LibraryCall Cropped(LibraryCall call, const StepCrop& crop, int64_t size) {
  ForEachTensorAlong(call, crop.axis, [&](Strided& tensor, bool) {
    tensor.dims[crop.axis] = crop.Of(tensor.dims[crop.axis], size);
  });
  return call;
}

void ForEachTensorAlong(LibraryCall& call, int axis,
                        absl::FunctionRef<void(Strided&, bool written)> visit) {
  const auto* matmul = std::get_if<MatmulCall>(&call.call);
  const bool weights_vary = matmul != nullptr && axis < std::ssize(matmul->out.dims) - 2;
  const Epilogue* epilogue = call.epilogue();
  const Strided* bias = epilogue != nullptr && epilogue->bias ? &*epilogue->bias : nullptr;
  ForEachTensor(call, [&](Strided& tensor, bool written) {
    if (&tensor != bias && (&tensor != call.weights() || weights_vary)) visit(tensor, written);
  });
}

}  // namespace fusegraph::planner

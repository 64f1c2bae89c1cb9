#include "fusegraph/planner/program/step_crop.h"

#include <algorithm>
#include <variant>
#include <vector>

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
  std::vector<const Strided*> shared;
  if (auto* matmul = std::get_if<MatmulCall>(&call.call)) {
    if (matmul->decoding)
      ForEachTensor(*matmul->decoding, [&](Strided& tensor, bool) { shared.push_back(&tensor); });
    if (matmul->decoding || axis >= std::ssize(matmul->out.dims) - 2) shared.push_back(&matmul->b);
  } else if (const auto* attention = std::get_if<AttentionCall>(&call.call)) {
    if (attention->table) shared = {&attention->keys, &attention->values};
  } else {
    shared.push_back(call.weights());
  }
  if (const Epilogue* epilogue = call.epilogue(); epilogue != nullptr && epilogue->bias)
    shared.push_back(&*epilogue->bias);
  ForEachTensor(call, [&](Strided& tensor, bool written) {
    if (std::ranges::count(shared, &tensor) == 0) visit(tensor, written);
  });
}

}  // namespace fusegraph::planner

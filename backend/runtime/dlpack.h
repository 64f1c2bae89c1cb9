#ifndef FUSEGRAPH_BACKEND_RUNTIME_DLPACK_H_
#define FUSEGRAPH_BACKEND_RUNTIME_DLPACK_H_

// How a DLPack tensor compares with what a graph declares.

#include <cstdint>
#include <optional>

#include "dlpack/dlpack.h"
#include "fusegraph/graph/tensor_spec.h"

namespace fusegraph::backend {

inline bool HasDType(const DLTensor& tensor, DType dtype) {
  const DLDataTypeCode code = dtype == DType::kBool     ? kDLBool
                              : dtype == DType::kBF16   ? kDLBfloat
                              : dtype == DType::kF8E4M3 ? kDLFloat8_e4m3fn
                              : dtype == DType::kF8E5M2 ? kDLFloat8_e5m2
                              : IsUnsigned(dtype)       ? kDLUInt
                              : IsFloat(dtype)          ? kDLFloat
                                                        : kDLInt;
  return tensor.dtype.code == code && tensor.dtype.bits == 8 * SizeOf(dtype) &&
         tensor.dtype.lanes == 1;
}

struct StrideMismatch {
  int axis;
  int64_t stride;
};

// A stride that matters and is not that of `spec`, whose dims the tensor has.
inline std::optional<StrideMismatch> FindStrideMismatch(const DLTensor& tensor,
                                                        const TensorSpec& spec) {
  if (spec.num_elements() == 0) return std::nullopt;
  int64_t dense = 1;  // Null strides mean row-major.
  for (int axis = tensor.ndim; axis-- > 0; dense *= spec.dims[axis]) {
    const int64_t stride = tensor.strides == nullptr ? dense : tensor.strides[axis];
    if (spec.dims[axis] > 1 && stride != spec.strides[axis]) return StrideMismatch{axis, stride};
  }
  return std::nullopt;
}

}  // namespace fusegraph::backend

#endif  // FUSEGRAPH_BACKEND_RUNTIME_DLPACK_H_

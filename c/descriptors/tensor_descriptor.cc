#include <algorithm>
#include <array>
#include <utility>

#include "fusegraph/backend/runtime/host_layout.h"
#include "fusegraph/c/descriptors/call.h"

namespace fusegraph::c {
namespace {

void SetTensorDescriptor(fgTensorDescriptor_t desc, fgDataType_t dtype, Dims dims, Dims strides) {
  Open(desc, "desc").spec =
      backend::WithStrides({"", DTypeFrom(dtype), std::move(dims), std::move(strides)}).value();
}

void CopyAsInts(const Dims& from, int count, int* to, std::string_view name) {
  for (int axis = 0; axis < count; ++axis) {
    if (!std::in_range<int>(from[axis])) Refuse("an int cannot hold ", name, " of ", from[axis]);
    NotNull(to, name)[axis] = static_cast<int>(from[axis]);
  }
}

}  // namespace

extern "C" {

fgStatus_t fgCreateTensorDescriptor(fgTensorDescriptor_t* desc) { return Create(__func__, desc); }

fgStatus_t fgDestroyTensorDescriptor(fgTensorDescriptor_t desc) { return Destroy(__func__, desc); }

fgStatus_t fgSetTensor4dDescriptor(fgTensorDescriptor_t desc, fgTensorFormat_t format,
                                   fgDataType_t dtype, int n, int c, int h, int w) {
  return Guard(__func__, [&] {
    const bool channels_last = Choose(std::array{false, true}, format, "format", FG_TENSOR_NCHW);
    const Dims dims = {n, c, h, w};
    Check(backend::WithStrides({.dims = dims}).status());
    const Dims last = RowMajorStrides({n, h, w, c});
    SetTensorDescriptor(desc, dtype, dims,
                        channels_last ? Dims{last[0], last[3], last[1], last[2]} : Dims());
  });
}

fgStatus_t fgSetTensor4dDescriptorEx(fgTensorDescriptor_t desc, fgDataType_t dtype, int n, int c,
                                     int h, int w, int n_stride, int c_stride, int h_stride,
                                     int w_stride) {
  return Guard(__func__, [&] {
    SetTensorDescriptor(desc, dtype, {n, c, h, w}, {n_stride, c_stride, h_stride, w_stride});
  });
}

fgStatus_t fgSetTensorNdDescriptor(fgTensorDescriptor_t desc, fgDataType_t dtype, int rank,
                                   const int* dims, const int* strides) {
  return Guard(__func__, [&] {
    if (rank < 0 || rank > FG_MAX_RANK) Refuse("rank must be from 0 to 16, not ", rank);
    const absl::Span<const int> sizes = SpanOf(dims, rank, "dims");
    SetTensorDescriptor(desc, dtype, Dims(sizes.begin(), sizes.end()),
                        strides == nullptr ? Dims() : Dims(strides, strides + rank));
  });
}

fgStatus_t fgGetTensorNdDescriptor(fgTensorDescriptor_t desc, int capacity, fgDataType_t* dtype,
                                   int* rank, int* dims, int* strides) {
  return Guard(__func__, [&] {
    const TensorSpec& spec = SpecOf(desc, "desc");
    if (capacity < 0) Refuse("capacity cannot be ", capacity);
    const auto true_rank = static_cast<int>(spec.dims.size());
    NotNull(dtype, "dtype");
    NotNull(rank, "rank");
    CopyAsInts(spec.dims, std::min(capacity, true_rank), dims, "dims");
    CopyAsInts(spec.strides, std::min(capacity, true_rank), strides, "strides");
    *dtype = DataTypeOf(spec.dtype);
    *rank = true_rank;
  });
}

fgStatus_t fgGetTensorSizeInBytes(fgTensorDescriptor_t desc, size_t* size_bytes) {
  return Guard(__func__,
               [&] { *NotNull(size_bytes, "size_bytes") = SpecOf(desc, "desc").size_bytes(); });
}
}
}  // namespace fusegraph::c

#include "fusegraph/backend/cuda/runtime/tensor_maps.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "fusegraph/planner/program/tensor_core.h"

namespace fusegraph::cuda {
namespace {

constexpr int kMostAxes = 5;
constexpr int kAlignment = 16;
constexpr cuuint32_t kBoxWidth = planner::GemmTiles::kSlice;

// The TMA only moves the elements, so their format does not matter.
constexpr CUtensorMapDataType kElements = CU_TENSOR_MAP_DATA_TYPE_UINT16;
constexpr CUtensorMapL2promotion kPromotion = CU_TENSOR_MAP_L2_PROMOTION_L2_128B;

}  // namespace

absl::Status Encode(const backend::TensorMap& map, void* address, CUtensorMap& encoded) {
  if (AddressOf(address) % kAlignment != 0) return absl::OkStatus();
  void* const first = static_cast<uint16_t*>(address) + map.offset;
  const auto rank = static_cast<cuuint32_t>(map.dims.size());
  std::array<cuuint64_t, kMostAxes> dims{};
  std::array<cuuint64_t, kMostAxes> strides{};
  std::array<cuuint32_t, kMostAxes> steps = {1, 1, 1, 1, 1};
  std::array<cuuint32_t, kMostAxes> box = {kBoxWidth, 1, 1, 1, 1};
  std::ranges::copy(map.box, box.begin() + 1);
  std::ranges::copy(map.dims, dims.begin());
  std::ranges::transform(map.strides, strides.begin(),
                         [](int64_t stride) { return stride * sizeof(uint16_t); });
  if (map.windows.empty()) {
    return Check(Cu().TensorMapEncodeTiled(
        &encoded, kElements, rank, first, dims.data(), strides.data(), box.data(), steps.data(),
        CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, kPromotion,
        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  }
  std::array<int, kMostAxes> lower{};
  std::array<int, kMostAxes> upper{};
  for (size_t axis = 0; axis < map.windows.size(); ++axis) {
    lower[axis] = map.windows[axis].first;
    upper[axis] = map.windows[axis].overhang;
    steps[1 + axis] = map.windows[axis].stride;
  }
  return Check(Cu().TensorMapEncodeIm2col(
      &encoded, kElements, rank, first, dims.data(), strides.data(), lower.data(), upper.data(),
      kBoxWidth, box[1], steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
      kPromotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
}

}  // namespace fusegraph::cuda

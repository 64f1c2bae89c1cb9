#include "fusegraph/backend/cpu/opaque/opaque_kernels.h"

#include <iterator>

#include "fusegraph/backend/cpu/simd/xorwow.h"

namespace fusegraph::cpu {
namespace {

constexpr OpaqueKernel kXorwow = {ir::Xorwow::kName, CountXorwowGroups, DrawXorwowGroup};

}  // namespace

const OpaqueKernel* FindOpaqueKernel(std::string_view name) {
  for (const OpaqueKernel* kernel : {&kXorwow, &kSortChunks, &kScatterRows, &kSuppress}) {
    if (kernel->name == name) return kernel;
  }
  return nullptr;
}

}  // namespace fusegraph::cpu

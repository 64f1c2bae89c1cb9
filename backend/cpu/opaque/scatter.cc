#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "fusegraph/backend/cpu/opaque/opaque_kernels.h"
#include "fusegraph/backend/cpu/simd/lanes.h"

namespace fusegraph::cpu {
namespace {

using ir::ScatterRows;
using planner::OpaqueStep;

// A unit has some of one row's places, and passes over all the row's updates. So there are only as
// many as leave each a good deal more to write than to look at.
int64_t UnitsPerRow(const OpaqueStep& step) {
  constexpr int64_t kMost = 32;
  constexpr int64_t kLeastWidth = 16;
  const Dims& dims = step.results[0]->dims;
  const int64_t updates = step.operands[ScatterRows::kIndices].dims[1];
  return std::clamp<int64_t>(
      std::max(dims[2] / kLeastWidth, dims[1] * dims[2] / (kLeastWidth * updates)), 1,
      std::min(kMost, dims[1]));
}

template <typename T, typename Index>
void ScatterPart(const OpaqueStep& step, backend::Addresses addresses, int64_t unit, auto combine) {
  const int64_t places = step.results[0]->dims[1];
  const int64_t width = step.results[0]->dims[2];
  const int64_t count = step.operands[ScatterRows::kIndices].dims[1];
  const int64_t parts = UnitsPerRow(step);
  const int64_t row = unit / parts;
  const int64_t begin = places * (unit % parts) / parts;
  const int64_t end = places * (unit % parts + 1) / parts;
  T* out = ElementsOf<T>(*step.results[0], addresses) + row * places * width;
  if (step.operands.size() > ScatterRows::kBase) {
    const T* base =
        ElementsOf<T>(step.operands[ScatterRows::kBase], addresses) + row * places * width;
    std::copy(base + begin * width, base + end * width, out + begin * width);
  }
  const Index* indices =
      ElementsOf<Index>(step.operands[ScatterRows::kIndices], addresses) + row * count;
  const T* update =
      ElementsOf<T>(step.operands[ScatterRows::kUpdates], addresses) + row * count * width;
  for (int64_t u = 0; u < count; ++u, update += width) {
    if (indices[u] < begin || indices[u] >= end) continue;
    T* to = out + indices[u] * width;
    for (int64_t c = 0; c < width; ++c) to[c] = combine(to[c], update[c]);
  }
}

template <typename T>
void Scatter(const OpaqueStep& step, backend::Addresses addresses, int64_t unit, auto combine) {
  step.operands[ScatterRows::kIndices].dtype == DType::kI32
      ? ScatterPart<T, int32_t>(step, addresses, unit, combine)
      : ScatterPart<T, int64_t>(step, addresses, unit, combine);
}

// Whether `a` is the lesser, as `ScalarOp::kMin` has it but for NaN.
template <typename T>
bool Precedes(T a, T b) {
  return a < b || (a == b && std::signbit(a));
}

template <typename T>
void Combine(const OpaqueStep& step, backend::Addresses addresses, int64_t unit) {
  using Wrapping =
      std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;
  const auto is = [&](ir::ScalarOp op) { return step.call.attributes == NameOf(op); };
  if (is(ir::ScalarOp::kAdd)) {
    Scatter<Wrapping>(step, addresses, unit, [](Wrapping a, Wrapping b) { return a + b; });
  } else if (is(ir::ScalarOp::kMul)) {
    Scatter<Wrapping>(step, addresses, unit, [](Wrapping a, Wrapping b) { return a * b; });
  } else if (is(ir::ScalarOp::kMin)) {
    Scatter<T>(step, addresses, unit,
               [](T a, T b) { return std::isnan(a) || Precedes(a, b) ? a : b; });
  } else {
    Scatter<T>(step, addresses, unit,
               [](T a, T b) { return std::isnan(a) || Precedes(b, a) ? a : b; });
  }
}

void Run(const OpaqueStep& step, backend::Addresses addresses, int64_t unit) {
  const DType dtype = step.results[0]->dtype;
  if (!step.call.attributes.empty()) {
    return VisitLane(dtype, [&]<typename T>(T) { Combine<T>(step, addresses, unit); });
  }
  const auto replace = [](auto, auto update) { return update; };
  if (SizeOf(dtype) == 1) return Scatter<uint8_t>(step, addresses, unit, replace);
  if (SizeOf(dtype) == 2) return Scatter<uint16_t>(step, addresses, unit, replace);
  if (SizeOf(dtype) == 4) return Scatter<uint32_t>(step, addresses, unit, replace);
  Scatter<uint64_t>(step, addresses, unit, replace);
}

}  // namespace

const OpaqueKernel kScatterRows = {
    ScatterRows::kName,
    [](const OpaqueStep& step) { return step.results[0]->dims[0] * UnitsPerRow(step); }, Run};

}  // namespace fusegraph::cpu

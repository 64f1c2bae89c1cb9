#include "fusegraph/backend/cpu/simd/runs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/runs.cc"
#include "fusegraph/backend/cpu/simd/simd_targets.h"
#include "hwy/foreach_target.h"
// Once for each target:
#include "fusegraph/backend/cpu/simd/activations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace fusegraph::cpu::HWY_NAMESPACE {
namespace {

using planner::Activation;

template <typename Format>
HWY_FLATTEN void Widen(const std::byte* source, float* to, int64_t count) {
  const auto* from = reinterpret_cast<const ElementOf<Format>*>(source);
  ForEachVector(count, [&](int64_t i, int64_t n)
                           HWY_ATTR { StoreFloats(LoadFloats<Format>(from + i, n), to + i, n); });
}

template <typename Format, Activation kActivation>
HWY_FLATTEN void Finish(const float* sums, const std::byte* residual, std::byte* out,
                        int64_t count) {
  const auto* added = reinterpret_cast<const ElementOf<Format>*>(residual);
  auto* to = reinterpret_cast<ElementOf<Format>*>(out);
  ForEachVector(count, [&](int64_t i, int64_t n) HWY_ATTR {
    V value = LoadFloats(sums + i, n);
    if (added != nullptr) value += LoadFloats<Format>(added + i, n);
    StoreFloats<Format>(Activate<kActivation>(value), to + i, n);
  });
}

WidenFn WidenFor(DType dtype) {
  if (dtype == DType::kF8E4M3) return Widen<Float8<DType::kF8E4M3>>;
  if (dtype == DType::kF8E5M2) return Widen<Float8<DType::kF8E5M2>>;
  return VisitFormat(dtype, []<typename Format>(Format) -> WidenFn { return Widen<Format>; });
}

FinishFn FinishFor(DType dtype, Activation activation) {
  return VisitFormat(dtype, [&]<typename Format>(Format) -> FinishFn {
    using enum Activation;
    switch (activation) {
      case kRelu:
        return Finish<Format, kRelu>;
      case kGelu:
        return Finish<Format, kGelu>;
      case kGeluTanh:
        return Finish<Format, kGeluTanh>;
      case kSwish:
        return Finish<Format, kSwish>;
      case kSilu:
        return Finish<Format, kSilu>;
      case kRelu6:
        return Finish<Format, kRelu6>;
      case kHardSwish:
        return Finish<Format, kHardSwish>;
      case kNone:
        break;
    }
    return Finish<Format, kNone>;
  });
}

}  // namespace
}  // namespace fusegraph::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fusegraph::cpu {

HWY_EXPORT(WidenFor);
HWY_EXPORT(FinishFor);

WidenFn FindWiden(DType dtype) { return HWY_DYNAMIC_DISPATCH(WidenFor)(dtype); }

FinishFn FindFinish(DType dtype, planner::Activation activation) {
  return HWY_DYNAMIC_DISPATCH(FinishFor)(dtype, activation);
}

}  // namespace fusegraph::cpu
#endif  // HWY_ONCE

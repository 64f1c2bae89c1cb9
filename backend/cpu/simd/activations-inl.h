// The activations of epilogues, by the formulas of their ops. Included once for each target.
#if defined(FUSEGRAPH_BACKEND_CPU_SIMD_ACTIVATIONS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSEGRAPH_BACKEND_CPU_SIMD_ACTIVATIONS_INL_H_
#undef FUSEGRAPH_BACKEND_CPU_SIMD_ACTIVATIONS_INL_H_
#else
#define FUSEGRAPH_BACKEND_CPU_SIMD_ACTIVATIONS_INL_H_
#endif

#include <limits>
#include <numbers>

#include "fusegraph/backend/cpu/simd/exponentials-inl.h"
#include "fusegraph/planner/program/library_call.h"

HWY_BEFORE_NAMESPACE();
namespace fusegraph::cpu::HWY_NAMESPACE {

template <planner::Activation kActivation>
HWY_INLINE V Activate(V x) {
  using enum planner::Activation;
  constexpr float kFlat = -40;  // Stopping there turns the -inf * 0 of the limit into 0.
  constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = kLinear * 0.044715;
  if constexpr (kActivation == kRelu) {
    return hn::IfThenZeroElse(x <= Splat(0), x);
  } else if constexpr (kActivation == kGelu) {
    return AtLeast(x, kFlat) * NormalCdf(x);
  } else if constexpr (kActivation == kGeluTanh) {
    return AtLeast(x, kFlat) * Sigmoid(x * (Splat(kLinear) + Splat(kCubic) * (x * x)));
  } else if constexpr (kActivation == kSwish) {
    return AtLeast(x, std::numeric_limits<float>::lowest()) * Sigmoid(x);
  } else if constexpr (kActivation == kSilu) {
    return x * Sigmoid(x);
  } else if constexpr (kActivation == kRelu6) {
    return AtMost(Activate<kRelu>(x), 6);
  } else if constexpr (kActivation == kHardSwish) {
    return x * AtMost(Activate<kRelu>(x * Splat(1.0f / 6) + Splat(0.5f)), 1);
  } else {
    return x;
  }
}

}  // namespace fusegraph::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // FUSEGRAPH_BACKEND_CPU_SIMD_ACTIVATIONS_INL_H_

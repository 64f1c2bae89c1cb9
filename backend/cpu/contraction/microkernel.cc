#include "fusegraph/backend/cpu/contraction/microkernel.h"

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/contraction/microkernel.cc"
#include "fusegraph/backend/cpu/simd/simd_targets.h"
#include "hwy/foreach_target.h"
// Once for each target:
#include "fusegraph/backend/cpu/simd/activations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace fusegraph::cpu::HWY_NAMESPACE {
namespace {

// The sums take three quarters of the registers, of which SSE2 and AVX2 have 16 and the others 32.
constexpr int kMostPanelVectors = HWY_TARGET & (HWY_SSE2 | HWY_AVX2) ? 2 : 4;
constexpr int kLineFloats = 16;
constexpr int kUnrolled = 4;

// Left to itself GCC moves sums between registers, and spills one.
HWY_INLINE void KeepInRegister([[maybe_unused]] V& sum) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  asm("" : "+v"(sum.raw));
#endif
}

template <int kRows, int kVectors, typename Visitor>
HWY_INLINE void ForEachSum(Visitor visit) {
  HWY_UNROLL(6)
  for (int row = 0; row < kRows; ++row) {
    HWY_UNROLL(16)
    for (int v = 0; v < kVectors; ++v) visit(row, v);
  }
}

template <typename Format, int kPanelVectors, int kRows, int kPanels = 1>
HWY_FLATTEN void Multiply(const MicroGemm& gemm) {
  constexpr int kVectors = kPanels * kPanelVectors;
  const auto for_each_sum = [](auto visit) HWY_ATTR { ForEachSum<kRows, kVectors>(visit); };

  const float* rows[kRows];
  HWY_UNROLL(6)
  for (int row = 0; row < kRows; ++row) rows[row] = gemm.rows[row];
  V sums[kRows][kVectors];
  for_each_sum([&](int row, int v) HWY_ATTR {
    sums[row][v] = hn::Zero(D());
    if (v * kFloats % kLineFloats != 0) return;
    __builtin_prefetch(gemm.out + row * gemm.out_pitch + v * kFloats);
    if (gemm.addend == nullptr) return;
    __builtin_prefetch(gemm.addend + row * gemm.addend_pitch + v * kFloats);
  });

  const auto* panel = reinterpret_cast<const ElementOf<Format>*>(gemm.panel);
  const auto step = [&](int64_t& at) HWY_ATTR {
    V b[kVectors];
    HWY_UNROLL(16)
    for (int v = 0; v < kVectors; ++v) {
      b[v] = LoadFloats<Format>(panel + v / kPanelVectors * gemm.panel_pitch +
                                v % kPanelVectors * kFloats);
    }
    for_each_sum([&](int row, int v) HWY_ATTR {
      sums[row][v] = hn::MulAdd(Splat(rows[row][at]), b[v], sums[row][v]);
      KeepInRegister(sums[row][v]);
    });
    panel += kPanelVectors * kFloats;
    at += gemm.step;
    // Hides the index, or GCC keeps a pointer for each row of each unrolled step on the stack.
    asm("" : "+r"(at));
  };
  const std::byte* ahead = gemm.ahead;
  for (int64_t at : gemm.segments) {
    int64_t left = gemm.depth;
    for (; left >= kUnrolled; left -= kUnrolled) {
      HWY_UNROLL(4)
      for (int i = 0; i < kUnrolled; ++i) {
        if (kPanels == 1 && i % Microkernel::kPrefetchDepth == 0) {
          __builtin_prefetch(ahead, /*rw=*/0, /*locality=*/2);
          ahead += gemm.ahead_step;
        }
        step(at);
      }
    }
    HWY_UNROLL(1)
    for (; left > 0; --left) step(at);
  }

  const auto add = [&](const float* from, int64_t pitch) HWY_ATTR {
    if (from == nullptr) return;
    for_each_sum([&](int row, int v)
                     HWY_ATTR { sums[row][v] += LoadFloats(from + row * pitch + v * kFloats); });
  };
  add(gemm.bias, 0);
  add(gemm.addend, gemm.addend_pitch);
  if (gemm.relu) {
    for_each_sum([&](int row, int v) HWY_ATTR {
      sums[row][v] = Activate<planner::Activation::kRelu>(sums[row][v]);
    });
  }
  float* out = gemm.out;
  const int64_t pitch = gemm.out_pitch;
  for_each_sum([&](int row, int v)
                   HWY_ATTR { StoreFloats(sums[row][v], out + row * pitch + v * kFloats); });
}

template <typename F, int kV>
constexpr Microkernel kMicrokernel = {kV * kFloats,
                                      {Multiply<F, kV, 1>, Multiply<F, kV, 2>, Multiply<F, kV, 3>,
                                       Multiply<F, kV, 4>, Multiply<F, kV, 5>, Multiply<F, kV, 6>},
                                      Multiply<F, kV, 1, Microkernel::kLoneRowPanels>};

template <typename Format, int... kLess>
absl::Span<const Microkernel> WidestFirst(std::integer_sequence<int, kLess...>) {
  static constexpr Microkernel kAll[] = {kMicrokernel<Format, kMostPanelVectors - kLess>...};
  return kAll;
}

absl::Span<const Microkernel> MicrokernelsFor(DType dtype) {
  return VisitFormat(dtype, []<typename Format>(Format) {
    return WidestFirst<Format>(std::make_integer_sequence<int, kMostPanelVectors>());
  });
}

}  // namespace
}  // namespace fusegraph::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fusegraph::cpu {

HWY_EXPORT(MicrokernelsFor);

const Microkernel& Microkernel::For(DType dtype) {
  return HWY_DYNAMIC_DISPATCH(MicrokernelsFor)(dtype).front();
}

const Microkernel& Microkernel::For(DType dtype, int64_t columns) {
  // For a panel of 1 to 4 vectors. Narrower ones load more for each multiply-add, and one vector
  // has too few sums to hide their latency.
  static constexpr double kTime[] = {1.6, 2.2, 3.1, 4};
  const absl::Span<const Microkernel> all = HWY_DYNAMIC_DISPATCH(MicrokernelsFor)(dtype);
  return *std::ranges::min_element(all, {}, [&](const Microkernel& kernel) {
    const int64_t panels = (columns + kernel.width - 1) / kernel.width;
    return static_cast<double>(panels) * kTime[kernel.width / all.back().width - 1];
  });
}

}  // namespace fusegraph::cpu
#endif  // HWY_ONCE

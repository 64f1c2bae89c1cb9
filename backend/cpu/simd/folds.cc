#include "fusegraph/backend/cpu/simd/folds.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/folds.cc"
#include "fusegraph/backend/cpu/simd/simd_targets.h"
#include "hwy/foreach_target.h"
// Once for each target:
#include "fusegraph/backend/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace fusegraph::cpu::HWY_NAMESPACE {
namespace {

using ir::ScalarOp;

template <ScalarOp kOp, typename V>
HWY_INLINE V Combine(V a, V b) {
  if constexpr (kOp == ScalarOp::kAdd) return hn::Add(a, b);
  if constexpr (kOp == ScalarOp::kMul) return hn::Mul(a, b);
  if constexpr (kOp == ScalarOp::kMin) return Minimum(a, b);
  if constexpr (kOp == ScalarOp::kMax) return Maximum(a, b);
}

template <ScalarOp kOp, typename T>
constexpr T Identity() {
  using Limits = std::numeric_limits<T>;
  if (kOp == ScalarOp::kMin) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  if (kOp == ScalarOp::kMax) return Limits::has_infinity ? -Limits::infinity() : Limits::min();
  return kOp == ScalarOp::kMul ? 1 : 0;
}

template <ScalarOp kOp, typename V>
HWY_INLINE auto CombineLanes(V v) {
  if constexpr (hn::MaxLanes(TagOf<V>()) == 1) {
    return hn::GetLane(v);
  } else {
    const hn::Half<TagOf<V>> dh;
    return CombineLanes<kOp>(Combine<kOp>(hn::LowerHalf(dh, v), hn::UpperHalf(dh, v)));
  }
}

// Folds `count` whole vectors that lie `stride` elements apart, in four chains to hide latency.
template <ScalarOp kOp, typename V, typename T>
HWY_INLINE V CombineVectors(V total, const T* in, int count, int stride) {
  const TagOf<V> d;
  const auto load = [&](int i) HWY_ATTR { return hn::LoadU(d, in + i * stride); };
  int i = 0;
  if (count >= 4) {
    V a = load(0), b = load(1), c = load(2), e = load(3);
    for (i = 4; i + 4 <= count; i += 4) {
      a = Combine<kOp>(a, load(i));
      b = Combine<kOp>(b, load(i + 1));
      c = Combine<kOp>(c, load(i + 2));
      e = Combine<kOp>(e, load(i + 3));
    }
    total = Combine<kOp>(total, Combine<kOp>(Combine<kOp>(a, b), Combine<kOp>(c, e)));
  }
  for (; i < count; ++i) total = Combine<kOp>(total, load(i));
  return total;
}

// The least or greatest of four or more vectors, by the bare instruction, which takes a quarter of
// the work. Nothing where it might differ from `Combine`: at a NaN, or if zeros may decide.
template <ScalarOp kOp, typename T>
HWY_INLINE std::optional<T> QuickExtreme(const T* in, int width) {
  const hn::ScalableTag<T> d;
  constexpr int kLanes = hn::MaxLanes(d);
  const auto pick = [](auto a, auto b)
                        HWY_ATTR { return kOp == ScalarOp::kMin ? hn::Min(a, b) : hn::Max(a, b); };
  auto best = hn::LoadU(d, in);
  auto nans = hn::IsNaN(best);
  for (int next = 0; next < width; next += 4 * kLanes) {
    const T* at = in + std::min(next, width - 4 * kLanes);
    const auto a = hn::LoadU(d, at), b = hn::LoadU(d, at + kLanes);
    const auto c = hn::LoadU(d, at + 2 * kLanes), e = hn::LoadU(d, at + 3 * kLanes);
    best = pick(best, pick(pick(a, b), pick(c, e)));
    nans = hn::Or(nans, hn::Or(hn::IsEitherNaN(a, b), hn::IsEitherNaN(c, e)));
  }
  const T extreme = kOp == ScalarOp::kMin ? hn::ReduceMin(d, best) : hn::ReduceMax(d, best);
  return hn::AllFalse(d, nans) && extreme != 0 ? std::optional(extreme) : std::nullopt;
}

template <ScalarOp kOp, typename T>
void FoldAlongX(const std::byte* from, int height, int width, std::byte* to) {
  const hn::ScalableTag<T> d;
  constexpr int kLanes = hn::MaxLanes(d);
  const auto identity = hn::Set(d, Identity<kOp, T>());
  const int whole = width / kLanes;
  const int rest = width % kLanes;
  const auto* in = reinterpret_cast<const T*>(from);
  for (int y = 0; y < height; ++y, in += width) {
    if constexpr (std::is_floating_point_v<T> && (kOp == ScalarOp::kMin || kOp == ScalarOp::kMax)) {
      if (const auto extreme = whole >= 4 ? QuickExtreme<kOp>(in, width) : std::nullopt) {
        reinterpret_cast<T*>(to)[y] = *extreme;
        continue;
      }
    }
    const auto tail = rest == 0 ? identity : hn::LoadNOr(identity, d, in + whole * kLanes, rest);
    reinterpret_cast<T*>(to)[y] = CombineLanes<kOp>(CombineVectors<kOp>(tail, in, whole, kLanes));
  }
}

template <ScalarOp kOp, typename T>
void FoldAlongY(const std::byte* from, int height, int width, std::byte* to) {
  const hn::ScalableTag<T> d;
  constexpr int kLanes = hn::MaxLanes(d);
  const auto* in = reinterpret_cast<const T*>(from);
  for (int x = 0; x < width; x += kLanes) {
    // The last vector of a row runs on into the next row, harmlessly, unless the tile ends first.
    int whole = height;
    auto total = hn::Set(d, Identity<kOp, T>());
    while (whole > 0 && (whole - 1) * width + x + kLanes > height * width) {
      total = Combine<kOp>(total, hn::LoadN(d, in + --whole * width + x, width - x));
    }
    hn::StoreU(CombineVectors<kOp>(total, in + x, whole, width), d, reinterpret_cast<T*>(to) + x);
  }
}

template <ScalarOp kOp>
FoldFn FoldWith(DType lane, Axis along) {
  return VisitLane(lane, [along]<typename T>(T) -> FoldFn {
    return along == kX ? FoldAlongX<kOp, T> : FoldAlongY<kOp, T>;
  });
}

FoldFn FoldFor(ScalarOp combiner, DType lane, Axis along) {
  if (combiner == ScalarOp::kAdd) return FoldWith<ScalarOp::kAdd>(lane, along);
  if (combiner == ScalarOp::kMul) return FoldWith<ScalarOp::kMul>(lane, along);
  if (combiner == ScalarOp::kMin) return FoldWith<ScalarOp::kMin>(lane, along);
  return FoldWith<ScalarOp::kMax>(lane, along);
}

template <size_t kDistance = 1, typename V>
HWY_INLINE V RunningSums(V v) {
  if constexpr (kDistance == hn::MaxLanes(TagOf<V>())) {
    return v;
  } else {
    return RunningSums<2 * kDistance>(hn::Add(v, hn::SlideUpLanes(TagOf<V>(), v, kDistance)));
  }
}

// In both scans T is unsigned for integers, which wrap.
template <typename T, typename Sum>
void ScanAlongX(const std::byte* from, int height, int width, std::byte* totals, std::byte* to) {
  const hn::ScalableTag<T> d;
  constexpr int kLanes = hn::MaxLanes(d);
  const auto* in = reinterpret_cast<const T*>(from);
  auto* out = reinterpret_cast<T*>(to);
  auto* sums = reinterpret_cast<Sum*>(totals);
  for (int y = 0; y < height; ++y, in += width, out += width) {
    Sum sum = sums[y];
    for (int x = 0; x < width; x += kLanes) {
      const auto running =
          RunningSums(x + kLanes <= width ? hn::LoadU(d, in + x) : hn::LoadN(d, in + x, width - x));
      hn::StoreU(hn::Add(hn::Set(d, static_cast<T>(sum)), running), d, out + x);
      sum += hn::ExtractLane(running, kLanes - 1);
    }
    sums[y] = sum;
  }
}

template <typename T, typename Sum>
void ScanAlongY(const std::byte* from, int height, int width, std::byte* totals, std::byte* to) {
  const hn::ScalableTag<Sum> ds;
  const hn::Rebind<T, decltype(ds)> d;
  constexpr int kLanes = hn::MaxLanes(d);
  const auto* in = reinterpret_cast<const T*>(from);
  auto* out = reinterpret_cast<T*>(to);
  auto* sums = reinterpret_cast<Sum*>(totals);
  for (int y = 0; y < height; ++y, in += width, out += width) {
    const auto add = [&](auto v, int x) HWY_ATTR {
      auto sum = hn::LoadU(ds, sums + x);
      if constexpr (std::is_same_v<T, Sum>) {
        sum = hn::Add(sum, v);
        hn::StoreU(sum, d, out + x);
      } else {
        sum = hn::Add(sum, hn::PromoteTo(ds, v));
        hn::StoreU(hn::DemoteTo(d, sum), d, out + x);
      }
      hn::StoreU(sum, ds, sums + x);
    };
    int x = 0;
    HWY_UNROLL(4)
    for (; x + kLanes <= width; x += kLanes) add(hn::LoadU(d, in + x), x);
    if (x < width) add(hn::LoadN(d, in + x, width - x), x);
  }
}

template <typename T, typename Sum = T>
ScanFn ScanOf(Axis along) {
  return along == kX ? ScanAlongX<T, Sum> : ScanAlongY<T, Sum>;
}

ScanFn ScanFor(DType lane, Axis along) {
  if (lane == DType::kF32) return ScanOf<float, double>(along);
  if (lane == DType::kF64) return ScanOf<double>(along);
  return lane == DType::kI64 ? ScanOf<uint64_t>(along) : ScanOf<uint32_t>(along);
}

}  // namespace
}  // namespace fusegraph::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fusegraph::cpu {

HWY_EXPORT(FoldFor);
HWY_EXPORT(ScanFor);

FoldFn FindFold(ir::ScalarOp combiner, DType lane, Axis along) {
  return HWY_DYNAMIC_DISPATCH(FoldFor)(combiner, lane, along);
}

ScanFn FindScan(DType lane, Axis along) { return HWY_DYNAMIC_DISPATCH(ScanFor)(lane, along); }

}  // namespace fusegraph::cpu
#endif  // HWY_ONCE

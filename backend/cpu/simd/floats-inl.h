// Vectors of f32, and the formats that floats have in memory. Included once for each target.
#if defined(FUSEGRAPH_BACKEND_CPU_SIMD_FLOATS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSEGRAPH_BACKEND_CPU_SIMD_FLOATS_INL_H_
#undef FUSEGRAPH_BACKEND_CPU_SIMD_FLOATS_INL_H_
#else
#define FUSEGRAPH_BACKEND_CPU_SIMD_FLOATS_INL_H_
#endif

#include <cstdint>
#include <limits>

#include "fusegraph/backend/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace fusegraph::cpu::HWY_NAMESPACE {

using D = hn::ScalableTag<float>;
using DI = hn::RebindToSigned<D>;
using V = hn::Vec<D>;
using VI = hn::Vec<DI>;

inline constexpr int kFloats = hn::MaxLanes(D());  // In a vector.
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE V Splat(float value) { return hn::Set(D(), value); }

// Each format: its element and lane types, and the ways between them.

struct Single {
  using Element = float;
  static HWY_INLINE V Unpack(V a) { return a; }
  static HWY_INLINE V Pack(V a) { return a; }
};

struct Half {
  using Element = uint16_t;
  using Lane = float;
#if HWY_TARGET & (HWY_AVX2 | HWY_AVX3)
  template <typename V>
  static HWY_INLINE auto Unpack(V a) {
    return hn::PromoteTo(TagLike<Lane, V>(), hn::BitCast(TagLike<hwy::float16_t, V>(), a));
  }
  template <typename V>
  static HWY_INLINE auto Pack(V a) {
    return hn::BitCast(TagLike<Element, V>(), hn::DemoteTo(TagLike<hwy::float16_t, V>(), a));
  }
#else  // Highway's stand-ins for the instructions know no infinity or NaN.
  template <typename V>
  static HWY_INLINE auto Unpack(V a) {
    const TagLike<Lane, V> d;
    const TagLike<uint32_t, V> du;
    const auto bits = hn::PromoteTo(du, a);
    const auto moved = hn::BitCast(d, hn::ShiftLeft<13>(bits & hn::Set(du, 0x7FFF)));
    const auto scaled = moved * hn::Set(d, 0x1p112f);
    const auto magnitude =
        hn::IfThenElse(scaled < hn::Set(d, 65536), scaled, hn::Or(moved, hn::Inf(d)));
    return hn::CopySignToAbs(magnitude, hn::BitCast(d, hn::ShiftLeft<16>(bits)));
  }
  template <typename V>
  static HWY_INLINE auto Pack(V a) {
    const TagOf<V> d;
    const TagLike<uint32_t, V> du;
    const V magnitude = hn::Min(hn::Abs(a), hn::Set(d, 65536));
    // Adding a power of two whose last place is the result's does the rounding.
    const V binade = hn::Max(hn::And(magnitude, hn::Inf(d)), hn::Set(d, 0x1p-14f));
    const V rounder = binade * hn::Set(d, 0x1p13f);
    const V rounded = (magnitude + rounder - rounder) * hn::Set(d, 0x1p-112f);
    const auto bits = hn::ShiftRight<13>(hn::BitCast(du, rounded));
    const auto sign = hn::ShiftRight<16>(hn::BitCast(du, a)) & hn::Set(du, 0x8000);
    const auto nan = hn::BitCast(du, hn::VecFromMask(d, hn::IsNaN(a)));
    return hn::TruncateTo(TagLike<Element, V>(), hn::Or3(bits, sign, nan));
  }
#endif
};

struct Brain {
  using Element = uint16_t;
  using Lane = float;
  template <typename V>
  static HWY_INLINE auto Unpack(V a) {
    const auto bits = hn::ShiftLeft<16>(hn::PromoteTo(TagLike<uint32_t, V>(), a));
    return hn::BitCast(TagLike<Lane, V>(), bits);
  }
  // The result is in the upper half of each lane.
  template <typename V>
  static HWY_INLINE auto Round(V a) {
    const TagLike<uint32_t, V> du;
    const auto bits = hn::BitCast(du, a);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
    const auto nan = hn::BitCast(du, hn::VecFromMask(TagOf<V>(), hn::IsNaN(a)));
    return hn::Or(hn::Add(hn::Add(bits, hn::Set(du, 0x7FFF)), odd), nan);
  }
  template <typename V>
  static HWY_INLINE auto Pack(V a) {
    return hn::TruncateTo(TagLike<Element, V>(), hn::ShiftRight<16>(Round(a)));
  }
};

// Both 8-bit floats are f16s with fewer bits, and for e4m3 another bias.
template <DType kDType>
struct Float8 {
  using Element = uint8_t;
  using Lane = float;

  template <typename V>
  static HWY_INLINE auto Unpack(V a) {
    const TagLike<uint16_t, V> du;
    const auto high = hn::ShiftLeft<8>(hn::PromoteTo(du, a));
    if constexpr (kDType == DType::kF8E5M2) {
      return Half::Unpack(high);
    } else {
      const auto moved = hn::ShiftRight<1>(high & hn::Set(du, 0x7F00));
      // Only NaN's ones carry into the exponent's top bit.
      const auto nan = (moved + hn::Set(du, 0x80)) & hn::Set(du, 0x4000);
      const auto bits = hn::Or3(moved, nan, high & hn::Set(du, 0x8000));
      return Half::Unpack(bits) * hn::Set(TagLike<Lane, V>(), 256);
    }
  }

  template <typename V>
  static HWY_INLINE auto Pack(V a) {
    constexpr bool kIsE4M3 = kDType == DType::kF8E4M3;
    constexpr int kExtraBits = kIsE4M3 ? 20 : 21;
    const TagOf<V> d;
    const TagLike<uint32_t, V> du;
    const V magnitude = hn::Min(hn::Abs(a), hn::Set(d, kIsE4M3 ? 448 : 65536));
    // Adding a power of two whose last place is the result's does the rounding.
    const V binade =
        hn::Max(hn::And(magnitude, hn::Inf(d)), hn::Set(d, kIsE4M3 ? 0x1p-6f : 0x1p-14f));
    const V rounder = binade * hn::Set(d, 1 << kExtraBits);
    const V rounded = (magnitude + rounder - rounder) * hn::Set(d, kIsE4M3 ? 0x1p-120f : 0x1p-112f);
    const auto bits = hn::ShiftRight<kExtraBits>(hn::BitCast(du, rounded));
    const auto sign = hn::ShiftRight<24>(hn::BitCast(du, a)) & hn::Set(du, 0x80);
    const auto nan = hn::BitCast(du, hn::VecFromMask(d, hn::IsNaN(a)));
    return hn::TruncateTo(TagLike<Element, V>(), hn::Or3(bits, sign, nan));
  }
};

// Calls `visit` with the format of f32, f16 or bf16.
template <typename Visitor>
auto VisitFormat(DType dtype, Visitor visit) {
  if (dtype == DType::kF16) return visit(Half());
  return dtype == DType::kBF16 ? visit(Brain()) : visit(Single());
}

template <typename Format>
using ElementOf = typename Format::Element;

// These touch `count` elements, or a vector's worth if that is less. The other lanes are 0.
template <typename Format = Single>
HWY_INLINE V LoadFloats(const ElementOf<Format>* from, int64_t count = kFloats) {
  const hn::Rebind<ElementOf<Format>, D> d;
  return Format::Unpack(count >= kFloats ? hn::LoadU(d, from) : hn::LoadN(d, from, count));
}

template <typename Format = Single>
HWY_INLINE void StoreFloats(V value, ElementOf<Format>* to, int64_t count = kFloats) {
  const hn::Rebind<ElementOf<Format>, D> d;
  if (count >= kFloats) return hn::StoreU(Format::Pack(value), d, to);
  hn::StoreN(Format::Pack(value), d, to, count);
}

// Calls `visit(first, count)` for each whole vector of a run, and then for what is left.
template <typename Visitor>
HWY_INLINE void ForEachVector(int64_t count, Visitor visit) {
  int64_t first = 0;
  HWY_UNROLL(2)
  for (; first + kFloats <= count; first += kFloats) visit(first, kFloats);
  if (first < count) visit(first, count - first);
}

}  // namespace fusegraph::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // FUSEGRAPH_BACKEND_CPU_SIMD_FLOATS_INL_H_

// Conversions between lane types, and between lanes and the narrow dtypes.

#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "fusegraph/backend/cpu/simd/lanes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/conversions.cc"
#include "fusegraph/backend/cpu/simd/simd_targets.h"
#include "hwy/foreach_target.h"
// Once for each target:
#include "fusegraph/backend/cpu/simd/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace fusegraph::cpu::HWY_NAMESPACE {
namespace {

template <typename V>
HWY_INLINE V ZeroIfNaN(V value) {
  return hn::IfThenZeroElse(hn::IsNaN(value), value);
}

int64_t Saturate(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return std::numeric_limits<int64_t>::max();
  return static_cast<int64_t>(std::max(value, -0x1p63));
}

// Highway's conversions to integers saturate. AVX2 has none between floats and i64.
template <typename From, typename To>
MapFn Conversion() {
  constexpr bool kToInteger = std::is_floating_point_v<From> && std::is_integral_v<To>;
  if constexpr (std::is_same_v<From, To>) {
    return nullptr;
  } else if constexpr (std::is_same_v<From, int64_t> && std::is_same_v<To, int32_t>) {
    return Vectorwise<uint32_t, uint64_t>(
        [](auto a) HWY_ATTR { return hn::TruncateTo(TagLike<uint32_t, decltype(a)>(), a); });
  } else if constexpr (std::is_same_v<From, int64_t>) {
    return Elementwise<To, From>([](From a) { return static_cast<To>(a); });
  } else if constexpr (kToInteger && sizeof(To) == 8) {
    return Elementwise<To, From>([](From a) { return Saturate(a); });
  } else {
    return Vectorwise<To, From>([](auto a) HWY_ATTR {
      const TagLike<To, decltype(a)> d;
      if constexpr (kToInteger) a = ZeroIfNaN(a);
      if constexpr (sizeof(To) > sizeof(From)) return hn::PromoteTo(d, a);
      if constexpr (sizeof(To) < sizeof(From)) return hn::DemoteTo(d, a);
      if constexpr (sizeof(To) == sizeof(From)) return hn::ConvertTo(d, a);
    });
  }
}

MapFn ConversionFor(DType from, DType to) {
  return VisitLane(from, [to]<typename From>(From) {
    return VisitLane(to, []<typename To>(To) { return Conversion<From, To>(); });
  });
}

float RoundToOdd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  const uint32_t toward_zero =
      std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(value));
  return std::bit_cast<float>(toward_zero | 1);
}

float RoundToOdd(int64_t value) {
  const uint64_t magnitude = value < 0 ? -static_cast<uint64_t>(value) : value;
  const int excess = std::max(64 - std::countl_zero(magnitude) - 24, 0);
  const uint64_t kept = magnitude >> excess << excess;
  const auto odd = static_cast<float>(kept | uint64_t{kept != magnitude} << excess);
  return value < 0 ? -odd : odd;
}

MapFn RoundToOddFor(DType from) {
  return from == DType::kF64 ? Elementwise<float, double>([](double a) { return RoundToOdd(a); })
                             : Elementwise<float, int64_t>([](int64_t a) { return RoundToOdd(a); });
}

// The narrow integers, in the form of `Half` and `Brain`.

struct Bool {
  using Element = uint8_t;
  using Lane = uint32_t;
  template <typename V>
  static HWY_INLINE auto Unpack(V a) {
    return hn::PromoteTo(TagLike<Lane, V>(), hn::Min(a, hn::Set(TagOf<V>(), 1)));
  }
  template <typename V>
  static HWY_INLINE auto Pack(V a) {
    return hn::TruncateTo(TagLike<Element, V>(), a);
  }
};

template <typename T>
struct NarrowInteger {
  using Element = T;
  using Lane = std::conditional_t<sizeof(T) == 4, int64_t, int32_t>;
  template <typename V>
  static HWY_INLINE auto Unpack(V a) {
    return hn::PromoteTo(TagLike<Lane, V>(), a);
  }
  template <typename V>
  static HWY_INLINE auto Pack(V a) {
    const auto bits = hn::BitCast(TagLike<std::make_unsigned_t<Lane>, V>(), a);
    return hn::BitCast(TagLike<T, V>(),
                       hn::TruncateTo(TagLike<std::make_unsigned_t<T>, V>(), bits));
  }
};

template <typename Visitor>
MapFn VisitNarrow(DType dtype, Visitor visit) {
  if (dtype == DType::kF16) return visit(Half());
  if (dtype == DType::kBF16) return visit(Brain());
  if (dtype == DType::kF8E4M3) return visit(Float8<DType::kF8E4M3>());
  if (dtype == DType::kF8E5M2) return visit(Float8<DType::kF8E5M2>());
  if (dtype == DType::kBool) return visit(Bool());
  if (dtype == DType::kU32) return visit(NarrowInteger<uint32_t>());
  if (dtype == DType::kI16) return visit(NarrowInteger<int16_t>());
  if (dtype == DType::kU16) return visit(NarrowInteger<uint16_t>());
  return dtype == DType::kI8 ? visit(NarrowInteger<int8_t>()) : visit(NarrowInteger<uint8_t>());
}

MapFn UnpackFor(DType dtype) {
  return VisitNarrow(dtype, []<typename N>(N) {
    return Vectorwise<typename N::Lane, typename N::Element>([](auto a)
                                                                 HWY_ATTR { return N::Unpack(a); });
  });
}

MapFn PackFor(DType dtype) {
  return VisitNarrow(dtype, []<typename N>(N) {
    return Vectorwise<typename N::Element, typename N::Lane>([](auto a)
                                                                 HWY_ATTR { return N::Pack(a); });
  });
}

MapFn RoundTripFor(DType dtype) {
  return VisitNarrow(dtype, []<typename N>(N) {
    return Vectorwise<typename N::Lane, typename N::Lane>([](auto a) HWY_ATTR {
      if constexpr (std::is_same_v<N, Brain>) {
        const auto bits = N::Round(a);
        return hn::BitCast(TagOf<decltype(a)>(),
                           hn::And(bits, hn::Set(TagOf<decltype(bits)>(), 0xFFFF0000)));
      } else {
        return N::Unpack(N::Pack(a));
      }
    });
  });
}

MapFn WideningAdd() {
  return Vectorwise<double, double, float>(
      [](auto a, auto b) HWY_ATTR { return hn::Add(a, hn::PromoteTo(TagOf<decltype(a)>(), b)); });
}

}  // namespace
}  // namespace fusegraph::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fusegraph::cpu {

HWY_EXPORT(ConversionFor);
HWY_EXPORT(RoundToOddFor);
HWY_EXPORT(UnpackFor);
HWY_EXPORT(PackFor);
HWY_EXPORT(RoundTripFor);
HWY_EXPORT(WideningAdd);

MapFn FindConversion(DType from, DType to) { return HWY_DYNAMIC_DISPATCH(ConversionFor)(from, to); }
MapFn FindRoundToOdd(DType from) { return HWY_DYNAMIC_DISPATCH(RoundToOddFor)(from); }
MapFn FindUnpack(DType dtype) { return HWY_DYNAMIC_DISPATCH(UnpackFor)(dtype); }
MapFn FindPack(DType dtype) { return HWY_DYNAMIC_DISPATCH(PackFor)(dtype); }
MapFn FindRoundTrip(DType dtype) { return HWY_DYNAMIC_DISPATCH(RoundTripFor)(dtype); }
MapFn FindWideningAdd() { return HWY_DYNAMIC_DISPATCH(WideningAdd)(); }

}  // namespace fusegraph::cpu
#endif  // HWY_ONCE

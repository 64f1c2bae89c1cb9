// Element types, and how they are held in registers: narrow floats as floats, narrow integers as
// ints. Generated kernels begin with the files of this folder, and include nothing.

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;
struct b8 {
  u8 bits;
};
struct f8e4m3 {
  u8 bits;
};
struct f8e5m2 {
  u8 bits;
};
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;
template <class T>
constexpr bool kIsHalf = kSame<T, f16> || kSame<T, bf16>;
template <class T>
constexpr bool kIsFloat8 = kSame<T, f8e4m3> || kSame<T, f8e5m2>;

// Two floats rounded to nearest even, in one word.
template <class Half>
u32 pack(f32 low, f32 high) {
  u32 word;
  if constexpr (kSame<Half, f16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  }
  return word;
}

template <class Half>
f32 unpack(u32 word, bool high) {
  if constexpr (kSame<Half, bf16>) return __uint_as_float(high ? word & 0xffff0000u : word << 16);
  f32 value;
  if (high) {
    asm("{.reg .b16 l, h; mov.b32 {l, h}, %1; cvt.f32.f16 %0, h;}" : "=f"(value) : "r"(word));
  } else {
    asm("{.reg .b16 l, h; mov.b32 {l, h}, %1; cvt.f32.f16 %0, l;}" : "=f"(value) : "r"(word));
  }
  return value;
}

// The 8-bit floats in one half of a word, as a pair of f16s.
template <class Float8>
u32 widen_pair(u32 word, bool high) {
  if constexpr (kSame<Float8, f8e5m2>) return __byte_perm(word, 0, high ? 0x3424 : 0x1404);
  u32 pair;
#if __CUDA_ARCH__ >= 890
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"((u16)(word >> 16 * high)));
#else
  const u32 spread = __byte_perm(word, 0, high ? 0x3424 : 0x1404);
  const u32 moved = spread >> 1 & 0x3f803f80;
  // Only NaN's ones carry into the exponent's top bit. The factor is 256.
  pair = moved | moved + 0x00800080 & 0x40004000 | spread & 0x80008000;
  asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(0x5c005c00));
#endif
  return pair;
}

template <class Float8>
u32 encode(f32 x) {
  constexpr bool kIsE4M3 = kSame<Float8, f8e4m3>;
  if (x != x) return 0x7f;
  constexpr int kExtraBits = kIsE4M3 ? 20 : 21;
  const f32 magnitude = fminf(fabsf(x), kIsE4M3 ? 448 : 65536);
  // Adding a power of two whose last place is the result's does the rounding.
  const f32 binade =
      fmaxf(__uint_as_float(__float_as_uint(magnitude) & 0x7f800000), kIsE4M3 ? 0x1p-6f : 0x1p-14f);
  const f32 rounder = binade * (1 << kExtraBits);
  const f32 rounded = (magnitude + rounder - rounder) * (kIsE4M3 ? 0x1p-120f : 0x1p-112f);
  return __float_as_uint(rounded) >> kExtraBits | __float_as_uint(x) >> 24 & 0x80;
}

// Two floats rounded to nearest even, in the low half of a word.
template <class Float8>
u32 narrow_pair(f32 low, f32 high) {
#if __CUDA_ARCH__ >= 890
  // The instruction always saturates, which e5m2 must not.
  if constexpr (kSame<Float8, f8e4m3>) {
    u16 pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    return pair;
  }
#endif
  return encode<Float8>(low) | encode<Float8>(high) << 8;
}

// Rounds toward zero but sets the last bit if that was inexact, so that a second rounding to 16
// bits gives what a single one would.
inline f32 sticky(f32 truncated, bool inexact) {
  return __uint_as_float(__float_as_uint(truncated) | inexact);
}
inline f32 round_to_odd(f32 x) { return x; }
inline f32 round_to_odd(bool x) { return x; }
inline f32 round_to_odd(i32 x) { return sticky(__int2float_rz(x), (i32)__int2float_rz(x) != x); }
inline f32 round_to_odd(i64 x) { return sticky(__ll2float_rz(x), (i64)__ll2float_rz(x) != x); }
inline f32 round_to_odd(f64 x) { return sticky(__double2float_rz(x), __double2float_rz(x) != x); }

template <class To, class From>
auto cast(From x) {
  constexpr bool kFromFloat = kSame<From, f32> || kSame<From, f64>;
  if constexpr (kSame<To, b8>) {
    return x != 0;
  } else if constexpr (kSame<To, bf16>) {
    return __uint_as_float(pack<bf16>(0, round_to_odd(x)));
  } else if constexpr (kSame<To, f16>) {
    // In the low half, ptxas 13.0 spills a gate's sums and serialises its wgmmas.
    return unpack<f16>(pack<f16>(0, round_to_odd(x)), true);
  } else if constexpr (kIsFloat8<To>) {
    return unpack<f16>(widen_pair<To>(narrow_pair<To>(round_to_odd(x), 0), false), false);
  } else if constexpr (kSame<To, f32> || kSame<To, f64>) {
    return (To)x;
  } else if constexpr (kSame<To, u32> && kFromFloat) {
    return min(max(cast<i64>(x), 0ll), 0xffffffffll);
  } else if constexpr (kSame<To, u32>) {
    return (i64)(u32)x;
  } else if constexpr (sizeof(To) < 4 && kFromFloat) {
    constexpr i32 kValues = 1 << 8 * sizeof(To);
    constexpr i32 kLeast = kSame<To, i8> || kSame<To, i16> ? -kValues / 2 : 0;
    return min(max(cast<i32>(x), kLeast), kLeast + kValues - 1);
  } else if constexpr (sizeof(To) < 4) {
    return (i32)(To)x;
  } else if constexpr (!kFromFloat) {
    return (To)x;
  } else if constexpr (kSame<To, i32>) {
    return x != x ? 0 : kSame<From, f32> ? __float2int_rz(x) : __double2int_rz(x);
  } else {
    return x != x ? 0 : kSame<From, f32> ? __float2ll_rz(x) : __double2ll_rz(x);
  }
}

// Index arithmetic. The operands of the first two are never negative.
inline i32 divide(i32 a, i64 b) { return (u32)a / (u32)b; }
inline i64 divide(i64 a, i64 b) { return (u64)a / (u64)b; }
inline i32 modulo(i32 a, i64 b) { return (u32)a % (u32)b; }
inline i64 modulo(i64 a, i64 b) { return (u64)a % (u64)b; }
inline bool within(i32 a, i64 extent) { return (u32)a < (u32)extent; }
inline bool within(i64 a, i64 extent) { return (u64)a < (u64)extent; }

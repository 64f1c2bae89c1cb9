// The scalar primitives of graph/ir/scalar_op.h, under the names of its table.

namespace op {

template <class T>
constexpr bool kIsFloat = kSame<T, f32> || kSame<T, f64>;

inline u32 wrapping(i32 x) { return x; }
inline u64 wrapping(i64 x) { return x; }
inline f32 wrapping(f32 x) { return x; }
inline f64 wrapping(f64 x) { return x; }

// Hides an operand from the compiler, which would work out a function of a constant with the host's
// library. A result would then depend on what was fused.
inline f32 opaque(f32 x) {
  asm("mov.f32 %0, %0;" : "+f"(x));
  return x;
}
inline f64 opaque(f64 x) {
  asm("mov.f64 %0, %0;" : "+d"(x));
  return x;
}

inline i32 bitcast(f32 x) { return __float_as_int(x); }
inline f32 bitcast(i32 x) { return __int_as_float(x); }
inline i64 bitcast(f64 x) { return __double_as_longlong(x); }
inline f64 bitcast(i64 x) { return __longlong_as_double(x); }

template <class T>
T neg(T x) {
  return -wrapping(x);
}
template <class T>
T add(T a, T b) {
  return wrapping(a) + wrapping(b);
}
template <class T>
T sub(T a, T b) {
  return wrapping(a) - wrapping(b);
}
template <class T>
T mul(T a, T b) {
  return wrapping(a) * wrapping(b);
}

template <class T>
T abs(T x) {
  if constexpr (kIsFloat<T>)
    return fabs(x);
  else
    return x < 0 ? neg(x) : x;
}

template <class T>
T div(T a, T b) {
  if constexpr (kIsFloat<T>)
    return a / b;
  else
    return b == 0 ? 0 : b == -1 ? neg(a) : a / b;
}

template <class T>
T rem(T a, T b) {
  if constexpr (kIsFloat<T>)
    return fmod(a, b);
  else
    return b == 0 || b == -1 ? 0 : a % b;
}

template <class T>
T pow(T base, T exponent) {
  if constexpr (kIsFloat<T>) {
    return ::pow(opaque(base), opaque(exponent));
  } else {
    if (exponent < 0) return base != 1 && base != -1 ? 0 : exponent & 1 ? base : 1;
    T result = 1;
    for (; exponent != 0; exponent >>= 1, base = mul(base, base)) {
      if (exponent & 1) result = mul(result, base);
    }
    return result;
  }
}

template <class T>
T min(T a, T b) {
  if constexpr (kSame<T, f32>) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  } else {
    return a != a ? a : b != b ? b : ::min(a, b);
  }
}

template <class T>
T max(T a, T b) {
  if constexpr (kSame<T, f32>) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  } else {
    return a != a ? a : b != b ? b : ::max(a, b);
  }
}

template <class T>
T min_number(T a, T b) {
  return fmin(opaque(a), b);
}
template <class T>
T max_number(T a, T b) {
  return fmax(opaque(a), b);
}
template <class T>
T floor(T x) {
  return ::floor(x);
}
template <class T>
T ceil(T x) {
  return ::ceil(x);
}
template <class T>
T round(T x) {
  return rint(x);
}
template <class T>
T sqrt(T x) {
  return ::sqrt(x);
}
template <class T>
T exp(T x) {
  return ::exp(opaque(x));
}
template <class T>
T expm1(T x) {
  return ::expm1(opaque(x));
}
template <class T>
T log(T x) {
  return ::log(opaque(x));
}
template <class T>
T log1p(T x) {
  return ::log1p(opaque(x));
}
template <class T>
T sin(T x) {
  return ::sin(opaque(x));
}
template <class T>
T cos(T x) {
  return ::cos(opaque(x));
}
template <class T>
T tan(T x) {
  return ::tan(opaque(x));
}
template <class T>
T atan2(T y, T x) {
  return ::atan2(opaque(y), opaque(x));
}
template <class T>
T tanh(T x) {
  return ::tanh(opaque(x));
}
template <class T>
T erf(T x) {
  return ::erf(opaque(x));
}
inline f32 normal_cdf(f32 x) { return normcdff(opaque(x)); }
inline f64 normal_cdf(f64 x) { return normcdf(opaque(x)); }

template <class T>
T sigmoid(T x) {
  const T small = exp(-fabs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

inline f32 fast_exp2(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

inline f32 fast_reciprocal(f32 x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

inline f32 fast_exp(f32 x) { return fast_exp2(x * 1.44269504f); }
inline f32 fast_sigmoid(f32 x) { return fast_reciprocal(1 + fast_exp2(x * -1.44269504f)); }

// The hardware's tanh is too coarse for f16. This form cancels near 0, where x itself is closer.
inline f32 fast_tanh(f32 x) {
  const f32 far = fmaf(-2, fast_reciprocal(1 + fast_exp2(x * 2.88539008f)), 1);
  return fabsf(x) < 0.01f ? x : far;
}

// A minimax fit of log2 of the lower tail. Its relative error is 3e-6 where GELU's gradient crosses
// zero, below 1e-4 down to -6, and 2e-3 further out, where the tail is under 1e-9.
inline f32 fast_normal_cdf(f32 x) {
  const f32 t = min(fabsf(x), 13.2f);
  f32 p = 4.75843862e-08f;
  p = fmaf(p, t, -2.71426961e-06f);
  p = fmaf(p, t, 6.65266125e-05f);
  p = fmaf(p, t, -0.000931480899f);
  p = fmaf(p, t, 0.00843175594f);
  p = fmaf(p, t, -0.0537250973f);
  p = fmaf(p, t, -0.458706379f);
  p = fmaf(p, t, -1.1511693f);
  const f32 tail = fast_exp2(fmaf(p, t, -1));
  return x > 0 ? 1 - tail : tail;
}

template <class T>
T bit_and(T a, T b) {
  return a & b;
}
template <class T>
T bit_or(T a, T b) {
  return a | b;
}
template <class T>
T bit_xor(T a, T b) {
  return a ^ b;
}
template <class T>
T shift_left(T x, T count) {
  return wrapping(x) << (count & 8 * sizeof(T) - 1);
}
template <class T>
T shift_right(T x, T count) {
  return x >> (count & 8 * sizeof(T) - 1);
}

}  // namespace op

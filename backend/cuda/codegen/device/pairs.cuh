// Arithmetic on pairs of 16-bit floats.
template <class Half>
struct Pairs {
#define BINARY(name)                                          \
  static u32 name(u32 a, u32 b) {                             \
    if constexpr (kSame<Half, f16>) {                         \
      asm(#name ".rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));  \
    } else if constexpr (__CUDA_ARCH__ >= 900) {              \
      asm(#name ".rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b)); \
    } else {                                                  \
      a = name##_by_fma(a, b);                                \
    }                                                         \
    return a;                                                 \
  }
  BINARY(sub)
  BINARY(mul)
#undef BINARY

  static u32 both(f32 x) { return pack<Half>(x, x); }

  // One half of a word twice. In this form it costs an operand's modifier, and no instruction.
  static u32 twice(u32 word, bool high) {
    u16 halves[2];
    asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(word));
    asm("mov.b32 %0, {%1, %1};" : "=r"(word) : "h"(high ? halves[1] : halves[0]));
    return word;
  }

  // Of 8-bit floats in one half of a word.
  template <class Float8>
  static u32 widen(u32 word, bool high) {
    const u32 pair = widen_pair<Float8>(word, high);
    if constexpr (kSame<Half, f16>) return pair;
    return __byte_perm(__float_as_uint(unpack<f16>(pair, false)),
                       __float_as_uint(unpack<f16>(pair, true)), 0x7632);
  }

 private:
  // Before sm_90 that is all that bf16 has. The constants are -1 and -0.
  static u32 fma(u32 a, u32 b, u32 c) {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    return a;
  }
  static u32 sub_by_fma(u32 a, u32 b) { return fma(b, 0xbf80bf80, a); }
  static u32 mul_by_fma(u32 a, u32 b) { return fma(a, b, 0x80008000); }
};

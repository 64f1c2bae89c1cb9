// From the codes of quantised weights to their values, a word at a time.
//
// `P` has the fields of an ir::Linear as constants. Its `Element`s are what the weights become.

// (bits & mask) ^ flips, which the compiler would make two instructions.
inline u32 mask_and_flip(u32 bits, u32 mask, u32 flips) {
  asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(bits) : "r"(mask), "r"(flips));
  return bits;
}

// For one group of one column. Integers go into the fraction of a float whose last place is 1, and
// a subtraction takes that and the zero point off (Frantar et al., "MARLIN").
template <class P>
class Decoder {
  using Element = typename P::Element;
  using Code = typename P::Code;
  using Scale = typename P::Scale;

 public:
  static constexpr int kPerWord = P::kNibbles ? 8 : 4 / sizeof(Code);

  // Takes element `i` of the words, where those have any.
  Decoder(const u32* scales, const u32* zero_points, int i) {
    const auto get = [&](const u32* words) {
      if constexpr (kIsHalf<Scale>) return unpack<Scale>(words[0], i);
      return __uint_as_float(words[i]);
    };
    scale_ = P::kHasScales ? get(scales) : 1;
    zero_ = P::kHasZeroPoints ? get(zero_points) : P::kZeroPoint;
    if constexpr (kWorksInPairs) {
      scales_ = P::kHasScales ? Pairs<Element>::twice(scales[0], i) : 0;
      offsets_ = P::kHasZeroPoints ? Pairs<Element>::sub(Pairs<Element>::twice(zero_points[0], i),
                                                         Pairs<Element>::both(-kBias))
                                   : Pairs<Element>::both(kBias + P::kZeroPoint);
    }
  }

  f32 single(u32 word, int i) const {
    f32 code;
    if constexpr (P::kNibbles) {
      code = __uint_as_float(mask_and_flip(word >> 4 * i, 15, 0x4b000000 | P::kFlip)) - 0x1p23f;
    } else if constexpr (kIsByte) {
      const u32 bits = __byte_perm(word ^ kSigns, 0x4b000000, 0x7540 + i);
      code = __uint_as_float(bits) - (0x1p23f + (kSigns & 128));
    } else {
      code = Chunk<Code, kPerWord>{{word}}.get(i);
    }
    if (P::kHasZeroPoints || P::kZeroPoint != 0) code -= zero_;
    return P::kHasScales ? code * scale_ : code;
  }

  // Weights 2i and 2i + 1 of the word; but of nibbles, i and i + 4.
  u32 pair(u32 word, int i) const {
    if constexpr (!kWorksInPairs) {
      return P::kNibbles ? pack<Element>(single(word, i), single(word, i + 4))
                         : pack<Element>(single(word, 2 * i), single(word, 2 * i + 1));
    } else {
      u32 weights = biased_pair(word, i);
      if (P::kHasZeroPoints || kBias + P::kZeroPoint != 0)
        weights = Pairs<Element>::sub(weights, offsets_);
      return P::kHasScales ? Pairs<Element>::mul(weights, scales_) : weights;
    }
  }

 private:
  static constexpr bool kIsByte = kSame<Code, i8> || kSame<Code, u8>;
  static constexpr u32 kSigns = kSame<Code, i8> ? 0x80808080 : 0;

  // Differences are then exact, and a product rounds just as it would from f32.
  static constexpr bool kWorksInPairs = kIsHalf<Element> && kSame<Scale, Element>;

  // By which `biased_pair` exceeds the codes.
  static constexpr int kBias = !kIsByte              ? 0
                               : kSame<Element, f16> ? 1024 + (kSigns & 128)
                               : P::kNibbles         ? 128
                               : kSame<Code, u8>     ? -128
                                                     : 0;

  static u32 biased_pair(u32 word, int i) {
    constexpr u32 kUnits = kSame<Element, f16> ? 0x64006400 : 0x43004300;
    if constexpr (P::kNibbles) {
      return mask_and_flip(word >> 4 * i, 0x000f000f, kUnits | P::kFlip * 0x10001);
    } else if constexpr (kIsFloat8<Code>) {
      return Pairs<Element>::template widen<Code>(word, i);
    } else if constexpr (kSame<Element, f16>) {
      return __byte_perm(word ^ kSigns, kUnits, i ? 0x5352 : 0x5150);
    } else {
      // bf16 has room for seven bits. The eighth turns 128 into 256.
      const u32 spread = __byte_perm(word, 0, i ? 0x4342 : 0x4140);
      return Pairs<Element>::sub(
          mask_and_flip(spread, 0x007f007f, kUnits),
          mask_and_flip(spread, 0x00800080, kUnits | (~kSigns & 0x00800080)));
    }
  }

  f32 scale_;
  f32 zero_;
  u32 scales_;
  u32 offsets_;
};

// The three functions by which a GEMM finds its codes, scales and zero points.
template <class Codes, class Scales, class ZeroPoints>
struct Weights {
  Codes codes;
  Scales scales;
  ZeroPoints zero_points;
};

template <class Codes, class Scales, class ZeroPoints>
Weights<Codes, Scales, ZeroPoints> weights_of(Codes codes, Scales scales, ZeroPoints zero_points) {
  return {codes, scales, zero_points};
}

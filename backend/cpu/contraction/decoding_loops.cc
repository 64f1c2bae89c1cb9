#include "fusegraph/backend/cpu/contraction/decoding_loops.h"

#include <algorithm>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/contraction/decoding_loops.cc"
#include "fusegraph/backend/cpu/simd/simd_targets.h"
#include "hwy/foreach_target.h"
// Once for each target:
#include "fusegraph/backend/cpu/simd/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace fusegraph::cpu::HWY_NAMESPACE {
namespace {

// Each kind of code is decoded two vectors at a time.
constexpr int kRun = 2 * kFloats;
static_assert(ir::Linear::kDepthMultiple % kRun == 0);

// Rows that share the loads of what multiplies them.
constexpr int kAbreast = 4;

template <typename Byte>
struct Bytes {
  using Element = Byte;
  static HWY_INLINE V Unpack(hn::Vec<hn::Rebind<Byte, D>> a) {
    return hn::ConvertTo(D(), hn::PromoteTo(DI(), a));
  }
};

// For one group of one row.
template <typename Format, bool kSubtracts>
class PlainDecoder {
 public:
  static constexpr int kRunBytes = kRun * sizeof(ElementOf<Format>);

  HWY_INLINE void Enter(const CodedRows& weights, int64_t group) {
    scale_ = Splat(weights.scales[group]);
    if (kSubtracts)
      zero_ = Splat(weights.zero_points ? weights.zero_points[group] : weights.zero_point);
  }

  HWY_INLINE void Decode(const std::byte* run, V& first, V& second) const {
    const auto* codes = reinterpret_cast<const ElementOf<Format>*>(run);
    first = Scaled(LoadFloats<Format>(codes));
    second = Scaled(LoadFloats<Format>(codes + kFloats));
  }

 private:
  HWY_INLINE V Scaled(V codes) const { return (kSubtracts ? codes - zero_ : codes) * scale_; }

  V scale_;
  V zero_;
};

// It gives a run's even weights, and then its odd ones.
template <bool kHasZeroPoints>
class NibbleDecoder {
 public:
  static constexpr int kRunBytes = kRun / 2;

  HWY_INLINE void Enter(const CodedRows& weights, int64_t group) {
    flip_ = hn::Set(DI(), weights.flip);
    zero_ = Splat(kHasZeroPoints ? weights.zero_points[group] : weights.zero_point);
    scale_ = Splat(weights.scales[group]);
  }

  HWY_INLINE void Decode(const std::byte* run, V& even, V& odd) const {
    const VI bytes = hn::PromoteTo(
        DI(), hn::LoadU(hn::Rebind<uint8_t, D>(), reinterpret_cast<const uint8_t*>(run)));
#if HWY_TARGET == HWY_AVX3
    // A vector holds all 16 weights, and the instruction looks at the low four bits alone.
    const V table = Scaled(hn::Iota(DI(), 0));
    even.raw = _mm512_permutexvar_ps(bytes.raw, table.raw);
    odd.raw = _mm512_permutexvar_ps(hn::ShiftRight<4>(bytes).raw, table.raw);
#else
    even = Scaled(bytes & hn::Set(DI(), 15));
    odd = Scaled(hn::ShiftRight<4>(bytes));
#endif
  }

 private:
  HWY_INLINE V Scaled(VI codes) const {
    return (hn::ConvertTo(D(), codes ^ flip_) - zero_) * scale_;
  }

  VI flip_;
  V zero_;
  V scale_;
};

void PartEvenFromOdd(float* values, int64_t count) {
  for (float* run = values; run < values + count; run += kRun) {
    V even;
    V odd;
    hn::LoadInterleaved2(D(), run, even, odd);
    StoreFloats(even, run);
    StoreFloats(odd, run + kFloats);
  }
}

void KeepOrder(float*, int64_t) {}

template <typename Decoder>
HWY_FLATTEN void Decode(const CodedRows& given, int64_t row, int64_t first, int64_t count,
                        float* to) {
  const CodedRows weights = given;  // A copy cannot alias the result.
  const std::byte* run = weights.codes + row * weights.pitch + first / kRun * Decoder::kRunBytes;
  Decoder decoder;
  for (int64_t k = first, group = first / weights.group; k < first + count; ++group) {
    decoder.Enter(weights, row * weights.scale_pitch + group);
    for (const int64_t end = std::min((group + 1) * weights.group, first + count); k < end;
         k += kRun) {
      V low;
      V high;
      decoder.Decode(run, low, high);
      StoreFloats(low, to + k - first);
      StoreFloats(high, to + k - first + kFloats);
      run += Decoder::kRunBytes;
    }
  }
}

// The rows are so far apart, and so each is a stream of its own for the processor to follow.
template <typename Decoder, int kRows>
HWY_INLINE void DotSomeRows(const CodedRows& weights, int64_t row, int64_t apart, const float* x,
                            int64_t depth, float* out) {
  constexpr int kAheadBytes = 1024;
  V sums[kRows][2];
  Decoder decoders[kRows];
  HWY_UNROLL(4)
  for (auto& pair : sums) pair[0] = pair[1] = hn::Zero(D());
  const std::byte* run = weights.codes + row * weights.pitch;
  for (int64_t k = 0, group = row * weights.scale_pitch; k < depth; ++group) {
    HWY_UNROLL(4)
    for (int i = 0; i < kRows; ++i)
      decoders[i].Enter(weights, group + i * apart * weights.scale_pitch);
    const int64_t end = std::min(k + weights.group, depth);
    do {
      const V factors[] = {LoadFloats(x + k), LoadFloats(x + k + kFloats)};
      HWY_UNROLL(4)
      for (int i = 0; i < kRows; ++i) {
        const std::byte* own = run + i * apart * weights.pitch;
        __builtin_prefetch(own + kAheadBytes);
        V low;
        V high;
        decoders[i].Decode(own, low, high);
        sums[i][0] = hn::MulAdd(low, factors[0], sums[i][0]);
        sums[i][1] = hn::MulAdd(high, factors[1], sums[i][1]);
      }
      run += Decoder::kRunBytes;
      k += kRun;
    } while (k < end);
  }
  HWY_UNROLL(4)
  for (int i = 0; i < kRows; ++i)
    out[row + i * apart] = hn::ReduceSum(D(), sums[i][0] + sums[i][1]);
}

template <typename Decoder>
HWY_FLATTEN void DotRows(const CodedRows& given, int64_t rows, const float* x, int64_t depth,
                         float* sums) {
  const CodedRows weights = given;
  const int64_t apart = rows / kAbreast;
  for (int64_t row = 0; row < apart; ++row)
    DotSomeRows<Decoder, kAbreast>(weights, row, apart, x, depth, sums);
  for (int64_t row = apart * kAbreast; row < rows; ++row)
    DotSomeRows<Decoder, 1>(weights, row, 0, x, depth, sums);
}

template <typename Decoder, auto kArrange = KeepOrder>
constexpr DecodingLoops kLoops = {kArrange, Decode<Decoder>, DotRows<Decoder>};

const DecodingLoops* LoopsFor(const planner::Decoding& decoding) {
  const ir::Linear& linear = decoding.linear;
  if (linear.nibbles) {
    return linear.has_zero_points ? &kLoops<NibbleDecoder<true>, PartEvenFromOdd>
                                  : &kLoops<NibbleDecoder<false>, PartEvenFromOdd>;
  }
  const auto of = [&]<typename Format>(Format) {
    const bool subtracts = linear.has_zero_points || linear.zero_point != 0;
    return subtracts ? &kLoops<PlainDecoder<Format, true>> : &kLoops<PlainDecoder<Format, false>>;
  };
  if (decoding.codes == DType::kI8) return of(Bytes<int8_t>());
  if (decoding.codes == DType::kU8) return of(Bytes<uint8_t>());
  if (decoding.codes == DType::kF8E4M3) return of(Float8<DType::kF8E4M3>());
  if (decoding.codes == DType::kF8E5M2) return of(Float8<DType::kF8E5M2>());
  return VisitFormat(decoding.codes,
                     []<typename Format>(Format) { return &kLoops<PlainDecoder<Format, false>>; });
}

}  // namespace
}  // namespace fusegraph::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fusegraph::cpu {

HWY_EXPORT(LoopsFor);

const DecodingLoops& DecodingLoops::For(const planner::Decoding& decoding) {
  return *HWY_DYNAMIC_DISPATCH(LoopsFor)(decoding);
}

}  // namespace fusegraph::cpu
#endif  // HWY_ONCE

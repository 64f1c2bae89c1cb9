#include "fusegraph/backend/cpu/contraction/grouped_loops.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/contraction/grouped_loops.cc"
#include "fusegraph/backend/cpu/simd/simd_targets.h"
#include "hwy/foreach_target.h"
// Once for each target:
#include "fusegraph/backend/cpu/simd/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace fusegraph::cpu::HWY_NAMESPACE {
namespace {

constexpr int kPixels = GroupedLoop::kPixels;
constexpr int kPixelsAhead = 2 * kPixels;

// Filters up to this size stay in the L1 cache beside the lines that pass through it.
constexpr int64_t kMostResidentFloats = 4096;

// A vector of channels that moves along a line of pixels. If `kMayLeave`, padding reads as zeros.
template <typename Format, bool kMayLeave>
class Cursor {
 public:
  using Element = ElementOf<Format>;

  HWY_INLINE Cursor(const void* line, int64_t at, int64_t channel, int64_t channels, int64_t length)
      : pitch_(channels * sizeof(Element)),
        address_(reinterpret_cast<uintptr_t>(line) + at * pitch_ + channel * sizeof(Element)),
        at_(at),
        length_(length) {}

  HWY_INLINE Element* get() const { return reinterpret_cast<Element*>(address_); }

  HWY_INLINE V Load() const {
    static constexpr Element kPadding[kFloats] = {};
    return LoadFloats<Format>(kMayLeave && at_ >= length_ ? kPadding : get());
  }

  // Hides the result, or GCC keeps every unrolled step's address on the stack.
  HWY_INLINE void Advance(int64_t pixels) {
    address_ += pixels * pitch_;
    asm("" : "+r"(address_));
    at_ += pixels;
    if constexpr (kMayLeave) asm("" : "+r"(at_));
  }

  // Passes over `kPixels`.
  HWY_INLINE void Prefetch() {
    HWY_UNROLL(8)
    for (int p = 0; p < kPixels; ++p) {
      __builtin_prefetch(get());
      Advance(1);
    }
  }

 private:
  uintptr_t pitch_;
  uintptr_t address_;
  uint64_t at_;
  uint64_t length_;
};

// Each window adds one line's terms to the sums of `kPixels` outputs. The cursor is at the first
// output's first tap.

// Depthwise and undilated. Neighbouring outputs share pixels, so each is loaded once.
template <int kTaps, int kStride>
struct SlidingWindow {
  static HWY_INLINE void Add(const GroupedRow&, const float* weights, auto cursor, V* sums) {
    V weight[kTaps];
    HWY_UNROLL(8)
    for (int tap = 0; tap < kTaps; ++tap) weight[tap] = LoadFloats(weights + tap * kFloats);
    HWY_UNROLL(32)
    for (int i = 0; i < (kPixels - 1) * kStride + kTaps; ++i) {
      const V pixel = cursor.Load();
      cursor.Advance(1);
      HWY_UNROLL(8)
      for (int tap = 0; tap < kTaps; ++tap) {
        const int p = (i - tap) / kStride;
        if (i < tap || (i - tap) % kStride != 0 || p >= kPixels) continue;
        sums[p] = hn::MulAdd(pixel, weight[tap], sums[p]);
      }
    }
  }
};

template <bool kDepthwise>
struct AnyWindow {
  static HWY_INLINE void Add(const GroupedRow& row, const float* weights, auto cursor, V* sums) {
    const int64_t inputs = kDepthwise ? 1 : row.group_channels;
    const VI group_starts = hn::AndNot(hn::Set(DI(), inputs - 1), hn::Iota(DI(), 0));
    for (int64_t tap = 0; tap < row.taps; ++tap) {
      V pixels[kPixels];
      HWY_UNROLL(8)
      for (V& pixel : pixels) {
        pixel = cursor.Load();
        cursor.Advance(row.stride);
      }
      cursor.Advance(row.dilation - kPixels * row.stride);
      for (int64_t i = 0; i < inputs; ++i, weights += kFloats) {
        // Gives each lane channel i of its group.
        const auto order = hn::IndicesFromVec(D(), group_starts + hn::Set(DI(), i));
        const V weight = LoadFloats(weights);
        HWY_UNROLL(8)
        for (int p = 0; p < kPixels; ++p) {
          const V input = kDepthwise ? pixels[p] : hn::TableLookupLanes(pixels[p], order);
          sums[p] = hn::MulAdd(input, weight, sums[p]);
        }
      }
    }
  }
};

// `kPixels` outputs from `first` on, of the vector of channels from `channel` on. At an edge, some
// of those outputs or their taps do not exist.
template <typename Format, typename Window, bool kAtEdge>
HWY_INLINE void SumPixels(const GroupedRow& row, int64_t first, int64_t channel,
                          const float* filters) {
  const int64_t start = row.start + first * row.stride;
  const auto input = [&](const GroupedRow::Line& line, int64_t at) HWY_ATTR {
    return Cursor<Format, kAtEdge>(line.pixels, at, channel, row.channels, row.length);
  };
  const auto output = [&](int64_t at) HWY_ATTR {
    return Cursor<Single, false>(row.sums, at, channel, row.channels, row.outputs);
  };
  // The processor does not foresee these strided accesses by itself.
  for (const GroupedRow::Line& line : row.lines.last(row.fresh_lines)) {
    auto ahead = input(line, start + kPixelsAhead * row.stride);
    ahead.Prefetch();
    if (row.stride > 1) ahead.Prefetch();
  }
  output(first + kPixelsAhead).Prefetch();

  const V bias = row.bias != nullptr ? LoadFloats(row.bias + channel) : hn::Zero(D());
  V sums[kPixels];
  HWY_UNROLL(8)
  for (V& sum : sums) sum = bias;
  for (const GroupedRow::Line& line : row.lines) {
    Window::Add(row, filters + line.first_weight * kFloats, input(line, start), sums);
  }

  auto out = output(first);
  HWY_UNROLL(8)
  for (int p = 0; p < kPixels; ++p) {
    if (kAtEdge && first + p >= row.outputs) break;
    StoreFloats(sums[p], out.get());
    out.Advance(1);
  }
}

// Pixels are the outer loop, which reads memory in order, unless that would evict the filters.
template <typename Format, typename Window>
HWY_FLATTEN void SumRow(const GroupedRow& given) {
  const GroupedRow row = given;  // Vector stores might alias the original.
  const bool resident = row.channels * row.group_channels * row.all_taps <= kMostResidentFloats;
  const int64_t step = resident ? kPixels : row.outputs;
  const int64_t span = (kPixels - 1) * row.stride + (row.taps - 1) * row.dilation;
  for (int64_t begin = 0; begin < row.outputs; begin += step) {
    for (int64_t block = 0; block < row.channels; block += kFloats) {
      const int64_t channel = std::min(block, row.channels - kFloats);
      const float* filters = row.filters + block * row.all_taps * row.group_channels;
      for (int64_t first = begin; first < begin + step; first += kPixels) {
        const int64_t start = row.start + first * row.stride;
        if (start >= 0 && start + span < row.length && first + kPixels <= row.outputs) {
          SumPixels<Format, Window, /*kAtEdge=*/false>(row, first, channel, filters);
        } else {
          SumPixels<Format, Window, /*kAtEdge=*/true>(row, first, channel, filters);
        }
      }
    }
  }
}

template <typename Format>
GroupedLoop LoopFor(const GroupedRow& row) {
  const auto is = [&](int taps, int stride) {
    return row.taps == taps && row.stride == stride && row.dilation == 1;
  };
  if (row.group_channels > 1) return {SumRow<Format, AnyWindow<false>>, kFloats, false};
  if (is(3, 1)) return {SumRow<Format, SlidingWindow<3, 1>>, kFloats, true};
  if (is(3, 2)) return {SumRow<Format, SlidingWindow<3, 2>>, kFloats, true};
  if (is(5, 1)) return {SumRow<Format, SlidingWindow<5, 1>>, kFloats, true};
  if (is(5, 2)) return {SumRow<Format, SlidingWindow<5, 2>>, kFloats, true};
  if (is(7, 1)) return {SumRow<Format, SlidingWindow<7, 1>>, kFloats, true};
  return {SumRow<Format, AnyWindow<true>>, kFloats, false};
}

// A group that fills a vector is a GEMM, which oneDNN does faster.
GroupedLoop GroupedLoopFor(DType dtype, const GroupedRow& row) {
  if (row.group_channels >= kFloats || kFloats % row.group_channels != 0 || row.channels < kFloats)
    return {};
  return VisitFormat(dtype, [&]<typename Format>(Format) { return LoopFor<Format>(row); });
}

}  // namespace
}  // namespace fusegraph::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fusegraph::cpu {

HWY_EXPORT(GroupedLoopFor);

GroupedLoop GroupedLoop::For(DType dtype, const GroupedRow& row) {
  return HWY_DYNAMIC_DISPATCH(GroupedLoopFor)(dtype, row);
}

}  // namespace fusegraph::cpu
#endif  // HWY_ONCE

#include "fusegraph/backend/cpu/simd/moves.h"

#include <cstring>
#include <utility>

#include "fusegraph/backend/cpu/simd/prefetcher.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/moves.cc"
#include "fusegraph/backend/cpu/simd/simd_targets.h"
#include "hwy/foreach_target.h"
// Once for each target:
#include "fusegraph/backend/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace fusegraph::cpu::HWY_NAMESPACE {
namespace {

// Elements are moved as unsigned integers, whatever they are.
template <typename T>
HWY_INLINE void CopyElement(const T* from, T* to) {
  std::memcpy(to, from, sizeof(T));
}

template <typename T>
HWY_INLINE T Read(const T* from) {
  return ElementAt<T>(reinterpret_cast<const std::byte*>(from), 0);
}

// Writes rows with the widest vectors that fit; a row's last vector overlaps the one before it.
template <bool kBroadcast, typename D, typename T>
HWY_INLINE void CopyRows(D d, const T* from, int64_t from_pitch, T* to, int64_t to_pitch,
                         int height, int width) {
  constexpr int kLanes = hn::MaxLanes(D());
  if constexpr (kLanes > 1) {
    if (width < kLanes) {
      return CopyRows<kBroadcast>(hn::Half<D>(), from, from_pitch, to, to_pitch, height, width);
    }
  }
  const int last = width - kLanes;
  for (int y = 0; y < height; ++y) {
    const T* in = from + y * from_pitch;
    T* out = to + y * to_pitch;
    const auto tail = kBroadcast ? hn::Set(d, Read(in)) : hn::LoadU(d, in + last);
    HWY_UNROLL(2)
    for (int x = 0; x < last; x += kLanes) {
      hn::StoreU(kBroadcast ? tail : hn::LoadU(d, in + x), d, out + x);
    }
    hn::StoreU(tail, d, out + last);
  }
}

// The same from every other element, for rows of three or more. A row's last vector starts in a
// gap, so that it ends with the row.
template <typename D, typename T>
HWY_INLINE void CopyAlternate(D d, const T* from, int64_t from_pitch, T* to, int64_t to_pitch,
                              int height, int width) {
  constexpr int kLanes = hn::MaxLanes(D());
  if constexpr (kLanes > 2) {
    if (width <= kLanes) {
      return CopyAlternate(hn::Half<D>(), from, from_pitch, to, to_pitch, height, width);
    }
  }
  const int last = width - kLanes;
  for (int y = 0; y < height; ++y) {
    const auto load = [&](int at) HWY_ATTR { return hn::LoadU(d, from + y * from_pitch + at); };
    T* out = to + y * to_pitch;
    for (int x = 0; x < last; x += kLanes) {
      hn::StoreU(hn::ConcatEven(d, load(2 * x + kLanes), load(2 * x)), d, out + x);
    }
    hn::StoreU(hn::ConcatOdd(d, load(2 * last - 1 + kLanes), load(2 * last - 1)), d, out + last);
  }
}

// A vector whose 16-byte blocks come from places `stride` elements apart.
template <typename D, typename T>
HWY_INLINE hn::Vec<D> LoadBlocks(D d, const T* from, int64_t stride) {
  constexpr int kBlocks = hn::MaxLanes(D()) * sizeof(T) / 16;
  if constexpr (kBlocks == 1) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> dh;
    return hn::Combine(d, LoadBlocks(dh, from + kBlocks / 2 * stride, stride),
                       LoadBlocks(dh, from, stride));
  }
}

// Transposes 16 bytes of each of a vector's worth of rows. Loads do the moves between blocks, and
// perfect shuffles those within them.
template <typename D, typename T>
HWY_INLINE void TransposeStrip(D d, const T* from, int64_t from_pitch, T* to, int64_t to_pitch) {
  constexpr int kSide = 16 / sizeof(T);
  hn::Vec<D> rows[kSide];
  HWY_UNROLL(16)
  for (int i = 0; i < kSide; ++i)
    rows[i] = LoadBlocks(d, from + i * from_pitch, kSide * from_pitch);
  HWY_UNROLL(4)
  for (int round = 1; round < kSide; round *= 2) {
    hn::Vec<D> shuffled[kSide];
    HWY_UNROLL(8)
    for (int i = 0; i < kSide / 2; ++i) {
      shuffled[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + kSide / 2]);
      shuffled[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + kSide / 2]);
    }
    HWY_UNROLL(16)
    for (int i = 0; i < kSide; ++i) rows[i] = shuffled[i];
  }
  HWY_UNROLL(16)
  for (int i = 0; i < kSide; ++i) hn::StoreU(rows[i], d, to + i * to_pitch);
}

// to[y][x] = from[x][y], if there is room for a strip. Strips at the edges overlap.
template <typename T>
bool Transpose(const T* from, int64_t from_pitch, T* to, int64_t to_pitch, int height, int width) {
  constexpr int kSide = 16 / sizeof(T);
  const hn::CappedTag<T, std::max(kSide, 8)> d;
  constexpr int kLanes = hn::MaxLanes(d);
  if (height < kSide || width < kLanes) return false;
  for (int next_x = 0; next_x < width; next_x += kLanes) {
    const int x = std::min(next_x, width - kLanes);
    for (int next_y = 0; next_y < height; next_y += kSide) {
      const int y = std::min(next_y, height - kSide);
      TransposeStrip(d, from + x * from_pitch + y, from_pitch, to + y * to_pitch + x, to_pitch);
    }
  }
  return true;
}

template <typename T>
void Copy(const std::byte* source, Strides in, std::byte* target, Strides out, int height,
          int width) {
  const auto* from = reinterpret_cast<const T*>(source);
  auto* to = reinterpret_cast<T*>(target);
  const auto swap_axes = [&] {
    std::swap(height, width);
    std::swap(in.y, in.x);
    std::swap(out.y, out.x);
  };
  if (height > 1 && (width == 1 || (out.y == 1 && out.x != 1))) swap_axes();
  if (in.y == in.x * width && out.y == out.x * width) width *= std::exchange(height, 1);
  if (out.x == 1) {
    const hn::ScalableTag<T> d;
    if (in.x == 1) return CopyRows<false>(d, from, in.y, to, out.y, height, width);
    if (in.x == 0) return CopyRows<true>(d, from, in.y, to, out.y, height, width);
    if (in.x == 2 && width > 2) return CopyAlternate(d, from, in.y, to, out.y, height, width);
    if (in.y == 1 && Transpose(from, in.x, to, out.y, height, width)) return;
  }
  if (width < 8 && height > width) swap_axes();
  for (int y = 0; y < height; ++y) {
    HWY_UNROLL(4)
    for (int x = 0; x < width; ++x) {
      CopyElement(from + y * in.y + x * in.x, to + y * out.y + x * out.x);
    }
  }
}

template <typename T>
void Spread(const std::byte* from, std::byte* target, int height, int width) {
  const hn::ScalableTag<T> d;
  auto* to = reinterpret_cast<T*>(target);
  for (int y = 0; y < height; ++y, to += width) {
    const auto value = hn::Set(d, ElementAt<T>(from, y));
    for (int x = 0; x < width; x += hn::MaxLanes(d)) hn::StoreU(value, d, to + x);
  }
}

template <typename T>
void Gather(const std::byte* base, const int64_t* offsets, const int32_t* mask, std::byte* tile,
            int count) {
  const auto* from = reinterpret_cast<const T*>(base);
  const T zero = 0;
  for (int i = 0; i < count; ++i) {
    const bool wanted = mask == nullptr || mask[i] != 0;
    CopyElement(wanted ? from + offsets[i] : &zero, reinterpret_cast<T*>(tile) + i);
  }
}

template <typename T>
void Scatter(const std::byte* tile, const int64_t* offsets, const int32_t* mask, std::byte* base,
             int count) {
  for (int i = 0; i < count; ++i) {
    if (mask != nullptr && mask[i] == 0) continue;
    CopyElement(reinterpret_cast<const T*>(tile) + i, reinterpret_cast<T*>(base) + offsets[i]);
  }
}

// The rows are likely to be far away, so all are asked for before the first is waited for.
template <typename T>
void GatherRows(const std::byte* base, const int64_t* offsets, std::byte* tile, int height,
                int width) {
  constexpr int kLine = kCacheLine / sizeof(T);
  const auto* from = reinterpret_cast<const T*>(base);
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; x += kLine) __builtin_prefetch(from + offsets[y] + x);
  }
  auto* to = reinterpret_cast<T*>(tile);
  for (int y = 0; y < height; ++y, to += width) {
    CopyRows<false>(hn::ScalableTag<T>(), from + offsets[y], 0, to, 0, 1, width);
  }
}

template <typename T>
void Ramp(int64_t first, Strides slopes, std::byte* target, int pitch, int height, int width) {
  const hn::ScalableTag<T> d;
  constexpr int kLanes = hn::MaxLanes(d);
  const auto lanes = hn::Mul(hn::Iota(d, 0), hn::Set(d, static_cast<T>(slopes.x)));
  auto* to = reinterpret_cast<T*>(target);
  for (int y = 0; y < height; ++y, to += pitch) {
    const auto at = [&](int x) { return static_cast<T>(first + y * slopes.y + x * slopes.x); };
    int x = 0;
    for (; x + kLanes <= width; x += kLanes)
      hn::StoreU(hn::Add(lanes, hn::Set(d, at(x))), d, to + x);
    for (; x < width; ++x) {
      const T value = at(x);
      CopyElement(&value, to + x);
    }
  }
}

template <typename T>
constexpr Moves kMoves = {Copy<T>, Spread<T>, Gather<T>, Scatter<T>, GatherRows<T>, Ramp<T>};

const Moves* MovesFor(int size) {
  if (size == 1) return &kMoves<uint8_t>;
  if (size == 2) return &kMoves<uint16_t>;
  return size == 4 ? &kMoves<uint32_t> : &kMoves<uint64_t>;
}

}  // namespace
}  // namespace fusegraph::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fusegraph::cpu {

HWY_EXPORT(MovesFor);

const Moves& MovesOf(int size) { return *HWY_DYNAMIC_DISPATCH(MovesFor)(size); }

}  // namespace fusegraph::cpu
#endif  // HWY_ONCE

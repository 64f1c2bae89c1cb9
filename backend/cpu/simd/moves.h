#ifndef FUSEGRAPH_BACKEND_CPU_SIMD_MOVES_H_
#define FUSEGRAPH_BACKEND_CPU_SIMD_MOVES_H_

// Loops that move elements without looking at them.

#include <cstddef>
#include <cstdint>

namespace fusegraph::cpu {

// In elements.
struct Strides {
  int64_t y = 0;
  int64_t x = 0;
};

// For elements of one size. Only `spread` writes anything but the elements named, and `copy` may
// read the gaps within a row.
struct Moves {
  // Copies a rectangle. Runs, broadcasts and transposes are vectorised.
  void (*copy)(const std::byte* from, Strides from_strides, std::byte* to, Strides to_strides,
               int height, int width);

  // Repeats each of `height` elements `width` times, and may overrun by a vector.
  void (*spread)(const std::byte* from, std::byte* to, int height, int width);

  // Between a dense tile and base[offsets[i]]. Where `mask` is given and 0, memory is left alone
  // and a gather gives 0.
  void (*gather)(const std::byte* base, const int64_t* offsets, const int32_t* mask,
                 std::byte* tile, int count);
  void (*scatter)(const std::byte* tile, const int64_t* offsets, const int32_t* mask,
                  std::byte* base, int count);

  // Fills a dense tile with the `height` runs of `width` that start at base[offsets[y]].
  void (*gather_rows)(const std::byte* base, const int64_t* offsets, std::byte* tile, int height,
                      int width);

  // Fills a rectangle, whose rows are `pitch` elements apart, with first + y slopes.y + x slopes.x.
  void (*ramp)(int64_t first, Strides slopes, std::byte* to, int pitch, int height, int width);
};

// `size` is 1, 2, 4 or 8.
const Moves& MovesOf(int size);

}  // namespace fusegraph::cpu

#endif  // FUSEGRAPH_BACKEND_CPU_SIMD_MOVES_H_

#ifndef FUSEGRAPH_BACKEND_CPU_CONTRACTION_MICROKERNEL_H_
#define FUSEGRAPH_BACKEND_CPU_CONTRACTION_MICROKERNEL_H_

// The innermost loop of a matrix product: a few rows times a panel, summed in vector registers.

#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "fusegraph/graph/dtype.h"

namespace fusegraph::cpu {

// out = rows x panel + bias + addend, and then maybe relu. All but the rows are a panel wide.
struct MicroGemm {
  static constexpr int64_t kOneSegment[] = {0};

  // A row's elements are rows[i][segment + k * step], for each segment and each k below `depth`.
  const float* const* rows = nullptr;
  absl::Span<const int64_t> segments = kOneSegment;
  int64_t step = 1;
  int64_t depth = 0;

  const std::byte* panel = nullptr;  // Dense.
  int64_t panel_pitch = 0;           // In elements, where there are several.

  float* out = nullptr;
  int64_t out_pitch = 0;

  const float* bias = nullptr;
  const float* addend = nullptr;  // May be `out`.
  int64_t addend_pitch = 0;
  bool relu = false;

  // Memory to bring into the L2 cache meanwhile: one line for every `kPrefetchDepth` of the depth,
  // each `ahead_step` bytes after the last. It need not be valid.
  const std::byte* ahead = panel;
  int64_t ahead_step = 0;
};

struct Microkernel {
  static constexpr int kMaxRows = 6;
  static constexpr int kPrefetchDepth = 2;
  static constexpr int kLoneRowPanels = 4;

  // For panels of f32, f16 or bf16: the widest, and the one that covers `columns` soonest.
  static const Microkernel& For(DType dtype);
  static const Microkernel& For(DType dtype, int64_t columns);

  void operator()(const MicroGemm& gemm, int rows) const { by_rows[rows - 1](gemm); }

  int width;  // Of a panel: whole vectors.
  std::array<void (*)(const MicroGemm&), kMaxRows> by_rows;

  // One row times `kLoneRowPanels` panels. It prefetches nothing: memory is fastest when the
  // processor follows several streams by itself.
  void (*lone_row)(const MicroGemm&);
};

// Calls `visit(first, count)` for the fewest runs of at most `kMaxRows` that cover `rows`. They are
// near each other in length, since a short one cannot hide the latency of its sums.
template <typename Visitor>
void ForEachMicroTile(int rows, Visitor visit) {
  const int tiles = (rows + Microkernel::kMaxRows - 1) / Microkernel::kMaxRows;
  const int least = rows / tiles;
  const int longer = rows % tiles;
  for (int tile = 0, first = 0; tile < tiles; ++tile) {
    const int count = least + (tile < longer);
    visit(first, count);
    first += count;
  }
}

}  // namespace fusegraph::cpu

#endif  // FUSEGRAPH_BACKEND_CPU_CONTRACTION_MICROKERNEL_H_

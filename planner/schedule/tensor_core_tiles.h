#ifndef FUSEGRAPH_PLANNER_SCHEDULE_TENSOR_CORE_TILES_H_
#define FUSEGRAPH_PLANNER_SCHEDULE_TENSOR_CORE_TILES_H_

// Where the generated tensor-core kernels are used, and in which tiles.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fusegraph/graph/ir/node.h"
#include "fusegraph/planner/program/tensor_core.h"
#include "fusegraph/planner/target.h"

namespace fusegraph::planner {

inline constexpr int kSlice = GemmTiles::kSlice;
inline constexpr int kSliceBytes = 2 * kSlice;  // Of one row.

struct AttentionSizes {
  int64_t batch;
  int64_t heads;
  int64_t groups;
  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t value_depth;
  bool mask_suits_tma = false;  // Has 16-bit floats, in aligned rows that differ.
  bool is_paged = false;
  bool is_float8 = false;  // Of the keys and values.
  int64_t window = 0;

  int key_bytes() const { return is_float8 ? 1 : 2; }

  // The most keys that so many queries in a row see.
  int64_t KeysSeenBy(int64_t count) const {
    return window > 0 ? std::min(keys, window + count) : keys;
  }
};

AttentionSizes SizesOf(const AttentionCall& call);

// Of the weights of an `ir::Linear`.
struct Coding {
  ir::Linear linear;
  DType codes;
  DType scales;
  int64_t experts;
};

struct GemmSizes {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  double bytes;  // Of the operands and results, each counted once.
  int64_t groups = 1;
  bool suits_tma = false;
  double epilogue = 0;  // Its instructions for each sum.

  // Whether that is simple enough to unroll over a tile, and stores aligned vectors of columns.
  bool has_plain_epilogue = true;

  bool is_matmul = false;
  DType dtype = DType::kF16;  // Of the rows. All 16-bit floats count alike.
  std::optional<Coding> coding;
  const LoopNest* prologue = nullptr;

  // Of a code.
  int bits() const { return !coding ? 16 : coding->linear.nibbles ? 4 : 8 * SizeOf(coding->codes); }
  bool decodes() const { return bits() != 8 * SizeOf(dtype); }
  int64_t expert_rows() const { return coding ? coding->linear.expert_rows : 0; }
};

GemmSizes SizesOf(const GemmKernel& gemm);

// Of the weights and scales that are likely to be read.
double WeightBytes(const GemmSizes& sizes);

// The fastest tiles, or nothing where the kernel does not apply.
std::optional<AttentionTiles> ChooseAttentionTiles(const ir::Attention& attention,
                                                   const AttentionSizes& sizes,
                                                   const Target& target);
std::optional<GemmTiles> ChooseGemmTiles(const GemmSizes& sizes, const Target& target);

// The fastest tiles for the kernel's mask or epilogue, which its own were chosen without.
AttentionTiles RefineTiles(const FlashAttention& attention, const Target& target);
GemmTiles RefineTiles(const GemmKernel& gemm, const Target& target);

// The library that would do a GEMM instead.
enum class Rival : uint8_t { kCublas, kCudnn };

double EstimateSeconds(const GemmSizes& sizes, Rival rival, const Target& target);
double EstimateSeconds(const GemmSizes& sizes, const GemmTiles& tiles, const Target& target);

bool CudnnIsFaster(const ir::Attention& attention, const AttentionSizes& sizes,
                   const AttentionTiles& tiles, const Target& target);

// With its tiles, from the end of the step before it to its own.
double EstimateSeconds(const FlashAttention& attention, const Target& target);
double EstimateSeconds(const GemmKernel& gemm, const Target& target);

// Other tiles that the kernel can take and that may be faster, the likeliest first.
std::vector<AttentionTiles> AlternativeTiles(const FlashAttention& attention, const Target& target);
std::vector<GemmTiles> AlternativeTiles(const GemmKernel& gemm, const Target& target);

int64_t CountBlocks(const AttentionSizes& sizes, const AttentionTiles& tiles);

// What a block needs. The device code lays it out, and checks that it fits.
int64_t SharedBytes(const AttentionSizes& sizes, const AttentionTiles& tiles);
int64_t SharedBytes(const GemmTiles& tiles);

// What a block asks for, which may be more. Blocks start wherever there is room while earlier
// kernels still run, and two on one multiprocessor take twice as long. So where there is a
// multiprocessor for each, each takes more than half of one.
int64_t ClaimedBytes(const GemmKernel& gemm, const Target& target);

// Whether a multiprocessor must have the registers for two blocks.
bool TwoBlocksFit(const GemmTiles& tiles, const Target& target);

// For people.
std::string Describe(const FlashAttention& attention);
std::string Describe(const GemmKernel& gemm);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_SCHEDULE_TENSOR_CORE_TILES_H_

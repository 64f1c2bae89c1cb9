#ifndef FUSEGRAPH_BACKEND_CPU_TILE_TILE_EXPR_H_
#define FUSEGRAPH_BACKEND_CPU_TILE_TILE_EXPR_H_

// Index expressions, evaluated a rectangle at a time.
//
// Divisions, remainders and bounds tests are affine between the places where they jump. So a tile
// falls into a few patches, usually one, in each of which an address is a start and two strides
// and its guards are constant. Concatenation and padding then cost nothing per element.

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "fusegraph/backend/cpu/simd/lanes.h"
#include "fusegraph/backend/cpu/simd/moves.h"
#include "fusegraph/backend/cpu/tile/tiling.h"
#include "fusegraph/planner/index/index_expr.h"

namespace fusegraph::cpu {

// Names a value of a tile program.
using Register = int;

struct Affine {
  int64_t first = 0;
  Strides slopes;
};

struct Patch : Tile {
  int row = 0;  // Of its corner, within the tile.
  int column = 0;
};

struct TileExpr {
  struct Term;

  // Shrinks `patch`, keeping its first corner, until the expression is affine over it. With no
  // `registers` all values count as 0.
  Affine Evaluate(Patch& patch, const Operand* registers) const;

  int64_t ShiftAt(const Tile& tile) const {
    return per_z * tile.z + slopes.y * tile.y + slopes.x * tile.x;
  }

  int64_t constant = 0;
  int64_t per_z = 0;
  Strides slopes;
  std::vector<Term> terms;
};

// Any atom but a variable.
struct TileExpr::Term {
  planner::IndexAtom::Kind kind;
  int64_t coefficient;
  int64_t parameter;     // A value's is its register, which holds i64s that do not vary along x.
  bool per_row = false;  // Whether a value varies along y.
  TileExpr operand;
};

// A rectangle of a tile in which an index is affine, or in which some guard fails.
struct Piece {
  int row;
  int column;
  int height;
  int width;
  bool wanted;
  Affine index;
};

// An offset or a position, which counts only where every guard is 1.
class TileIndex {
 public:
  explicit TileIndex(TileExpr index, std::vector<TileExpr> guards = {})
      : index_(std::move(index)), guards_(std::move(guards)) {}

  // Works the pieces out once. Only the index's affine part may differ from tile to tile.
  void FixPieces(const Tile& first_tile);
  bool has_fixed_pieces() const { return !fixed_.empty(); }

  // Visits pieces that cover `tile` once.
  template <typename Visitor>
  void ForEachPiece(const Tile& tile, const Operand* registers, const Visitor& visit) const {
    if (fixed_.empty()) return Cover({tile}, registers, visit);
    const int64_t shift = index_.ShiftAt(tile);
    for (const Piece& piece : fixed_) {
      const int height = std::min(piece.height, tile.height - piece.row);
      const int width = std::min(piece.width, tile.width - piece.column);
      if (height <= 0 || width <= 0) continue;
      visit(Piece{piece.row,
                  piece.column,
                  height,
                  width,
                  piece.wanted,
                  {piece.index.first + shift, piece.index.slopes}});
    }
  }

 private:
  void Cover(Patch area, const Operand* registers,
             absl::FunctionRef<void(const Piece&)> visit) const;
  bool GuardsHold(Patch& patch, const Operand* registers) const;

  TileExpr index_;
  std::vector<TileExpr> guards_;
  std::vector<Piece> fixed_;
};

}  // namespace fusegraph::cpu

#endif  // FUSEGRAPH_BACKEND_CPU_TILE_TILE_EXPR_H_

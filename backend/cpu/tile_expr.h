#ifndef FUSEGRAPH_BACKEND_CPU_TILE_EXPR_H_
#define FUSEGRAPH_BACKEND_CPU_TILE_EXPR_H_

// Index expressions, evaluated a rectangle at a time.
//
// Divisions, remainders and bounds tests are affine between the places where they jump. So a tile
// falls into a few patches, usually one, in each of which an address is a start and two strides
// and its guards are constant. Concatenation and padding then cost nothing per element.

#include <cstdint>
#include <vector>

#include "fusegraph/backend/cpu/lanes.h"
#include "fusegraph/backend/cpu/moves.h"
#include "fusegraph/backend/cpu/tiling.h"
#include "fusegraph/planner/index_expr.h"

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
  Affine Evaluate(Patch& patch, const Operand* registers) const {
    const Affine affine = {constant + per_z * patch.z + slopes.y * patch.y + slopes.x * patch.x,
                           slopes};
    return terms.empty() ? affine : AddTerms(affine, patch, registers);
  }

  Affine AddTerms(Affine sum, Patch& patch, const Operand* registers) const;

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

// An offset or a position, which counts only where every guard is 1.
struct TileIndex {
  struct Piece {
    Patch patch;
    Affine affine;
    bool wanted;
  };

  // The largest piece that starts at the first corner of `area`.
  Piece FirstPiece(const Patch& area, const Operand* registers) const {
    Piece piece = {area};
    piece.wanted = guards.empty() || GuardsHold(piece.patch, registers);
    if (piece.wanted) piece.affine = offset.Evaluate(piece.patch, registers);
    return piece;
  }

  // Visits pieces that cover `area` once.
  template <typename Visitor>
  void ForEachPiece(Patch area, const Operand* registers, const Visitor& visit) const {
    while (area.width > 0) {
      const Piece piece = FirstPiece(area, registers);
      visit(piece);
      const int height = piece.patch.height;
      const int width = piece.patch.width;
      if (height == area.height) {
        area = RightOf(area, width);
        continue;
      }
      Patch strip = area;
      strip.height = height;
      ForEachPiece(RightOf(strip, width), registers, visit);
      area.y += height;
      area.row += height;
      area.height -= height;
    }
  }

  TileExpr offset;
  std::vector<TileExpr> guards;

 private:
  static Patch RightOf(Patch area, int columns) {
    area.x += columns;
    area.column += columns;
    area.width -= columns;
    return area;
  }

  bool GuardsHold(Patch& patch, const Operand* registers) const;
};

}  // namespace fusegraph::cpu

#endif  // FUSEGRAPH_BACKEND_CPU_TILE_EXPR_H_

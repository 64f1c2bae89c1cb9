#include "fusegraph/backend/cpu/interpreter.h"

#include <algorithm>
#include <cstring>

#include "fusegraph/backend/cpu/philox.h"

namespace fusegraph::cpu {
namespace {

using Piece = TileIndex::Piece;

// How many tiles a unit has where bands can be cut.
constexpr int64_t kTilesPerUnit = 16;

int64_t TilesPerUnit(const TileProgram& program) {
  return program.reduces ? program.tiling.TilesAlong(program.tiling.sweep) : kTilesPerUnit;
}

// Whether a piece is all of a tile, in order and in whole granules, as a register would hold it.
bool IsDense(const Piece& piece, const Tile& tile) {
  return piece.wanted && piece.patch.size() == tile.size() && tile.size() % kGranule == 0 &&
         (tile.width == 1 || piece.affine.slopes.x == 1) &&
         (tile.height == 1 || piece.affine.slopes.y == tile.width);
}

class Interpreter {
 public:
  Interpreter(const TileProgram& program, backend::Addresses addresses, std::byte* frame)
      : program_(program),
        addresses_(addresses),
        scratch_(frame),
        registers_(reinterpret_cast<Operand*>(frame + program.scratch_bytes)) {
    for (Register r = 0; r < std::ssize(program.registers); ++r) {
      const RegisterInfo& info = program.registers[r];
      registers_[r] = {HomeOf(r), info.splat ? 0 : kGranule * info.element_size};
    }
    Run(program.once, program.tiling.first_tile());
  }

  void RunUnits(int64_t begin, int64_t end) {
    const Tiling& tiling = program_.tiling;
    const int64_t length = tiling.TilesAlong(tiling.sweep);
    const int64_t bands = tiling.TilesAlong(tiling.across());
    const int64_t per_unit = TilesPerUnit(program_);
    const int64_t parts = CeilDiv(length, per_unit);
    int64_t first = begin % parts * per_unit;
    int64_t band = begin / parts % bands;
    int64_t z = begin / parts / bands;
    for (int64_t unit = begin; unit < end; ++unit) {
      for (const TileProgram::Pass& pass : program_.passes) {
        Run(pass.per_band, TileAt(z, band, first));
        if (pass.per_tile.empty()) continue;
        for (int64_t i = first; i < std::min(first + per_unit, length); ++i) {
          for (const Register r : program_.kept) {
            registers_[r].data = HomeOf(r) + i * program_.registers[r].bytes;
          }
          Run(pass.per_tile, TileAt(z, band, i));
        }
      }
      if ((first += per_unit) < length) continue;
      first = 0;
      if (++band < bands) continue;
      band = 0;
      ++z;
    }
  }

 private:
  Tile TileAt(int64_t z, int64_t band, int64_t index) const {
    const Tiling& tiling = program_.tiling;
    const int64_t y = (tiling.sweep == kX ? band : index) * tiling.height;
    const int64_t x = (tiling.sweep == kX ? index : band) * tiling.width;
    return {z, y, x, static_cast<int>(std::min<int64_t>(tiling.height, tiling.extent_y - y)),
            static_cast<int>(std::min<int64_t>(tiling.width, tiling.extent_x - x))};
  }

  void Run(const std::vector<Operation>& operations, const Tile& tile) {
    tile_ = tile;
    for (const Operation& op : operations) {
      std::visit([&](const auto& action) { Do(action, op, tile.Of(op.shape)); }, op.action);
    }
  }

  std::byte* HomeOf(Register r) const { return scratch_ + program_.registers[r].home; }
  const std::byte* In(const Operation& op, int i) const { return registers_[op.in[i]].data; }

  // A register that is written points at scratch memory or at an output.
  std::byte* Writable(Register r) const { return const_cast<std::byte*>(registers_[r].data); }

  template <typename T>
  const T* InAs(const Operation& op, size_t i) const {
    return i < op.in.size() ? reinterpret_cast<const T*>(In(op, i)) : nullptr;
  }

  std::byte* BaseOf(planner::BufferId buffer) const {
    return static_cast<std::byte*>(addresses_[buffer]);
  }

  std::byte* StartOf(const Operation::Access& access, const Piece& piece) const {
    return BaseOf(access.buffer) + piece.affine.first * access.element_size;
  }

  static int PositionOf(const Piece& piece, const Tile& tile) {
    return piece.patch.row * tile.width + piece.patch.column;
  }

  void Do(const Operation::Map& map, const Operation& op, const Tile& tile) {
    Operand operands[4];
    std::ranges::transform(op.in, operands, [&](Register r) { return registers_[r]; });
    map.loop(operands, Writable(op.out), tile.size());
  }

  void Do(const Operation::Fill& fill, const Operation& op, const Tile& tile) {
    op.moves->spread(reinterpret_cast<const std::byte*>(&fill.bits), Writable(op.out), 1,
                     RoundUp(tile.size(), kGranule));
  }

  void Do(const Operation::Expand&, const Operation& op, const Tile& tile) {
    const Shape from = program_.registers[op.in[0]].shape;
    if (from == kUniform) {
      op.moves->spread(In(op, 0), Writable(op.out), 1, RoundUp(tile.size(), kGranule));
    } else if (from == kY) {
      op.moves->spread(In(op, 0), Writable(op.out), tile.height, tile.width);
    } else {
      op.moves->copy(In(op, 0), {0, 1}, Writable(op.out), {tile.width, 1}, tile.height, tile.width);
    }
  }

  void Do(const Operation::Load& load, const Operation& op, const Tile& tile) {
    static constexpr uint64_t kZero = 0;
    if (load.may_borrow) registers_[op.out].data = HomeOf(op.out);
    load.index.ForEachPiece({tile}, registers_, [&](const Piece& piece) {
      if (load.may_borrow && IsDense(piece, tile)) {
        registers_[op.out].data = StartOf(load, piece);
        return;
      }
      op.moves->copy(
          piece.wanted ? StartOf(load, piece) : reinterpret_cast<const std::byte*>(&kZero),
          piece.affine.slopes, Writable(op.out) + PositionOf(piece, tile) * load.element_size,
          {tile.width, 1}, piece.patch.height, piece.patch.width);
    });
  }

  void Do(const Operation::Aim& aim, const Operation& op, const Tile& tile) {
    const Piece piece = aim.index.FirstPiece({tile}, registers_);
    registers_[op.out].data = IsDense(piece, tile) ? StartOf(aim, piece) : HomeOf(op.out);
  }

  void Do(const Operation::Store& store, const Operation& op, const Tile& tile) {
    if (store.aimed && In(op, 0) != HomeOf(op.in[0])) return;
    store.index.ForEachPiece({tile}, registers_, [&](const Piece& piece) {
      if (!piece.wanted) return;
      op.moves->copy(In(op, 0) + PositionOf(piece, tile) * store.element_size, {tile.width, 1},
                     StartOf(store, piece), piece.affine.slopes, piece.patch.height,
                     piece.patch.width);
    });
  }

  void Do(const Operation::Gather& gather, const Operation& op, const Tile& tile) {
    op.moves->gather(BaseOf(gather.buffer), InAs<int64_t>(op, 0), InAs<int32_t>(op, 1),
                     Writable(op.out), tile.size());
  }

  void Do(const Operation::Scatter& scatter, const Operation& op, const Tile& tile) {
    op.moves->scatter(In(op, 0), InAs<int64_t>(op, 1), InAs<int32_t>(op, 2), BaseOf(scatter.buffer),
                      tile.size());
  }

  void Do(const Operation::Ramp& ramp, const Operation& op, const Tile& tile) {
    const int size = program_.registers[op.out].element_size;
    ramp.index.ForEachPiece({tile}, registers_, [&](const Piece& piece) {
      op.moves->ramp(piece.affine.first, piece.affine.slopes,
                     Writable(op.out) + PositionOf(piece, tile) * size, tile.width,
                     piece.patch.height, piece.patch.width);
    });
  }

  void Do(const Operation::Philox& philox, const Operation& op, const Tile& tile) {
    const uint64_t seed = *InAs<int64_t>(op, 0);
    const uint64_t step = *InAs<int64_t>(op, 1);
    philox.position.ForEachPiece({tile}, registers_, [&](const Piece& piece) {
      const auto& [patch, affine, wanted] = piece;
      auto* bits = reinterpret_cast<int32_t*>(Writable(op.out)) + PositionOf(piece, tile);
      const int rows =
          patch.width == tile.width && affine.slopes.y == tile.width ? patch.height : 1;
      for (int y = 0; y < patch.height; y += rows) {
        PhiloxRun(seed, step, philox.stream, affine.first + y * affine.slopes.y, rows * patch.width,
                  bits + y * tile.width);
      }
    });
  }

  void Do(const Operation::Fold& fold, const Operation& op, const Tile&) {
    fold.loop(In(op, 0), tile_.height, tile_.width, Writable(op.out));
  }

  void Do(const Operation::Scan& scan, const Operation& op, const Tile& tile) {
    scan.loop(In(op, 0), tile.height, tile.width, Writable(op.in[1]), Writable(op.out));
  }

  const TileProgram& program_;
  const backend::Addresses addresses_;
  std::byte* const scratch_;
  Operand* const registers_;
  Tile tile_;
};

}  // namespace

int64_t CountUnits(const TileProgram& program) {
  const Tiling& tiling = program.tiling;
  return tiling.extent_z * tiling.TilesAlong(tiling.across()) *
         CeilDiv(tiling.TilesAlong(tiling.sweep), TilesPerUnit(program));
}

int64_t FrameBytes(const TileProgram& program) {
  return program.scratch_bytes + std::ssize(program.registers) * sizeof(Operand);
}

void RunUnits(const TileProgram& program, int64_t begin, int64_t end, backend::Addresses addresses,
              std::byte* frame) {
  Interpreter(program, addresses, frame).RunUnits(begin, end);
}

}  // namespace fusegraph::cpu

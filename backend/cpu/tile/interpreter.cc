#include "fusegraph/backend/cpu/tile/interpreter.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "fusegraph/backend/cpu/simd/philox.h"
#include "fusegraph/backend/cpu/simd/prefetcher.h"
#include "fusegraph/backend/cpu/simd/uncached.h"

namespace fusegraph::cpu {
namespace {

// How many tiles a unit has where bands can be cut.
constexpr int64_t kTilesPerUnit = 16;

int64_t TilesPerUnit(const TileProgram& program) {
  return program.reduces ? program.tiling.TilesAlong(program.tiling.sweep) : kTilesPerUnit;
}

// Whether a piece is all of a tile, in order and in whole granules, as a register would hold it.
bool IsDense(const Piece& piece, const Tile& tile) {
  return piece.wanted && piece.height * piece.width == tile.size() && tile.size() % kGranule == 0 &&
         (tile.width == 1 || piece.index.slopes.x == 1) &&
         (tile.height == 1 || piece.index.slopes.y == tile.width);
}

int PositionOf(const Piece& piece, const Tile& tile) {
  return piece.row * tile.width + piece.column;
}

class Interpreter {
 public:
  Interpreter(const TileProgram& program, backend::Addresses addresses, std::byte* frame)
      : program_(program),
        tiling_(program.tiling),
        addresses_(addresses),
        scratch_(frame),
        registers_(reinterpret_cast<Operand*>(frame + program.scratch_bytes)) {
    for (Register r = 0; r < std::ssize(program.registers); ++r) {
      const RegisterInfo& info = program.registers[r];
      registers_[r] = {SlotOf(r), info.splat ? 0 : kGranule * info.element_size};
    }
    Run(program.once, {});
  }

  void RunUnits(int64_t begin, int64_t end) {
    const int64_t per_unit = TilesPerUnit(program_);
    const int64_t parts = CeilDiv(length_, per_unit);
    Place at = {begin / parts / bands_, begin / parts % bands_, begin % parts * per_unit};
    for (int64_t unit = begin; unit < end; ++unit) {
      if (unit == begin || (at.band == 0 && at.index == 0)) Run(program_.per_plane, {at.z});
      const int64_t stop = std::min(at.index + per_unit, length_);
      for (const TileProgram::Pass& pass : program_.passes) RunPass(pass, at, stop);
      at = Next({at.z, at.band, stop - 1});
    }
  }

 private:
  // A tile's place in the order of work.
  struct Place {
    int64_t z = 0;
    int64_t band = 0;
    int64_t index = 0;
  };

  Place Next(Place at) const {
    if (at.index + 1 < length_) return {at.z, at.band, at.index + 1};
    return at.band + 1 < bands_ ? Place{at.z, at.band + 1} : Place{at.z + 1};
  }

  Tile TileAt(Place at) const {
    const int64_t y = (tiling_.sweep == kX ? at.band : at.index) * tiling_.height;
    const int64_t x = (tiling_.sweep == kX ? at.index : at.band) * tiling_.width;
    return {at.z, y, x, static_cast<int>(std::min<int64_t>(tiling_.height, tiling_.extent_y - y)),
            static_cast<int>(std::min<int64_t>(tiling_.width, tiling_.extent_x - x))};
  }

  void RunPass(const TileProgram::Pass& pass, Place at, int64_t stop) {
    Run(pass.per_band, at);
    if (pass.per_tile.empty()) return;
    for (; at.index < stop; ++at.index) {
      for (const Register r : program_.kept) {
        registers_[r].data = SlotOf(r) + at.index * program_.registers[r].bytes;
      }
      Run(pass.per_tile, at);
    }
  }

  [[gnu::flatten]] void Run(const std::vector<Operation>& operations, Place at) {
    if (operations.empty()) return;
    tile_ = TileAt(at);
    place_ = at;
    ahead_ = TileAt(Next(at));
    for (const Operation& op : operations) {
      // A map takes its later turns between parts of its loop.
      const int turns =
          std::holds_alternative<Operation::Map>(op.action) ? std::min(op.turns, 1) : op.turns;
      prefetcher_.Issue(turns * program_.prefetch_quota);
      Dispatch(op, std::make_index_sequence<std::variant_size_v<Operation::Action>>());
    }
  }

  // With over 11 alternatives, libstdc++'s std::visit calls through a table, and inlines nothing.
  template <size_t... kIndex>
  void Dispatch(const Operation& op, std::index_sequence<kIndex...>) {
    const auto attempt = [&](const auto* action) {
      if (action != nullptr) Do(*action, op, tile_.Of(op.shape));
      return action != nullptr;
    };
    (attempt(std::get_if<kIndex>(&op.action)) || ...);
  }

  std::byte* SlotOf(Register r) const { return scratch_ + program_.registers[r].slot; }
  const std::byte* In(const Operation& op, int i) const { return registers_[op.in[i]].data; }

  // A register that is written points at scratch memory or at an output.
  std::byte* Writable(Register r) const { return const_cast<std::byte*>(registers_[r].data); }

  // Null if there is no such input.
  template <typename T>
  const T* InAs(const Operation& op, size_t i) const {
    return i < op.in.size() ? reinterpret_cast<const T*>(In(op, i)) : nullptr;
  }

  std::byte* BaseOf(planner::BufferId buffer) const {
    return static_cast<std::byte*>(addresses_[buffer]);
  }

  std::byte* StartOf(const Operation::Access& access, const Piece& piece) const {
    return BaseOf(access.buffer) + piece.index.first * access.element_size;
  }

  // A piece as runs of bytes.
  struct Runs {
    int count;
    int bytes;
  };

  // Nothing unless the piece can bypass the cache. A partial line has to be read from memory, and
  // waiting for that costs more than the rest of its run saves.
  std::optional<Runs> UncachedRuns(const Operation::Access& access, const Piece& piece,
                                   const Tile& tile) const {
    const auto [pitch, stride] = piece.index.slopes;
    if (!access.uncached || !piece.wanted || stride != 1) return std::nullopt;
    Runs runs = {piece.height, piece.width * access.element_size};
    if (piece.width == tile.width && pitch == tile.width)
      runs.bytes *= std::exchange(runs.count, 1);
    const bool whole_lines =
        reinterpret_cast<uintptr_t>(StartOf(access, piece)) % kCacheLine == 0 &&
        runs.bytes % kCacheLine == 0 &&
        (runs.count == 1 || pitch * access.element_size % kCacheLine == 0);
    return whole_lines ? std::optional(runs) : std::nullopt;
  }

  void Prefetch(const Operation::Access& access, const Tile& tile) {
    if (!access.streams || program_.prefetch_quota == 0 || tile.z == tiling_.extent_z) return;
    access.index.ForEachPiece(tile, registers_, [&](const Piece& piece) {
      if (UncachedRuns(access, piece, tile)) return;
      auto [pitch, stride] = piece.index.slopes;
      int count = piece.height;
      int run = piece.width;
      if (pitch == 1 && stride != 1) {
        std::swap(pitch, stride);
        std::swap(count, run);
      }
      if (!piece.wanted || stride != 1) return;
      if (pitch == 0) count = 1;
      if (pitch == run) run *= std::exchange(count, 1);
      prefetcher_.Add(StartOf(access, piece), run * access.element_size, count,
                      pitch * access.element_size);
    });
  }

  // Points the operation's result at its place in memory, if it can be written there.
  void Aim(const std::optional<Operation::Access>& destination, const Operation& op,
           const Tile& tile) {
    if (!destination) return;
    destination->index.ForEachPiece(tile, registers_, [&](const Piece& piece) {
      const bool direct = IsDense(piece, tile) && !UncachedRuns(*destination, piece, tile);
      registers_[op.out].data = direct ? StartOf(*destination, piece) : SlotOf(op.out);
    });
  }

  void Do(const Operation::Map& map, const Operation& op, const Tile& tile) {
    Aim(map.destination, op, tile);
    Operand operands[4];
    for (size_t i = 0; i < op.in.size(); ++i) operands[i] = registers_[op.in[i]];
    std::byte* out = Writable(op.out);
    int left = tile.size();
    if (op.turns > 1 && program_.prefetch_quota > 0) {
      const auto granules = static_cast<int>(CeilDiv(left, op.turns * kGranule));
      for (; left > granules * kGranule; left -= granules * kGranule) {
        map.loop(operands, out, granules * kGranule);
        prefetcher_.Issue(program_.prefetch_quota);
        for (size_t i = 0; i < op.in.size(); ++i)
          operands[i].data += granules * operands[i].advance;
        out += granules * registers_[op.out].advance;
      }
    }
    map.loop(operands, out, left);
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
    alignas(int64_t) static constexpr std::byte kZero[sizeof(int64_t)] = {};
    Prefetch(load, ahead_.Of(op.shape));
    load.index.ForEachPiece(tile, registers_, [&](const Piece& piece) {
      if (load.may_borrow) {
        const bool dense = IsDense(piece, tile);
        registers_[op.out].data = dense ? StartOf(load, piece) : SlotOf(op.out);
        if (dense) return;
      }
      op.moves->copy(piece.wanted ? StartOf(load, piece) : kZero, piece.index.slopes,
                     Writable(op.out) + PositionOf(piece, tile) * load.element_size,
                     {tile.width, 1}, piece.height, piece.width);
    });
  }

  void Do(const Operation::Store& store, const Operation& op, const Tile& tile) {
    Prefetch(store, ahead_.Of(op.shape));
    if (store.is_destination && In(op, 0) != SlotOf(op.in[0])) return;
    store.index.ForEachPiece(tile, registers_, [&](const Piece& piece) {
      if (!piece.wanted) return;
      const int64_t size = store.element_size;
      const std::byte* from = In(op, 0) + PositionOf(piece, tile) * size;
      std::byte* to = StartOf(store, piece);
      if (const std::optional<Runs> runs = UncachedRuns(store, piece, tile)) {
        CopyUncached(from, tile.width * size, to, piece.index.slopes.y * size, runs->count,
                     runs->bytes);
      } else {
        op.moves->copy(from, {tile.width, 1}, to, piece.index.slopes, piece.height, piece.width);
      }
    });
  }

  void Do(const Operation::Prefetch& prefetch, const Operation& op, const Tile& tile) {
    if (!prefetch.in_next_band) return Prefetch(prefetch, tile);
    const Place next = Next({place_.z, place_.band, length_ - 1});
    Prefetch(prefetch, TileAt({next.z, next.band, place_.index}).Of(op.shape));
  }

  void Do(const Operation::Gather& gather, const Operation& op, const Tile& tile) {
    op.moves->gather(BaseOf(gather.buffer), InAs<int64_t>(op, 0), InAs<int32_t>(op, 1),
                     Writable(op.out), tile.size());
  }

  void Do(const Operation::GatherRows& gather, const Operation& op, const Tile& tile) {
    op.moves->gather_rows(BaseOf(gather.buffer) + tile.x * program_.registers[op.out].element_size,
                          InAs<int64_t>(op, 0), Writable(op.out), tile.height, tile.width);
  }

  void Do(const Operation::Scatter& scatter, const Operation& op, const Tile& tile) {
    op.moves->scatter(In(op, 0), InAs<int64_t>(op, 1), InAs<int32_t>(op, 2), BaseOf(scatter.buffer),
                      tile.size());
  }

  void Do(const Operation::Ramp& ramp, const Operation& op, const Tile& tile) {
    const int size = program_.registers[op.out].element_size;
    ramp.index.ForEachPiece(tile, registers_, [&](const Piece& piece) {
      op.moves->ramp(piece.index.first, piece.index.slopes,
                     Writable(op.out) + PositionOf(piece, tile) * size, tile.width, piece.height,
                     piece.width);
    });
  }

  void Do(const Operation::Philox& philox, const Operation& op, const Tile& tile) {
    const uint64_t seed = *reinterpret_cast<const uint64_t*>(In(op, 0));
    const uint64_t step = *reinterpret_cast<const uint64_t*>(In(op, 1));
    philox.position.ForEachPiece(tile, registers_, [&](const Piece& piece) {
      const auto& [first, slopes] = piece.index;
      auto* bits = reinterpret_cast<int32_t*>(Writable(op.out)) + PositionOf(piece, tile);
      if (slopes.x == 1) {
        const int rows = piece.width == tile.width && slopes.y == tile.width ? piece.height : 1;
        for (int y = 0; y < piece.height; y += rows) {
          PhiloxRun(seed, step, philox.stream, first + y * slopes.y, rows * piece.width,
                    bits + y * tile.width);
        }
        return;
      }
      constexpr int kRun = 96;
      int32_t column[kRun];
      for (int x = 0; x < piece.width; ++x) {
        for (int y = 0; y < piece.height; y += kRun) {
          const int count = std::min(kRun, piece.height - y);
          PhiloxRun(seed, step, philox.stream, first + x * slopes.x + y, count, column);
          for (int i = 0; i < count; ++i) bits[(y + i) * tile.width + x] = column[i];
        }
      }
    });
  }

  void Do(const Operation::Fold& fold, const Operation& op, const Tile&) {
    fold.loop(In(op, 0), tile_.height, tile_.width, Writable(op.out));
  }

  void Do(const Operation::Scan& scan, const Operation& op, const Tile& tile) {
    Aim(scan.destination, op, tile);
    scan.loop(In(op, 0), tile.height, tile.width, Writable(op.in[1]), Writable(op.out));
  }

  const TileProgram& program_;
  const Tiling& tiling_;
  const int64_t length_ = tiling_.TilesAlong(tiling_.sweep);  // Of a band, in tiles.
  const int64_t bands_ = tiling_.TilesAlong(tiling_.across());
  const backend::Addresses addresses_;
  std::byte* const scratch_;
  Operand* const registers_;
  Place place_;
  Tile tile_;
  Tile ahead_;  // The tile whose memory is asked for during this one.
  Prefetcher prefetcher_;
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
  FinishUncachedCopies();
}

}  // namespace fusegraph::cpu

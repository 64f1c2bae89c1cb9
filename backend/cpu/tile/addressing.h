#ifndef FUSEGRAPH_BACKEND_CPU_TILE_ADDRESSING_H_
#define FUSEGRAPH_BACKEND_CPU_TILE_ADDRESSING_H_

// Emits whatever takes an index expression: patch by patch where patches are large, and otherwise
// from a tile of indices that ordinary integer operations compute.

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "fusegraph/backend/cpu/tile/emitter.h"
#include "fusegraph/planner/program/loop_nest.h"

namespace fusegraph::cpu {

class Addressing {
 public:
  // `nest` is over x, y and z. `values` gives the registers of its instructions as they come.
  Addressing(const planner::LoopNest& nest, const std::vector<Register>& values, Emitter& emitter)
      : nest_(nest), values_(values), emit_(emitter) {}

  Register Index(const planner::IndexExpr& index, DType dtype);
  Register Load(const planner::Address& address, DType dtype);
  void Store(const planner::Address& address, Register value, DType dtype, Shape shape,
             Stage stage);
  Register Philox(const planner::IndexExpr& position, int stream, Register seed, Register step);

 private:
  using Registers = absl::InlinedVector<Register, 4>;

  struct Patchwise {
    TileIndex index;
    Shape shape;
    Stage stage;
    Registers in;
  };

  bool Streams(const planner::Address& address, DType dtype);

  // Where each row starts, if values choose the tile's rows and each is a run of memory.
  std::optional<Register> GatheredRows(const planner::Address& address);

  // Nothing if the patches would be tiny.
  std::optional<Patchwise> InPatches(const planner::Address& address);
  TileExpr Translate(const planner::IndexExpr& expr, Registers& values);

  // The offsets, and the mask if there are guards, in one shape that includes `shape`.
  Registers PerElement(const planner::Address& address, Shape shape);

  // These give i64s.
  Register Lanes(const planner::IndexExpr& expr);
  Register Lanes(const planner::IndexAtom& atom);
  Register Apply(ir::ScalarOp op, Register left, int64_t right);

  const planner::LoopNest& nest_;
  const std::vector<Register>& values_;
  Emitter& emit_;

  // The constant parts of streaming offsets, by their buffer and the rest.
  absl::flat_hash_map<std::pair<planner::BufferId, planner::IndexExpr>, std::vector<int64_t>>
      streams_;
};

}  // namespace fusegraph::cpu

#endif  // FUSEGRAPH_BACKEND_CPU_TILE_ADDRESSING_H_

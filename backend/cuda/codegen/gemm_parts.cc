#include "fusegraph/backend/cuda/codegen/gemm_parts.h"

#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cuda/codegen/device_library.h"
#include "fusegraph/backend/cuda/codegen/spelling.h"

namespace fusegraph::cuda {

using planner::Address;
using planner::GemmKernel;
using planner::IndexExpr;

int64_t SumsPerPoint(const GemmKernel& gemm) { return gemm.columns / gemm.epilogue.extents[1]; }

Phase MapEpilogue(const GemmKernel& gemm, ThreadMapping mapping) {
  const planner::LoopNest& nest = gemm.epilogue;
  const planner::Coordinates& at = mapping.variables;
  for (const int axis : {0, 1}) {
    mapping.edges.push_back({planner::Only(axis), Within(at[axis], nest.extents[axis])});
  }
  Phase phase = Apply(nest, mapping);

  const IndexExpr first_sum = IndexExpr::Variable(0, gemm.rows) * gemm.columns +
                              IndexExpr::Variable(1, nest.extents[1]) * SumsPerPoint(gemm);
  for (size_t value = 0; value < nest.instructions.size(); ++value) {
    const Address& original = nest.instructions[value].address;
    phase.streams[value] = original.buffer != GemmKernel::kSums;
    if (phase.streams[value]) continue;
    Address& address = phase.nest.instructions[value].address;
    address = {BufferOfTile(0), mapping.grid.Join({kUnroll, kLane}) * SumsPerPoint(gemm) +
                                    (original.offset - first_sum).Substitute(at)};
    for (const IndexExpr& guard : original.guards) address.guards.push_back(guard.Substitute(at));
  }
  phase.passes = SplitIntoPasses(phase.nest);  // Even a lone sum now differs from lane to lane.
  return phase;
}

Address OperandAt(const GemmKernel& gemm, const Address& operand, int64_t rows,
                  const planner::Coordinates& at) {
  Address address{operand.buffer,
                  operand.offset.Substitute(at),
                  {Within(at[0], rows), Within(at[1], gemm.depth)}};
  for (const IndexExpr& guard : operand.guards) address.guards.push_back(guard.Substitute(at));
  std::erase(address.guards, IndexExpr(1));
  return address;
}

std::string SpellSource(const Address& address, PhaseContext& context, std::string_view further) {
  std::string wanted = "true";
  for (const IndexExpr& guard : address.guards) absl::StrAppend(&wanted, " & ", SpellIndex(guard));
  return absl::StrCat("Source{", context.PointerTo(address.buffer), further, " + (",
                      SpellIndex(address.offset), "), bool(", wanted, ")}");
}

std::string_view DefinitionsFor(const planner::LoopNest& epilogue) {
  return epilogue.Count(planner::Instruction::Kind::kPhilox) > 0 ? kRandomSource : "";
}

}  // namespace fusegraph::cuda

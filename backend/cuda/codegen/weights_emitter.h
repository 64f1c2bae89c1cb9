#ifndef FUSEGRAPH_BACKEND_CUDA_CODEGEN_WEIGHTS_EMITTER_H_
#define FUSEGRAPH_BACKEND_CUDA_CODEGEN_WEIGHTS_EMITTER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "fusegraph/backend/cuda/codegen/phase_values.h"
#include "fusegraph/backend/cuda/codegen/problem_writer.h"
#include "fusegraph/backend/cuda/codegen/source_writer.h"
#include "fusegraph/planner/program/tensor_core.h"

namespace fusegraph::cuda {

// The weights of a GEMM as device/decode.cuh takes them, whether or not they need decoding.
class WeightsEmitter {
 public:
  // They are wanted at `column`, and from `k` on for 16 bytes of codes.
  WeightsEmitter(const planner::GemmKernel& gemm, const planner::IndexExpr& column,
                 const planner::IndexExpr& k, PhaseContext& context);

  int64_t magnitude() const;

  // Whether no step of the launch writes any of them, or chooses among them.
  bool are_fixed() const;

  // Defines `b`, whose functions take `parameters`. With experts, they read the variable `expert`.
  void Emit(std::string_view parameters, SourceWriter& out) const;

  // An expression that gives the `Source` of the codes.
  std::string SpellCodes() const { return Spell(0); }

  // The coding, and the routes.
  void Define(ProblemWriter& problem) const;

 private:
  struct Part {
    planner::Address address;
    DType dtype;
    int64_t expert_pitch;
  };

  std::string Spell(size_t part) const;
  bool IsAligned(const Part& part) const;

  const planner::GemmKernel& gemm_;
  const ir::Linear linear_;
  PhaseContext& context_;
  std::vector<Part> parts_;  // The codes, and any scales and zero points.
};

// Expressions for the expert of the block that has `row`, and for the rows that are in use.
std::string SpellExpertOf(const planner::Decoding& decoding, std::string_view row,
                          PhaseContext& context);
std::string SpellRowsInUse(const planner::Decoding& decoding, PhaseContext& context);

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_CODEGEN_WEIGHTS_EMITTER_H_

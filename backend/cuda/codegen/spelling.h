#ifndef FUSEGRAPH_BACKEND_CUDA_CODEGEN_SPELLING_H_
#define FUSEGRAPH_BACKEND_CUDA_CODEGEN_SPELLING_H_

// How types, literals, primitives and index expressions are written in CUDA source.

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "fusegraph/backend/cuda/codegen/thread_map.h"

namespace fusegraph::cuda {

std::string_view MemoryTypeOf(DType dtype);
std::string_view RegisterTypeOf(DType dtype);
std::string_view NameOf(ThreadVariable variable);

// For index expressions of up to this `IndexExpr::magnitude`.
std::string_view IndexTypeFor(int64_t magnitude);

// Exact, and of the register type.
std::string SpellLiteral(DType dtype, Scalar value);

// `op` on operands of `operand_dtype`, to give a `dtype`.
std::string SpellCompute(ir::ScalarOp op, DType dtype, DType operand_dtype,
                         absl::Span<const std::string> operands);

// `spell_leaf` writes a variable or a value.
std::string SpellIndex(const planner::IndexExpr& expr,
                       absl::FunctionRef<std::string(const planner::IndexAtom&)> spell_leaf);

// Over the thread variables.
std::string SpellIndex(const planner::IndexExpr& expr,
                       absl::FunctionRef<std::string(planner::ValueId)> spell_value);
std::string SpellIndex(const planner::IndexExpr& expr);

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_CODEGEN_SPELLING_H_

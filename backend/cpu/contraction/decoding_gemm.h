#ifndef FUSEGRAPH_BACKEND_CPU_CONTRACTION_DECODING_GEMM_H_
#define FUSEGRAPH_BACKEND_CPU_CONTRACTION_DECODING_GEMM_H_

#include "fusegraph/backend/cpu/contraction/call.h"

namespace fusegraph::cpu {

// For a matmul with a `decoding`. Its weights stay as they lie, and are decoded into registers or
// the L1 cache.
CallOr PrepareDecodingGemm(const planner::MatmulCall& call, base::ThreadPool& pool);

}  // namespace fusegraph::cpu

#endif  // FUSEGRAPH_BACKEND_CPU_CONTRACTION_DECODING_GEMM_H_

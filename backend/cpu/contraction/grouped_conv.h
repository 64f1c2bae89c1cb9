#ifndef FUSEGRAPH_BACKEND_CPU_CONTRACTION_GROUPED_CONV_H_
#define FUSEGRAPH_BACKEND_CPU_CONTRACTION_GROUPED_CONV_H_

#include "fusegraph/backend/cpu/contraction/call.h"

namespace fusegraph::cpu {

// Direct convolution of channels-last tensors with constant filters, depthwise or in narrow groups,
// whose GEMMs would be too small to fill vectors. kUnimplemented for other calls.
CallOr PrepareGroupedConv(const planner::ConvCall& call, base::ThreadPool& pool);

}  // namespace fusegraph::cpu

#endif  // FUSEGRAPH_BACKEND_CPU_CONTRACTION_GROUPED_CONV_H_

#ifndef FUSEGRAPH_TESTS_SUPPORT_CUDNN_FORMULAS_H_
#define FUSEGRAPH_TESTS_SUPPORT_CUDNN_FORMULAS_H_

#include "fusegraph/graph/array.h"
#include "fusegraph/tests/support/cudnn/recorded_case.h"

namespace fusegraph::test {

// What cuDNN's documented formula gives for a tensor op or a pointwise request that it refused. It
// knows only the modes that occur in such lines, and throws for others.
Array ApplyFormula(const RecordedCase& line, DType dtype, const Dims& dims);

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_SUPPORT_CUDNN_FORMULAS_H_

#ifndef FUSEGRAPH_OPS_LOGIC_H_
#define FUSEGRAPH_OPS_LOGIC_H_

// Comparisons, logic and selection, element by element, on operands that broadcast as in NumPy.

#include "fusegraph/graph/tensor.h"
#include "fusegraph/ops/math_options.h"

namespace fusegraph {

// Any dtype, to bool. With a NaN only `NotEqual` is true; -0 equals +0.
Tensor Equal(const Operand& a, const Operand& b, const MathOptions& options = {});
Tensor NotEqual(const Operand& a, const Operand& b, const MathOptions& options = {});
Tensor Less(const Operand& a, const Operand& b, const MathOptions& options = {});
Tensor LessEqual(const Operand& a, const Operand& b, const MathOptions& options = {});
Tensor Greater(const Operand& a, const Operand& b, const MathOptions& options = {});
Tensor GreaterEqual(const Operand& a, const Operand& b, const MathOptions& options = {});

// Floats, to bool.
Tensor IsNan(const Operand& x, const MathOptions& options = {});
Tensor IsInf(const Operand& x, const MathOptions& options = {});
Tensor IsFinite(const Operand& x, const MathOptions& options = {});

// Bools.
Tensor LogicalNot(const Operand& x, const MathOptions& options = {});
Tensor LogicalAnd(const Operand& a, const Operand& b, const MathOptions& options = {});
Tensor LogicalOr(const Operand& a, const Operand& b, const MathOptions& options = {});
Tensor LogicalXor(const Operand& a, const Operand& b, const MathOptions& options = {});

// `a` where the bool `condition` holds, else `b`; the other one has no effect, even if it is NaN.
// If both are literals, the options must give a dtype.
Tensor Where(const Operand& condition, const Operand& a, const Operand& b,
             const MathOptions& options = {});

// `Where` in cuDNN's order, with a predicate of any dtype that holds where it is not zero.
Tensor BinarySelect(const Operand& a, const Operand& b, const Operand& predicate,
                    const MathOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_LOGIC_H_

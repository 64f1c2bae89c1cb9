#ifndef FUSEGRAPH_OPS_ELEMENTARY_H_
#define FUSEGRAPH_OPS_ELEMENTARY_H_

// Elementary functions, element by element, with the C library's special values. They compute in
// floats: give integer operands a float `compute_dtype`.

#include "fusegraph/graph/tensor.h"
#include "fusegraph/ops/math_options.h"

namespace fusegraph {

// 1 / x, the square root, and 1 over that.
Tensor Reciprocal(const Operand& x, const MathOptions& options = {});
Tensor Sqrt(const Operand& x, const MathOptions& options = {});
Tensor Rsqrt(const Operand& x, const MathOptions& options = {});

// To base e. `Expm1` is exp(x) - 1 and `Log1p` is log(1 + x), both accurate near 0.
Tensor Exp(const Operand& x, const MathOptions& options = {});
Tensor Expm1(const Operand& x, const MathOptions& options = {});
Tensor Log(const Operand& x, const MathOptions& options = {});
Tensor Log1p(const Operand& x, const MathOptions& options = {});

// The error function.
Tensor Erf(const Operand& x, const MathOptions& options = {});

// In radians.
Tensor Sin(const Operand& x, const MathOptions& options = {});
Tensor Cos(const Operand& x, const MathOptions& options = {});
Tensor Tan(const Operand& x, const MathOptions& options = {});
Tensor Atan(const Operand& x, const MathOptions& options = {});

// The angle of the point (x, y).
Tensor Atan2(const Operand& y, const Operand& x, const MathOptions& options = {});

// In radians, and NaN outside [-1, 1].
Tensor Asin(const Operand& x, const MathOptions& options = {});
Tensor Acos(const Operand& x, const MathOptions& options = {});

// The hyperbolic functions and their inverses. `Tanh` is among the activations.
Tensor Sinh(const Operand& x, const MathOptions& options = {});
Tensor Cosh(const Operand& x, const MathOptions& options = {});
Tensor Asinh(const Operand& x, const MathOptions& options = {});
Tensor Acosh(const Operand& x, const MathOptions& options = {});
Tensor Atanh(const Operand& x, const MathOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_ELEMENTARY_H_

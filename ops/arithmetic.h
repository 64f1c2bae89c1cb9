#ifndef FUSEGRAPH_OPS_ARITHMETIC_H_
#define FUSEGRAPH_OPS_ARITHMETIC_H_

// Arithmetic, element by element, on operands that broadcast as in NumPy. These take integers and
// floats. Floats follow IEEE 754; integers wrap.

#include <optional>

#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/tensor.h"
#include "fusegraph/ops/math_options.h"

namespace fusegraph {

// Floats round to nearest even. A float becomes an integer by truncating and saturating, with NaN
// as 0. Integers wrap. Anything but zero is true.
Tensor Cast(const Operand& x, DType dtype);

// `x` of any dtype, converted only as the options say.
Tensor Identity(const Operand& x, const MathOptions& options = {});

Tensor Neg(const Operand& x, const MathOptions& options = {});
Tensor Abs(const Operand& x, const MathOptions& options = {});
Tensor Square(const Operand& x, const MathOptions& options = {});

// -1, 0 or 1. Zeros and NaN stay as they are.
Tensor Sign(const Operand& x, const MathOptions& options = {});

// `Round` takes ties to even. Integers stay as they are.
Tensor Floor(const Operand& x, const MathOptions& options = {});
Tensor Ceil(const Operand& x, const MathOptions& options = {});
Tensor Round(const Operand& x, const MathOptions& options = {});

Tensor Add(const Operand& a, const Operand& b, const MathOptions& options = {});
Tensor Sub(const Operand& a, const Operand& b, const MathOptions& options = {});
Tensor Mul(const Operand& a, const Operand& b, const MathOptions& options = {});

// a + b * b.
Tensor AddSquare(const Operand& a, const Operand& b, const MathOptions& options = {});

// Integer division truncates, and gives 0 for a divisor of 0.
Tensor Div(const Operand& a, const Operand& b, const MathOptions& options = {});

// The remainder with the sign of `b`, as in Python, and with the sign of `a`, as in C and cuDNN.
// An integer divisor of 0 gives 0.
Tensor Mod(const Operand& a, const Operand& b, const MathOptions& options = {});
Tensor Fmod(const Operand& a, const Operand& b, const MathOptions& options = {});

// C's pow. An integer to a negative power is 0, but for bases 1 and -1.
Tensor Pow(const Operand& base, const Operand& exponent, const MathOptions& options = {});

struct MinMaxOptions {
  // If false, a NaN yields to the other operand.
  bool propagate_nan = true;
  std::optional<DType> compute_dtype;
  std::optional<DType> output_dtype;
};

// -0 counts as less than +0.
Tensor Minimum(const Operand& a, const Operand& b, const MinMaxOptions& options = {});
Tensor Maximum(const Operand& a, const Operand& b, const MinMaxOptions& options = {});

// Minimum(Maximum(x, lower), upper).
Tensor Clip(const Operand& x, const Operand& lower, const Operand& upper,
            const MinMaxOptions& options = {});

// `Neg`, `Add`, `Sub`, `Mul` and `Div`, with the default options.
Tensor operator-(const Operand& x);
Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
Tensor operator/(const Operand& a, const Operand& b);

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_ARITHMETIC_H_

#ifndef FUSEGRAPH_OPS_BITWISE_H_
#define FUSEGRAPH_OPS_BITWISE_H_

// The bits of integers, element by element, on operands that broadcast as in NumPy.

#include "fusegraph/graph/tensor.h"

namespace fusegraph {

// Integers or bools of one dtype.
Tensor BitwiseAnd(const Operand& a, const Operand& b);
Tensor BitwiseOr(const Operand& a, const Operand& b);
Tensor BitwiseXor(const Operand& a, const Operand& b);
Tensor BitwiseNot(const Operand& x);

// Integers of one dtype. The right shift extends any sign. A count that is negative, or the dtype's
// width or more, shifts all bits out.
Tensor ShiftLeft(const Operand& x, const Operand& count);
Tensor ShiftRight(const Operand& x, const Operand& count);

// The same bits as `dtype`, which has the same size. A 16-bit NaN may become another NaN.
Tensor Bitcast(const Operand& x, DType dtype);

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_BITWISE_H_

#ifndef FUSEGRAPH_OPS_MATMUL_H_
#define FUSEGRAPH_OPS_MATMUL_H_

// Matrix products of integers or floats of one dtype. Floats sum in any order, in f32 or wider, and
// round once; integers wrap. One op may make up to 2^48 multiplications.

#include <optional>

#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/tensor.h"

namespace fusegraph {

struct MatmulOptions {
  // Lets a GPU round f32 operands to 11 significant bits, which is much faster.
  bool allow_tf32 = false;
  // The operands' dtype, or its wide form: f32 for 16-bit floats and i32 for narrow integers. By
  // default floats keep their dtype, and integers widen.
  std::optional<DType> output_dtype;
  // Lets a GPU multiply 8-bit floats on its fp8 tensor cores, which are twice as fast, but keep
  // only about 14 significant bits of a sum.
  bool fast_accumulation = false;
};

// NumPy's matmul: [..., M, K] times [..., K, N], whose leading axes broadcast. An `a` of rank 1 is
// a row and a `b` of rank 1 a column, and the result then lacks that axis.
Tensor Matmul(const Operand& a, const Operand& b, const MatmulOptions& options = {});

struct LinearOptions {
  // [N], of the operands' dtype. It is added before the result is rounded.
  std::optional<Tensor> bias;
  // As in `MatmulOptions`.
  bool allow_tf32 = false;
  std::optional<DType> output_dtype;
  bool fast_accumulation = false;
};

// `x` [..., K] times the transpose of `weight` [N, K], as [..., N].
Tensor Linear(const Operand& x, const Operand& weight, const LinearOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_MATMUL_H_

#include "fusegraph/ops/matmul.h"

#include <cstdint>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/contractions.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {
namespace {

using ir::OpScope;

Shape BatchOf(const Shape& shape) {
  return shape.size() > 2 ? Shape(shape.begin(), shape.end() - 2) : Shape();
}

Shape Matrices(Shape batch, const Dim& rows, const Dim& columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

Tensor Reshaped(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : Reshape(x, shape);
}

// `factors` are a, b and maybe a bias.
Tensor Multiply(OpScope& op, std::vector<Tensor> factors, const MatmulOptions& options) {
  const Shape a = factors[0].shape();
  const Shape b = factors[1].shape();
  const DType dtype = compose::ContractionDType(op, factors[0].dtype(), options.output_dtype);
  if (a.empty() || b.empty()) return op.Fail("an operand has rank 0");
  const Dim m = a.size() > 1 ? a.end()[-2] : 1;
  const Dim& k = a.back();
  const Dim n = b.size() > 1 ? b.back() : 1;
  const Dim& b_rows = b.size() > 1 ? b.end()[-2] : b.back();
  op.RequireEqual(k, b_rows, "the summed axes differ: ", k, " and ", b_rows);
  const Shape batch = BroadcastShapes(
      op, BatchOf(a), BatchOf(b),
      absl::StrCat("the batch dims ", BatchOf(a), " and ", BatchOf(b), " do not broadcast"));
  for (const Shape& x : {a, b})
    RequireBroadcast(op, BatchOf(x), batch, "the batch dims do not broadcast");
  Shape product = Matrices(batch, m, n);
  compose::CheckWork(op, product, {k});
  if (!op.ok()) return op.Invalid();

  op.UseHeadroom();  // For factors that are broadcast along the batch.
  if (absl::c_all_of(BatchOf(b), [](const Dim& dim) { return dim == 1; })) {
    // One tall matrix reads `b` once.
    product = {batch.num_elements() * m, n};
    factors[0] = Reshaped(factors[0], {product[0], k});
    factors[1] = Reshaped(factors[1], {b_rows, n});
  } else {
    factors[0] = AddBroadcast(op, factors[0], Matrices(batch, m, k));
    factors[1] = AddBroadcast(op, factors[1], Matrices(batch, b_rows, n));
  }
  Shape shape = batch;
  if (a.size() > 1) shape.push_back(m);
  if (b.size() > 1) shape.push_back(n);
  const ir::Matmul matmul{options.allow_tf32, options.fast_accumulation};
  return op.Finish(Reshaped(op.Add(matmul, dtype, product, factors), shape));
}

}  // namespace

Tensor Matmul(const Operand& a, const Operand& b, const MatmulOptions& options) {
  OpScope op("Matmul", {a, b});
  return Multiply(op, compose::RequireFactors(op, {a, b}), options);
}

Tensor Linear(const Operand& x, const Operand& weight, const LinearOptions& options) {
  const std::vector<Operand> operands = compose::WithBias({x, weight}, options.bias);
  OpScope op("Linear", operands);
  std::vector<Tensor> factors = compose::RequireFactors(op, operands);
  if (factors[1].rank() != 2) return op.Fail("the weight must be [N, K]");
  compose::CheckBias(op, options.bias, factors[1].shape()[0]);
  factors[1] = Transpose(factors[1]);
  return Multiply(op, factors,
                  {options.allow_tf32, options.output_dtype, options.fast_accumulation});
}

}  // namespace fusegraph

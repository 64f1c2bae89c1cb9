#include "fusegraph/ops/custom.h"

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/user_code.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/internal/formula.h"

namespace fusegraph {

Tensor CallFunction(std::string_view name, absl::Span<const Operand> operands) {
  ir::OpScope op(name, operands);
  const ir::UserFunction* function = ir::FindUserFunction(name);
  if (function == nullptr) return op.Fail("no function of that name is registered");
  if (std::ssize(operands) != function->code.arity) {
    return op.Fail(absl::StrCat("it takes ", function->code.arity, " operands"));
  }
  return compose::Elementwise(name, compose::Domain::kAny, {.compute_dtype = function->code.dtype},
                              operands, function->op);
}

std::vector<Tensor> CallKernel(std::string_view name, absl::Span<const Operand> operands,
                               absl::Span<const ResultType> results, std::string_view attributes) {
  using Layout = ir::OpaqueCall::Layout;
  ir::OpScope op(name, operands);
  ir::OpaqueCall call{
      .name = absl::StrCat(ir::kUserKernelPrefix, name),
      .attributes = std::string(attributes),
      .operands = std::vector(operands.size(), Layout::kRowMajor),
      .results = std::vector<ir::OpaqueCall::Result>(results.size(), {Layout::kRowMajor}),
      .summary = absl::StrCat("the kernel ", name)};
  if (ir::UserKernelOf(call.name) == nullptr) op.Fail("no kernel of that name is registered");
  const auto note = [&](DType dtype, const Shape& shape) {
    call.dtypes.push_back(dtype);
    if (op.CheckShape(dtype, shape))
      op.RequireAtMost(1, shape.num_elements(), "a kernel takes and gives no empty tensor");
  };
  std::vector<Tensor> tensors;
  for (const Operand& operand : operands) {
    tensors.push_back(compose::RequireTensor(op, operand, "an operand"));
    note(tensors.back().dtype(), tensors.back().shape());
  }
  Shape scalars;
  for (const auto& [dtype, shape] : results) {
    note(dtype, shape);
    scalars = compose::Joined({scalars, {shape.size()}, shape});
  }
  call.scalars = scalars.known().value_or(Dims());
  const auto shared = std::make_shared<const ir::OpaqueCall>(std::move(call));
  std::vector<Tensor> given;
  for (const auto& [dtype, shape] : results) {
    given.push_back(
        op.Add(ir::Opaque{shared, static_cast<int>(given.size())}, dtype, shape, tensors, scalars));
  }
  return given;
}

}  // namespace fusegraph

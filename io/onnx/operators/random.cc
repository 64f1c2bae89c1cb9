// Operators that draw random numbers. The instance has the seed, so they ignore their own.

#include <cstdint>
#include <optional>

#include "fusegraph/io/onnx/call.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/ops/ops.h"

namespace fusegraph::onnx_import {
namespace {

// What has the dtype and the shape of the result.
Tensor Like(Call& call) {
  call.Ignore("seed");
  const std::optional<int64_t> type = call.Int("dtype");
  if (call.num_inputs() > 0)
    return call.builder().Full(type ? call.DTypeOf(*type) : call[0].dtype(), call[0].shape(), 0);
  const std::optional<Dims> shape = call.Ints("shape");
  return shape ? call.builder().Full(call.DTypeOf(type.value_or(1)), *shape, 0)
               : call.Fail("the attribute 'shape' is missing");
}

Tensor ImportUniform(Call& call) {
  const double low = call.Float("low").value_or(0);
  return RandomUniform(Like(call)) * (call.Float("high").value_or(1) - low) + low;
}

Tensor ImportNormal(Call& call) {
  return RandomNormal(Like(call)) * call.Float("scale").value_or(1) +
         call.Float("mean").value_or(0);
}

// The standard's function gives 1 with the probability 1 - p, against its own description.
Tensor ImportBernoulli(Call& call) {
  const DType dtype = Like(call).dtype();
  const Tensor odds = Cast(call[0], ir::Widened(call[0].dtype()));
  return Cast(Less(RandomUniform(odds), odds), dtype);
}

Tensor ImportMultinomial(Call& call) {
  call.Ignore("seed");
  return RandomCategorical(call[0], call.Int("sample_size").value_or(1),
                           {.dtype = call.DTypeOf(call.Int("dtype").value_or(6))});
}

constexpr Operator kRandomOperators[] = {
    {.type = "Bernoulli", .declare = ImportBernoulli, .role = Role::kExact, .needs_launch = true},
    {.type = "Multinomial",
     .declare = ImportMultinomial,
     .role = Role::kExact,
     .needs_launch = true},
    {.type = "RandomNormal",
     .declare = ImportNormal,
     .role = Role::kExact,
     .inputs = {0},
     .needs_launch = true},
    {.type = "RandomNormalLike",
     .declare = ImportNormal,
     .role = Role::kExact,
     .unread_inputs = {0},
     .needs_launch = true},
    {.type = "RandomUniform",
     .declare = ImportUniform,
     .role = Role::kExact,
     .inputs = {0},
     .needs_launch = true},
    {.type = "RandomUniformLike",
     .declare = ImportUniform,
     .role = Role::kExact,
     .unread_inputs = {0},
     .needs_launch = true},
};

}  // namespace

absl::Span<const Operator> RandomOperators() { return kRandomOperators; }

}  // namespace fusegraph::onnx_import

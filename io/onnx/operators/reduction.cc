#include <vector>

#include "fusegraph/io/onnx/call.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/ops/ops.h"

namespace fusegraph::onnx_import {
namespace {

using Reducer = Tensor (*)(const Operand&, const Axes&, const ReduceOptions&);

template <Reducer kReduce>
Tensor ImportReduction(Call& call) {
  const Dims listed = call.IntsOrStaticInts("axes", 1).value_or(Dims{});
  const bool all = !call.Flag("noop_with_empty_axes") && listed.empty();
  return kReduce(call[0], all ? Axes::All() : call.AxisSet(listed, call[0].rank()),
                 {.keep_dims = call.Flag("keepdims", true), .output_dtype = call[0].dtype()});
}

// Rounds once. Integers take the way through f64, and are truncated.
template <Reducer kReduce>
Tensor InFloats(const Operand& x, const Axes& axes, const ReduceOptions& options) {
  const DType dtype = x.tensor()->dtype();
  const Tensor wide = Cast(x, IsFloat(dtype) ? ir::Widened(dtype) : DType::kF64);
  return Cast(kReduce(wide, axes, {.keep_dims = options.keep_dims}), dtype);
}

Tensor LogOfSum(const Operand& x, const Axes& axes, const ReduceOptions& options) {
  return Log(Sum(x, axes, options));
}

Tensor SumOfSquares(const Operand& x, const Axes& axes, const ReduceOptions& options) {
  return Sum(Square(Cast(x, ir::Widened(x.tensor()->dtype()))), axes, options);
}

template <Tensor (*kSearch)(const Operand&, const Axes&, const ArgOptions&)>
Tensor ImportSearch(Call& call) {
  return kSearch(
      call[0], {call.Axis(call.Int("axis").value_or(0), call[0].rank())},
      {.keep_dims = call.Flag("keepdims", true), .last = call.Flag("select_last_index")});
}

template <Reducer kReduce>
Tensor ImportGlobalPool(Call& call) {
  if (call[0].rank() < 2) return call.Fail("the operand must be [N, C, spatial...]");
  return kReduce(call[0], AxesFrom(2, call[0].rank()), {.keep_dims = true});
}

template <Tensor (*kScan)(const Operand&, int, const CumSumOptions&)>
Tensor ImportCumulative(Call& call) {
  return kScan(call[0], call.Axis(call.StaticScalar(1)->ToInt64(), call[0].rank()),
               {.exclusive = call.Flag("exclusive"),
                .reverse = call.Flag("reverse"),
                .output_dtype = call[0].dtype()});
}

template <Reducer kReduce>
constexpr Operator Reduction(std::string_view type) {
  return {.type = type,
          .declare = ImportReduction<kReduce>,
          .role = Role::kReduction,
          .inputs = {1, 2},
          .static_inputs = {1}};
}

Tensor ImportGlobalLpPool(Call& call) {
  if (call[0].rank() < 2) return call.Fail("the operand must be [N, C, spatial...]");
  const double p = ir::Real(call.Int("p").value_or(2));
  const Tensor wide = Cast(call[0], ir::Widened(call[0].dtype()));
  return Cast(Pow(Sum(Pow(Abs(wide), p), AxesFrom(2, wide.rank()), {.keep_dims = true}), 1 / p),
              call[0].dtype());
}

constexpr Operator kReductionOperators[] = {
    {.type = "ArgMax", .declare = ImportSearch<ArgMax>, .role = Role::kMovement},
    {.type = "ArgMin", .declare = ImportSearch<ArgMin>, .role = Role::kMovement},
    {.type = "CumProd",
     .declare = ImportCumulative<CumProd>,
     .role = Role::kReduction,
     .inputs = {2},
     .static_inputs = {1},
     .needs_launch = true},
    {.type = "CumSum",
     .declare = ImportCumulative<CumSum>,
     .role = Role::kReduction,
     .inputs = {2},
     .static_inputs = {1}},
    {.type = "GlobalAveragePool", .declare = ImportGlobalPool<Mean>, .role = Role::kMovement},
    {.type = "GlobalLpPool", .declare = ImportGlobalLpPool, .role = Role::kReduction},
    {.type = "GlobalMaxPool", .declare = ImportGlobalPool<Max>, .role = Role::kMovement},
    Reduction<Norm1>("ReduceL1"),
    Reduction<InFloats<Norm2>>("ReduceL2"),
    Reduction<InFloats<LogOfSum>>("ReduceLogSum"),
    Reduction<InFloats<LogSumExp>>("ReduceLogSumExp"),
    Reduction<Max>("ReduceMax"),
    Reduction<Mean>("ReduceMean"),
    Reduction<Min>("ReduceMin"),
    Reduction<Prod>("ReduceProd"),
    Reduction<Sum>("ReduceSum"),
    Reduction<SumOfSquares>("ReduceSumSquare"),
};

}  // namespace

absl::Span<const Operator> ReductionOperators() { return kReductionOperators; }

}  // namespace fusegraph::onnx_import

#include "fusegraph/bench/measure/roofline.h"

#include <algorithm>
#include <limits>
#include <variant>

#include "absl/status/status_macros.h"
#include "fusegraph/graph/builder.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/ops/matmul.h"
#include "fusegraph/planner/gpu_traits.h"
#include "fusegraph/planner/program/program.h"

namespace fusegraph::bench {
namespace {

// An H100's data sheet gives 67 TFLOP/s in f32 and f64, beside the 700 that its tensor cores
// sustain on 16-bit floats.
constexpr double kHalfOverF32Flops = 10.5;

// Two operations for each multiply-add of a contraction.
struct Arithmetic {
  double flops = 0;
  double Peaks::* peak = &Peaks::f32_flops;
};

double Peaks::* PeakOf(DType dtype, bool allow_tf32 = false) {
  if (SizeOf(dtype) == 1) return &Peaks::byte_flops;
  if (SizeOf(dtype) == 2) return &Peaks::half_flops;
  if (dtype == DType::kF64) return &Peaks::f64_flops;
  return allow_tf32 ? &Peaks::tf32_flops : &Peaks::f32_flops;
}

double ElementsIn(const Dims& dims) { return static_cast<double>(ir::NumElements(dims)); }

Arithmetic ArithmeticOf(const planner::MatmulCall& call) {
  return {2 * ElementsIn(call.out.dims) * static_cast<double>(call.a.dims.back()),
          PeakOf(call.a.dtype, call.allow_tf32)};
}

Arithmetic ArithmeticOf(const planner::ConvCall& call) {
  const double depth = ElementsIn(call.filters.dims) / static_cast<double>(call.filters.dims[0]);
  return {2 * ElementsIn(call.out.dims) * depth, PeakOf(call.x.dtype, call.conv.allow_tf32)};
}

// Causal queries are taken to be the last, and to need only the keys up to their own.
Arithmetic ArithmeticOf(const planner::AttentionCall& call) {
  const auto queries = static_cast<double>(call.queries.dims[2]);
  auto keys = static_cast<double>(call.slots());
  if (call.attention.causal) keys -= (std::min(queries, keys) - 1) / 2;
  return {2 * (ElementsIn(call.queries.dims) + ElementsIn(call.out.dims)) * keys,
          PeakOf(call.queries.dtype, call.attention.allow_tf32)};
}

Arithmetic ArithmeticOf(const planner::LibraryCall& call) {
  return std::visit([](const auto& contraction) { return ArithmeticOf(contraction); }, call.call);
}

Arithmetic ArithmeticOf(const planner::FlashAttention& attention) {
  return ArithmeticOf(attention.call);
}

Arithmetic ArithmeticOf(const planner::GemmKernel& gemm) {
  return {2 * ElementsIn({gemm.rows, gemm.columns, gemm.depth}), PeakOf(gemm.dtype)};
}

// In a loop nest, a contraction is a sum of products.
Arithmetic ArithmeticOf(const planner::Kernel& kernel) {
  using Kind = planner::Instruction::Kind;
  Arithmetic arithmetic;
  for (const planner::Kernel::Part& part : kernel.parts) {
    for (const planner::Instruction& sum : part.nest.instructions) {
      if (sum.kind != Kind::kReduce || sum.op != ir::ScalarOp::kAdd) continue;
      const planner::Instruction& term = part.nest.instructions[sum.operands[0]];
      if (term.kind != Kind::kCompute || term.op != ir::ScalarOp::kMul) continue;
      arithmetic.flops += 2 * ElementsIn(part.nest.extents);
      if (sum.dtype == DType::kF64) arithmetic.peak = &Peaks::f64_flops;
    }
  }
  return arithmetic;
}

Arithmetic ArithmeticOf(const planner::OpaqueStep&) { return {}; }
Arithmetic ArithmeticOf(const planner::Control&) { return {}; }

// The best of a few f32 GEMMs whose operands stay in the caches.
absl::StatusOr<double> MeasureGemmFlops(const Device& device) {
  constexpr int64_t kSide = 512;
  const int64_t rows = int64_t{192} * device.target().processors;
  ABSL_ASSIGN_OR_RETURN(const Array weights,
                        Array::FromBytes(DType::kF32, {kSide, kSide},
                                         std::vector(kSide * kSide * 4, std::byte{0x3c})));
  GraphBuilder builder;
  builder.Output("y",
                 Matmul(builder.Input("x", DType::kF32, {rows, kSide}), builder.Constant(weights)));
  ABSL_ASSIGN_OR_RETURN(const Graph graph, builder.Build());
  ABSL_ASSIGN_OR_RETURN(const Plan plan, MakePlan(graph, device.target()));
  ABSL_ASSIGN_OR_RETURN(const Executable executable, device.Compile(plan));
  ABSL_ASSIGN_OR_RETURN(Harness harness, Harness::Create(device, plan.arguments(), {}));
  ABSL_ASSIGN_OR_RETURN(Trial trial, harness.Mount(executable));
  double least = std::numeric_limits<double>::infinity();
  for (int i = 0; i < 8; ++i) {
    ABSL_ASSIGN_OR_RETURN(const double seconds, harness.Time(trial));
    least = std::min(least, seconds);
  }
  return 2 * ElementsIn({rows, kSide, kSide}) / least;
}

}  // namespace

absl::StatusOr<Peaks> MeasurePeaks(Harness& harness) {
  ABSL_ASSIGN_OR_RETURN(const double copy, harness.MeasureCopyRate());
  const Target& target = harness.device().target();
  if (target.kind == DeviceKind::kCpu) {
    ABSL_ASSIGN_OR_RETURN(const double f32, MeasureGemmFlops(harness.device()));
    return Peaks{copy, f32, f32, f32, f32 / 2, f32};
  }
  const double half = planner::GpuTraits::Of(target).library_flops * target.processors;
  return Peaks{copy, half, half / 2, half / kHalfOverF32Flops, half / kHalfOverF32Flops, 2 * half};
}

std::vector<Profile::Roofline> RooflinesOf(const Plan& plan, const Peaks& peaks,
                                           absl::Span<const double> step_seconds) {
  using Bound = Profile::Roofline::Bound;
  std::vector<Profile::Roofline> rooflines;
  for (const planner::Step& step : planner::ProgramOf(plan).steps) {
    const auto [flops, peak] =
        std::visit([](const auto& work) { return ArithmeticOf(work); }, step.work);
    const double arithmetic = flops / peaks.*peak;
    const double memory = static_cast<double>(step.cost.bytes_read + step.cost.bytes_written) /
                          peaks.bytes_per_second;
    const double least = std::max(arithmetic, memory);
    const double taken = step_seconds[rooflines.size()];
    rooflines.push_back({.flops = flops,
                         .bound = arithmetic > memory ? Bound::kArithmetic : Bound::kMemory,
                         .seconds = least,
                         .share = taken > 0 ? least / taken : 0});
  }
  return rooflines;
}

}  // namespace fusegraph::bench

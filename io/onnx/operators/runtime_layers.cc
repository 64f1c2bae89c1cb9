// The norms, activations and products that ONNX Runtime's optimiser fuses. Here they are spelt out
// again, for the planner to fuse.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/io/onnx/call.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/io/onnx/operators/activations.h"
#include "fusegraph/io/onnx/operators/windows.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/ops.h"

namespace fusegraph::onnx_import {
namespace {

Tensor Wide(const Tensor& x) { return Cast(x, ir::Widened(x.dtype())); }

// `x` plus input `i`, if that is there.
Tensor Plus(Call& call, const Tensor& x, int i) {
  return call.OptionalInput(i) ? x + Cast(call[i], x.dtype()) : x;
}

NormOptions NormBy(Call& call, int scale, std::optional<int> bias, DType dtype) {
  return {.scale = call[scale],
          .bias = bias ? call.OptionalInput(*bias) : std::nullopt,
          .epsilon = call.Float("epsilon").value_or(1e-12f),
          .compute_dtype = ir::Widened(dtype),
          .output_dtype = dtype};
}

template <bool kIsRms>
Tensor ImportSkipLayerNorm(Call& call) {
  const DType dtype = call[0].dtype();
  const Tensor sum = Plus(call, Plus(call, Wide(call[0]), 1), kIsRms ? 3 : 4);
  call.Give(3, Cast(sum, dtype));
  return kIsRms ? RmsNorm(sum, {-1}, NormBy(call, 2, std::nullopt, dtype))
                : LayerNorm(sum, {-1}, NormBy(call, 2, 3, dtype));
}

Tensor ImportEmbedLayerNorm(Call& call) {
  enum : uint8_t {
    kIds,
    kSegments,
    kWords,
    kPlaces,
    kSegmentTable,
    kScale,
    kBias,
    kMask,
    kPositions
  };
  call.Ignore("mask_index_type");
  for (const int i : {kWords, kPlaces, kScale}) {
    if (!call.OptionalInput(i)) return call.Fail("it needs its input ", i);
  }
  if (call[kIds].rank() != 2) return call.Fail("the ids must be [batch, sequence]");
  const Shape shape = call[kIds].shape();
  const auto look_up = [&](int table, const Tensor& ids) {
    return Wide(Gather(call[table], ids, 0, {.clamp = call.clamp_indices()}));
  };
  Tensor sum =
      look_up(kWords, call[kIds]) +
      look_up(kPlaces,
              call.OptionalInput(kPositions).value_or(compose::Coordinates(call.op(), shape[1])));
  if (call.OptionalInput(kSegments) && call.OptionalInput(kSegmentTable))
    sum = sum + look_up(kSegmentTable, call[kSegments]);
  const DType dtype = call[kWords].dtype();
  call.Give(1, call.OptionalInput(kMask) ? Sum(Cast(Equal(call[kMask], 1), DType::kI32), {1})
                                         : call.builder().Full(DType::kI32, {shape[0]}, 0));
  call.Give(2, Cast(sum, dtype));
  return LayerNorm(sum, {-1}, NormBy(call, kScale, kBias, dtype));
}

Tensor ImportRuntimeGroupNorm(Call& call) {
  const int last = call[0].rank() - 1;
  if (last < 2) return call.Fail("the operand must have a batch, channels and spatial axes");
  const int channels = call.Flag("channels_last", true) ? last : 1;
  const DType wide = ir::Widened(call[0].dtype());
  const NormOptions options{call[1], call[2], call.Float("epsilon").value_or(1e-5f), wide, wide};
  const Tensor y =
      GroupNorm(compose::MoveAxis(call[0], channels, 1), call.RequiredInt("groups"), options);
  return compose::MoveAxis(
      Cast(call.RequiredInt("activation") != 0 ? Swish(y) : y, call[0].dtype()), 1, channels);
}

template <Tensor (*kGelu)(const Operand&, const MathOptions&)>
Tensor ImportGelu(Call& call) {
  return kGelu(Plus(call, Wide(call[0]), 1),
               {.output_dtype = call.math().output_dtype.value_or(call[0].dtype())});
}

Tensor ImportQuickGelu(Call& call) {
  return Swish(call[0], {.beta = call.Float("alpha").value_or(1.702f),
                         .output_dtype = call.math().output_dtype});
}

Tensor ImportBiasSplitGelu(Call& call) {
  const std::vector<Tensor> halves = SplitEvenly(Plus(call, Wide(call[0]), 1), -1, 2);
  return Cast(halves[0] * Gelu(halves[1]), call[0].dtype());
}

Tensor ImportBiasAdd(Call& call) {
  return Cast(Plus(call, Plus(call, Wide(call[0]), 1), 2), call[0].dtype());
}

Tensor ImportFusedMatMul(Call& call) {
  const auto factor = [&](int i, std::string_view letter) {
    const bool moves_batch = call.Flag(absl::StrCat("transBatch", letter));
    const bool transposes = call.Flag(absl::StrCat("trans", letter));
    if (call[i].rank() < 2) return call[i];
    Tensor x = moves_batch ? compose::MoveAxis(call[i], 0, call[i].rank() - 2) : call[i];
    return transposes ? SwapAxes(x, -1, -2) : x;
  };
  const Tensor a = factor(0, "A");
  const Tensor product = Matmul(a, factor(1, "B"), {call.allow_tf32(), ir::Widened(a.dtype())});
  return Cast(product * call.Float("alpha").value_or(1), a.dtype());
}

Tensor ImportGemmFastGelu(Call& call) {
  return GeluTanh(
      Plus(call, Matmul(call[0], call[1], {call.allow_tf32(), ir::Widened(call[0].dtype())}), 2),
      {.output_dtype = call[0].dtype()});
}

Tensor Activated(Call& call, const Tensor& x, const std::vector<double>& parameters) {
  const std::optional<std::string> name = call.String("activation");
  std::span<const double> alphas = parameters;
  std::span<const double> betas = alphas.subspan(std::min<size_t>(alphas.size(), 1));
  return name ? ActivationNamed(call, *name, alphas, betas)(x) : x;
}

Tensor ImportFusedConv(Call& call) {
  auto [x, options] = ConvolutionOf(call, call[0], call[1], 0);
  options.bias = call.OptionalInput(2);
  return Activated(call, Plus(call, Conv(x, call[1], options), 3),
                   call.Floats("activation_params").value_or(std::vector<double>()));
}

Tensor ImportFusedGemm(Call& call) {
  std::vector<double> parameters;
  for (const std::string_view name : {"activation_alpha", "activation_beta"}) {
    if (const std::optional<double> given = call.Float(name)) parameters.push_back(*given);
  }
  return Activated(call, FindOperator("Gemm")->declare(call), parameters);
}

Tensor ImportNhwcConv(Call& call) {
  const int last = call[0].rank() - 1;
  if (last < 2 || call[1].rank() != call[0].rank())
    return call.Fail("the operand and the filters must be of one rank, 3 or more");
  const Tensor filters = compose::MoveAxis(call[1], last, 1);
  auto [x, options] = ConvolutionOf(call, compose::MoveAxis(call[0], last, 1), filters, 0);
  options.bias = call.OptionalInput(2);
  return compose::MoveAxis(Conv(x, filters, options), 1, last);
}

constexpr Operator kRuntimeLayerOperators[] = {
    {.type = "com.microsoft.BiasAdd", .declare = ImportBiasAdd, .inputs = {3}},
    {.type = "com.microsoft.BiasGelu", .declare = ImportGelu<Gelu>, .inputs = {2}},
    {.type = "com.microsoft.BiasSplitGelu", .declare = ImportBiasSplitGelu, .inputs = {2}},
    {.type = "com.microsoft.EmbedLayerNormalization",
     .declare = ImportEmbedLayerNorm,
     .role = Role::kExact,
     .inputs = {1, 9},
     .most_outputs = 3},
    {.type = "com.microsoft.FastGelu", .declare = ImportGelu<GeluTanh>, .inputs = {1, 2}},
    {.type = "com.microsoft.FusedConv",
     .declare = ImportFusedConv,
     .role = Role::kContraction,
     .inputs = {2, 4}},
    {.type = "com.microsoft.FusedGemm",
     .declare = ImportFusedGemm,
     .role = Role::kContraction,
     .inputs = {2, 3}},
    {.type = "com.microsoft.FusedMatMul",
     .declare = ImportFusedMatMul,
     .role = Role::kContraction,
     .inputs = {2}},
    {.type = "com.microsoft.Gelu", .declare = ImportGelu<Gelu>},
    {.type = "com.microsoft.GemmFastGelu",
     .declare = ImportGemmFastGelu,
     .role = Role::kContraction,
     .inputs = {2, 3}},
    {.type = "com.microsoft.GroupNorm",
     .declare = ImportRuntimeGroupNorm,
     .role = Role::kNorm,
     .inputs = {3}},
    {.type = "com.microsoft.NhwcConv",
     .declare = ImportNhwcConv,
     .role = Role::kContraction,
     .inputs = {2, 3}},
    {.type = "com.microsoft.QuickGelu", .declare = ImportQuickGelu},
    {.type = "com.microsoft.SkipLayerNormalization",
     .declare = ImportSkipLayerNorm</*kIsRms=*/false>,
     .role = Role::kNorm,
     .inputs = {3, 5},
     .most_outputs = 4},
    {.type = "com.microsoft.SkipSimplifiedLayerNormalization",
     .declare = ImportSkipLayerNorm</*kIsRms=*/true>,
     .role = Role::kNorm,
     .inputs = {3, 4},
     .most_outputs = 4},
};

}  // namespace

absl::Span<const Operator> RuntimeLayerOperators() { return kRuntimeLayerOperators; }

}  // namespace fusegraph::onnx_import

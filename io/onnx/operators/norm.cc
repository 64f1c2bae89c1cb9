// Softmax and the norms. They compute in f32 or wider, whatever `stash_type` asks for.

#include <vector>

#include "fusegraph/io/onnx/call.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/ops.h"

namespace fusegraph::onnx_import {
namespace {

template <Tensor (*kSoftmax)(const Operand&, const Axes&, const MathOptions&)>
Tensor ImportSoftmax(Call& call) {
  // Before opset 13 the operand counts as a matrix whose rows start at the axis.
  const bool flattens = call.opset() < 13;
  const int rank = call[0].rank();
  const int axis = call.Axis(call.Int("axis").value_or(flattens ? 1 : -1), rank);
  return kSoftmax(call[0], AxesFrom(axis, flattens ? rank : axis + 1), call.math());
}

// Every norm takes the operand, a scale and a bias first, which need not share a dtype.
NormOptions OptionsOf(Call& call) {
  return {.scale = call[1],
          .bias = call.OptionalInput(2),
          .epsilon = call.Float("epsilon").value_or(1e-5f),
          .compute_dtype = ir::Widened(call[0].dtype())};
}

std::vector<int> TrailingAxes(Call& call) {
  const int rank = call[0].rank();
  return AxesFrom(call.Axis(call.Int("axis").value_or(-1), rank), rank);
}

struct Moments {
  Tensor mean;
  Tensor variance;
};

// Widened, and with `axes` kept.
Moments MomentsOf(const Tensor& x, const std::vector<int>& axes) {
  const Tensor wide = Cast(x, ir::Widened(x.dtype()));
  const Tensor mean = Mean(wide, axes, {.keep_dims = true});
  return {mean, Mean(Square(wide - mean), axes, {.keep_dims = true})};
}

Tensor ImportLayerNorm(Call& call) {
  const std::vector<int> axes = TrailingAxes(call);
  const NormOptions options = OptionsOf(call);
  const DType stash = call.DTypeOf(call.Int("stash_type").value_or(1));
  if (call.Wants(1) || call.Wants(2)) {
    const auto [mean, variance] = MomentsOf(call[0], axes);
    call.Give(1, Cast(mean, stash));
    call.Give(2, Cast(1 / Sqrt(variance + options.epsilon), stash));
  }
  return LayerNorm(call[0], axes, options);
}

Tensor ImportRmsNorm(Call& call) {
  call.Ignore("stash_type");
  NormOptions options = OptionsOf(call);
  options.output_dtype = call[1].dtype();
  return RmsNorm(call[0], TrailingAxes(call), options);
}

Tensor ImportBatchNorm(Call& call) {
  NormOptions options = OptionsOf(call);
  const double momentum = call.Float("momentum").value_or(0.9f);
  const bool training = call.opset() < 14 ? call.num_outputs() > 1 : call.Flag("training_mode");
  // A vector is a batch of one channel.
  Tensor x = call[0].rank() == 1 ? Unsqueeze(call[0], {1}) : call[0];
  Moments used = {call[3], call[4]};
  // Without `spatial`, each element of a sample has statistics of its own. MXNet's exporter clears
  // the flag on ordinary batch norms, whose statistics are still [C].
  if (call.opset() < 9 && !call.Flag("spatial", true) && call[1].rank() > 1 && x.rank() > 1) {
    const Shape dims = x.shape();
    const int64_t features = call[1].num_elements();
    for (Tensor* given : {&*options.scale, &*options.bias, &used.mean, &used.variance}) {
      if (given->shape() != Shape(dims.begin() + 1, dims.end())) {
        return call.Fail("with spatial = 0, the scale, bias and statistics have a sample's dims");
      }
      *given = Reshape(*given, {features});
    }
    x = Reshape(x, {dims[0], features});
  }
  const Moments old = used;
  if (training) {
    std::vector<int> axes = AxesFrom(2, x.rank());
    axes.push_back(0);
    const auto [mean, variance] = MomentsOf(x, axes);
    used = {Squeeze(mean, axes), Squeeze(variance, axes)};
    const auto running = [&](const Tensor& before, const Tensor& now) {
      const Tensor mixed = Cast(before, now.dtype()) * momentum + now * (1 - momentum);
      return Reshape(Cast(mixed, before.dtype()), call[3].dims());
    };
    call.Give(1, running(old.mean, used.mean));
    call.Give(2, running(old.variance, used.variance));
    if (call.opset() < 14) {
      // The "saved variance" is the inverse deviation, as ONNX Runtime gives it.
      const Tensor inverse = 1 / Sqrt(used.variance + options.epsilon);
      call.Give(3, Reshape(Cast(used.mean, call[3].dtype()), call[3].dims()));
      call.Give(4, Reshape(Cast(inverse, call[4].dtype()), call[4].dims()));
    }
  }
  return Reshape(BatchNorm(x, used.mean, used.variance, options), call[0].shape());
}

Tensor ImportGroupNorm(Call& call) {
  call.Ignore("stash_type");
  const int64_t groups = call.RequiredInt("num_groups");
  NormOptions options = OptionsOf(call);
  // Before opset 21 the scale and the bias have an element for each group.
  if (call.opset() < 21 && call[0].rank() >= 2 && groups > 0 && call[1].dims() == Dims{groups}) {
    const Shape runs = {groups, call[0].shape()[1] / groups};
    for (Tensor* affine : {&*options.scale, &*options.bias}) {
      *affine = Reshape(BroadcastTo(Unsqueeze(*affine, {1}), runs), {runs[0] * runs[1]});
    }
  }
  return GroupNorm(call[0], groups, options);
}

Tensor ImportInstanceNorm(Call& call) { return InstanceNorm(call[0], OptionsOf(call)); }

Tensor ImportHardmax(Call& call) {
  const bool flattens = call.opset() < 13;
  const Shape shape = call[0].shape();
  const int axis = call.Axis(call.Int("axis").value_or(flattens ? 1 : -1), call[0].rank());
  const Tensor x =
      flattens ? Reshape(call[0], compose::Joined({compose::Part(shape, 0, axis),
                                                   {compose::Part(shape, axis).num_elements()}}))
               : call[0];
  if (!call.ok()) return {};
  return Reshape(OneHot(ArgMax(x, {axis}), x.shape()[axis], {axis, x.dtype()}), shape);
}

Tensor ImportLpNormalization(Call& call) {
  return LpNormalize(call[0], {call.Axis(call.Int("axis").value_or(-1), call[0].rank())},
                     ir::Real(call.Int("p").value_or(2)));
}

Tensor ImportLrn(Call& call) {
  return LocalResponseNorm(call[0], call.RequiredInt("size"),
                           {call.Float("alpha").value_or(1e-4f), call.Float("beta").value_or(0.75),
                            call.Float("bias").value_or(1)});
}

constexpr Operator kNormOperators[] = {
    {.type = "BatchNormalization",
     .declare = ImportBatchNorm,
     .role = Role::kNorm,
     .inputs = {5},
     .most_outputs = 5},
    {.type = "GroupNormalization",
     .declare = ImportGroupNorm,
     .role = Role::kNorm,
     .inputs = {3},
     .since = 18},
    {.type = "Hardmax", .declare = ImportHardmax, .role = Role::kMovement},
    {.type = "InstanceNormalization",
     .declare = ImportInstanceNorm,
     .role = Role::kNorm,
     .inputs = {3}},
    {.type = "LRN", .declare = ImportLrn},
    // ONNX Runtime's optimizer writes it into models older than its own opset, 17.
    {.type = "LayerNormalization",
     .declare = ImportLayerNorm,
     .role = Role::kNorm,
     .inputs = {2, 3},
     .most_outputs = 3},
    {.type = "LogSoftmax", .declare = ImportSoftmax<LogSoftmax>, .role = Role::kNorm},
    {.type = "LpNormalization", .declare = ImportLpNormalization, .role = Role::kNorm},
    {.type = "RMSNormalization",
     .declare = ImportRmsNorm,
     .role = Role::kNorm,
     .inputs = {2},
     .since = 23},
    // ONNX Runtime writes it without a domain.
    {.type = "SimplifiedLayerNormalization",
     .declare = ImportRmsNorm,
     .role = Role::kNorm,
     .inputs = {2},
     .most_outputs = 2},
    {.type = "Softmax", .declare = ImportSoftmax<Softmax>, .role = Role::kNorm},
};

}  // namespace

absl::Span<const Operator> NormOperators() { return kNormOperators; }

}  // namespace fusegraph::onnx_import

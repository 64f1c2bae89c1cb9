#include "fusegraph/tests/support/random_ops.h"

// C++ leaves the order of a call's arguments open, so no call here draws in more than one.

#include <algorithm>
#include <utility>
#include <vector>

#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/ops/ops.h"

namespace fusegraph::test {
namespace {

using enum PointwiseMode;

Tensor PickNumbers(TensorPool& pool) {
  const Tensor x = pool.Pick();
  const DType dtype = pool.dice().Of({DType::kI32, DType::kF32});
  return x.dtype() == DType::kBool ? Cast(x, dtype) : x;
}

Tensor AsFloats(TensorPool& pool, const Tensor& x) {
  const DType dtype = pool.dice().Of({DType::kF16, DType::kBF16, DType::kF32, DType::kF64});
  return IsFloat(x.dtype()) ? x : Cast(x, dtype);
}

Tensor PickFloats(TensorPool& pool) { return AsFloats(pool, pool.Pick()); }

Tensor WithAnAxis(const Tensor& x) { return x.rank() > 0 ? x : Unsqueeze(x, {0}); }

std::vector<int> SomeAxes(Dice& dice, int rank) {
  if (rank == 0) return {};
  if (dice.OneIn(3)) return {rank - 1};
  std::vector<int> axes = dice.Permutation(rank);
  axes.resize(dice.Between(1, dice.OneIn(2) ? 1 : rank));
  return axes;
}

// A literal, or a tensor that broadcasts to `x`.
Operand Partner(TensorPool& pool, const Tensor& x) {
  if (pool.dice().OneIn(5)) return pool.dice().Between(IsUnsigned(x.dtype()) ? 0 : -2, 3);
  return pool.Fitting(x.dtype(), x.dims());
}

Tensor Arithmetic(TensorPool& pool) {
  Dice& dice = pool.dice();
  const Tensor x = PickNumbers(pool);
  Operand a = x;
  Operand b = Partner(pool, x);
  if (dice.OneIn(2)) std::swap(a, b);
  MathOptions options;
  if (dice.OneIn(10)) options.output_dtype = pool.SomeDType();
  if (dice.OneIn(12)) options.compute_dtype = dice.Of({DType::kF16, DType::kF32, DType::kF64});
  if (dice.OneIn(6)) {
    return dice.Of({Minimum, Maximum})(a, b, {.propagate_nan = dice.OneIn(2)});
  }
  return dice.Of({Add, Add, Add, Add, Sub, Sub, Mul, Mul, AddSquare, Div, Mod, Fmod})(a, b,
                                                                                      options);
}

Tensor Unary(TensorPool& pool) {
  Dice& dice = pool.dice();
  if (dice.OneIn(3)) {
    const Tensor x = pool.Pick();
    return Cast(x, dice.Of(OracleDTypes()));
  }
  const Tensor x = PickNumbers(pool);
  if (dice.OneIn(4)) return Relu(x, {.upper_clip = dice.Of({kInf, 6.0})});
  if (x.rank() > 0 && dice.OneIn(5)) return x + Cast(GenIndex(x, dice.Below(x.rank())), x.dtype());
  return dice.Of({Identity, Neg, Abs, Square, Sign, Floor, Ceil, Round})(x, {});
}

Tensor Elementary(TensorPool& pool) {
  Dice& dice = pool.dice();
  if (dice.OneIn(8)) {
    const Tensor base = PickNumbers(pool);
    return Pow(base, Partner(pool, base));
  }
  const Tensor x = PickFloats(pool);
  if (dice.OneIn(5)) return dice.Of({Log, Log1p, Sqrt, Rsqrt, Reciprocal})(Abs(x) + 1, {});
  if (dice.OneIn(12)) return dice.Of({Expm1, Log, Sqrt, Atan})(x, {});
  const PointwiseOp op{.mode = dice.Of({kExp,
                                        kErf,
                                        kSin,
                                        kCos,
                                        kTan,
                                        kAtan2,
                                        kReluFwd,
                                        kReluBwd,
                                        kTanhFwd,
                                        kTanhBwd,
                                        kSigmoidFwd,
                                        kSigmoidBwd,
                                        kEluFwd,
                                        kEluBwd,
                                        kGeluFwd,
                                        kGeluBwd,
                                        kGeluApproxTanhFwd,
                                        kGeluApproxTanhBwd,
                                        kSoftplusFwd,
                                        kSoftplusBwd,
                                        kSwishFwd,
                                        kSwishBwd}),
                       .lower_clip_slope = 0.25};
  if (op.port_count() == 2) return Pointwise(op, {x});
  return Pointwise(op, {Partner(pool, x), x});
}

Tensor Logic(TensorPool& pool) {
  Dice& dice = pool.dice();
  const Tensor x = PickNumbers(pool);
  const Operand other = Partner(pool, x);
  Tensor holds = dice.Of({Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual})(x, other, {});
  if (IsFloat(x.dtype()) && dice.OneIn(6)) holds = dice.Of({IsNan, IsInf, IsFinite})(x, {});
  if (dice.OneIn(3)) {
    const Tensor more = pool.Fitting(DType::kBool, x.dims());
    holds = dice.Of({LogicalAnd, LogicalOr, LogicalXor})(LogicalNot(holds), more, {});
  }
  return dice.OneIn(4) ? holds : Where(holds, Partner(pool, x), x);
}

Tensor Permute(TensorPool& pool) {
  const Tensor x = pool.Pick();
  return Transpose(x, pool.dice().Permutation(x.rank()));
}

// To a random factorisation of the number of elements.
Tensor Regroup(TensorPool& pool) {
  Dice& dice = pool.dice();
  const Tensor x = pool.Pick();
  if (x.num_elements() == 0) return Reshape(x, {pool.SomeExtent(), 0});
  Dims dims(dice.Between(1, 4), 1);
  for (int64_t left = x.num_elements(), factor = 2; left > 1; ++factor) {
    for (; left % factor == 0; left /= factor) dims[dice.Below(std::ssize(dims))] *= factor;
  }
  return Reshape(x, dims);
}

Tensor Cut(TensorPool& pool) {
  Dice& dice = pool.dice();
  const Tensor x = WithAnAxis(pool.Pick());
  const int axis = dice.Below(x.rank());
  const int64_t size = x.dims()[axis];
  if (x.rank() > 1 && dice.OneIn(10)) {
    const Operand diagonal =
        dice.OneIn(2) ? Operand(dice.Between(-2, 2)) : pool.NewIndices({}, -2, 2);
    return dice.Of({Tril, Triu})(x, diagonal);
  }
  if (dice.OneIn(5)) return Flip(x, SomeAxes(dice, x.rank()));
  if (dice.OneIn(4)) {
    const std::vector<Tensor> parts = Split(x, axis, {size / 2, size - size / 2});
    pool.Add(parts[0]);
    return parts[1];
  }
  const int64_t first = dice.Between(0, size / 2);
  const int64_t last = dice.Between(size / 2, size);
  const int64_t step = dice.Of({1, 1, 1, 2, 3, -1, -2});
  return Slice(x, axis, step > 0 ? SliceRange{first, last + 1, step} : SliceRange{last, {}, step});
}

Tensor Stretch(TensorPool& pool) {
  Dice& dice = pool.dice();
  const Tensor x = pool.Pick();
  const int axis = dice.Below(x.rank() + 1);
  if (axis < x.rank() && dice.OneIn(3)) {
    Dims repeats(x.rank(), 1);
    repeats[axis] = dice.Between(2, 3);
    return Tile(x, repeats);
  }
  Dims dims = x.dims();
  dims.insert(dims.begin() + axis, dice.OneIn(2) ? dice.Between(2, 4) : pool.SomeExtent());
  return BroadcastTo(Unsqueeze(x, {axis}), dims);
}

Tensor Join(TensorPool& pool) {
  Dice& dice = pool.dice();
  const Tensor x = WithAnAxis(pool.Pick());
  const int axis = dice.Below(x.rank());
  const bool stack = dice.OneIn(5);
  std::vector<Tensor> parts = {x};
  for (int more = dice.Of({1, 1, 1, 2, 2, 5}); more > 0; --more) {
    Dims dims = x.dims();
    if (!stack && dice.OneIn(2)) dims[axis] = dice.Between(0, std::min<int64_t>(dims[axis], 8));
    const Tensor part = pool.Shaped(x.dtype(), dims);
    parts.insert(parts.begin() + dice.Below(std::ssize(parts) + 1), part);
  }
  return stack ? Stack(parts, axis) : Concat(parts, axis);
}

Tensor Surround(TensorPool& pool) {
  Dice& dice = pool.dice();
  const Tensor x = WithAnAxis(pool.Pick());
  std::vector<Padding> padding(x.rank());
  for (const int axis : SomeAxes(dice, x.rank())) {
    const int least = x.dims()[axis] > 2 ? -1 : 0;
    padding[axis] = {dice.Between(least, 4), dice.Between(least, 4)};
  }
  if (x.num_elements() > 0 && dice.OneIn(2)) {
    return Pad(x, padding, {.mode = dice.Of({PadMode::kEdge, PadMode::kReflect, PadMode::kWrap})});
  }
  if (dice.OneIn(3)) return Pad(x, padding, {.value = pool.Shaped(x.dtype(), {})});
  return Pad(x, padding, {.value = dice.Below(2)});
}

// Indices from the caller, or computed by the graph, for an op that takes those in [low, high].
// Unless they are `checked`, they often stray.
Tensor SomeIndices(TensorPool& pool, const Dims& dims, int low, int high, bool checked) {
  Dice& dice = pool.dice();
  if (dice.OneIn(3)) {
    const Tensor computed = pool.Shaped(DType::kI32, dims);
    return checked ? Clip(computed, low, high) : computed;
  }
  if (!checked) return pool.NewIndices(dims, low - dice.Below(2), high + dice.Below(2));
  const int64_t stray_at = dice.OneIn(8) ? dice.Below(ir::NumElements(dims) + 1) : -1;
  const int64_t stray = dice.Of({low - 1, high + 1});
  return pool.NewWritable(
      Tabulate(dice.Of({DType::kI16, DType::kI32, DType::kI64}), dims,
               [&](int64_t i) { return i == stray_at ? stray : dice.Between(low, high); }));
}

Tensor LookUp(TensorPool& pool) {
  Dice& dice = pool.dice();
  const Tensor x = WithAnAxis(pool.Pick());
  const int axis = dice.Below(x.rank());
  const auto size = static_cast<int>(x.dims()[axis]);
  if (size == 0) return Tensor();
  if (dice.OneIn(8)) return Gather(x, dice.Between(-size, size - 1), axis);
  const GatherOptions options{.clamp = dice.OneIn(2)};
  const auto indices = [&](const Dims& dims, int extent) {
    return SomeIndices(pool, dims, -extent, extent - 1, !options.clamp);
  };
  if (x.num_elements() > 0 && dice.OneIn(6)) {
    Dims dims = x.dims();
    const int64_t least = *std::min_element(dims.begin() + axis, dims.end());
    dims.resize(axis);
    dims.insert(dims.end(), {dice.Between(1, 3), dice.Between(1, x.rank() - axis)});
    return GatherND(x, indices(dims, options.clamp ? size : static_cast<int>(least)), axis,
                    options);
  }
  if (dice.OneIn(3)) {
    Dims dims = x.dims();
    dims[axis] = dice.Between(1, size + 1);
    return GatherElements(x, indices(dims, size), axis, options);
  }
  Dims dims(dice.Of({0, 1, 1, 1, 2}));
  for (int64_t& dim : dims) dim = dice.Between(1, dims.size() == 1 ? size + 1 : 3);
  return Gather(x, indices(dims, size), axis, options);
}

Tensor Patched(TensorPool& pool, const Tensor& x) {
  Dice& dice = pool.dice();
  Dims dims = x.dims();
  const UpdateOptions options{.drop = dice.OneIn(2)};
  std::vector<Operand> starts(x.rank(), 0);
  for (const int axis : SomeAxes(dice, x.rank())) {
    if (dims[axis] == 0) continue;
    dims[axis] = dice.Between(1, dims[axis]);
    const auto room = static_cast<int>(x.dims()[axis] - dims[axis]);
    starts[axis] = dice.OneIn(4) ? Operand(dice.Between(0, room))
                                 : Operand(SomeIndices(pool, {}, 0, room, !options.drop));
  }
  if (dice.OneIn(4)) {
    // A patch from the tensor itself must be read before any of it is overwritten.
    std::vector<SliceRange> ranges;
    for (const int64_t dim : dims) ranges.push_back({.stop = dim});
    return UpdateSlice(x, Slice(x, ranges), starts, options);
  }
  return UpdateSlice(x, pool.Shaped(x.dtype(), dims), starts, options);
}

Tensor Patch(TensorPool& pool) { return Patched(pool, WithAnAxis(pool.Pick())); }

Tensor Reduction(TensorPool& pool) {
  Dice& dice = pool.dice();
  Tensor x = PickNumbers(pool);
  const std::vector<int> axes = SomeAxes(dice, x.rank());
  const ReduceOptions options{.keep_dims = dice.OneIn(2), .propagate_nan = !dice.OneIn(4)};
  if (x.num_elements() > 0 && dice.OneIn(6)) {
    const ArgOptions search{.keep_dims = options.keep_dims,
                            .last = dice.OneIn(2),
                            .propagate_nan = options.propagate_nan};
    return dice.Of({ArgMin, ArgMax})(x, axes, search);
  }
  if (dice.OneIn(12)) {
    x = AsFloats(pool, x);
    return dice.Of({Norm2, LogSumExp})(x, axes, options);
  }
  return dice.Of({Sum, Sum, Sum, Sum, Sum, Max, Max, Min, AbsMax, Mean, Norm1, Prod, ProdNoZeros,
                  Any, All})(x, axes, options);
}

// Reduces and broadcasts back, as norms do, but in exact arithmetic.
Tensor Recentre(TensorPool& pool) {
  Dice& dice = pool.dice();
  Tensor x = PickNumbers(pool);
  const std::vector<int> axes = SomeAxes(dice, x.rank());
  for (int64_t rounds = dice.Between(1, 2); rounds > 0; --rounds) {
    const Tensor statistic = dice.Of({Sum, Max, Min})(x, axes, {.keep_dims = true});
    if (dice.OneIn(4)) pool.Add(statistic);
    x = x - Cast(statistic, x.dtype());
  }
  return x;
}

Tensor Normalise(TensorPool& pool) {
  Dice& dice = pool.dice();
  const Tensor x = PickFloats(pool);
  const std::vector<int> axes = SomeAxes(dice, x.rank());
  if (dice.OneIn(2)) return dice.Of({Softmax, LogSoftmax})(x, axes, {});
  NormOptions options;
  if (dice.OneIn(2)) options.scale = pool.Fitting(x.dtype(), x.dims());
  if (dice.OneIn(2)) options.bias = pool.Fitting(x.dtype(), x.dims());
  return dice.Of({LayerNorm, RmsNorm})(x, axes, options);
}

Tensor Accumulate(TensorPool& pool) {
  Dice& dice = pool.dice();
  const Tensor x = WithAnAxis(pool.Pick());
  const int axis = dice.Below(x.rank());
  return CumSum(x, axis, {.exclusive = dice.OneIn(3), .reverse = dice.OneIn(3)});
}

Tensor Drop(TensorPool& pool) {
  Dice& dice = pool.dice();
  const Tensor x = PickFloats(pool);
  DropoutOptions options{.ratio = dice.Of({0.5, 0.5, 0.5, 0.75, 0.1, 0.0, 1.0}),
                         .evolve_state = !dice.OneIn(8),
                         .mask_format = dice.Of({MaskFormat::kBytes, MaskFormat::kBits})};
  if (dice.OneIn(4)) {
    options.noise_shape = x.dims();
    for (const int axis : SomeAxes(dice, x.rank())) options.noise_shape[axis] = 1;
  }
  const auto bits = [&](int64_t) { return dice.Bits(); };
  if (dice.OneIn(3)) {
    options.xorwow = dice.Of({XorwowVariant::kCurand, XorwowVariant::kRocrand});
    options.state = pool.NewWritable(Tabulate(DType::kI32, {dice.Of({1, 3, 32, 70}), 6}, bits));
  } else if (dice.OneIn(4)) {
    options.state = pool.NewWritable(Tabulate(DType::kI64, {2}, bits));
  }
  const DropoutResult result = DropoutForward(x, options);
  if (options.state && dice.OneIn(2)) pool.builder().Assign(*options.state, result.next_state);
  if (dice.OneIn(3)) pool.Add(result.mask);
  if (dice.OneIn(4)) {
    if (dice.OneIn(2)) {
      options = {.ratio = options.ratio,
                 .noise_shape = options.noise_shape,
                 .mask = result.mask,
                 .mask_format = options.mask_format};
    } else {
      options.stream = result.stream;
    }
    pool.Add(DropoutBackward(pool.Shaped(x.dtype(), x.dims()), options));
  }
  return result.y;
}

Tensor Blend(TensorPool& pool) {
  Dice& dice = pool.dice();
  const Tensor y = PickFloats(pool);
  const Operand beta = Partner(pool, y);
  const Tensor x = pool.Fitting(y.dtype(), y.dims());
  if (dice.OneIn(2)) return AddTensor(x, y, {.alpha = 2, .beta = beta});
  const auto mode = dice.Of({OpTensorMode::kMul, OpTensorMode::kMax, OpTensorMode::kNot});
  return OpTensor(mode, y, x, y, {.beta = beta});
}

Tensor Overwrite(TensorPool& pool) {
  Dice& dice = pool.dice();
  Tensor x = pool.PickWritable();
  Tensor value;
  switch (dice.Below(7)) {
    case 0: {
      value = pool.NewWritable(x.dtype(), x.dims());
      pool.builder().Assign(value, x);
      break;
    }
    case 1:
      value = Flip(x, SomeAxes(dice, x.rank()));
      break;
    case 2:
      value = Reshape(Transpose(x, dice.Permutation(x.rank())), x.dims());
      break;
    case 3:
      value = x;
      for (int64_t left = x.rank() > 0 ? dice.Of({1, 1, 2, 3}) : 0; left > 0; --left) {
        value = Patched(pool, value);
        if (left > 1 && dice.OneIn(4)) pool.Add(value);
      }
      break;
    case 4:
      value = Max(Cast(x, DType::kF32), SomeAxes(dice, x.rank()), {.keep_dims = true});
      break;
    default:
      value = pool.Fitting(x.dtype(), x.dims());
  }
  if (x.dtype() != DType::kBool && dice.OneIn(2)) value = x + Cast(value, x.dtype());
  value = Cast(value, x.dtype());
  pool.builder().Assign(x, value);
  return dice.OneIn(3) ? value : Tensor();
}

// An output that later steps may also use.
Tensor Expose(TensorPool& pool) {
  pool.Output(pool.Pick());
  return Tensor();
}

}  // namespace

absl::Span<const OpFamily> OpFamilies() {
  static constexpr OpFamily kFamilies[] = {
      {Arithmetic, 5}, {Unary, 3}, {Elementary, 2}, {Logic, 2},     {Permute, 4},
      {Regroup, 4},    {Cut, 4},   {Stretch, 2},    {Join, 3},      {Surround, 2},
      {LookUp, 2},     {Patch, 2}, {Reduction, 5},  {Recentre, 3},  {Normalise, 2},
      {Accumulate, 2}, {Drop, 3},  {Blend, 1},      {Overwrite, 4}, {Expose, 3},
  };
  return kFamilies;
}

}  // namespace fusegraph::test

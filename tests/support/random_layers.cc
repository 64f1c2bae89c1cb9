#include "fusegraph/tests/support/random_layers.h"

// C++ leaves the order of a call's arguments open, so no call here draws in more than one.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "fusegraph/graph/ir/scalar_op.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/ops/ops.h"

namespace fusegraph::test {
namespace {

// Keeps the oracle's work small.
constexpr int64_t kLongestAxis = 136;

DType SomeFloatDType(Dice& dice) {
  return dice.Of({DType::kF16, DType::kF16, DType::kBF16, DType::kF32, DType::kF32, DType::kF64});
}

// A tensor of `rank`: an old one, or a new one whose `aligned_axis` suits libraries and tensor
// cores.
Tensor PickActivations(TensorPool& pool, int rank, int aligned_axis, bool floats_only) {
  Dice& dice = pool.dice();
  const DType dtype = SomeFloatDType(dice);
  if (dice.OneIn(3)) {
    Dims dims(rank, 1);
    int64_t room = std::max<int64_t>(pool.max_elements(), 64);
    room /= dims[aligned_axis] = dice.Of({8, 16, 16, 32, 64});
    for (int axis = rank - 1; axis >= 0; --axis) {
      if (axis != aligned_axis)
        room /= dims[axis] = dice.Between(1, std::min<int64_t>(room, rank > 2 ? 9 : 40));
    }
    return pool.NewSource(dtype, dims);
  }
  Tensor x = pool.Pick();
  if (!IsFloat(x.dtype()) && (floats_only || x.dtype() == DType::kBool || !dice.OneIn(4)))
    x = Cast(x, dtype);
  Dims dims = x.dims();
  while (std::ssize(dims) < rank) dims.insert(dims.begin(), 1);
  for (; std::ssize(dims) > rank; dims.erase(dims.begin())) dims[1] *= dims[0];
  if (dims != x.dims()) x = Reshape(x, dims);
  if (std::ranges::max(dims) <= kLongestAxis) return x;
  return Slice(x, std::vector<SliceRange>(rank, {.stop = kLongestAxis}));
}

// For an axis of a result whose other axes have `others` elements.
int64_t SomeWidth(TensorPool& pool, int64_t others) {
  const int64_t width = pool.dice().OneIn(2) ? pool.SomeExtent() : pool.dice().Of({8, 16, 24});
  const int64_t room = 4 * pool.max_elements() / std::max<int64_t>(others, 1);
  return std::min({width, std::max<int64_t>(room, 1), kLongestAxis});
}

Tensor Weights(TensorPool& pool, DType dtype, const Dims& dims) {
  return pool.dice().OneIn(3) ? pool.Shaped(dtype, dims) : pool.NewConstant(dtype, dims);
}

std::optional<Tensor> MaybeWeights(TensorPool& pool, DType dtype, int64_t size) {
  if (pool.dice().OneIn(2)) return std::nullopt;
  return Weights(pool, dtype, {size});
}

NormOptions SomeNormOptions(TensorPool& pool, const Tensor& x) {
  return {.scale = MaybeWeights(pool, x.dtype(), x.dims()[1]),
          .bias = MaybeWeights(pool, x.dtype(), x.dims()[1]),
          .epsilon = 1};
}

Tensor BatchNormed(TensorPool& pool, const Tensor& x) {
  const Dims channels = {x.dims()[1]};
  const Tensor mean = Weights(pool, x.dtype(), channels);
  const Tensor variance = pool.dice().OneIn(2)
                              ? pool.builder().Constant(Filled(x.dtype(), channels, 3))
                              : Abs(Weights(pool, x.dtype(), channels));
  return BatchNorm(x, mean, variance, SomeNormOptions(pool, x));
}

// A few ops of the kinds that a product may absorb.
Tensor WithEpilogue(TensorPool& pool, Tensor y, int channel_axis) {
  Dice& dice = pool.dice();
  if (!IsFloat(y.dtype()) || y.rank() < 2) return y;
  for (int ops = dice.Below(4); ops > 0; --ops) {
    if (dice.OneIn(8)) pool.Add(y);
    const int axis = dice.OneIn(6) ? dice.Below(y.rank()) : channel_axis;
    Dims along(y.rank() - axis, 1);
    along[0] = y.dims()[axis];
    const auto combine = dice.Of({Add, Add, Add, Sub, Mul, Mul, Div});
    switch (dice.Below(7)) {
      case 0:
        y = combine(y, Weights(pool, y.dtype(), along), {});
        break;
      case 1:
        y = combine(Weights(pool, y.dtype(), along), y, {});
        break;
      case 2:
        y = combine(y, dice.Of({2.0, 0.5, -1.0, 0.1}), {});
        break;
      case 3:
        y = y + pool.Shaped(y.dtype(), y.dims());
        break;
      case 4:
        y = BatchNormed(pool, y);
        break;
      default:
        y = dice.OneIn(3) ? dice.Of({Gelu, GeluTanh, Sigmoid})(y, {}) : Relu(y);
    }
  }
  return y;
}

Tensor Multiply(TensorPool& pool) {
  Dice& dice = pool.dice();
  const int rank = dice.Of({1, 2, 2, 3, 3, 4});
  const Tensor a = PickActivations(pool, rank, rank - 1, /*floats_only=*/false);
  const int64_t depth = a.dims().back();
  Dims dims = a.dims();
  dims.resize(dice.OneIn(3) ? 0 : std::max(rank - 2, 0));
  for (int64_t& dim : dims) dim = dice.OneIn(4) ? (dim == 1 ? 2 : 1) : dim;
  dims.push_back(depth);
  if (dims.size() > 1 || !dice.OneIn(8))
    dims.push_back(SomeWidth(pool, a.num_elements() / std::max<int64_t>(depth, 1)));
  const Tensor b = dice.OneIn(2) ? Weights(pool, a.dtype(), dims) : pool.Shaped(a.dtype(), dims);
  MatmulOptions options = {.allow_tf32 = dice.OneIn(8)};
  if (dice.OneIn(3)) options.output_dtype = dice.Of({a.dtype(), ir::Widened(a.dtype())});
  const Tensor y = Matmul(a, b, options);
  return WithEpilogue(pool, y, y.rank() - 1);
}

// One projection of an input, or siblings.
Tensor Project(TensorPool& pool) {
  Dice& dice = pool.dice();
  const int rank = dice.Of({2, 2, 3});
  const Tensor x = PickActivations(pool, rank, rank - 1, /*floats_only=*/false);
  const int64_t depth = x.dims().back();
  Tensor y;
  for (int siblings = dice.Of({1, 1, 2, 3}); siblings > 0; --siblings) {
    const int64_t width = SomeWidth(pool, x.num_elements() / std::max<int64_t>(depth, 1));
    const Tensor weight = Weights(pool, x.dtype(), {width, depth});
    const Tensor product = Linear(x, weight, {.bias = MaybeWeights(pool, x.dtype(), width)});
    const Tensor next = WithEpilogue(pool, product, rank - 1);
    const bool gates = y.valid() && y.dims() == next.dims() && dice.OneIn(2);
    if (!gates) pool.Add(y);
    y = gates ? y * next : next;
  }
  return y;
}

// Fills `taps` with a window that fits the spatial axes of `x`.
PoolOptions SomeWindow(Dice& dice, const Tensor& x, Dims& taps) {
  PoolOptions window;
  const bool plain = dice.OneIn(2);
  for (int axis = 2; axis < x.rank(); ++axis) {
    taps.push_back(dice.Of({1, 2, 3, 3}));
    window.strides.push_back(dice.Of({1, 1, 1, 2, 3}));
    window.dilations.push_back(plain ? 1 : dice.Of({1, 1, 2}));
    const int64_t span = (taps.back() - 1) * window.dilations.back() + 1;
    const int64_t before = plain ? span / 2 : dice.Between(0, 2);
    const int64_t after = plain ? span / 2 : dice.Between(0, 2);
    window.padding.push_back({before, std::max(after, span - before - x.dims()[axis])});
  }
  return window;
}

Tensor Pooled(TensorPool& pool, const Tensor& x) {
  Dice& dice = pool.dice();
  Dims taps;
  PoolOptions options = SomeWindow(dice, x, taps);
  options.ceil_mode = x.num_elements() > 0 && dice.OneIn(3);
  options.count_padding = dice.OneIn(2);
  if (dice.OneIn(6)) pool.Add(MaxPoolIndices(x, taps, options));
  return (IsFloat(x.dtype()) && dice.OneIn(2) ? AveragePool : MaxPool)(x, taps, options);
}

Tensor PickImages(TensorPool& pool) {
  return PickActivations(pool, pool.dice().Of({3, 4, 4, 4, 5}), 1, /*floats_only=*/false);
}

Tensor Downsample(TensorPool& pool) { return Pooled(pool, PickImages(pool)); }

Tensor Convolve(TensorPool& pool) {
  Dice& dice = pool.dice();
  Tensor x = PickImages(pool);
  for (int layers = dice.Of({1, 1, 2, 3}); layers > 0; --layers) {
    const int64_t channels = x.dims()[1];
    int64_t groups = dice.Of<int64_t>({1, 1, 1, 2, channels});
    if (groups == 0 || channels % groups != 0) groups = 1;
    const int64_t width = SomeWidth(pool, x.num_elements() / std::max<int64_t>(channels, 1));
    Dims dims = {ir::RoundUp(std::min<int64_t>(width, 24), groups), channels / groups};
    const PoolOptions window = SomeWindow(dice, x, dims);
    const Tensor filters = Weights(pool, x.dtype(), dims);
    const Tensor y = Conv(x, filters,
                          {.bias = MaybeWeights(pool, x.dtype(), dims[0]),
                           .strides = window.strides,
                           .dilations = window.dilations,
                           .padding = window.padding,
                           .groups = groups,
                           .allow_tf32 = dice.OneIn(8)});
    x = y.dims() == x.dims() && dice.OneIn(2) ? Relu(y + Cast(x, y.dtype()))
                                              : WithEpilogue(pool, y, 1);
    if (dice.OneIn(5)) x = Pooled(pool, x);
    if (layers > 1 && dice.OneIn(6)) x = Concat({x, Abs(x)}, 1);
    if (x.num_elements() > 4 * pool.max_elements()) break;
  }
  return x;
}

Tensor NormaliseChannels(TensorPool& pool) {
  Dice& dice = pool.dice();
  const Tensor x = PickActivations(pool, dice.Of({2, 3, 4}), 1, /*floats_only=*/true);
  if (dice.OneIn(3)) return BatchNormed(pool, x);
  const NormOptions options = SomeNormOptions(pool, x);
  return dice.OneIn(2) ? InstanceNorm(x, options) : GroupNorm(x, 2 - x.dims()[1] % 2, options);
}

Tensor Rotate(TensorPool& pool) {
  Dice& dice = pool.dice();
  const Tensor x = PickActivations(pool, 3, 2, /*floats_only=*/true);
  const int64_t rows = x.dims()[1];
  RotaryOptions options = {.interleaved = dice.OneIn(2), .clamp = true};
  if (dice.OneIn(2)) options.positions = pool.NewIndices({rows}, 0, 4);
  const Dims table = {options.positions ? 5 : rows, x.dims()[2] / dice.Of({2, 2, 4})};
  const Tensor cos = Weights(pool, x.dtype(), table);
  return RotaryEmbedding(x, cos, Weights(pool, SomeFloatDType(dice), table), options);
}

struct Heads {
  Dims scores() const { return {q.dims()[0], q.dims()[1], q.dims()[2], k.dims()[2]}; }

  Tensor q;
  Tensor k;
  Tensor v;
};

Heads PickHeads(TensorPool& pool) {
  Dice& dice = pool.dice();
  Tensor q = PickActivations(pool, 4, 3, /*floats_only=*/true);
  if (dice.OneIn(3)) q = SwapAxes(q, 1, 2);
  if (dice.OneIn(6)) return {q, q, q};
  Dims dims = q.dims();
  dims[2] = SomeWidth(pool, dims[0] * dims[1] * std::max(dims[2], dims[3]) / 4);
  if (dims[1] > 0 && dice.OneIn(2)) dims[1] = dims[1] % 2 == 0 ? dims[1] / 2 : 1;
  const Tensor k = pool.Shaped(q.dtype(), dims);
  if (dice.OneIn(4)) dims[3] = dice.Of({1, 3, 16});
  return {q, k, pool.Shaped(q.dtype(), dims)};
}

// -inf, or the nearest that there is.
double LeastOf(DType dtype) { return dtype == DType::kF8E4M3 ? -448 : -kInf; }

Tensor SomeMask(TensorPool& pool, const Heads& heads, bool additive) {
  if (additive && pool.dice().OneIn(2)) return pool.Fitting(heads.q.dtype(), heads.scores());
  Tensor mask = pool.Fitting(DType::kBool, heads.scores());
  if (pool.dice().OneIn(3)) {
    const Dims matrix = {heads.scores()[2], heads.scores()[3]};
    mask = Tril(pool.builder().Full(DType::kBool, matrix, true), pool.dice().Between(-1, 2));
  }
  return additive ? Where(mask, 0, LeastOf(heads.q.dtype()), {.output_dtype = heads.q.dtype()})
                  : mask;
}

Tensor Attend(TensorPool& pool) {
  Dice& dice = pool.dice();
  Heads heads = PickHeads(pool);
  const Dims scores = heads.scores();
  const auto some_slot = [&]() -> Operand {
    const auto beyond = static_cast<int>(scores[3] + 1);
    if (dice.OneIn(3)) return dice.Between(-1, beyond);
    return pool.NewIndices(dice.OneIn(2) ? Dims{} : Dims{scores[0]}, -1, beyond);
  };
  AttentionOptions options = {
      .softcap = dice.OneIn(6) ? 3.0 : 0.0, .causal = dice.OneIn(2), .allow_tf32 = dice.OneIn(8)};
  if (dice.OneIn(2)) options.scale = dice.Of({0.03125, 0.1, -0.25});
  if (dice.OneIn(2)) options.mask = SomeMask(pool, heads, dice.OneIn(2));
  if (dice.OneIn(3)) options.key_length = some_slot();
  if (options.causal) options.query_offset = some_slot();
  if (options.causal && scores[3] > 0 && dice.OneIn(2)) {
    const int64_t added = dice.Between(1, std::min<int64_t>(scores[3], 3));
    for (Tensor* operand : {&heads.k, &heads.v}) {
      const Tensor cache = pool.NewWritable(operand->dtype(), operand->dims());
      *operand = UpdateCache(cache, Slice(*operand, 2, {.stop = added}), *options.query_offset,
                             {.drop = true});
      pool.builder().Assign(cache, *operand);
    }
  }
  if (options.causal && dice.OneIn(5)) options.window = dice.Between(1, 4);
  if (dice.OneIn(5)) {
    const Tensor gains = pool.Fitting(heads.q.dtype(), scores);
    options.score_mod = [gains](const Tensor& s, const ScoreIndices& at) {
      const Tensor distance = Cast(at.key - at.query + at.head, s.dtype());
      return Minimum(s * Cast(gains, s.dtype()), 2) + distance / 4;
    };
  }
  const Tensor y = Attention(heads.q, heads.k, heads.v, options);
  return dice.OneIn(2) ? SwapAxes(y, 1, 2) : y;
}

// In the ways that exporters write it, and with the odd change that makes it something else.
Tensor SpellOutAttention(TensorPool& pool) {
  Dice& dice = pool.dice();
  const Heads heads = PickHeads(pool);
  const DType dtype = heads.q.dtype();
  const auto repeated = [&](const Tensor& x) {
    Dims dims = x.dims();
    const int64_t all = heads.scores()[1];
    if (dims[1] == all) return x;
    if (dice.OneIn(6)) return Tile(x, {1, all / dims[1], 1, 1});
    const Tensor copies =
        BroadcastTo(Unsqueeze(x, {2}), {dims[0], dims[1], all / dims[1], dims[2], dims[3]});
    dims[1] = all;
    return Reshape(copies, dims);
  };
  const auto maybe_scaled = [&](const Tensor& x) {
    if (dice.OneIn(2)) return x;
    return dice.OneIn(2) ? x * dice.Of({0.25, 0.3}) : x / 8;
  };
  const auto maybe_shared = [&](const Tensor& x) {
    if (dice.OneIn(12)) pool.Add(x);
    return x;
  };
  const Tensor q = maybe_scaled(heads.q);
  const Tensor k = maybe_scaled(SwapAxes(repeated(heads.k), 2, 3));
  Tensor scores = maybe_scaled(maybe_shared(Matmul(q, k)));
  if (dice.OneIn(10)) scores = Tanh(scores / 4) * 4;
  if (dice.OneIn(10)) scores = Maximum(scores, pool.Fitting(dtype, heads.scores()));
  for (int masks = dice.Of({0, 1, 1, 1, 2}); masks > 0; --masks) {
    const bool additive = dice.OneIn(2);
    const Tensor mask = SomeMask(pool, heads, additive);
    const double fill = dice.OneIn(4) ? -9 : LeastOf(dtype);
    scores = additive        ? scores + mask
             : dice.OneIn(3) ? Where(mask, fill, scores)
                             : Where(mask, scores, fill);
  }
  if (dice.OneIn(10)) scores = scores * 0.5;
  if (dice.OneIn(4)) scores = Cast(scores, ir::Widened(dtype));
  Tensor weights = maybe_shared(Cast(Softmax(scores, {dice.OneIn(12) ? -2 : -1}), dtype));
  if (dice.OneIn(2)) weights = Where(IsNan(weights), dice.OneIn(8) ? 1 : 0, weights);
  return Matmul(weights, repeated(heads.v));
}

}  // namespace

absl::Span<const OpFamily> LayerFamilies() {
  static constexpr OpFamily kFamilies[] = {
      {Multiply, 3},          {Project, 3}, {Convolve, 3}, {Downsample, 1},
      {NormaliseChannels, 1}, {Rotate, 1},  {Attend, 2},   {SpellOutAttention, 2},
  };
  return kFamilies;
}

}  // namespace fusegraph::test

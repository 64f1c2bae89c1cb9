#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/io/onnx/call.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/io/onnx/operators/heads.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/ops.h"

namespace fusegraph::onnx_import {
namespace {

// Attention's inputs and outputs after the first.
enum { kKeys = 1, kValues, kMask, kPastKeys, kPastValues, kKeyLengths };
enum { kPresentKeys = 1, kPresentValues, kScores };

// Input `i` as [B, H, S, D].
Tensor Heads(Call& call, int i, std::string_view count_name) {
  if (call[i].rank() != call[0].rank()) return call.Fail("the ranks differ");
  if (call[i].rank() == 3) {
    return SwapAxes(SplitHeads(call, call[i], call.RequiredInt(count_name)), 1, 2);
  }
  call.Ignore(count_name);
  return call[i].rank() == 4 ? call[i] : call.Fail("the operands must be of rank 3 or 4");
}

// The mask input, as bools or floats for all `key_count` keys.
std::optional<Tensor> MaskOf(Call& call, const Dim& key_count) {
  std::optional<Tensor> mask = call.OptionalInput(kMask);
  if (!mask) return mask;
  if (IsInteger(mask->dtype())) mask = Cast(*mask, DType::kF32);
  const Dim given = mask->rank() == 0 ? key_count : mask->shape().back();
  // A mask with a named length of its own is taken to be whole.
  if (!given.known() || given.min() >= key_count.max() || (given == 1 && call.opset() < 24))
    return mask;
  Shape after(mask->rank());
  after.back() = Dim::Max(key_count - given, 0);
  return PadBy(*mask, Shape(mask->rank()), after,
               {.value = IsFloat(mask->dtype()) ? Scalar(kMasked) : Scalar(0)});
}

// A length or an offset of `AttentionOptions`, so that it broadcasts to [B, H, Q, K].
Operand PerSequence(const Operand& count) {
  return count.tensor() != nullptr ? Reshape(*count.tensor(), {-1, 1, 1, 1}) : count;
}

Tensor Counting(Call& call, const Shape& dims) {
  return call.op().Add(ir::Iota{0}, DType::kI64, dims);
}

// How far each key lies after each query, when the first query is at `offset`.
Tensor Lead(Call& call, const Dim& query_count, const Dim& key_count, const Operand& offset) {
  return Counting(call, {key_count}) - (Counting(call, {query_count, 1}) + PerSequence(offset));
}

// The fourth output, which `Attention` never holds: the scores up to and including `stage`.
Tensor Scores(Call& call, const Tensor& queries, const Tensor& keys,
              const AttentionOptions& options, int64_t stage) {
  enum { kScaled, kCapped, kMaskedScores, kWeights };
  if (stage < kScaled || stage > kWeights) {
    return call.Fail("qk_matmul_output_mode ", stage, " is unknown");
  }
  const Shape q = queries.shape();
  const Shape k = keys.shape();
  const DType wide = ir::Widened(queries.dtype());
  const Dim heads_in_group = q[1] / Dim::Max(k[1], 1);
  const Tensor products =
      Matmul(Reshape(queries, {q[0], k[1], heads_in_group * q[2], q[3]}), SwapAxes(keys, 2, 3),
             {.allow_tf32 = options.allow_tf32, .output_dtype = wide});
  Tensor scores = Reshape(products, {q[0], q[1], q[2], k[2]}) *
                  options.scale.value_or(1 / std::sqrt(ir::Real(q[3].max())));
  if (stage >= kCapped && options.softcap > 0) {
    scores = Tanh(scores / options.softcap) * options.softcap;
  }
  if (stage >= kMaskedScores) {
    std::optional<Tensor> mask = options.mask;
    if (options.causal) {
      mask = Restricted(mask, LessEqual(Lead(call, q[2], k[2], *options.query_offset), 0));
    }
    if (options.key_length) {
      mask = Restricted(mask, Less(Counting(call, {k[2]}), PerSequence(*options.key_length)));
    }
    if (mask) {
      scores = IsFloat(mask->dtype()) ? scores + Cast(*mask, wide) : Where(*mask, scores, kMasked);
    }
  }
  if (stage == kWeights) {
    scores = Where(Equal(Max(scores, {-1}, {.keep_dims = true}), kMasked), 0, Softmax(scores));
  }
  return Cast(scores, queries.dtype());
}

Tensor ImportAttention(Call& call) {
  call.Ignore("softmax_precision");  // It is f32 or wider.
  const Tensor queries = Heads(call, 0, "q_num_heads");
  Tensor keys = Heads(call, kKeys, "kv_num_heads");
  Tensor values = Heads(call, kValues, "kv_num_heads");
  const std::optional<Tensor> past_keys = call.OptionalInput(kPastKeys);
  const std::optional<Tensor> past_values = call.OptionalInput(kPastValues);
  const std::optional<Tensor> lengths = call.OptionalInput(kKeyLengths);
  if (past_keys.has_value() != past_values.has_value()) {
    return call.Fail("past keys and past values go together");
  }
  if (past_keys) {
    keys = call.Extended(kPastKeys, keys, 2);
    values = call.Extended(kPastValues, values, 2);
  }
  if (!call.ok()) return {};
  call.Give(kPresentKeys, keys);
  call.Give(kPresentValues, values);

  const Dim query_count = queries.shape()[2];
  const Dim key_count = keys.shape()[2];
  Operand offset = SizeOperand(call.op(), past_keys ? past_keys->shape()[2] : 0, DType::kI64);
  if (lengths && !past_keys)
    offset = *lengths - SizeOperand(call.op(), query_count, lengths->dtype());
  AttentionOptions options{.scale = call.Float("scale"),
                           .softcap = std::max(call.Float("softcap").value_or(0), 0.0),
                           .mask = MaskOf(call, key_count),
                           .causal = call.Flag("is_causal"),
                           .allow_tf32 = call.allow_tf32()};
  if (options.causal) options.query_offset = offset;
  if (lengths) options.key_length = *lengths;
  for (const auto& [name, sign] : {std::pair("left_window_size", -1), {"right_window_size", 1}}) {
    const int64_t size = call.Int(name).value_or(-1);
    if (size < -1) return call.Fail(name, " ", size, " is out of range");
    if (size == -1) continue;
    const Tensor distance = Lead(call, query_count, key_count, offset) * sign;
    options.mask = Restricted(options.mask, LessEqual(distance, size));
  }

  Tensor y = Attention(queries, keys, Cast(values, queries.dtype()), options);
  const int64_t stage = call.Int("qk_matmul_output_mode").value_or(0);
  if (call.ok() && call.Wants(kScores)) {
    call.Give(kScores, Scores(call, queries, keys, options, stage));
  }
  if (!call.ok() || call[0].rank() == 4) return y;
  return JoinHeads(y);
}

Tensor ImportRotaryEmbedding(Call& call) {
  call.Ignore("num_heads");
  const bool packed = call[0].rank() == 3;
  const Tensor x = packed ? SplitHeads(call, call[0], call.RequiredInt("num_heads")) : call[0];
  if (x.rank() != 4) return call.Fail("the operand must be of rank 3 or 4");
  int64_t turned = call.Int("rotary_embedding_dim").value_or(0);
  if (turned == 0) turned = call.op().RequireKnown(x.shape()[3], "the head size");
  if (turned < 0 || turned % 2 != 0) return call.Fail("cannot turn ", turned, " features in pairs");

  // Positions or tables are [B, S, ...], and the same for every head.
  const int head_axis = packed ? 2 : 1;
  RotaryOptions options{.interleaved = call.Flag("interleaved"), .clamp = call.clamp_indices()};
  if (const auto positions = call.OptionalInput(3)) {
    options.positions = Unsqueeze(*positions, {head_axis});
  }
  const auto table = [&](const Tensor& given) {
    if (given.rank() != (options.positions ? 2 : 3) || given.shape().back().max() < turned / 2) {
      return call.Fail("a table must be ",
                       options.positions ? "[positions, " : "[batch, sequence, ", turned / 2, "]");
    }
    const Tensor pairs = Slice(given, -1, {.stop = turned / 2});
    return options.positions ? pairs : Unsqueeze(pairs, {head_axis});
  };
  const Tensor cos = table(call[1]);
  const Tensor sin = table(call[2]);
  return Reshape(RotaryEmbedding(x, cos, sin, options), call[0].shape());
}

// `base` [B, ..., slots, ...] with `update` in its slots from `starts` [B] on.
Tensor Written(Call& call, const Tensor& base, const Tensor& update, const Tensor& starts, int axis,
               bool wraps) {
  const Shape shape = base.shape();
  if (wraps) {
    const Tensor slots =
        compose::Along(starts, 0, base.rank()) +
        compose::Along(compose::Coordinates(call.op(), update.shape()[axis], DType::kI64), axis,
                       base.rank());
    return ScatterElements(
        base, BroadcastTo(Mod(slots, call.builder().ValueOf(shape[axis])), update.shape()), update,
        axis);
  }
  const auto as_cache = [&](const Tensor& x) {
    const Shape dims = x.shape();
    const Shape flat = {dims[0], compose::Part(dims, 1, axis).num_elements(), dims[axis],
                        compose::Part(dims, axis + 1).num_elements()};
    return flat == dims ? x : Reshape(x, flat);
  };
  const Tensor updated = UpdateCache(as_cache(base), as_cache(update), starts);
  return updated.shape() == shape ? updated : Reshape(updated, shape);
}

Tensor ImportTensorScatter(Call& call) {
  const int axis = call.Axis(call.Int("axis").value_or(-2), call[0].rank());
  const bool wraps = call.Choice<bool>("mode", {{"linear", false}, {"circular", true}});
  if (axis == 0 || call[1].rank() != call[0].rank())
    return call.Fail("the operands must be of one rank, and the axis not the batch's");
  const Tensor starts = call.OptionalInput(2)
                            ? Cast(call[2], DType::kI64)
                            : call.builder().Full(DType::kI64, {call[0].shape()[0]}, 0);
  const Tensor base = call.CacheOf(0).value_or(call[0]);
  const Tensor written = Written(call, base, Cast(call[1], base.dtype()), starts, axis, wraps);
  if (call.CacheOf(0)) call.Store(0, written);
  return Cast(written, call[0].dtype());
}

constexpr Operator kAttentionOperators[] = {
    {.type = "Attention",
     .declare = ImportAttention,
     .role = Role::kAttention,
     .inputs = {3, 7},
     .most_outputs = 4,
     .since = 23,
     .pasts = {{kPastKeys, kPresentKeys}, {kPastValues, kPresentValues}}},
    {.type = "RotaryEmbedding", .declare = ImportRotaryEmbedding, .inputs = {3, 4}, .since = 23},
    {.type = "TensorScatter",
     .declare = ImportTensorScatter,
     .role = Role::kMovement,
     .inputs = {2, 3},
     .since = 24,
     .pasts = {{0, 0}}},
};

}  // namespace

absl::Span<const Operator> AttentionOperators() { return kAttentionOperators; }

}  // namespace fusegraph::onnx_import

// ONNX Runtime's own operators of attention, as its docs/ContribOperators.md defines them.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/io/onnx/call.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/io/onnx/operators/heads.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/ops.h"

namespace fusegraph::onnx_import {
namespace {

using compose::Along;
using compose::Coordinates;

// [B, S, H * D] as [B, H, S, D].
Tensor Heads(Call& call, const Tensor& x, int64_t heads) {
  return SwapAxes(SplitHeads(call, x, heads), 1, 2);
}

void RefuseFlag(Call& call, std::string_view name) {
  if (call.Flag(name)) call.Fail(name, " is not supported");
}

void RefuseInputsFrom(Call& call, int first) {
  for (int i = first; i < call.num_inputs(); ++i) {
    if (call.OptionalInput(i)) call.Fail("input ", i, " is not supported");
  }
}

// A scale of 0 stands for the default.
std::optional<double> ScaleOf(Call& call) {
  const double scale = call.Float("scale").value_or(0);
  return scale != 0 ? std::optional(scale) : std::nullopt;
}

// Where keys count, from their ends [B], their ends and then their starts [2B], or a mask of ones.
Tensor Unmasked(Call& call, const Tensor& given, const Dim& batch, const Dim& keys) {
  if (given.rank() == 2) return Unsqueeze(Greater(given, 0), {1, 2});
  if (given.rank() == 3) return Unsqueeze(Greater(given, 0), {1});
  if (given.rank() != 1) return call.Fail("a mask of rank ", given.rank(), " is not supported");
  const Tensor key = Coordinates(call.op(), keys, given.dtype());
  const auto bounds = [&](int i) {
    return Along(Slice(given, 0, {i * batch, (i + 1) * batch}), 0, 4);
  };
  if (given.shape()[0] == 2 * batch)
    return LogicalAnd(Less(key, bounds(0)), GreaterEqual(key, bounds(1)));
  call.op().RequireEqual(given.shape()[0], batch,
                         "a mask of rank 1 must have the keys' ends, and maybe their starts");
  return Less(key, bounds(0));
}

// The second half of Attention and of MultiHeadAttention, on [B, H, S, D].
Tensor Attend(Call& call, const Tensor& queries, const Tensor& keys, const Tensor& values, int mask,
              int bias) {
  if (!call.ok()) return {};
  const Shape shape = queries.shape();
  const Dim key_count = keys.shape()[2];
  AttentionOptions options{.scale = ScaleOf(call),
                           .mask = call.OptionalInput(bias),
                           .causal = call.Flag("unidirectional"),
                           .allow_tf32 = call.allow_tf32()};
  if (options.causal)
    options.query_offset = SizeOperand(call.op(), key_count - shape[2], DType::kI64);
  const double filter = call.Float("mask_filter_value").value_or(-10000);
  if (call.OptionalInput(mask)) {
    const Tensor added = Where(Unmasked(call, call[mask], shape[0], key_count), 0, filter,
                               {.output_dtype = DType::kF32});
    options.mask = options.mask ? Cast(*options.mask, DType::kF32) + added : added;
  }
  return JoinHeads(Attention(queries, keys, values, options));
}

// From the projections [B, S, queries + keys + values], and a past of [2, B, H, P, D].
Tensor AttendToPacked(Call& call, const Tensor& projected, int mask, int past, int bias) {
  RefuseFlag(call, "do_rotary");
  RefuseFlag(call, "past_present_share_buffer");
  call.Ignore("rotary_embedding_dim");
  const int64_t heads = call.RequiredInt("num_heads");
  const std::optional<Dims> sizes = call.Ints("qkv_hidden_sizes");
  if (sizes && sizes->size() != 3) return call.Fail("qkv_hidden_sizes must have three entries");
  std::vector<Tensor> parts = sizes ? Split(projected, -1, *sizes) : SplitEvenly(projected, -1, 3);
  for (Tensor& part : parts) part = Heads(call, part, heads);
  if (call.OptionalInput(past) || call.Wants(1)) {
    Tensor present = Stack({parts[1], parts[2]}, 0);
    if (call.OptionalInput(past)) present = call.Extended(past, present, 3);
    call.Give(1, present);
    parts = {parts[0], Gather(present, 0), Gather(present, 1)};
  }
  return Attend(call, parts[0], parts[1], parts[2], mask, bias);
}

Tensor ImportAttention(Call& call) {
  RefuseInputsFrom(call, 6);
  return AttendToPacked(
      call, Linear(call[0], Transpose(call[1]), {call.OptionalInput(2), call.allow_tf32()}), 3, 4,
      5);
}

Tensor ImportQAttention(Call& call) {
  const auto zero_point = [&](int i) {
    return call.OptionalInput(i) ? Operand(call[i]) : Operand(0);
  };
  const DType dtype = call[2].dtype();
  const Tensor sums =
      Cast(IntegerMatmul(call[0], zero_point(6), call[1], zero_point(7)), DType::kF32);
  const Tensor projected =
      sums * (Cast(call[3], DType::kF32) * Cast(call[4], DType::kF32)) + Cast(call[2], DType::kF32);
  return AttendToPacked(call, Cast(projected, dtype), 5, 8, call.num_inputs());
}

Tensor ImportMultiHeadAttention(Call& call) {
  enum : uint8_t { kQueries, kKeys, kValues, kBias, kMask, kScoreBias, kPastKeys, kPastValues };
  RefuseInputsFrom(call, kPastValues + 1);
  const int64_t heads = call.RequiredInt("num_heads");
  // One input may hold several parts, as [B, S, H, parts, D].
  std::vector<Tensor> parts;
  for (int i = kQueries; i <= kValues && call.OptionalInput(i); ++i) {
    for (int part = 0; call[i].rank() == 5 && part < std::min<int64_t>(call[i].shape()[3].max(), 4);
         ++part) {
      parts.push_back(SwapAxes(Gather(call[i], part, 3), 1, 2));
    }
    if (call[i].rank() != 5)
      parts.push_back(call[i].rank() == 4 ? call[i] : Heads(call, call[i], heads));
  }
  if (parts.size() != 3) call.Fail("it needs queries, keys and values");
  if (call.OptionalInput(kPastKeys).has_value() != call.OptionalInput(kPastValues).has_value())
    call.Fail("past keys and past values go together");
  if (!call.ok()) return {};

  Dim start = 0;
  for (int i = 0; i < 3 && call.OptionalInput(kBias) && call.ok(); ++i) {
    const Dim depth = parts[i].shape()[3];
    const Tensor bias = Slice(call[kBias], 0, {start, start + heads * depth});
    start = start + heads * depth;
    // Keys and values that come in heads are a cache, and have it already.
    const bool has_it = call.OptionalInput(i) && call[i].rank() == 4;
    if (!has_it) parts[i] = parts[i] + Cast(Reshape(bias, {heads, 1, depth}), parts[i].dtype());
  }
  for (const int i : {kKeys, kValues}) {
    if (call.OptionalInput(kPastKeys)) parts[i] = call.Extended(kPastKeys + i - kKeys, parts[i], 2);
    call.Give(i, parts[i]);
  }
  return Attend(call, parts[0], parts[1], parts[2], kMask, kScoreBias);
}

// Input `i`, a past of [B, G, P, D], with `fresh` from `offsets` on and room for `total` slots.
Tensor Present(Call& call, int i, const Tensor& fresh, const Tensor& offsets, const Dim& total) {
  if (!call.OptionalInput(i)) return fresh;
  if (call[i].rank() != 4) return call.Fail("the past must have rank 4");
  const std::optional<Tensor> cache = call.CacheOf(i);
  const Tensor base =
      cache ? *cache : PadBy(call[i], Shape(4), {0, 0, Dim::Max(total - call[i].shape()[2], 0), 0});
  const Tensor updated = UpdateCache(base, Cast(fresh, base.dtype()), offsets);
  if (cache) call.Store(i, updated);
  return Cast(updated, fresh.dtype());
}

Tensor ImportGroupQueryAttention(Call& call) {
  enum : uint8_t {
    kQueries,
    kKeys,
    kValues,
    kPastKeys,
    kPastValues,
    kLast,
    kTotal,
    kCos,
    kSin,
    kPositions,
    kScoreBias
  };
  RefuseInputsFrom(call, kScoreBias + 1);
  RefuseFlag(call, "qk_output");
  if (call.Int("smooth_softmax").value_or(0) > 0) call.Fail("smooth_softmax is not supported");
  const int64_t heads = call.RequiredInt("num_heads");
  const int64_t groups = call.RequiredInt("kv_num_heads");
  const bool rotates = call.Flag("do_rotary");
  const auto has = [&](int i) { return call.OptionalInput(i).has_value(); };
  if (!has(kLast) || !has(kTotal) || has(kKeys) != has(kValues) ||
      has(kPastKeys) != has(kPastValues) || (rotates && !(has(kCos) && has(kSin)))) {
    return call.Fail("an input is missing");
  }
  if (std::min(heads, groups) < 1 || std::max(heads, groups) >> 31)
    return call.Fail("a count of heads is out of range");
  std::vector<Tensor> parts =
      has(kKeys)
          ? std::vector{Heads(call, call[kQueries], heads), Heads(call, call[kKeys], groups),
                        Heads(call, call[kValues], groups)}
          : Split(Heads(call, call[kQueries], heads + 2 * groups), 1, {heads, groups, groups});
  const Shape total = call.CacheOf(kPastKeys) ? Shape{0} : *call.Sizes(kTotal);
  if (total.size() != 1) call.Fail("the total length must have one element");
  if (!call.ok()) return {};

  // A first prompt may be padded on the right.
  const Shape shape = parts[0].shape();
  const Tensor lengths = Reshape(Cast(call[kLast], DType::kI64), {shape[0]}) + 1;
  const Tensor offsets = Maximum(lengths - call.builder().ValueOf(shape[2]), 0);
  const bool interleaved = call.Flag("rotary_interleaved");
  if (rotates) {
    const Tensor positions =
        has(kPositions) ? call[kPositions]
                        : Along(offsets, 0, 2) + Coordinates(call.op(), shape[2], DType::kI64);
    const RotaryOptions rotary{.interleaved = interleaved,
                               .positions = Unsqueeze(positions, {1}),
                               .clamp = call.clamp_indices()};
    for (const int i : {kQueries, kKeys})
      parts[i] = RotaryEmbedding(parts[i], call[kCos], call[kSin], rotary);
  }
  for (const int i : {kKeys, kValues}) {
    parts[i] = Present(call, kPastKeys + i - kKeys, parts[i], offsets, total[0]);
    call.Give(i, parts[i]);
  }
  if (!call.ok()) return {};

  AttentionOptions options{.scale = ScaleOf(call),
                           .softcap = std::max(call.Float("softcap").value_or(0), 0.0),
                           .causal = true,
                           .query_offset = offsets,
                           .key_length = lengths,
                           .allow_tf32 = call.allow_tf32()};
  if (const int64_t window = call.Int("local_window_size").value_or(-1); window >= 0)
    options.window = window;
  if (has(kScoreBias) && call[kScoreBias].rank() == 4) {
    options.mask = PadBy(call[kScoreBias], Shape(4),
                         {0, 0, 0, parts[kKeys].shape()[2] - call[kScoreBias].shape()[3]});
  } else if (has(kScoreBias)) {
    call.Fail("the attention bias must have rank 4");
  }
  return JoinHeads(Attention(parts[0], parts[1], parts[2], options));
}

Tensor ImportRotaryEmbedding(Call& call) {
  RefuseFlag(call, "is_packed_batching");
  if (call.Float("scale").value_or(1) != 1) call.Fail("a scale is not supported");
  const int64_t turned = call.Int("rotary_embedding_dim").value_or(0);
  int64_t heads = call.Int("num_heads").value_or(0);
  const bool packed = call[0].rank() == 3;
  if (call[2].rank() != 2 || call[2].shape()[1] == 0 || (!packed && call[0].rank() != 4))
    return call.Fail("the operand must have rank 3 or 4, and the tables be matrices");
  if (packed && heads == 0)
    heads =
        call.op().RequireKnown(call[0].shape()[2] / (2 * call[2].shape()[1]), "the count of heads");
  const Tensor x = packed ? SplitHeads(call, call[0], heads) : call[0];
  if (!call.ok()) return {};
  // One position is that of the first token.
  const Tensor positions =
      call[1].rank() == 2
          ? call[1]
          : *call.ScalarInput(1) +
                Along(Coordinates(call.op(), x.shape()[packed ? 1 : 2], call[1].dtype()), 1, 2);
  const auto table = [&](int i) {
    return turned > 0 ? Slice(call[i], 1, {0, turned / 2}) : call[i];
  };
  return Reshape(RotaryEmbedding(x, table(2), table(3),
                                 {.interleaved = call.Flag("interleaved"),
                                  .positions = Unsqueeze(positions, {packed ? 2 : 1}),
                                  .clamp = call.clamp_indices()}),
                 call[0].shape());
}

constexpr Operator kRuntimeAttentionOperators[] = {
    {.type = "com.microsoft.Attention",
     .declare = ImportAttention,
     .role = Role::kAttention,
     .inputs = {2, 7},
     .most_outputs = 2,
     .pasts = {{4, 1}}},
    {.type = "com.microsoft.GroupQueryAttention",
     .declare = ImportGroupQueryAttention,
     .role = Role::kAttention,
     .inputs = {1, 14},
     .most_outputs = 3,
     .static_inputs = {6},
     .pasts = {{3, 1}, {4, 2}}},
    {.type = "com.microsoft.MultiHeadAttention",
     .declare = ImportMultiHeadAttention,
     .role = Role::kAttention,
     .inputs = {1, 10},
     .most_outputs = 3,
     .pasts = {{6, 1}, {7, 2}}},
    {.type = "com.microsoft.QAttention",
     .declare = ImportQAttention,
     .role = Role::kExact,
     .inputs = {5, 9},
     .most_outputs = 2,
     .needs_launch = true,
     .pasts = {{8, 1}}},
    {.type = "com.microsoft.RotaryEmbedding", .declare = ImportRotaryEmbedding, .inputs = {4}},
};

}  // namespace

absl::Span<const Operator> RuntimeAttentionOperators() { return kRuntimeAttentionOperators; }

}  // namespace fusegraph::onnx_import

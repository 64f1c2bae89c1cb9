#include "fusegraph/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/draft.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/graph/ir/score_mod.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/indexing.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/contractions.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {
namespace {

using ir::OpScope;
using I32Limits = std::numeric_limits<int32_t>;

constexpr int kSlotAxis = 2;

// Checks a length or an offset.
void CheckSlot(OpScope& op, const Operand& slot, const Dim& batch, std::string_view role) {
  const Tensor* tensor = slot.tensor();
  if (tensor == nullptr) return CheckLiteralFits(op, *slot.literal(), DType::kI64);
  const std::string why = absl::StrCat(role, " must be integers of rank 0 or [", batch, "]");
  if (!IsInteger(tensor->dtype())) op.Fail(why);
  RequireBroadcast(op, tensor->shape(), {batch}, why);
}

Tensor SaturatedToI32(OpScope& op, const Tensor& x) {
  if (ir::Widened(x.dtype()) != DType::kI64) return AddCast(op, x, DType::kI32);
  const Tensor wide = AddCast(op, x, DType::kI64);
  return AddCast(op, Clip(wide, I32Limits::min(), I32Limits::max()), DType::kI32);
}

// A count of keys: a tensor, or else one for all sequences.
struct Length {
  std::optional<Tensor> tensor;
  Dim dim;
};

// For causal attention without a length of its own, the slot after the last query. Past the keys it
// may be any that is.
Length LengthOf(OpScope& op, const AttentionOptions& options, const Dim& queries, const Dim& keys) {
  if (const auto& given = options.key_length) {
    return given->tensor() != nullptr ? Length{*given->tensor()}
                                      : Length{.dim = given->literal()->ToInt64()};
  }
  if (!options.causal) return {.dim = keys};
  const Operand offset = options.query_offset.value_or(0);
  if (const Scalar* literal = offset.literal()) {
    return {.dim = ir::Clamp(literal->ToInt64(), -queries, keys) + queries};
  }
  return {Minimum(SaturatedToI32(op, *offset.tensor()), SizeOperand(op, keys, DType::kI32)) +
          SizeOperand(op, queries, DType::kI32)};
}

void CheckShapes(OpScope& op, const Shape& q, const Shape& k, const Shape& v) {
  if (q.size() != 4 || k.size() != 4 || v.size() != 4) {
    op.Fail("the queries, keys and values must be [batch, heads, sequence, head size]");
    return;
  }
  op.RequireShape({k[0], v[0]}, {q[0], q[0]}, "the batch sizes differ");
  op.RequireShape({k[1], k[2]}, {v[1], v[2]}, "the keys and values differ in their heads or slots");
  op.RequireEqual(k[3], q[3], "the queries and keys differ in their head size");
  op.RequireKnown(q[3], "the head size");
  const int64_t heads = op.RequireKnown(q[1], "the count of heads");
  const int64_t groups = op.RequireKnown(k[1], "the count of heads");
  if (heads != 0 && (groups == 0 || heads % groups != 0)) {
    op.Fail(absl::StrCat(heads, " query heads do not divide among ", groups, " key heads"));
  }
}

// `scores` is [B, H, Q, K].
void CheckOptions(OpScope& op, const AttentionOptions& options, const Shape& scores) {
  if (!std::isfinite(options.scale.value_or(1))) op.Fail("the scale must be finite");
  if (!std::isfinite(options.softcap) || options.softcap < 0) {
    op.Fail(absl::StrCat("the softcap must be finite and at least 0, not ", options.softcap));
  }
  if (options.mask && IsInteger(options.mask->dtype())) op.Fail("the mask must be bools or floats");
  if (options.key_length) CheckSlot(op, *options.key_length, scores[0], "the key length");
  if (options.query_offset) {
    if (!options.causal) op.Fail("a query offset is for causal attention alone");
    CheckSlot(op, *options.query_offset, scores[0], "the query offset");
  } else if (options.causal) {
    op.RequireEqual(scores[2], scores[3], "causal attention of ", scores[2], " queries to ",
                    scores[3], " keys needs a query_offset: 0 aligns the first ones, and ",
                    scores[3] - scores[2], " the last");
  }
  if (options.window && !options.causal) op.Fail("a window is for causal attention alone");
  if (options.window && *options.window < 1) {
    op.Fail(absl::StrCat("the window must hold at least 1 key, not ", *options.window));
  }
  if (options.causal || options.key_length || !scores[3].known()) {
    op.RequireAtMost(scores[2] + scores[3], I32Limits::max(),
                     "the queries and keys together overflow the limit of 2^31 - 1");
  }
  for (const Dim& dim : options.score_mod ? scores : Shape()) {
    op.RequireAtMost(dim, I32Limits::max(), "a score mod's indices overflow the limit of 2^31 - 1");
  }
}

Tensor IndicesAlong(OpScope& op, const Shape& scores, int axis, DType dtype) {
  Shape dims(scores.size(), 1);
  dims[axis] = scores[axis];
  return op.Add(ir::Iota{axis}, dtype, dims);
}

// An offset and a window may be any i64s. No window need be longer than the queries and keys
// together, and an offset past the keys matters only by where it puts the window.
Operand OffsetForWindow(OpScope& op, const Operand& offset, int64_t excess, const Shape& scores) {
  const int64_t least = -scores[2].max();
  const int64_t keys = scores[3].max();
  if (const Scalar* literal = offset.literal()) {
    const int64_t given = std::max(literal->ToInt64(), least);
    return given <= keys ? given : std::max(keys, given - excess);
  }
  if (excess == 0) return offset;
  const Tensor given = AddCast(op, *offset.tensor(), DType::kI64);
  return Where(LessEqual(given, keys), given, Maximum(given - excess, keys));
}

// Declares the options' score mod on a stand-in for the scores, and reads it back from the nodes.
ir::TracedScoreMod DeclareScoreMod(OpScope& op, const AttentionOptions& options,
                                   const Shape& scores, DType dtype) {
  if (!options.score_mod || !op.ok()) return {};
  const auto along = [&](int axis) { return IndicesAlong(op, scores, axis, DType::kI32); };
  const ScoreIndices indices = {along(0), along(1), along(2), along(3)};
  const Tensor stand_in =
      op.Add(ir::Literal{std::numeric_limits<double>::quiet_NaN()}, dtype, scores);
  const Tensor given = options.score_mod(stand_in, indices);
  if (!given.valid()) op.Fail("the score mod returned an invalid tensor");
  if (op.ok() && (!IsFloat(given.dtype()) || given.shape() != scores)) {
    op.Fail(absl::StrCat("the score mod must return floats like the scores, ", dtype, scores,
                         ", not ", given.dtype(), given.shape()));
  }
  // This refuses a tensor of another graph.
  if (const OpScope check("Attention", {stand_in, given}); !op.ok()) return {};

  const ir::NodeId first = OpScope::IdOf(stand_in);
  const ir::NodeId last =
      OpScope::IdOf(op.Add(ir::Map{ir::ScalarOp::kCast}, dtype, scores, {given}));
  if (!op.ok()) return {};
  const std::vector<ir::Node>& nodes = op.draft().dag->nodes;
  std::vector<bool> is_needed(last - first + 1);
  is_needed.back() = true;
  for (ir::NodeId id = last; id > first; --id) {
    for (const ir::NodeId operand : nodes[id].operands) {
      if (is_needed[id - first] && operand > first) is_needed[operand - first] = true;
    }
  }
  std::vector<ir::NodeId> path = {first};
  const auto is_on_path = [&](ir::NodeId id) { return absl::c_binary_search(path, id); };
  for (ir::NodeId id = first + 1; id <= last; ++id) {
    const ir::Node& node = nodes[id];
    if (id < last && (!is_needed[id - first] || absl::c_none_of(node.operands, is_on_path)))
      continue;
    if (!node.Is<ir::Map, ir::Reshape>() || node.shape() != scores) {
      op.Fail("the score mod must be pointwise in the scores");
      return {};
    }
    path.push_back(id);
  }
  return ir::TraceScoreMod(nodes, path, dtype);
}

}  // namespace

Tensor Attention(const Operand& queries, const Operand& keys, const Operand& values,
                 const AttentionOptions& options) {
  std::vector<Operand> declared = {queries, keys, values};
  if (options.mask) declared.emplace_back(*options.mask);
  if (options.query_offset) declared.push_back(*options.query_offset);
  if (options.key_length) declared.push_back(*options.key_length);
  OpScope op("Attention", declared);
  std::vector<Tensor> operands = compose::RequireFactors(op, {queries, keys, values});
  const DType dtype = operands[0].dtype();
  if (!IsFloat(dtype)) op.Fail(absl::StrCat("it takes floats, not ", dtype));
  const Shape q = operands[0].shape();
  const Shape v = operands[2].shape();
  CheckShapes(op, q, operands[1].shape(), v);
  if (!op.ok()) return op.Invalid();

  const Dim& batch = q[0];
  const Dim& slots = v[kSlotAxis];
  const Shape scores = {batch, q[1], q[2], slots};
  const Shape dims = {batch, q[1], q[2], v[3]};
  CheckOptions(op, options, scores);
  compose::CheckWork(op, scores, {Dim::Max(q[3], v[3])});
  op.CheckShape(dtype, dims);
  op.UseHeadroom();  // For a mask that is broadcast to the scores.
  const std::optional<Tensor>& mask = options.mask;
  if (mask) operands.push_back(AddBroadcast(op, *mask, scores));
  auto [score_mod, loaded] = DeclareScoreMod(op, options, scores, ir::Widened(dtype));
  std::vector<Tensor> mod_operands;
  mod_operands.reserve(loaded.size());
  for (const ir::NodeId id : loaded) mod_operands.push_back(op.TensorOf(id));
  if (!op.ok()) return op.Invalid();
  if (q[1] == 0) return op.Add(ir::Literal{0.0}, dtype, dims);

  const int64_t span = std::min<int64_t>(q[2].max() + slots.max(), I32Limits::max());
  const int64_t window = std::min(options.window.value_or(0), span);
  const Operand offset = OffsetForWindow(op, options.query_offset.value_or(0),
                                         options.window.value_or(0) - window, scores);
  const Length length = LengthOf(op, options, q[2], slots);
  if (length.tensor) {
    operands.push_back(AddBroadcast(op, SaturatedToI32(op, *length.tensor), {batch}));
  } else if (const Dim used = ir::Clamp(length.dim, 0, slots); used != slots) {
    operands[1] = AddNarrow(op, operands[1], kSlotAxis, 0, used);
    operands[2] = AddNarrow(op, operands[2], kSlotAxis, 0, used);
    if (mask) operands[3] = AddNarrow(op, operands[3], kSlotAxis + 1, 0, used);
    for (Tensor& operand : mod_operands) operand = AddNarrow(op, operand, kSlotAxis + 1, 0, used);
  }
  if (const Tensor* tensor = offset.tensor()) {
    operands.push_back(AddBroadcast(op, SaturatedToI32(op, *tensor), {batch}));
  } else if (options.causal) {
    const int64_t known =
        std::clamp(offset.literal()->ToInt64(), -std::min<int64_t>(q[2].max(), I32Limits::max()),
                   std::min<int64_t>(slots.max() + window, I32Limits::max()));
    operands.push_back(op.Add(ir::Literal{known}, DType::kI32, {batch}));
  }
  operands.insert(operands.end(), mod_operands.begin(), mod_operands.end());

  const ir::Attention attention{
      .scale = options.scale.value_or(1 / std::sqrt(std::max(ir::Real(q[3].max()), 1.0))),
      .softcap = options.softcap,
      .has_mask = mask.has_value(),
      .has_length = length.tensor.has_value(),
      .causal = options.causal,
      .allow_tf32 = options.allow_tf32,
      .score_mod = std::move(score_mod),
      .window = window};
  return op.Add(attention, dtype, dims, operands);
}

Tensor UpdateCache(const Operand& cache, const Operand& entries, const Operand& offset,
                   const UpdateOptions& options) {
  OpScope op("UpdateCache", {cache, entries, offset});
  const Tensor base = compose::RequireTensor(op, cache, "the cache");
  const Shape dims = base.shape();
  const Shape added = compose::RequireTensor(op, entries, "the entries").shape();
  constexpr std::string_view kUnfit =
      "the cache and the entries must be [B, G, K, D] and [B, G, S, D]";
  if (dims.size() != 4 || added.size() != 4) return op.Fail(kUnfit);
  op.RequireShape(added, {dims[0], dims[1], added[kSlotAxis], dims[3]}, kUnfit);
  CheckSlot(op, offset, dims[0], "the offset");
  if (offset.literal() != nullptr || offset.tensor()->shape().num_elements() == 1) {
    return UpdateSlice(cache, entries, {0, 0, offset, 0}, options);
  }
  const Dim room = dims[kSlotAxis] - added[kSlotAxis];
  op.RequireAtMost(0, room, "the patch is larger than the base on axis 2");
  if (entries.tensor()->dtype() != base.dtype()) return op.Fail("the dtypes differ");

  // As in UpdateSlice, entries that do not fit are moved wholly outside.
  Tensor starts = *offset.tensor();
  if (!options.drop) starts = AddBoundsCheck(op, starts, 0, room, "on axis 2, start index");
  starts = AddCast(op, starts, DType::kI64);
  const Tensor fits =
      LogicalAnd(GreaterEqual(starts, 0), LessEqual(starts, SizeOperand(op, room, DType::kI64)));
  const Tensor zero = op.Add(ir::Literal{0}, DType::kI64, {});
  return op.Add(ir::Update{}, base.dtype(), dims,
                {base, *entries.tensor(), zero, zero,
                 Where(fits, starts, SizeOperand(op, dims[kSlotAxis], DType::kI64)), zero});
}

}  // namespace fusegraph

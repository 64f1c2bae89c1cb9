#include "fusegraph/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/draft.h"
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
void CheckSlot(OpScope& op, const Operand& slot, int64_t batch, std::string_view role) {
  const Tensor* tensor = slot.tensor();
  if (tensor == nullptr) return CheckLiteralFits(op, *slot.literal(), DType::kI64);
  if (!IsInteger(tensor->dtype()) || ir::BroadcastDims(tensor->dims(), {batch}) != Dims{batch}) {
    op.Fail(absl::StrCat(role, " must be integers of rank 0 or [", batch, "]"));
  }
}

Tensor SaturatedToI32(OpScope& op, const Tensor& x) {
  if (ir::Widened(x.dtype()) != DType::kI64) return AddCast(op, x, DType::kI32);
  const Tensor wide = AddCast(op, x, DType::kI64);
  return AddCast(op, Clip(wide, I32Limits::min(), I32Limits::max()), DType::kI32);
}

// The slot after the last of `queries` queries; past `keys` it may be any that is.
Operand SlotAfterQueries(OpScope& op, const Operand& offset, int64_t queries, int64_t keys) {
  if (const Scalar* literal = offset.literal()) return std::min(literal->ToInt64(), keys) + queries;
  return Minimum(SaturatedToI32(op, *offset.tensor()), keys) + queries;
}

void CheckShapes(OpScope& op, const Dims& q, const Dims& k, const Dims& v) {
  if (q.size() != 4 || k.size() != 4 || v.size() != 4) {
    op.Fail("the queries, keys and values must be [batch, heads, sequence, head size]");
  } else if (k[0] != q[0] || v[0] != q[0]) {
    op.Fail("the batch sizes differ");
  } else if (k[1] != v[1] || k[2] != v[2]) {
    op.Fail("the keys and values differ in their heads or slots");
  } else if (k[3] != q[3]) {
    op.Fail("the queries and keys differ in their head size");
  } else if (q[1] != 0 && (k[1] == 0 || q[1] % k[1] != 0)) {
    op.Fail(absl::StrCat(q[1], " query heads do not divide among ", k[1], " key heads"));
  }
}

// `scores` is [B, H, Q, K].
void CheckOptions(OpScope& op, const AttentionOptions& options, const Dims& scores) {
  if (!std::isfinite(options.scale.value_or(1))) op.Fail("the scale must be finite");
  if (!std::isfinite(options.softcap) || options.softcap < 0) {
    op.Fail(absl::StrCat("the softcap must be finite and at least 0, not ", options.softcap));
  }
  if (options.mask && IsInteger(options.mask->dtype())) op.Fail("the mask must be bools or floats");
  if (options.key_length) CheckSlot(op, *options.key_length, scores[0], "the key length");
  if (options.query_offset) {
    if (!options.causal) op.Fail("a query offset is for causal attention alone");
    CheckSlot(op, *options.query_offset, scores[0], "the query offset");
  } else if (options.causal && scores[2] != scores[3]) {
    op.Fail(absl::StrCat("causal attention of ", scores[2], " queries to ", scores[3],
                         " keys needs a query_offset: 0 aligns the first ones, and ",
                         scores[3] - scores[2], " the last"));
  }
  if (options.window && !options.causal) op.Fail("a window is for causal attention alone");
  if (options.window && *options.window < 1) {
    op.Fail(absl::StrCat("the window must hold at least 1 key, not ", *options.window));
  }
  if ((options.causal || options.key_length) && scores[2] + scores[3] > I32Limits::max()) {
    op.Fail("the queries and keys together overflow the limit of 2^31 - 1");
  }
  if (options.score_mod && *absl::c_max_element(scores) > I32Limits::max()) {
    op.Fail("a score mod's indices overflow the limit of 2^31 - 1");
  }
}

Tensor IndicesAlong(OpScope& op, const Dims& scores, int axis, DType dtype) {
  Dims dims(scores.size(), 1);
  dims[axis] = scores[axis];
  return op.Add(ir::Iota{axis}, dtype, dims);
}

// The options' mask, less the keys before each query's window.
std::optional<Tensor> MaskWithWindow(OpScope& op, const AttentionOptions& options,
                                     const Dims& scores) {
  if (!options.window || !op.ok()) return options.mask;
  Operand offset = options.query_offset.value_or(0);
  if (const Tensor* tensor = offset.tensor()) {
    offset = Reshape(AddCast(op, *tensor, DType::kI64), {tensor->num_elements(), 1, 1, 1});
  }
  // An offset may be any i64, so nothing is added to it.
  const int64_t window = std::min(*options.window, std::numeric_limits<int64_t>::max() - scores[3]);
  const Tensor lead =
      IndicesAlong(op, scores, 3, DType::kI64) - IndicesAlong(op, scores, 2, DType::kI64);
  Tensor is_near = Greater(lead + window, offset);
  if (!options.mask) return is_near;
  const Tensor mask = AddBroadcast(op, *options.mask, scores);
  if (mask.dtype() == DType::kBool) return LogicalAnd(mask, is_near);
  return Where(is_near, mask, -std::numeric_limits<double>::infinity());
}

// Declares the options' score mod on a stand-in for the scores, and reads it back from the nodes.
ir::TracedScoreMod DeclareScoreMod(OpScope& op, const AttentionOptions& options, const Dims& scores,
                                   DType dtype) {
  if (!options.score_mod || !op.ok()) return {};
  const auto along = [&](int axis) { return IndicesAlong(op, scores, axis, DType::kI32); };
  const ScoreIndices indices = {along(0), along(1), along(2), along(3)};
  const Tensor stand_in =
      op.Add(ir::Literal{std::numeric_limits<double>::quiet_NaN()}, dtype, scores);
  const Tensor given = options.score_mod(stand_in, indices);
  if (!given.valid()) op.Fail("the score mod returned an invalid tensor");
  if (op.ok() && (!IsFloat(given.dtype()) || given.dims() != scores)) {
    op.Fail(absl::StrCat("the score mod must return floats like the scores, ",
                         ir::Describe(dtype, scores), ", not ",
                         ir::Describe(given.dtype(), given.dims())));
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
    if (!node.Is<ir::Map, ir::Reshape>() || node.dims != scores) {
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
  const Dims q = operands[0].dims();
  const Dims v = operands[2].dims();
  CheckShapes(op, q, operands[1].dims(), v);
  if (!op.ok()) return op.Invalid();

  const int64_t batch = q[0];
  const int64_t slots = v[kSlotAxis];
  const Dims scores = {batch, q[1], q[2], slots};
  const Dims dims = {batch, q[1], q[2], v[3]};
  CheckOptions(op, options, scores);
  compose::CheckWork(op, scores, {std::max(q[3], v[3])});
  op.CheckShape(dtype, dims);
  op.UseHeadroom();  // For a mask that is broadcast to the scores.
  const std::optional<Tensor> mask = MaskWithWindow(op, options, scores);
  if (mask) operands.push_back(AddBroadcast(op, *mask, scores));
  auto [score_mod, loaded] = DeclareScoreMod(op, options, scores, ir::Widened(dtype));
  std::vector<Tensor> mod_operands;
  mod_operands.reserve(loaded.size());
  for (const ir::NodeId id : loaded) mod_operands.push_back(op.TensorOf(id));
  if (!op.ok()) return op.Invalid();
  if (q[1] == 0) return op.Add(ir::Literal{0.0}, dtype, dims);

  const Operand offset = options.query_offset.value_or(0);
  Operand length = options.key_length.value_or(slots);
  if (options.causal && !options.key_length) length = SlotAfterQueries(op, offset, q[2], slots);
  if (const Tensor* tensor = length.tensor()) {
    operands.push_back(AddBroadcast(op, SaturatedToI32(op, *tensor), {batch}));
  } else if (length.literal()->ToInt64() < slots) {
    const SliceRange used = {0, std::max<int64_t>(length.literal()->ToInt64(), 0)};
    operands[1] = Slice(operands[1], kSlotAxis, used);
    operands[2] = Slice(operands[2], kSlotAxis, used);
    if (mask) operands[3] = Slice(operands[3], -1, used);
    for (Tensor& operand : mod_operands) operand = Slice(operand, -1, used);
  }
  if (const Tensor* tensor = offset.tensor()) {
    operands.push_back(AddBroadcast(op, SaturatedToI32(op, *tensor), {batch}));
  } else if (options.causal) {
    const int64_t known = std::clamp(offset.literal()->ToInt64(), -q[2], slots);
    operands.push_back(op.Add(ir::Literal{known}, DType::kI32, {batch}));
  }
  operands.insert(operands.end(), mod_operands.begin(), mod_operands.end());

  const ir::Attention attention{
      .scale = options.scale.value_or(1 / std::sqrt(std::max<double>(q[3], 1))),
      .softcap = options.softcap,
      .has_mask = mask.has_value(),
      .has_length = length.tensor() != nullptr,
      .causal = options.causal,
      .allow_tf32 = options.allow_tf32,
      .score_mod = std::move(score_mod)};
  return op.Add(attention, dtype, dims, operands);
}

Tensor UpdateCache(const Operand& cache, const Operand& entries, const Operand& offset,
                   const UpdateOptions& options) {
  OpScope op("UpdateCache", {cache, entries, offset});
  const Tensor base = compose::RequireTensor(op, cache, "the cache");
  const Dims dims = base.dims();
  const Dims added = compose::RequireTensor(op, entries, "the entries").dims();
  if (dims.size() != 4 || added.size() != 4 ||
      added != Dims{dims[0], dims[1], added[kSlotAxis], dims[3]}) {
    return op.Fail("the cache and the entries must be [B, G, K, D] and [B, G, S, D]");
  }
  CheckSlot(op, offset, dims[0], "the offset");
  if (offset.literal() != nullptr || offset.tensor()->num_elements() == 1) {
    return UpdateSlice(cache, entries, {0, 0, offset, 0}, options);
  }
  const int64_t room = dims[kSlotAxis] - added[kSlotAxis];
  if (room < 0) return op.Fail("the patch is larger than the base on axis 2");
  if (entries.tensor()->dtype() != base.dtype()) return op.Fail("the dtypes differ");

  // As in UpdateSlice, entries that do not fit are moved wholly outside.
  Tensor starts = *offset.tensor();
  if (!options.drop) starts = AddBoundsCheck(op, starts, 0, room, "on axis 2, start index");
  starts = AddCast(op, starts, DType::kI64);
  const Tensor fits = LogicalAnd(GreaterEqual(starts, 0), LessEqual(starts, room));
  const Tensor zero = op.Add(ir::Literal{0}, DType::kI64, {});
  return op.Add(ir::Update{}, base.dtype(), dims,
                {base, *entries.tensor(), zero, zero, Where(fits, starts, dims[kSlotAxis]), zero});
}

}  // namespace fusegraph

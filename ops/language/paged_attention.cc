#include "fusegraph/ops/language/paged_attention.h"

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/attention.h"
#include "fusegraph/ops/indexing.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/reductions.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {
namespace {

using compose::Coordinates;
using compose::RequireTensor;
using compose::Take;
using ir::OpScope;

// Queries of one sequence that attend together, where sequences have different counts of them.
constexpr int64_t kQueryBlock = 32;

Tensor RequireIntegers(OpScope& op, const Operand& operand, const Shape& shape,
                       std::string_view role) {
  const Tensor x = RequireTensor(op, operand, role);
  if (!IsInteger(x.dtype())) op.Fail(absl::StrCat(role, " must be integers"));
  op.RequireShape(x.shape(), shape, role, " must be ", shape);
  return x;
}

Tensor CountUpTo(OpScope& op, const Tensor& counts, const Dim& most, std::string_view role) {
  const Tensor checked = Cast(AddBoundsCheck(op, counts, 0, most, role), DType::kI64);
  return Cast(Clip(checked, 0, SizeOperand(op, most, DType::kI64)), DType::kI32);
}

Tensor Pick(const Tensor& x, const Tensor& indices) {
  return Gather(x, indices, 0, {.clamp = true});
}

// For each of `count` things, which of the runs that end at `ends` it is in. Past all, their count.
Tensor RunOfEach(OpScope& op, const Tensor& ends, const Dim& count) {
  const Tensor is_past = LessEqual(ends, Unsqueeze(Coordinates(op, count, DType::kI32), {1}));
  return Sum(Cast(is_past, DType::kI32), {1});
}

class PagedCache {
 public:
  PagedCache(OpScope& op, Tensor keys, Tensor values, const PagedAttentionOptions& options)
      : op_(op), keys_(std::move(keys)), values_(std::move(values)), options_(options) {}

  // `table`, with an error for a bad entry that is in use.
  Tensor Checked(const Tensor& table, const Tensor& lengths, const Operand& queries) const {
    const int64_t size = keys_.dims()[2];
    const Tensor starts = Coordinates(op_, table.shape()[1], DType::kI64) * size;
    const auto column = [](const Tensor& x) { return Unsqueeze(Cast(x, DType::kI64), {1}); };
    Tensor is_used = Less(starts, column(lengths));
    if (options_.window) {
      const Tensor reach = column(lengths - queries) - (starts + size - 1);
      is_used = LogicalAnd(is_used, Less(reach, *options_.window));
    }
    return AddBoundsCheck(op_, Where(is_used, table, 0), 0, keys_.shape()[0] - 1, "page");
  }

  // From `queries` [B, Q, H, D], of which the first is at `offsets`, to [B * Q, H, Dv].
  Tensor Attend(const Tensor& queries, const Tensor& table, const Tensor& offsets,
                const Tensor& lengths) const {
    Tensor y = Attention(SwapAxes(queries, 1, 2), Read(keys_, table, queries.dtype()),
                         Read(values_, table, queries.dtype()),
                         {.scale = options_.scale,
                          .softcap = options_.softcap,
                          .causal = true,
                          .query_offset = offsets,
                          .key_length = lengths,
                          .window = options_.window});
    if (!op_.ok()) return y;
    const Shape shape = y.shape();
    return Reshape(SwapAxes(y, 1, 2), {shape[0] * shape[2], shape[1], shape[3]});
  }

  // Sequences with one query attend apart from the others, which go in blocks. Each kind then gets
  // the tiles that suit it.
  Tensor AttendRagged(const Tensor& queries, const Tensor& table, const Tensor& counts,
                      const Tensor& lengths) const {
    const Dim tokens = queries.shape()[0];
    const Dim sequences = table.shape()[0];
    const Tensor ends = CumSum(counts, 0);
    const Tensor starts = ends - counts;
    const Tensor decoded = Attend(Unsqueeze(Pick(queries, starts), {1}), table, lengths - 1,
                                  Where(Equal(counts, 1), lengths, 0));

    const Dim blocks = ir::CeilDiv(tokens, kQueryBlock) + sequences;
    const Tensor own_blocks =
        Where(Greater(counts, 1), (counts + (kQueryBlock - 1)) / kQueryBlock, 0);
    const Tensor block_ends = CumSum(own_blocks, 0);
    const Tensor block_starts = block_ends - own_blocks;
    const Tensor owners = RunOfEach(op_, block_ends, blocks);
    const Tensor first =
        (Coordinates(op_, blocks, DType::kI32) - Pick(block_starts, owners)) * kQueryBlock;
    const Tensor rows =
        Unsqueeze(Pick(starts, owners) + first, {1}) + Coordinates(op_, kQueryBlock);
    const Operand count = SizeOperand(op_, sequences, DType::kI32);
    const Tensor prefilled =
        Attend(Pick(queries, rows), Pick(table, owners), Pick(lengths - counts, owners) + first,
               Where(Less(owners, count), Pick(lengths, owners), 0));

    const Tensor sequence = RunOfEach(op_, ends, tokens);
    const Tensor row =
        Pick(block_starts * kQueryBlock - starts, sequence) + Coordinates(op_, tokens, DType::kI32);
    const auto whether = [](const Tensor& x) { return Unsqueeze(x, {1, 2}); };
    const Tensor y = Where(whether(Equal(Pick(counts, sequence), 1)), Pick(decoded, sequence),
                           Pick(prefilled, row));
    return Where(whether(Less(sequence, count)), y, 0);
  }

 private:
  // Each sequence's pages as one [B, G, slots, D]. The planner stores none of it.
  Tensor Read(const Tensor& pool, const Tensor& table, DType dtype) const {
    if (!op_.ok()) return op_.Invalid();
    const Shape page = pool.shape();
    const Dim batch = table.shape()[0];
    const Dim pages = table.shape()[1];
    const Tensor all = Take(op_, pool, {Unsqueeze(table, {1, 3, 4}), 1, 3, 4},
                            {batch, page[1], pages, page[2], page[3]});
    return Cast(Reshape(all, {batch, page[1], pages * page[2], page[3]}), dtype);
  }

  OpScope& op_;
  const Tensor keys_;
  const Tensor values_;
  const PagedAttentionOptions& options_;
};

}  // namespace

Tensor UpdatePages(const Operand& pool, const Operand& entries, const Operand& slots) {
  OpScope op("UpdatePages", {pool, entries, slots});
  const Tensor base = compose::RequireFloats(op, pool, "the pool");
  const Tensor added = compose::RequireFloats(op, entries, "the entries");
  constexpr std::string_view kUnfit =
      "the pool and the entries must be [P, G, page size, D] and [T, G, D]";
  if (base.rank() != 4 || added.rank() != 3) return op.Fail(kUnfit);
  const Shape shape = base.shape();
  op.RequireShape(added.shape(), {added.shape()[0], shape[1], shape[3]}, kUnfit);
  const int64_t size = op.RequireKnown(shape[2], "the page size");
  op.RequireKnown(shape[0], "the count of pages");
  if (size < 1) op.Fail("the pages are empty");
  const Tensor given = RequireIntegers(op, slots, {added.shape()[0]}, "the slots");
  if (!op.ok()) return op.Invalid();

  const Tensor wide = compose::Widen(op, given, shape[0] * size);
  const Tensor slot = AddBoundsCheck(op, Maximum(wide, 0), 0, shape[0] * size - 1, "slot");
  const Tensor page = Where(Less(wide, 0), -1, slot / size);
  const Tensor zero = op.Add(ir::Literal{0}, DType::kI64, {});
  return op.Add(ir::Update{}, base.dtype(), shape,
                {base, Unsqueeze(Cast(added, base.dtype()), {2}),
                 Cast(page, DType::kI64) - Coordinates(op, added.shape()[0], DType::kI64), zero,
                 Mod(slot, size), zero});
}

Tensor PagedAttention(const Operand& queries, const Operand& key_pool, const Operand& value_pool,
                      const Operand& block_table, const Operand& key_lengths,
                      const PagedAttentionOptions& options) {
  std::vector<Operand> operands = {queries, key_pool, value_pool, block_table, key_lengths};
  if (options.query_lengths) operands.emplace_back(*options.query_lengths);
  OpScope op("PagedAttention", operands);
  const Tensor q = compose::RequireFloats(op, queries, "the queries");
  const Tensor keys = RequireTensor(op, key_pool, "the keys");
  const Tensor values = RequireTensor(op, value_pool, "the values");
  const Tensor table = RequireTensor(op, block_table, "the block table");
  if (q.rank() != 3) return op.Fail("the queries must be [T, H, D]");
  if (keys.rank() != 4 || values.rank() != 4)
    return op.Fail("the pools must be [P, G, page size, D]");
  op.RequireShape(compose::Part(keys.shape(), 0, 3), compose::Part(values.shape(), 0, 3),
                  "the pools differ in their pages or heads");
  if (keys.dtype() != values.dtype() || (keys.dtype() != q.dtype() && !ir::IsFloat8(keys.dtype())))
    op.Fail("the pools must both have the queries' dtype, or one of 8-bit floats");
  if (table.rank() != 2 || !IsInteger(table.dtype()))
    return op.Fail("the block table must be integers [B, pages]");
  const Dim tokens = q.shape()[0];
  const Dim sequences = table.shape()[0];
  op.RequireAtMost(1, sequences, "the block table has no sequence");
  const Dim capacity = table.shape()[1] * op.RequireKnown(keys.shape()[2], "the page size");
  const Tensor lengths = CountUpTo(
      op, RequireIntegers(op, key_lengths, {sequences}, "the key lengths"), capacity, "key length");
  if (!op.ok()) return op.Invalid();

  op.UseHeadroom();
  const PagedCache cache(op, keys, values, options);
  if (options.query_lengths) {
    op.RequireAtMost(1, tokens, "with query_lengths there must be at least one query");
    const Tensor given =
        RequireIntegers(op, *options.query_lengths, {sequences}, "the query lengths");
    const Tensor counts = CountUpTo(op, given, tokens, "query length");
    // Lengths that are too many in all are an error. This is how the result depends on its check.
    const Tensor total = Sum(Cast(counts, DType::kI64));
    const Tensor fits = Equal(CountUpTo(op, total, tokens, "the sum of the query lengths"), total,
                              {.compute_dtype = DType::kI64});
    return op.Finish(cache.AttendRagged(q, cache.Checked(table, lengths, counts),
                                        Where(fits, counts, 0), lengths));
  }
  const std::optional<int64_t> known = sequences.known();
  const Dim each = known && *known > 0 ? tokens / *known : 1;
  op.RequireEqual(each * sequences, tokens, tokens, " queries do not divide among ", sequences,
                  " sequences; give query_lengths");
  const Operand count = SizeOperand(op, each, DType::kI32);
  return op.Finish(cache.Attend(Reshape(q, {sequences, each, q.shape()[1], q.shape()[2]}),
                                cache.Checked(table, lengths, count), lengths - count, lengths));
}

}  // namespace fusegraph

#include "fusegraph/planner/rewrite/operands/expert_blocks.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>

#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/rewrite/editor.h"

namespace fusegraph::planner {
namespace {

using enum ir::ScalarOp;

// Sorting takes about seven small kernels, each of which waits for the last.
constexpr double kSortingSeconds = 10e-6;

constexpr uint64_t kLeastBlockRows = 8;
constexpr uint64_t kMostBlockRows = 128;

}  // namespace

ExpertBlocks::ExpertBlocks(Editor& editor, NodeId chosen, int64_t experts, int64_t bytes,
                           const Target& target)
    : editor_(editor) {
  const int64_t count = editor[chosen].dims[0];
  // If each chose at random.
  const double distinct = ir::Real(experts) * (1 - std::pow(1 - 1 / ir::Real(experts), count));
  const double rereading = (ir::Real(count) - distinct) * ir::Real(bytes) / target.bytes_per_second;
  if (rereading < kSortingSeconds) {
    operand_ = editor.Concat({chosen, editor.Add(ir::Literal{count}, DType::kI32, {1})}, 0);
    return;
  }
  // Most experts then need one block.
  const uint64_t roomy = std::bit_ceil<uint64_t>(ir::CeilDiv(3 * count, 2 * experts));
  rows_ = static_cast<int64_t>(std::clamp(roomy, kLeastBlockRows, kMostBlockRows));
  Sort(chosen, experts);
}

// A counting sort.
void ExpertBlocks::Sort(NodeId chosen, int64_t experts) {
  const int64_t count = editor_[chosen].dims[0];
  const int64_t blocks = (count + std::min(experts, count) * (rows_ - 1)) / rows_;
  const auto with = [&](ir::ScalarOp op, NodeId x, int64_t literal) {
    return editor_.Map(op, {x, editor_.Fill(x, literal)});
  };
  const auto iota = [&](int axis, const Dims& dims) {
    return editor_.Add(ir::Iota{axis}, DType::kI32, dims);
  };
  const auto running_sums = [&](NodeId x, int axis) {
    return editor_.Add(ir::Scan{axis}, DType::kI32, editor_[x].dims, {x});
  };

  const Dims pairs = {experts, count};
  const NodeId hits = editor_.Map(kEqual, {editor_.Spread(chosen, pairs, {1}), iota(0, pairs)});
  const NodeId ranks = running_sums(editor_.Cast(hits, DType::kI32), 1);
  const NodeId totals = editor_.Reshape(editor_.Slice(ranks, 1, count - 1, 1), {experts});
  const NodeId own_blocks = with(kDiv, with(kAdd, totals, rows_ - 1), rows_);
  const NodeId ends = running_sums(own_blocks, 0);
  const NodeId before = with(kSub, with(kMul, editor_.Map(kSub, {ends, own_blocks}), rows_), 1);
  places_ = editor_.Add(ir::Gather{{ir::Gather::kIndexed, 0}}, DType::kI32, {count},
                        {editor_.Map(kAdd, {ranks, editor_.Spread(before, pairs, {0})}), chosen});
  const NodeId sources =
      editor_.Add(ir::Scatter{}, DType::kI32, {1, blocks * rows_, 1},
                  {editor_.Reshape(*places_, {1, count}), iota(1, {1, count, 1})});
  sources_ = editor_.Reshape(sources, {blocks * rows_});

  const Dims owners = {blocks, experts};
  const NodeId is_past =
      editor_.Map(kLessEqual, {editor_.Spread(ends, owners, {1}), iota(0, owners)});
  const NodeId owner = editor_.Reduce(kAdd, editor_.Cast(is_past, DType::kI32), {1});
  operand_ = editor_.Concat({with(kMin, editor_.Reshape(owner, {blocks}), experts - 1),
                             editor_.Slice(ends, 0, experts - 1, 1)},
                            0);
}

NodeId ExpertBlocks::Permuted(NodeId matrix, std::optional<NodeId> indices) const {
  if (!indices) return matrix;
  const Dims dims = {editor_[*indices].dims[0], editor_[matrix].dims[1]};
  return editor_.Add(ir::Gather{{ir::Gather::kIndexed, 1}}, editor_[matrix].dtype, dims,
                     {matrix, editor_.Spread(*indices, dims, {0})});
}

}  // namespace fusegraph::planner

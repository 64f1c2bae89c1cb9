#include "fusegraph/planner/schedule/split_reduction.h"

#include <numeric>
#include <utility>

#include "absl/algorithm/container.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/row_passes.h"
#include "fusegraph/planner/program/traffic.h"
#include "fusegraph/planner/schedule/loop_order.h"

namespace fusegraph::planner {
namespace {

using ir::ScalarOp;
using Kind = Instruction::Kind;

// A length near the even share that keeps chunks aligned and, if it can, divides the row.
int64_t ChunkLength(const LoopNest& nest, int64_t chunks) {
  constexpr int64_t kAlignment = 64;
  constexpr int kTries = 64;
  const int64_t columns = nest.columns() / InterleavedColumns(nest);
  const int64_t share = ir::CeilDiv(columns, chunks);
  int64_t unit = nest.traversal == Traversal::kRow && columns == nest.columns() ? kAlignment : 8;
  const int64_t inner = columns / nest.extents[nest.num_parallel];
  if (std::lcm(unit, inner) <= share) unit = std::lcm(unit, inner);
  const int64_t least = ir::RoundUp(share, unit);
  for (int64_t length = least; length < least + kTries * unit && 2 * length < 3 * least;
       length += unit) {
    if (columns % length == 0) return length;
  }
  return least;
}

// Copies a nest instruction by instruction while others are slipped in between.
class Rewriter {
 public:
  explicit Rewriter(const LoopNest& from) : from_(from), to_(from) { to_.instructions.clear(); }

  // `replace` gets each instruction with its uses renumbered, and adds what takes its place.
  LoopNest Run(absl::FunctionRef<ValueId(Instruction)> replace) {
    for (Instruction instruction : from_.instructions) {
      for (ValueId& operand : instruction.operands) operand = renamed_[operand];
      Rename(instruction.index);
      Rename(instruction.address);
      renamed_.push_back(replace(std::move(instruction)));
    }
    for (Store& store : to_.stores) {
      Rename(store.address);
      store.value = renamed_[store.value];
    }
    return std::move(to_);
  }

  ValueId Add(Instruction instruction) {
    to_.instructions.push_back(std::move(instruction));
    return static_cast<ValueId>(to_.instructions.size() - 1);
  }

 private:
  void Rename(IndexExpr& expr) const { expr = expr.RenameValues(renamed_); }

  void Rename(Address& address) const {
    Rename(address.offset);
    for (IndexExpr& guard : address.guards) Rename(guard);
  }

  const LoopNest& from_;
  LoopNest to_;
  std::vector<ValueId> renamed_;
};

class Splitter {
 public:
  Splitter(const LoopNest& nest, int64_t chunks, std::vector<BufferInfo>& buffers)
      : nest_(nest),
        buffers_(buffers),
        run_(InterleavedColumns(nest)),
        length_(ChunkLength(nest, chunks)),
        chunks_(ir::CeilDiv(nest.columns() / run_, length_)),
        chunk_(IndexExpr::Variable(nest.num_parallel, chunks_)),
        in_run_(IndexExpr::Variable(nest.num_parallel + 1, run_)) {
    for (int i = 0; i < nest.num_parallel; ++i) {
      row_variables_.push_back(IndexExpr::Variable(i, nest.extents[i]));
      row_extents_.push_back(nest.extents[i]);
    }
  }

  std::vector<LoopNest> SplitReductions() {
    std::vector<BufferId> partials;
    LoopNest first = ReduceChunks(partials);

    // The rest of the work is per row, so it can stay as it is over the shorter rows.
    LoopNest rest = nest_;
    std::erase_if(rest.stores, [](const Store& store) { return !store.per_row; });
    Rewriter rewriter(rest);
    auto partial = partials.begin();
    LoopNest second = rewriter.Run([&](Instruction instruction) {
      if (instruction.kind == Kind::kReduce) {
        instruction.operands = {rewriter.Add(LoadPartial(*partial++, chunk_))};
      }
      return rewriter.Add(std::move(instruction));
    });
    second.extents = OverChunks().extents;
    return {std::move(first), std::move(second)};
  }

  // Sums each chunk, scans those sums, and then scans each chunk on top of what precedes it.
  std::vector<LoopNest> SplitScan() {
    std::vector<BufferId> sums;
    LoopNest first = ReduceChunks(sums);
    std::erase_if(first.stores, [](const Store& store) { return !store.per_row; });

    const DType dtype = buffers_[sums[0]].dtype;
    const BufferId prefixes = NewPartials(dtype);
    LoopNest second = OverChunks();
    second.instructions = {LoadPartial(sums[0], chunk_), {Kind::kScan, dtype, ScalarOp::kAdd, {0}}};
    second.stores = {{PartialAt(prefixes, chunk_), 1}};

    const LoopNest chunked = Chunked();
    Rewriter rewriter(chunked);
    LoopNest third = rewriter.Run([&](Instruction instruction) {
      const bool scans = instruction.kind == Kind::kScan;
      const ValueId value = rewriter.Add(std::move(instruction));
      if (!scans) return value;
      const ValueId before = rewriter.Add(LoadPartial(prefixes, chunk_ - 1));
      return rewriter.Add({Kind::kCompute, dtype, ScalarOp::kAdd, {before, value}});
    });
    return {std::move(first), std::move(second), std::move(third)};
  }

 private:
  IndexExpr Column() const {
    return (chunk_ * length_ + IndexExpr::Variable(nest_.num_parallel + 2, length_)) * run_ +
           in_run_;
  }

  // An empty nest whose rows are the original ones and whose columns are their partial results.
  LoopNest OverChunks() const {
    LoopNest nest{.extents = row_extents_, .num_parallel = nest_.num_parallel};
    nest.extents.insert(nest.extents.end(), {chunks_, run_});
    return nest;
  }

  // The original with a row for each partial result, touching no memory past a row's end.
  LoopNest Chunked() const {
    const Coordinates along =
        Delinearize(Column(), absl::MakeSpan(nest_.extents).subspan(nest_.num_parallel));
    Coordinates old = row_variables_;
    old.insert(old.end(), along.begin(), along.end());
    Dims extents = OverChunks().extents;
    extents.push_back(length_);
    LoopNest chunked = nest_;
    chunked.Substitute(old, extents, nest_.num_parallel + 2);

    const IndexExpr in_row = Within(Column(), nest_.columns());
    if (in_row == 1) return chunked;
    const std::vector<VariableSet> dependences = Dependences(nest_);
    for (size_t value = 0; value < dependences.size(); ++value) {
      Instruction& load = chunked.instructions[value];
      if (load.kind == Kind::kLoad && (dependences[value] & nest_.reduced_variables()) != 0) {
        load.address.guards.push_back(in_row);
      }
    }
    for (Store& store : chunked.stores) store.address.guards.push_back(in_row);
    return chunked;
  }

  // Keeps the stores to columns, and stores each reduction or scan's total for each chunk.
  LoopNest ReduceChunks(std::vector<BufferId>& partials) {
    LoopNest chunked = Chunked();
    std::erase_if(chunked.stores, [](const Store& store) { return store.per_row; });
    const IndexExpr in_row = Within(Column(), nest_.columns());
    std::vector<Store> totals;
    Rewriter rewriter(chunked);
    LoopNest result = rewriter.Run([&](Instruction fold) {
      if (fold.kind != Kind::kReduce && fold.kind != Kind::kScan) return rewriter.Add(fold);
      fold.kind = Kind::kReduce;
      if (in_row != 1) {
        const ValueId inside =
            rewriter.Add({.kind = Kind::kIndex, .dtype = DType::kBool, .index = in_row});
        const ValueId identity = rewriter.Add({.kind = Kind::kLiteral,
                                               .dtype = fold.dtype,
                                               .literal = ir::IdentityOf(fold.op, fold.dtype)});
        fold.operands = {rewriter.Add(
            {Kind::kCompute, fold.dtype, ScalarOp::kSelect, {inside, fold.operands[0], identity}})};
      }
      partials.push_back(NewPartials(fold.dtype));
      totals.push_back({PartialAt(partials.back(), chunk_), rewriter.Add(fold), /*per_row=*/true});
      return totals.back().value;
    });
    result.stores.insert(result.stores.end(), totals.begin(), totals.end());
    return result;
  }

  BufferId NewPartials(DType dtype) {
    buffers_.push_back(
        {BufferInfo::Kind::kWorkspace, dtype, nest_.rows() * chunks_ * run_ * SizeOf(dtype)});
    return static_cast<BufferId>(buffers_.size() - 1);
  }

  // Partial results lie as the operand does, so that both nests keep its traversal. But threads
  // share a scan only along memory, and few rows need that.
  Address PartialAt(BufferId buffer, const IndexExpr& chunk) const {
    const IndexExpr row = Linearize(row_variables_, row_extents_);
    const bool by_rows = nest_.traversal == Traversal::kRow ||
                         (nest_.Count(Kind::kScan) > 0 && chunks_ > nest_.rows() / 16);
    Address address{
        buffer, by_rows ? (row * chunks_ + chunk) * run_ + in_run_ : chunk * nest_.rows() + row};
    if (const IndexExpr exists = Within(chunk, chunks_); exists != 1) address.guards = {exists};
    return address;
  }

  Instruction LoadPartial(BufferId buffer, const IndexExpr& chunk) const {
    return {
        .kind = Kind::kLoad, .dtype = buffers_[buffer].dtype, .address = PartialAt(buffer, chunk)};
  }

  const LoopNest& nest_;
  std::vector<BufferInfo>& buffers_;
  const int64_t run_;
  const int64_t length_;  // In runs.
  const int64_t chunks_;
  const IndexExpr chunk_;
  const IndexExpr in_run_;
  Coordinates row_variables_;
  Dims row_extents_;
};

}  // namespace

int64_t InterleavedColumns(const LoopNest& nest) {
  constexpr int64_t kMostRunBytes = 128;
  constexpr int64_t kLeastRuns = 32;
  const int last = nest.num_variables() - 1;
  const int64_t run = nest.extents[last];
  if (nest.traversal != Traversal::kRow || nest.columns() < kLeastRuns * run ||
      nest.Count(Kind::kScan) > 0)
    return 1;
  const std::vector<Traffic> traffic = TrafficOf(nest);
  const Traffic& largest = *std::ranges::max_element(traffic, {}, &Traffic::bytes);
  const IndexExpr& offset = largest.address->offset;
  const bool interleaves =
      offset.StrideOf(last) == 1 && offset.StrideOf(nest.num_parallel - 1) == run;
  return interleaves && run * SizeOf(largest.dtype) <= kMostRunBytes ? run : 1;
}

bool CanSplit(const LoopNest& nest) {
  if (const int64_t scans = nest.Count(Kind::kScan); scans > 0) {
    return scans == 1 && nest.Count(Kind::kReduce) == 0 &&
           absl::c_none_of(nest.stores, [](const Store& store) { return store.per_row; });
  }
  const std::vector<Pass> passes = SplitIntoPasses(nest);
  return passes.size() == 2 && !passes.back().visits_columns();
}

std::vector<LoopNest> Split(const LoopNest& nest, int64_t chunks,
                            std::vector<BufferInfo>& buffers) {
  if (InterleavedColumns(nest) == 1 && ChunkLength(nest, chunks) >= nest.columns()) return {nest};
  Splitter splitter(nest, chunks, buffers);
  std::vector<LoopNest> nests =
      nest.Count(Kind::kScan) > 0 ? splitter.SplitScan() : splitter.SplitReductions();
  for (LoopNest& part : nests) {
    part.RemoveDeadInstructions();
    OrderLoops(part);
  }
  return nests;
}

}  // namespace fusegraph::planner

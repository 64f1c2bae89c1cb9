#include <algorithm>
#include <bit>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/planner/legalize/legalize.h"
#include "fusegraph/planner/rewrite/editor.h"

namespace fusegraph::planner {
namespace {

using absl::StrCat;
using ir::Node;
using ir::OpaqueCall;
using ir::Real;
using ir::SortChunks;

// Up to here each of a GPU's threads looks at all of a row's updates, and none are sorted.
constexpr int64_t kMostUnsortedUpdates = 32;

// The CPU cuts a longer row into chunks for its threads, if few keys are kept.
constexpr int64_t kCpuChunk = 1 << 16;

bool IsEmpty(const Node& node) { return ir::NumElements(node.dims) == 0; }
double Log2(int64_t n) { return std::bit_width(static_cast<uint64_t>(n)); }

class SortWriter {
 public:
  SortWriter(Editor& editor, bool on_gpu) : editor_(editor), on_gpu_(on_gpu) {}

  // Sorts chunks, and sorts again what they keep while that is little. Then it merges them.
  NodeId Sort(NodeId keys, int64_t count) {
    const int64_t rows = editor_[keys].dims[0];
    const int64_t longest = on_gpu_ ? SortChunks::kLongestOnGpu : kCpuChunk;
    const bool shrinks = 2 * count <= longest;
    std::vector<NodeId> runs = {keys};
    for (;;) {
      const int64_t length = editor_[runs[0]].dims[1];
      const auto whole = on_gpu_ ? static_cast<int64_t>(std::bit_ceil<uint64_t>(length)) : length;
      runs = SortEachChunk(runs, on_gpu_ || shrinks ? std::min(whole, longest) : whole, count);
      const Dims dims = editor_[runs[0]].dims;
      if (dims[1] == 1 || !shrinks) break;
      for (NodeId& run : runs) run = editor_.Reshape(run, {rows, dims[1] * dims[2]});
    }
    while (editor_[runs[0]].dims[1] > 1) runs = MergePairs(runs, count);
    return editor_.Reshape(runs[SortChunks::kPositions], {rows, count});
  }

  NodeId Scatter(const Node& node) {
    std::vector<NodeId> operands(node.operands.begin(), node.operands.end());
    const Dims updates = editor_[operands[1]].dims;
    const bool has_base = operands.size() > 2;
    if (ir::NumElements(updates) == 0) {
      return has_base ? operands[2]
                      : editor_.Add(ir::Literal{Scalar().As(node.dtype)}, node.dtype, node.dims);
    }
    if (on_gpu_ && has_base && updates[1] > kMostUnsortedUpdates) {
      const NodeId order = operands.emplace_back(Sort(operands[0], updates[1]));
      const Node& indices = editor_[operands[0]];
      operands[0] = editor_.Add(ir::Gather{{0, ir::Gather::kIndexed}}, indices.dtype, indices.dims,
                                {operands[0], order});
    }
    const std::optional<ir::ScalarOp> combiner = node.As<ir::Scatter>()->combiner;
    OpaqueCall call{
        .name = std::string(ir::ScatterRows::kName),
        .attributes = std::string(combiner ? NameOf(*combiner) : ""),
        .instructions = 4 * Real(ir::NumElements(updates) + ir::NumElements(node.dims)),
        .summary = StrCat("scatter of ", updates[1], " updates into ", node.dims[1], " places")};
    return Call(std::move(call), operands, {node.dtype}, node.dims)[0];
  }

 private:
  std::vector<NodeId> Call(OpaqueCall call, absl::Span<const NodeId> operands,
                           absl::Span<const DType> dtypes, const Dims& dims) {
    call.operands.assign(operands.size(), OpaqueCall::Layout::kRowMajor);
    call.results.assign(dtypes.size(), {OpaqueCall::Layout::kRowMajor});
    const auto shared = std::make_shared<const OpaqueCall>(std::move(call));
    std::vector<NodeId> results;
    for (const DType dtype : dtypes) {
      results.push_back(
          editor_.Add(ir::Opaque{shared, static_cast<int>(results.size())}, dtype, dims, operands));
    }
    return results;
  }

  std::vector<NodeId> SortEachChunk(absl::Span<const NodeId> operands, int64_t chunk,
                                    int64_t count) {
    const Node& keys = editor_[operands[0]];
    const Dims dims = {keys.dims[0], ir::CeilDiv(keys.dims[1], chunk), std::min(count, chunk)};
    const int64_t candidates = dims[0] * dims[1] * SortChunks::CandidatesOf(chunk, dims[2]);
    const double work = on_gpu_ ? Log2(chunk) * Log2(chunk) : Log2(dims[2]);
    OpaqueCall call{.name = std::string(SortChunks::kName),
                    .attributes = StrCat(chunk),
                    .scratch_bytes = on_gpu_ ? 0 : candidates * 2 * SizeOf(keys.dtype),
                    .instructions = 8 * work * Real(ir::NumElements(keys.dims)),
                    .summary = StrCat("the least ", dims[2], " of each ", chunk, " keys, sorted")};
    return Call(std::move(call), operands, {keys.dtype, DType::kI32}, dims);
  }

  std::vector<NodeId> MergePairs(absl::Span<const NodeId> runs, int64_t count) {
    const Node& keys = editor_[runs[0]];
    OpaqueCall call{.name = std::string(ir::MergeChunks::kName),
                    .instructions = 12 * Log2(keys.dims[2]) * Real(ir::NumElements(keys.dims)),
                    .summary = StrCat("merge of sorted runs of ", keys.dims[2], " keys")};
    return Call(std::move(call), runs, {keys.dtype, DType::kI32},
                {keys.dims[0], ir::CeilDiv(keys.dims[1], 2), std::min(2 * keys.dims[2], count)});
  }

  Editor& editor_;
  const bool on_gpu_;
};

}  // namespace

void LegalizeSorts(Rewritten& graph, const Policy& policy) {
  const auto is_illegal = [](const Node& node) { return node.Is<ir::Sort, ir::Scatter>(); };
  if (std::ranges::none_of(graph.nodes, is_illegal)) return;
  Editor editor(graph);
  SortWriter writer(editor, policy.on_gpu());
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    if (!is_illegal(node)) continue;
    editor.WorkFor(id);
    editor.Replace(id, IsEmpty(node)         ? editor.Fill(id, 0)
                       : node.Is<ir::Sort>() ? writer.Sort(node.operands[0], node.dims[1])
                                             : writer.Scatter(node));
  }
  std::move(editor).Commit(Editor::Repeats::kKeep);
}

}  // namespace fusegraph::planner

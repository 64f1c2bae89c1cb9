#include "fusegraph/backend/cuda/codegen/opaque_emitters.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/backend/cuda/codegen/device_library.h"
#include "fusegraph/backend/cuda/codegen/spelling.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::cuda {
namespace {

constexpr int kThreads = 256;

KernelFrame FrameFor(std::string_view definitions, int64_t blocks, int threads) {
  KernelFrame frame;
  frame.definitions = definitions;
  frame.blocks = blocks;
  frame.threads = threads;
  return frame;
}

// A thread for each state.
KernelFrame EmitXorwow(const planner::OpaqueStep& step, PhaseContext& context, SourceWriter& out) {
  using ir::Xorwow;
  const int64_t count = step.operands[0].dims[0];
  const auto own = [&](const planner::Strided& states) {
    return absl::StrCat(context.PointerTo(states.buffer), " + state * ", states.strides[0], ", ",
                        states.strides[1]);
  };
  out.Line("const i64 state = (i64)blockIdx.x * blockDim.x + threadIdx.x;");
  out.Line("if (state >= ", count, ") return;");
  out.Line("Xorwow generator(", own(step.operands[0]), ");");
  out.Line("const u64 all = *", context.PointerTo(step.scalars[Xorwow::kDraws]), ";");
  out.Line("const i64 draws = all / ", count, " + (state < all % ", count, ");");
  out.Line("#pragma unroll 10");  // Twice round the words, so that none has to move.
  {
    const auto loop = out.Open("for (i64 i = 0; i < draws; ++i)");
    out.Line("const u32 drawn = generator.next();");
    if (const auto& mask = step.results[Xorwow::kMask]) {
      out.Line("store(", context.PointerTo(mask->buffer), " + state + i * ", count, ", drawn >= *",
               context.PointerTo(step.scalars[Xorwow::kThreshold]), ");");
    }
  }
  if (const auto& next = step.results[Xorwow::kNextStates])
    out.Line("generator.save(", own(*next), ");");

  return FrameFor(kRandomSource, ir::CeilDiv(count, kThreads), kThreads);
}

// An operand that is absent, or a result that nothing needs, is a null pointer to `dtype`.
std::string PointerTo(const planner::Strided* tensor, DType dtype, PhaseContext& context) {
  return absl::StrCat("(", MemoryTypeOf(dtype), "*)",
                      tensor != nullptr ? context.PointerTo(tensor->buffer) : "nullptr");
}

std::string Operand(const planner::OpaqueStep& step, size_t i, DType dtype, PhaseContext& context) {
  return PointerTo(i < step.operands.size() ? &step.operands[i] : nullptr, dtype, context);
}

// The sorted keys and their positions.
std::string SortedResults(const planner::OpaqueStep& step, PhaseContext& context) {
  const auto result = [&](int i, DType dtype) {
    return PointerTo(step.results[i] ? &*step.results[i] : nullptr, dtype, context);
  };
  const std::string keys = result(ir::SortChunks::kKeys, step.operands[0].dtype);
  return absl::StrCat(keys, ", ", result(ir::SortChunks::kPositions, DType::kI32));
}

std::string SortOperands(const planner::OpaqueStep& step, PhaseContext& context) {
  const std::string keys = Operand(step, 0, step.operands[0].dtype, context);
  return absl::StrCat(keys, ", ", Operand(step, 1, DType::kI32, context));
}

const Dims& SortedDims(const planner::OpaqueStep& step) {
  return (step.results[0] ? step.results[0] : step.results[1])->dims;
}

KernelFrame EmitSortChunks(const planner::OpaqueStep& step, PhaseContext& context,
                           SourceWriter& out) {
  const Dims& dims = SortedDims(step);
  const int chunk = std::stoi(step.call.attributes);
  const int slots = std::max(chunk, kThreads);
  const std::string operands = SortOperands(step, context);
  out.Line("sort_chunks<", slots / 2, ", ", chunk, ", ", dims[2], ">(", operands, ", ", dims[0],
           ", ", step.operands[0].dims[1], ", ", SortedResults(step, context), ", shared);");
  KernelFrame frame =
      FrameFor(kSortSource, ir::CeilDiv(dims[0] * dims[1], slots / chunk), slots / 2);
  frame.shared_bytes = int64_t{2} * slots * SizeOf(step.operands[0].dtype);
  return frame;
}

KernelFrame EmitMergeChunks(const planner::OpaqueStep& step, PhaseContext& context,
                            SourceWriter& out) {
  const Dims& runs = step.operands[0].dims;
  const Dims& merged = SortedDims(step);
  const std::string operands = SortOperands(step, context);
  out.Line("merge_chunks(", operands, ", ", absl::StrJoin(runs, ", "), ", ", merged[2], ", ",
           SortedResults(step, context), ");");
  return FrameFor(kSortSource, ir::CeilDiv(merged[0] * merged[1] * 2 * runs[2], kThreads),
                  kThreads);
}

KernelFrame EmitScatterRows(const planner::OpaqueStep& step, PhaseContext& context,
                            SourceWriter& out) {
  using ir::ScatterRows;
  const planner::Strided& result = *step.results[0];
  const Dims& updates = step.operands[ScatterRows::kUpdates].dims;
  std::string head =
      absl::StrCat("<", updates[0], ", ", result.dims[1], ", ", updates[1], ", ", updates[2], ">(");
  const bool has_base = step.operands.size() > ScatterRows::kBase;
  for (int i = 0; i <= (has_base ? ScatterRows::kBase : ScatterRows::kUpdates); ++i) {
    absl::StrAppend(&head, context.PointerTo(step.operands[i].buffer), ", ");
  }
  if (!has_base) {
    out.Line("place_rows", head, context.PointerTo(result.buffer), ");");
    return FrameFor(kScatterSource, ir::CeilDiv(ir::NumElements(updates), kThreads), kThreads);
  }
  absl::StrAppend(&head, Operand(step, ScatterRows::kOrder, DType::kI32, context), ", ");
  const std::string& combiner = step.call.attributes;
  out.Line("scatter_rows", head, context.PointerTo(result.buffer), ", [](auto a, auto b) { return ",
           combiner.empty() ? "b" : absl::StrCat("op::", combiner, "(a, b)"), "; });");
  return FrameFor(kScatterSource, ir::CeilDiv(ir::NumElements(result.dims), kThreads), kThreads);
}

KernelFrame EmitSuppress(const planner::OpaqueStep& step, PhaseContext& context,
                         SourceWriter& out) {
  std::vector<std::string> operands;
  operands.reserve(step.operands.size());
  for (const planner::Strided& operand : step.operands)
    operands.push_back(context.PointerTo(operand.buffer));
  const Dims& dims = step.operands[ir::Suppress::kOrder].dims;
  out.Line("suppress(", operands[0], ", ", operands[1], ", ", operands[2], ", *", operands[3], ", ",
           dims[1], ", ", dims[2], ", ", step.results[0]->dims[2] - 1, ", ",
           context.PointerTo(step.results[0]->buffer), ");");
  return FrameFor(kSuppressSource, dims[0] * dims[1], 32 * 32);
}

constexpr std::pair<std::string_view, OpaqueEmitter> kOpaqueEmitters[] = {
    {ir::Xorwow::kName, EmitXorwow},           {ir::SortChunks::kName, EmitSortChunks},
    {ir::MergeChunks::kName, EmitMergeChunks}, {ir::ScatterRows::kName, EmitScatterRows},
    {ir::Suppress::kName, EmitSuppress},
};

}  // namespace

OpaqueEmitter FindOpaqueEmitter(std::string_view name) {
  for (const auto& [known, emitter] : kOpaqueEmitters) {
    if (known == name) return emitter;
  }
  return nullptr;
}

}  // namespace fusegraph::cuda

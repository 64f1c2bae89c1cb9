#include "fusegraph/backend/cuda/codegen/codegen.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/backend/cuda/codegen/attention_emitter.h"
#include "fusegraph/backend/cuda/codegen/device_library.h"
#include "fusegraph/backend/cuda/codegen/gemm_emitter.h"
#include "fusegraph/backend/cuda/codegen/halo_emitter.h"
#include "fusegraph/backend/cuda/codegen/kernel_frame.h"
#include "fusegraph/backend/cuda/codegen/opaque_emitters.h"
#include "fusegraph/backend/cuda/codegen/persistent_attention_emitter.h"
#include "fusegraph/backend/cuda/codegen/persistent_gemm_emitter.h"
#include "fusegraph/backend/cuda/codegen/phase_emitter.h"
#include "fusegraph/backend/cuda/codegen/register_tile_emitter.h"
#include "fusegraph/backend/cuda/codegen/spelling.h"
#include "fusegraph/backend/cuda/codegen/streaming_gemm_emitter.h"
#include "fusegraph/backend/cuda/codegen/user_source.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/inspect/plan_text.h"
#include "fusegraph/planner/program/traffic.h"
#include "fusegraph/planner/schedule/gpu_schedule.h"

namespace fusegraph::cuda {
namespace {

using absl::StrCat;
using planner::BufferId;
using planner::BufferInfo;

// A grid's first axis holds up to 2^31 - 1. This leaves room to round up to whole clusters.
constexpr int64_t kBlocksInARow = (int64_t{1} << 31) - (1 << 10);

// For profilers: "fg_Add_Gelu".
std::string KernelName(const planner::Program& program, const planner::Step& step) {
  constexpr size_t kMostOps = 6;
  std::vector<std::string> types;
  for (const ir::OpId op : step.ops) {
    std::string type = program.ops[op].type;
    std::erase_if(type, [](char c) { return !absl::ascii_isalnum(c); });
    if (types.size() < kMostOps && !absl::c_linear_search(types, type)) types.push_back(type);
  }
  return StrCat("fg_",
                step.advances_generator() ? "advance_random_step" : absl::StrJoin(types, "_"));
}

class KernelEmitter final : public PhaseContext {
 public:
  KernelEmitter(const planner::Program& program, const planner::Step& step, bool assume_aligned)
      : program_(program),
        step_(step),
        assume_aligned_(assume_aligned),
        kernel_{{.name = KernelName(program, step)}} {}

  KernelSource Emit() && {
    std::visit([&](const auto& work) { EmitBody(work); }, step_.work);
    std::vector<std::string> parameters;
    parameters.reserve(kernel_.parameters.size());
    for (const KernelSource::Parameter& parameter : kernel_.parameters) {
      parameters.push_back(Declaration(parameter.buffer));
    }
    kernel_.tensor_maps = std::move(frame_.tensor_maps);
    for (size_t i = 0; i < kernel_.tensor_maps.size(); ++i) {
      parameters.push_back(StrCat("const __grid_constant__ TensorMap map", i));
    }
    kernel_.blocks =
        ir::RoundUp(ir::CeilDiv(frame_.blocks, kernel_.rows_of_blocks), frame_.cluster);
    if (step_.crop && kernel_.rows_of_blocks == 1) {
      const planner::StepCrop& crop = kernel_.crop.emplace(*step_.crop);
      for (int level = 0; level < crop.levels(); ++level) {
        kernel_.cropped_blocks.push_back(
            frame_.count_blocks(crop.Of(frame_.extent, crop.SizeAt(level))));
      }
    }
    kernel_.threads = frame_.threads;
    kernel_.shared_bytes = frame_.shared_bytes;
    kernel_.source = StrCat(
        kTypesSource, kMemorySource, kMathSource, UserDefinitions(step_), frame_.definitions,
        "\nextern \"C\" __global__ void __launch_bounds__(", frame_.threads,
        frame_.resident_blocks > 0 ? StrCat(", ", frame_.resident_blocks) : "", ")",
        frame_.cluster > 1 ? StrCat(" __cluster_dims__(", frame_.cluster, ")") : "", "\n",
        kernel_.name, "(", absl::StrJoin(parameters, ", "),
        ") {\n  extern __shared__ __align__(1024) u8 shared[];\n", std::move(out_).Take(), "}\n");
    return std::move(kernel_);
  }

  std::string PointerTo(BufferId buffer) override {
    if (IsTile(buffer)) return StrCat("tile", BufferOfTile(0) - buffer);
    return IsScalar(buffer) ? StrCat("(&", ParameterFor(buffer), ")") : ParameterFor(buffer);
  }

  int ChooseWidth(BufferId buffer, int most) override {
    if (IsTile(buffer) || program_.buffers[buffer].kind != BufferInfo::Kind::kArgument) return most;
    if (!assume_aligned_) return 1;
    int& alignment = kernel_.parameters[PositionOf(buffer)].alignment;
    alignment = std::max(alignment, most * SizeOf(program_.buffers[buffer].dtype));
    return most;
  }

  bool IsFixed(BufferId id) const override {
    const BufferInfo& buffer = program_.buffers[id];
    return buffer.kind == BufferInfo::Kind::kConstant ||
           (buffer.kind == BufferInfo::Kind::kArgument &&
            program_.arguments[buffer.index].access == Access::kRead);
  }

  int64_t ElementsOf(BufferId id) const override {
    const BufferInfo& buffer = program_.buffers[id];
    const bool is_argument = buffer.kind == BufferInfo::Kind::kArgument;
    const int64_t below = is_argument ? program_.arguments[buffer.index].origin_bytes() : 0;
    return (buffer.size_bytes - below) / SizeOf(buffer.dtype);
  }

  bool is_cropped() const override { return step_.crop.has_value(); }

  std::string SpellCropped(int64_t extent) override {
    if (!step_.crop) return StrCat(extent, "ll");
    return StrCat(ParameterFor(step_.crop->size), " * ", step_.crop->Of(extent, 1));
  }

 private:
  bool IsScalar(BufferId id) const {
    return program_.buffers[id].kind == BufferInfo::Kind::kScalar;
  }

  std::string ParameterFor(BufferId buffer) { return StrCat("p", PositionOf(buffer)); }

  size_t PositionOf(BufferId buffer) {
    const auto [found, is_new] = positions_.emplace(buffer, kernel_.parameters.size());
    if (is_new) kernel_.parameters.push_back({.buffer = buffer, .by_value = IsScalar(buffer)});
    return found->second;
  }

  // `__restrict__` permits loads through the non-coherent cache, which may move above the wait for
  // earlier kernels. So it is only for what no step of the launch writes.
  std::string Declaration(BufferId id) {
    if (IsScalar(id)) return StrCat("const i64 ", ParameterFor(id));
    return StrCat(absl::c_binary_search(step_.writes, id) ? "" : "const ",
                  MemoryTypeOf(program_.buffers[id].dtype), IsFixed(id) ? "* __restrict__ " : "* ",
                  PointerTo(id));
  }

  // Both sources must take their parameters in one order, whichever each uses first.
  void AddParameters(const planner::LoopNest& nest) {
    for (const planner::Traffic& access : TrafficOf(nest)) {
      if (!IsTile(access.address->buffer)) PositionOf(access.address->buffer);
    }
  }

  void EmitBody(const planner::LibraryCall&) {}
  void EmitBody(const planner::Control&) {}

  void EmitBody(const planner::FlashAttention& attention) {
    frame_ = attention.tiles.persistent
                 ? EmitPersistentAttention(attention, program_.target, *this, out_)
                 : EmitAttention(attention, *this, out_);
  }

  void EmitBody(const planner::GemmKernel& gemm) {
    AddParameters(gemm.epilogue);
    if (gemm.prologue) AddParameters(*gemm.prologue);
    const auto emit = gemm.tiles.halo           ? EmitHalo
                      : gemm.tiles.streams()    ? EmitStreamingGemm
                      : gemm.tiles.persistent() ? EmitPersistentGemm
                                                : EmitGemm;
    frame_ = emit(gemm, program_.target, *this, out_);
  }

  // While earlier kernels still run, the memory is free to bring this one's weights.
  void PrefetchConstants(const planner::Kernel& kernel) {
    std::vector<BufferId> fetched;
    int64_t room = program_.target.cache_bytes / 4;
    for (const planner::Kernel::Part& part : kernel.parts) {
      for (const planner::Traffic& access : TrafficOf(part.nest)) {
        const BufferId id = access.address->buffer;
        const BufferInfo& buffer = program_.buffers[id];
        const bool mostly_read =
            !access.address->offset.has_values() && 2 * access.bytes >= buffer.size_bytes;
        if (buffer.kind != BufferInfo::Kind::kConstant || !mostly_read ||
            buffer.size_bytes > room || absl::c_linear_search(fetched, id)) {
          continue;
        }
        fetched.push_back(id);
        room -= buffer.size_bytes;
        out_.Line("prefetch_together(", PointerTo(id), ", ", buffer.size_bytes, ");");
      }
    }
  }

  void NumberBlocks(const planner::Kernel& kernel) {
    int64_t blocks = 0;
    for (const auto& [nest, shape] : kernel.parts) blocks += CountBlocks(nest, shape);
    if (kernel.backwards) block_index_ = StrCat("(", blocks - 1, " - blockIdx.x)");
    if (blocks <= kBlocksInARow) return;
    kernel_.rows_of_blocks = ir::CeilDiv(blocks, kBlocksInARow);
    block_index_ = "in_grid";
    out_.Line("const i64 in_grid = (i64)blockIdx.y * gridDim.x + blockIdx.x;");
    out_.Line("if (in_grid >= ", blocks, ") return;");
  }

  void EmitBody(const planner::Kernel& kernel) {
    for (const planner::Kernel::Part& part : kernel.parts) AddParameters(part.nest);
    out_.Line("release_successors();");
    if (!step_.after.empty()) PrefetchConstants(kernel);
    out_.Line("await_predecessors();");
    NumberBlocks(kernel);
    bool draws = false;
    bool folds = false;
    for (const planner::Kernel::Part& part : kernel.parts) {
      const int64_t first_block = frame_.blocks;
      frame_.blocks += CountBlocks(part.nest, part.shape);
      frame_.threads = part.shape.threads();
      frame_.cluster = part.shape.cluster;

      draws |= part.nest.Count(planner::Instruction::Kind::kPhilox) > 0;
      folds |= part.nest.reduces() && part.shape.register_tile.empty();
      out_.Line("// ", DescribePart(part, program_.target));
      if (&part == &kernel.parts.back()) {
        EmitPart(part, first_block);
      } else {
        const auto scope = out_.Open("if (", block_index_, " < ", frame_.blocks, ")");
        EmitPart(part, first_block);
        out_.Line("return;");
      }
    }
    if (step_.crop) {
      frame_.extent = kernel.parts[0].nest.extents[0];
      frame_.count_blocks = [&part = kernel.parts[0]](int64_t extent) {
        planner::LoopNest domain{.extents = part.nest.extents,
                                 .num_parallel = part.nest.num_parallel,
                                 .traversal = part.nest.traversal};
        domain.extents[0] = extent;
        return CountBlocks(domain, part.shape);
      };
    }
    frame_.definitions = StrCat(draws ? kRandomSource : "", folds ? kCollectivesSource : "");
  }

  void EmitPart(const planner::Kernel::Part& part, int64_t first_block) {
    if (!part.shape.register_tile.empty()) {
      return EmitRegisterTile(part, StrCat(block_index_, " - ", first_block), *this, out_);
    }
    const BlockProgram block = MapToThreads(part);
    int64_t magnitude = 0;
    for (const Phase& phase : block.phases) magnitude = std::max(magnitude, MagnitudeOf(phase));
    out_.Line("using Index = ", IndexTypeFor(magnitude), ";");
    if (frame_.cluster > 1) {
      out_.Line("const Index block = ", block_index_, " / ", frame_.cluster,
                ", rank = blockIdx.x % ", frame_.cluster, ";");
    } else {
      out_.Line("const Index block = ", block_index_,
                first_block > 0 ? StrCat(" - ", first_block) : "", ";");
    }
    int64_t tile_bytes = 0;
    for (size_t i = 0; i < block.tiles.size(); ++i) {
      const auto [dtype, elements] = block.tiles[i];
      out_.Line("auto* const ", PointerTo(BufferOfTile(i)), " = (", MemoryTypeOf(dtype),
                "*)(shared + ", tile_bytes, ");");
      tile_bytes += ir::RoundUp(elements * SizeOf(dtype), 16);
    }
    if (part.nest.reduces()) out_.Line("u8* const scratch = shared + ", tile_bytes, ";");
    for (const Phase& phase : block.phases) {
      if (&phase != &block.phases.front()) out_.Line("__syncthreads();");
      const auto scope = block.phases.size() > 1 ? out_.Open() : SourceWriter::Block();
      frame_.shared_bytes =
          std::max(frame_.shared_bytes, tile_bytes + EmitPhase(phase, *this, out_));
    }
  }

  void EmitBody(const planner::OpaqueStep& step) {
    out_.Line("release_successors();");
    out_.Line("await_predecessors();");
    if (const OpaqueEmitter emit = FindOpaqueEmitter(step.call.name))
      frame_ = emit(step, *this, out_);
  }

  const planner::Program& program_;
  const planner::Step& step_;
  const bool assume_aligned_;
  KernelSource kernel_;
  KernelFrame frame_;
  SourceWriter out_{1};
  std::string block_index_ = "blockIdx.x";
  absl::flat_hash_map<BufferId, size_t> positions_;
};

}  // namespace

KernelSource GenerateKernel(const planner::Program& program, const planner::Step& step) {
  if (std::optional<KernelSource> kernel = UserKernel(step)) return *std::move(kernel);
  KernelSource kernel = KernelEmitter(program, step, /*assume_aligned=*/true).Emit();
  if (absl::c_any_of(kernel.parameters,
                     [](const auto& parameter) { return parameter.alignment > 1; })) {
    kernel.unaligned_source = KernelEmitter(program, step, /*assume_aligned=*/false).Emit().source;
  }
  return kernel;
}

}  // namespace fusegraph::cuda

#include "fusegraph/backend/cuda/codegen/persistent_attention_emitter.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cuda/codegen/attention_problem.h"
#include "fusegraph/backend/cuda/codegen/device_library.h"
#include "fusegraph/backend/cuda/codegen/score_mod_emitter.h"
#include "fusegraph/backend/cuda/codegen/spelling.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/schedule/persistent_tiles.h"

namespace fusegraph::cuda {
namespace {

using absl::StrCat;
using planner::Strided;

class PersistentAttentionEmitter {
 public:
  PersistentAttentionEmitter(const planner::FlashAttention& attention, const Target& target,
                             PhaseContext& context)
      : call_(attention.call),
        tiles_(attention.tiles),
        sizes_(planner::SizesOf(call_)),
        stages_(planner::StagesOf(sizes_, tiles_, target)),
        target_(target),
        context_(context),
        problem_(call_, context) {}

  KernelFrame Emit(SourceWriter& out) && {
    out.Line("if (threadIdx.x == 0) map0.prefetch(), map1.prefetch(), map2.prefetch();");
    EmitScoreMod(call_, context_, out);
    out.Line("using Kernel = PersistentAttention<Problem, decltype(score_mod)>;");
    out.Line("const Kernel::Operands operands = {");
    out.Line("    ", Mapped("Queries", call_.queries, tiles_.queries), ",");
    out.Line("    ", Mapped("Keys", call_.keys, tiles_.keys), ",");
    out.Line("    ", Mapped("Values", call_.values, tiles_.keys), ",");
    if (stages_.mask > 0) {
      problem_.DefineType("MaskElement", MemoryTypeOf(call_.mask->dtype));
      out.Line("    ", Mapped("Mask", *call_.mask, tiles_.queries), ",");
    } else {
      out.Line("    {", problem_.Mask(2), "},");
    }
    out.Line("    ", problem_.Input("Spans", call_.spans), ",");
    out.Line("    ", problem_.Input("Length", call_.length), ",");
    out.Line("    ", problem_.Input("Offset", call_.offset), ",");
    out.Line("    ", problem_.Output("Out", call_.out, 8), "};");
    out.Line("Kernel(shared, operands, score_mod, ", context_.SpellCropped(sizes_.batch),
             ").run();");

    DefineProblem();
    return {.definitions = StrCat(kCopiesSource, kMmaSource, kWgmmaSource, kPipelineSource,
                                  kTmaSource, kSoftmaxSource, kHeadsSource,
                                  kPersistentAttentionSource, std::move(problem_).Finish()),
            .blocks = planner::CountPersistentBlocks(CountTiles(), 1, target_),
            .extent = sizes_.batch,
            .count_blocks =
                [each = CountTiles() / sizes_.batch, &target = target_](int64_t batch) {
                  return planner::CountPersistentBlocks(batch * each, 1, target);
                },
            .threads = 32 * (tiles_.query_warps + 4),
            .resident_blocks = 1,
            .shared_bytes = stages_.bytes,
            .tensor_maps = std::move(maps_)};
  }

 private:
  // A broadcast axis has one element in the map. Broadcast rows are left to the narrow route.
  std::string Mapped(std::string_view name, const Strided& tensor, int box_rows) {
    backend::TensorMap map{tensor.buffer, tensor.offset, {tensor.dims[3]}, {}, {box_rows}};
    for (const int axis : {2, 1, 0}) {
      const bool repeats = tensor.strides[axis] == 0;
      map.dims.push_back(repeats ? 1 : tensor.dims[axis]);
      map.strides.push_back(repeats ? tensor.dims[3] : tensor.strides[axis]);
    }
    const bool fits = map.dims[1] == tensor.dims[2];
    maps_.push_back(std::move(map));
    return StrCat("{", problem_.Input(name, tensor, fits ? 8 : 1), ", &map", maps_.size() - 1, "}");
  }

  int64_t CountTiles() const {
    return sizes_.batch * sizes_.heads * ir::CeilDiv(sizes_.queries, tiles_.queries);
  }

  std::string_view TileOrder() const {
    const bool lengths_differ =
        call_.attention.causal || (call_.spans && call_.spans->strides[2] != 0);
    if (!lengths_differ) return "TileOrder::kByHead";
    const int64_t bytes =
        2 * sizes_.batch * sizes_.groups * sizes_.keys * (sizes_.depth + sizes_.value_depth);
    // Pairs make an odd number of rounds even.
    const int64_t rounds = ir::CeilDiv(CountTiles(), target_.processors);
    const bool pairs = 4 * bytes > 3 * target_.cache_bytes && (rounds % 2 == 0 || rounds > 12);
    return pairs ? "TileOrder::kPaired" : "TileOrder::kLongestFirst";
  }

  void DefineProblem() {
    problem_.DefineFloat("early_scale", call_.attention.early_scale);
    problem_.DefineFloat("scale", call_.attention.scale / call_.attention.early_scale);
    problem_.Define("kMayScaleLate", problem_.may_scale_late());
    problem_.Define("kKnownOffset", problem_.known_offset());
    problem_.Define("kConsumers", tiles_.queries / 64);
    problem_.Define("kTileKeys", tiles_.keys);
    problem_.Define("kStages", stages_.keys);
    problem_.Define("kQueryStages", stages_.queries);
    problem_.Define("kMaskStages", stages_.mask);
    problem_.Define("kOrder", TileOrder());
    problem_.Define("kSharedBytes", stages_.bytes);
    problem_.DefineWgmma("multiply_keys", tiles_.keys);
    problem_.DefineWgmma("multiply_values", sizes_.value_depth,
                         ProblemWriter::Operands::kRegisters);
  }

  const planner::AttentionCall& call_;
  const planner::AttentionTiles& tiles_;
  const planner::AttentionSizes sizes_;
  const planner::AttentionStages stages_;
  const Target& target_;
  PhaseContext& context_;
  AttentionProblem problem_;
  std::vector<backend::TensorMap> maps_;
};

}  // namespace

KernelFrame EmitPersistentAttention(const planner::FlashAttention& attention, const Target& target,
                                    PhaseContext& context, SourceWriter& out) {
  return PersistentAttentionEmitter(attention, target, context).Emit(out);
}

}  // namespace fusegraph::cuda

#include "fusegraph/backend/cuda/codegen/attention_emitter.h"

#include <cmath>
#include <numbers>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cuda/codegen/attention_problem.h"
#include "fusegraph/backend/cuda/codegen/device_library.h"
#include "fusegraph/backend/cuda/codegen/score_mod_emitter.h"
#include "fusegraph/planner/schedule/f32_attention_tiles.h"
#include "fusegraph/planner/schedule/tensor_core_tiles.h"

namespace fusegraph::cuda {
namespace {

using absl::StrCat;
using planner::Strided;

class AttentionEmitter {
 public:
  AttentionEmitter(const planner::FlashAttention& attention, PhaseContext& context)
      : call_(attention.call),
        tiles_(attention.tiles),
        sizes_(planner::SizesOf(call_)),
        is_f32_(planner::IsF32(attention)),
        context_(context),
        problem_(call_, context) {}

  KernelFrame Emit(SourceWriter& out) && {
    const int vector = planner::kVectorBytes / SizeOf(call_.queries.dtype);
    EmitScoreMod(call_, context_, out);
    out.Line(is_f32_ ? "Attention32" : "Attention", "<Problem> attention(shared,");
    out.Line("    ", problem_.Input("Queries", call_.queries, vector), ",");
    const int cached = planner::kVectorBytes / SizeOf(call_.keys.dtype);
    out.Line("    ", problem_.Input("Keys", call_.keys, cached), ",");
    out.Line("    ", problem_.Input("Values", call_.values, cached), ",");
    out.Line("    ", problem_.Input("Table", call_.table), ",");
    out.Line("    ", problem_.Mask(is_f32_ ? 1 : 8), ",");
    out.Line("    ", problem_.Output("Out", call_.out, 4), ");");
    for (const bool waited : {false, true}) {
      if (waited) out.Line("await_predecessors();");
      DefineBound("length", call_.length, sizes_.keys, waited, out);
      DefineBound("offset", call_.offset, problem_.known_offset(), waited, out);
      if (call_.spans && waited != context_.IsFixed(call_.spans->buffer)) {
        out.Line("attention.read_spans(Problem::Spans", problem_.Input("Spans", call_.spans), ");");
      }
    }
    out.Line("attention.run(length, offset, score_mod);");

    DefineScalesAndTiles();
    return {.definitions =
                StrCat(kCopiesSource, kSoftmaxSource, kHeadsSource,
                       is_f32_ ? std::string(kAttention32Source)
                               : StrCat(kMmaSource, kInboxSource, kPairsSource, kAttentionSource),
                       std::move(problem_).Finish()),
            .blocks = CountBlocks(sizes_, tiles_),
            .extent = sizes_.batch,
            .count_blocks = [each = CountBlocks(sizes_, tiles_) /
                                    sizes_.batch](int64_t batch) { return batch * each; },
            .threads = 32 * tiles_.query_warps * tiles_.key_warps,
            .cluster = tiles_.split,
            .shared_bytes = shared_bytes()};
  }

 private:
  int64_t shared_bytes() const {
    return is_f32_ ? F32SharedBytes(sizes_, tiles_) : SharedBytes(sizes_, tiles_);
  }

  // On whichever side of the wait for earlier kernels it can first be known.
  void DefineBound(std::string_view name, const std::optional<Strided>& tensor, int64_t known,
                   bool waited, SourceWriter& out) {
    if (waited != (tensor && !context_.IsFixed(tensor->buffer))) return;
    out.Line("const i32 ", name, " = ",
             tensor ? StrCat("load(", context_.PointerTo(tensor->buffer), " + ", tensor->offset,
                             " + attention.batch() * ", tensor->strides[0], "ll)")
                    : StrCat(known),
             ";");
  }

  void DefineScalesAndTiles() {
    const ir::Attention& attention = call_.attention;
    const bool mask_has_numbers =
        call_.mask && (call_.mask->dtype != DType::kBool || std::isfinite(attention.masked_score));
    const bool scales_late = problem_.may_scale_late() && !mask_has_numbers;
    problem_.DefineFloat("scale", scales_late ? 1 : attention.scale);
    problem_.DefineFloat("exponent_scale",
                         std::numbers::log2e * (scales_late ? attention.scale : 1));
    if (is_f32_) problem_.Define("kRowLanes", planner::F32RowLanes(sizes_));
    problem_.Define("kTileRows", tiles_.queries);
    problem_.Define("kTileKeys", tiles_.keys);
    problem_.Define("kRowWarps", tiles_.query_warps);
    problem_.Define("kKeyWarps", tiles_.key_warps);
    problem_.Define("kStages", tiles_.stages);
    problem_.Define("kSplit", tiles_.split);
    problem_.Define("kSharedBytes", shared_bytes());
  }

  const planner::AttentionCall& call_;
  const planner::AttentionTiles& tiles_;
  const planner::AttentionSizes sizes_;
  const bool is_f32_;
  PhaseContext& context_;
  AttentionProblem problem_;
};

}  // namespace

KernelFrame EmitAttention(const planner::FlashAttention& attention, PhaseContext& context,
                          SourceWriter& out) {
  return AttentionEmitter(attention, context).Emit(out);
}

}  // namespace fusegraph::cuda

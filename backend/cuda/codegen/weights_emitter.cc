#include "fusegraph/backend/cuda/codegen/weights_emitter.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "fusegraph/backend/cuda/codegen/gemm_parts.h"
#include "fusegraph/backend/cuda/codegen/spelling.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/planner/program/gpu_shape.h"

namespace fusegraph::cuda {

using absl::StrCat;
using planner::Address;
using planner::IndexExpr;
using planner::Strided;

WeightsEmitter::WeightsEmitter(const planner::GemmKernel& gemm, const IndexExpr& column,
                               const IndexExpr& k, PhaseContext& context)
    : gemm_(gemm),
      linear_(gemm.decoding ? gemm.decoding->linear : ir::Linear()),
      context_(context) {
  const auto add = [&](Address address, int64_t columns, DType dtype, int64_t expert_pitch) {
    address.guards = {Within(column, columns), Within(k, gemm.depth)};
    std::erase(address.guards, IndexExpr(1));
    parts_.push_back({std::move(address), dtype, expert_pitch});
  };
  add({gemm.b.buffer, gemm.b.offset.Substitute({column, k / (linear_.nibbles ? 2 : 1), 0})},
      gemm.columns, gemm.decoding ? gemm.decoding->codes : gemm.dtype,
      gemm.b.offset.StrideOf(2).value_or(0));
  if (!gemm.decoding) return;
  for (const std::optional<Strided>& tensor : {gemm.decoding->scales, gemm.decoding->zero_points}) {
    if (!tensor) continue;
    add({tensor->buffer,
         planner::Dot({0, column, k / linear_.group}, tensor->strides) + tensor->offset},
        tensor->dims[1], tensor->dtype, tensor->strides[0]);
  }
}

int64_t WeightsEmitter::magnitude() const {
  int64_t most = 0;
  for (const Part& part : parts_) most = std::max(most, MagnitudeOf(part.address));
  return most;
}

bool WeightsEmitter::are_fixed() const {
  return linear_.expert_rows == 0 && absl::c_all_of(parts_, [&](const Part& part) {
           return context_.IsFixed(part.address.buffer);
         });
}

std::string WeightsEmitter::Spell(size_t part) const {
  if (part >= parts_.size()) return "Source{}";
  return SpellSource(
      parts_[part].address, context_,
      linear_.expert_rows > 0 ? StrCat(" + expert * ", parts_[part].expert_pitch, "ll") : "");
}

void WeightsEmitter::Emit(std::string_view parameters, SourceWriter& out) const {
  out.Line("const auto b = weights_of(");
  for (const size_t part : {0, 1, 2})
    out.Line("    [&](", parameters, ") { return ", Spell(part), "; }", part < 2 ? "," : ");");
}

bool WeightsEmitter::IsAligned(const Part& part) const {
  return context_.ChooseWidth(part.address.buffer, planner::kVectorBytes / SizeOf(part.dtype)) > 1;
}

void WeightsEmitter::Define(ProblemWriter& problem) const {
  problem.DefineType("Code", MemoryTypeOf(parts_[0].dtype));
  const DType unscaled = ir::IsHalf(gemm_.dtype) ? gemm_.dtype : DType::kF32;
  problem.DefineType("Scale", MemoryTypeOf(parts_.size() > 1 ? parts_[1].dtype : unscaled));
  problem.Define("kNibbles", linear_.nibbles);
  problem.Define("kFlip", linear_.flip);
  problem.Define("kHasScales", linear_.group > 0);
  problem.Define("kGroup", std::max<int64_t>(linear_.group, 1));
  problem.Define("kHasZeroPoints", linear_.has_zero_points);
  problem.Define("kZeroPoint", linear_.zero_point);
  const auto route = [&](absl::Span<const Part> parts) {
    const bool aligned = absl::c_all_of(parts, [&](const Part& part) { return IsAligned(part); });
    return aligned ? "Route::kDirect" : "Route::kNarrow";
  };
  problem.Define("kRouteOfB", route(absl::MakeSpan(parts_).first(1)));
  problem.Define("kRouteOfScales", route(absl::MakeSpan(parts_).subspan(1)));
}

std::string SpellExpertOf(const planner::Decoding& decoding, std::string_view row,
                          PhaseContext& context) {
  return StrCat("load(", context.PointerTo(decoding.experts->buffer), " + ",
                decoding.experts->offset, " + (", row, ") / ", decoding.linear.expert_rows, ")");
}

std::string SpellRowsInUse(const planner::Decoding& decoding, PhaseContext& context) {
  const Strided& experts = *decoding.experts;
  return StrCat("load(", context.PointerTo(experts.buffer), " + ",
                experts.offset + experts.dims[0] - 1, ") * ", decoding.linear.expert_rows, "ll");
}

}  // namespace fusegraph::cuda

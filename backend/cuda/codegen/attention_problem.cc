#include "fusegraph/backend/cuda/codegen/attention_problem.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/backend/cuda/codegen/spelling.h"
#include "fusegraph/planner/schedule/tensor_core_tiles.h"

namespace fusegraph::cuda {

using absl::StrCat;
using planner::Strided;

AttentionProblem::AttentionProblem(const planner::AttentionCall& call, PhaseContext& context)
    : ProblemWriter(call.queries.dtype), call_(call), context_(context) {
  constexpr std::string_view kZeroRows[] = {"kNone", "kFullyMasked", "kAll"};
  const planner::AttentionSizes sizes = planner::SizesOf(call);
  Define("kGroups", sizes.groups);
  Define("kHeadsPerGroup", sizes.heads / sizes.groups);
  Define("kQueries", sizes.queries);
  Define("kKeys", sizes.keys);
  Define("kDepth", sizes.depth);
  Define("kValueDepth", sizes.value_depth);
  DefineFloat("softcap", call.attention.softcap);
  DefineFloat("masked_score", call.attention.masked_score);
  Define("kWindow", call.attention.window);
  Define("kPageSize", call.keys.dims[2]);
  DefineType("Cached", MemoryTypeOf(call.keys.dtype));
  Define("kCausal", call.attention.causal);
  Define("kZeroRows", StrCat("ZeroRows::", kZeroRows[static_cast<int>(call.attention.zero_rows)]));
}

std::string AttentionProblem::Input(std::string_view name, const std::optional<Strided>& tensor,
                                    int width) {
  if (tensor) return DefineTensor(name, "const ", *tensor, width);
  DefineType(name, "Absent");
  return "{}";
}

std::string AttentionProblem::Output(std::string_view name, const Strided& tensor, int width) {
  return DefineTensor(name, "", tensor, width);
}

std::string AttentionProblem::Mask(int width) {
  if (!call_.mask || call_.mask->strides[3] != 1) return Input("Mask", call_.mask);
  const Strided& mask = *call_.mask;
  int64_t aligned = std::min(width, planner::kVectorBytes / SizeOf(mask.dtype));
  for (const int64_t n :
       {mask.dims[3], mask.offset, mask.strides[0], mask.strides[1], mask.strides[2]}) {
    aligned = std::gcd(aligned, n);
  }
  return Input("Mask", mask, static_cast<int>(aligned));
}

bool AttentionProblem::may_scale_late() const {
  const ir::Attention& attention = call_.attention;
  return attention.score_mod.empty() && attention.softcap == 0 && attention.scale > 1e-10 &&
         attention.scale < 1e10;
}

int64_t AttentionProblem::known_offset() const {
  return std::clamp(call_.known_offset, -call_.queries.dims[2],
                    call_.slots() + call_.attention.window);
}

std::string AttentionProblem::DefineTensor(std::string_view name, std::string_view qualifier,
                                           const Strided& tensor, int width) {
  Dims strides = tensor.strides;
  strides.resize(4);
  DefineType(name, StrCat("Tensor<", qualifier, MemoryTypeOf(tensor.dtype), ", ",
                          width > 1 ? context_.ChooseWidth(tensor.buffer, width) : 1, ", ",
                          absl::StrJoin(strides, ", "), ">"));
  return StrCat("{", context_.PointerTo(tensor.buffer), " + ", tensor.offset, "}");
}

}  // namespace fusegraph::cuda

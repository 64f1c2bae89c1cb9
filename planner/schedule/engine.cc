#include "fusegraph/planner/schedule/engine.h"

#include <algorithm>
#include <optional>

#include "absl/algorithm/container.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/score_mod.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/schedule/f32_attention_tiles.h"
#include "fusegraph/planner/schedule/register_tiles.h"
#include "fusegraph/planner/schedule/tensor_core_tiles.h"

namespace fusegraph::planner {
namespace {

using ir::Node;

constexpr int kVector = GemmKernel::kVector;

// For one pixel of one group. A thread's code must hold those of several pixels.
constexpr int64_t kMostGroupProducts = 1024;

// Such a matmul uses each element of one operand just once, or sums nothing. It is bound by memory,
// where an ordinary kernel is as fast as any and fuses with its neighbours.
bool IsBoundByMemory(const MatrixSizes& sizes, const Policy& policy) {
  return sizes.depth == 1 || (policy.on_gpu() && (sizes.rows == 1 || sizes.columns == 1));
}

// Those of the back end's refusals that the node alone foretells.
bool CudnnRefuses(const ir::Attention& attention, DType dtype) {
  return attention.has_length || attention.softcap != 0 || !(attention.scale > 0) ||
         attention.zero_rows != ir::Attention::ZeroRows::kFullyMasked ||
         (attention.has_mask && dtype != DType::kF16);
}

// A GPU library's call is recorded for one size, so a launch cannot crop it.
std::vector<Engine> Ranked(const Engine& ours, bool has_library, bool library_is_faster,
                           const Policy& policy) {
  if (!has_library) return {ours};
  return library_is_faster && !policy.crops ? std::vector<Engine>{Library(), ours}
                                            : std::vector<Engine>{ours, Library()};
}

std::vector<Engine> LibraryAlone(bool has_library) {
  return has_library ? std::vector<Engine>{Library()} : std::vector<Engine>{};
}

std::vector<Engine> ForAttention(const Node& node, const Node& queries, const Node& keys,
                                 bool has_library, const Policy& policy) {
  if (node.dtype != queries.dtype) return {};
  const ir::Attention& attention = *node.As<ir::Attention>();
  if (!ir::IsSmall(attention.score_mod)) return {};
  has_library &= attention.score_mod.empty() && attention.early_scale == 1;
  if (!policy.on_gpu()) return LibraryAlone(has_library);
  const AttentionSizes sizes{node.dims[0], node.dims[1], keys.dims[1], node.dims[2],
                             keys.dims[2], keys.dims[3], node.dims[3]};
  if (node.dtype == DType::kF32 && policy.Allows(PlanFeature::kTensorCores)) {
    const auto tiles = ChooseF32AttentionTiles(
        attention, sizes, policy.Allows(PlanFeature::kLibraries), policy.target);
    return tiles ? std::vector<Engine>{*tiles} : std::vector<Engine>{};
  }
  if (!ir::IsHalf(node.dtype) || sizes.depth % kVector != 0 || sizes.value_depth % kVector != 0) {
    return {};
  }
  const std::optional<AttentionTiles> tiles =
      policy.Allows(PlanFeature::kTensorCores)
          ? ChooseAttentionTiles(attention, sizes, policy.target)
          : std::nullopt;
  if (!tiles) return LibraryAlone(has_library);
  return Ranked(*tiles, has_library && !CudnnRefuses(attention, node.dtype),
                CudnnIsFaster(attention, sizes, *tiles, policy.target), policy);
}

bool SuitsTensorCores(const Node& node, const Node& input, const Policy& policy) {
  if (!policy.on_gpu() || !policy.Allows(PlanFeature::kTensorCores) || !ir::IsHalf(input.dtype)) {
    return false;
  }
  if (const auto* conv = node.As<ir::Conv>()) {
    return policy.Allows(PlanFeature::kChannelsLast) &&
           input.dims[1] / conv->groups % kVector == 0 &&
           (conv->groups == 1 || node.dims[1] / conv->groups % kVector == 0);
  }
  const auto batch = absl::MakeSpan(node.dims).first(node.dims.size() - 2);
  return ir::NumElements(batch) == 1 && input.dims.back() % kVector == 0;
}

// Such groups leave a library's tensor cores all but idle, and their windows fit in registers.
bool IsStencil(const Node& node, const Node& filters, const MatrixSizes& sizes,
               const Policy& policy) {
  const auto* conv = node.As<ir::Conv>();
  if (conv == nullptr || conv->groups == 1) return false;
  const int64_t outputs = sizes.columns / conv->groups;
  return policy.on_gpu() && policy.Allows(PlanFeature::kStencils) && sizes.depth <= kMostWindow &&
         filters.dims[1] * outputs <= kVector * kVector &&
         sizes.depth * outputs <= kMostGroupProducts;
}

}  // namespace

bool IsPointwise(const Node& conv, const Dims& input, const Dims& filters) {
  const ir::Conv& steps = *conv.As<ir::Conv>();
  for (size_t i = 0; i < steps.strides.size(); ++i) {
    const bool stays = steps.padding[i] == 0 && (steps.strides[i] == 1 || input[2 + i] == 1);
    if (filters[2 + i] != 1 || conv.dims[2 + i] != input[2 + i] || !stays) return false;
  }
  return true;
}

std::optional<Im2col> AsIm2col(const Node& conv, const Dims& input, const Dims& filters) {
  const ir::Conv& steps = *conv.As<ir::Conv>();
  Im2col windows{input[0], input[1]};
  for (size_t i = steps.strides.size(); i-- > 0;) {
    windows.axes.push_back({input[2 + i], conv.dims[2 + i], filters[2 + i], steps.strides[i],
                            steps.dilations[i], steps.padding[i]});
  }
  // The limits of cuTensorMapEncodeIm2col: the axes share 16 bits for each corner and for the tap.
  const int64_t half = int64_t{1} << (16 / windows.axes.size() - 1);
  const auto fits = [&](const Im2col::Axis& axis) {
    return axis.stride <= 8 && axis.size < 1 << 30 && axis.padding <= half &&
           axis.overhang() >= -half && axis.overhang() < half &&
           (axis.taps - 1) * axis.dilation < 2 * half;
  };
  // A slice lies within one tap.
  const bool has_one_tap = ir::NumElements(filters) == filters[0] * filters[1];
  const bool suits = steps.groups == 1 && (has_one_tap || input[1] % GemmTiles::kSlice == 0) &&
                     ir::NumElements(input) < int64_t{1} << 38 &&
                     absl::c_all_of(windows.axes, fits);
  return suits ? std::optional(windows) : std::nullopt;
}

MatrixSizes MatrixSizesOf(const Node& contraction, const Dims& weights) {
  if (contraction.Is<ir::Matmul>())
    return {contraction.dims.end()[-2], weights.back(), weights.end()[-2]};
  return {ir::NumElements(contraction.dims) / weights[0], weights[0],
          ir::NumElements(weights) / weights[0]};
}

std::vector<Engine> RankEngines(const Node& contraction, const Node& first, const Node& second,
                                const Policy& policy) {
  const auto size = [](const Node& node) { return ir::Real(ir::NumElements(node.dims)); };
  if (!IsFloat(contraction.dtype) || size(contraction) * size(first) * size(second) == 0) return {};
  const bool has_library = policy.Allows(PlanFeature::kLibraries) &&
                           !policy.refusals.contractions.contains(ContractionId::Of(contraction));
  if (contraction.Is<ir::Attention>()) {
    return ForAttention(contraction, first, second, has_library, policy);
  }

  const bool is_matmul = contraction.Is<ir::Matmul>();
  const MatrixSizes matrix = MatrixSizesOf(contraction, second.dims);
  if (is_matmul && policy.Allows(PlanFeature::kFewRows) && IsBoundByMemory(matrix, policy))
    return {};
  if (IsStencil(contraction, second, matrix, policy)) return {};
  if (!SuitsTensorCores(contraction, first, policy)) return LibraryAlone(has_library);

  const int64_t groups = is_matmul ? 1 : contraction.As<ir::Conv>()->groups;
  const double windows = ir::Real(matrix.rows) * ir::Real(matrix.depth * groups);
  const double elements = std::min(size(first), windows) + size(second) + size(contraction);
  const bool suits_tma = is_matmul ||
                         (groups == 1 && IsPointwise(contraction, first.dims, second.dims)) ||
                         AsIm2col(contraction, first.dims, second.dims);
  const GemmSizes sizes{matrix.rows, matrix.columns, matrix.depth, 2 * elements, groups, suits_tma};
  const std::optional<GemmTiles> tiles = ChooseGemmTiles(sizes, policy.target);
  if (!tiles) return LibraryAlone(has_library);
  // With 8 channels cuDNN runs at a fifth of its usual rate.
  const bool is_narrow = !is_matmul && first.dims[1] == kVector;
  const Rival rival = is_matmul ? Rival::kCublas : Rival::kCudnn;
  return Ranked(*tiles, has_library,
                !is_narrow && RivalIsFaster(rival, sizes, *tiles, policy.target), policy);
}

}  // namespace fusegraph::planner

#include "fusegraph/planner/schedule/engine.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/score_mod.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/strides.h"
#include "fusegraph/planner/schedule/f32_attention_tiles.h"
#include "fusegraph/planner/schedule/halo_tiles.h"
#include "fusegraph/planner/schedule/persistent_tiles.h"
#include "fusegraph/planner/schedule/register_tiles.h"
#include "fusegraph/planner/schedule/streaming_tiles.h"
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
  return attention.has_length || attention.window > 0 || attention.softcap != 0 ||
         !(attention.scale > 0) || attention.zero_rows != ir::Attention::ZeroRows::kFullyMasked ||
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
  AttentionSizes sizes{
      node.dims[0], node.dims[1], keys.dims[1], node.dims[2], attention.slots(keys.dims),
      keys.dims[3], node.dims[3]};
  sizes.is_paged = attention.pages > 0;
  sizes.is_float8 = ir::IsFloat8(keys.dtype);
  sizes.window = attention.window;
  has_library &= !sizes.is_paged && !sizes.is_float8 && sizes.window == 0;
  if (node.dtype == DType::kF32 && policy.Allows(PlanFeature::kTensorCores) && !sizes.is_float8) {
    const bool may_spell_out =
        policy.Allows(PlanFeature::kLibraries) && !sizes.is_paged && sizes.window == 0;
    const auto tiles = ChooseF32AttentionTiles(attention, sizes, may_spell_out, policy.target);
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
  if (!policy.on_gpu() || !policy.Allows(PlanFeature::kStencils) || sizes.depth > kMostWindow) {
    return false;
  }
  const int64_t pairs = filters.dims[1] * outputs;
  // In f32 wider groups have no tensor cores to go to, and pay if neighbours share their windows.
  if (filters.dtype == DType::kF32 && !conv->allow_tf32 && std::ranges::max(conv->strides) == 1 &&
      filters.dims[1] == 2 * kVector && outputs == 2 * kVector) {
    return true;
  }
  return pairs <= kVector * kVector && sizes.depth * outputs <= kMostGroupProducts;
}

// Engines, and the time of the first.
struct Choice {
  std::vector<Engine> engines;
  double seconds = std::numeric_limits<double>::infinity();
};

double Size(const Node& node) { return ir::Real(ir::NumElements(node.dims)); }

// Layouts are yet to be chosen, and most images will be channels-last.
Im2col LikelyWindows(const Node& conv, const Node& input, const Node& filters) {
  return AsIm2col(conv, input.dims, DenseStrides(input.dims, 1), filters.dims);
}

// Fitted to register tiles on an H200. They count for less than they take, since they also fuse
// with their neighbours.
Choice AsStencil(const Node& conv, const Node& input, const MatrixSizes& matrix,
                 const Target& target) {
  const double depth = ir::Real(matrix.depth);
  const double memory = 2 * (Size(input) + Size(conv)) / target.bytes_per_second;
  const double issue = (Size(conv) * depth + 17 * Size(input)) * 6.5e-12 / target.processors;
  return {{}, 0.85 * (1.5e-6 + std::max({memory, issue, depth * 55e-9}))};
}

Choice AsGemm(const Node& node, const Node& first, const Node& second, bool has_library,
              const Policy& policy) {
  if (!SuitsTensorCores(node, first, policy)) return {LibraryAlone(has_library)};
  const auto* conv = node.As<ir::Conv>();
  const MatrixSizes matrix = MatrixSizesOf(node, second.dims);
  const int64_t groups = conv != nullptr ? conv->groups : 1;
  const double windows = ir::Real(matrix.rows) * ir::Real(matrix.depth * groups);
  const double elements = std::min(Size(first), windows) + Size(second) + Size(node);
  const bool suits_tma = conv == nullptr ||
                         (groups == 1 && IsPointwise(node, first.dims, second.dims)) ||
                         SuitsTma(LikelyWindows(node, first, second), groups);
  GemmSizes sizes{matrix.rows, matrix.columns, matrix.depth, 2 * elements, groups, suits_tma};
  sizes.is_matmul = conv == nullptr;
  const std::optional<GemmTiles> tiles = ChooseGemmTiles(sizes, policy.target);
  if (!tiles) return {LibraryAlone(has_library)};
  if (tiles->streams()) return {Ranked(*tiles, has_library, /*library_is_faster=*/false, policy)};

  // With 8 channels cuDNN runs at a fifth of its usual rate.
  const bool is_narrow = conv != nullptr && first.dims[1] == kVector;
  const double ours = EstimateSeconds(sizes, *tiles, policy.target);
  const double rival =
      EstimateSeconds(sizes, conv != nullptr ? Rival::kCudnn : Rival::kCublas, policy.target);
  std::vector<Engine> engines = Ranked(*tiles, has_library, !is_narrow && rival < ours, policy);
  const double seconds = PrefersGemmKernel(engines) ? ours : rival;
  return {std::move(engines), seconds};
}

std::vector<Engine> ForLinear(const Node& node, const Node& rows, const Node& codes,
                              const Policy& policy) {
  // Tensor cores keep about 14 bits of a sum of 8-bit floats. As f16 they are summed in f32.
  if (ir::IsFloat8(rows.dtype) && !node.As<ir::Linear>()->fast_accumulation) return {};
  if (!policy.on_gpu()) return LibraryAlone(SizeOf(rows.dtype) > 1);
  const auto [height, columns, depth] = MatrixSizesOf(node, codes.dims);
  GemmSizes sizes{height, columns, depth};
  sizes.suits_tma = sizes.is_matmul = true;
  sizes.dtype = rows.dtype;
  sizes.coding = {*node.As<ir::Linear>(), codes.dtype, DType::kF32, codes.dims[0]};
  sizes.bytes = ir::Real(rows.size_bytes() + node.size_bytes()) + WeightBytes(sizes);
  const std::optional<GemmTiles> tiles = ChooseGemmTiles(sizes, policy.target);
  return tiles ? std::vector<Engine>{*tiles} : std::vector<Engine>{};
}

// These take any layout and any epilogue, so no other engine stands by.
std::optional<Choice> InHaloTiles(const Node& node, const Node& input, const Node& filters,
                                  const Policy& policy) {
  const auto* conv = node.As<ir::Conv>();
  if (conv == nullptr || !policy.on_gpu() || !ir::IsHalf(input.dtype) ||
      !policy.Allows(PlanFeature::kTensorCores) || !policy.Allows(PlanFeature::kChannelsLast) ||
      ir::NumElements(filters.dims) == filters.dims[0] * filters.dims[1]) {
    return std::nullopt;
  }
  const HaloSizes sizes{LikelyWindows(node, input, filters), conv->groups, node.dims[1],
                        2 * (Size(input) + Size(filters) + Size(node))};
  const std::vector<GemmTiles> ranked = RankHaloTiles(sizes, policy.target);
  if (ranked.empty()) return std::nullopt;
  return Choice{{ranked.front()}, HaloSeconds(sizes, ranked.front(), policy.target)};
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

Im2col AsIm2col(const Node& conv, const Dims& input, const Dims& strides, const Dims& filters) {
  const ir::Conv& steps = *conv.As<ir::Conv>();
  Im2col windows{input[0], input[1], {}, 0, strides[0], strides[1]};
  for (size_t i = steps.strides.size(); i-- > 0;) {
    windows.axes.push_back({input[2 + i], conv.dims[2 + i], filters[2 + i], steps.strides[i],
                            steps.dilations[i], steps.padding[i], strides[2 + i]});
  }
  return windows;
}

MatrixSizes MatrixSizesOf(const Node& contraction, const Dims& weights) {
  if (const auto* linear = contraction.As<ir::Linear>())
    return {contraction.dims[0], weights[1], weights[2] * (linear->nibbles ? 2 : 1)};
  if (contraction.Is<ir::Matmul>())
    return {contraction.dims.end()[-2], weights.back(), weights.end()[-2]};
  return {ir::NumElements(contraction.dims) / weights[0], weights[0],
          ir::NumElements(weights) / weights[0]};
}

std::vector<Engine> RankEngines(const Node& contraction, const Node& first, const Node& second,
                                const Policy& policy) {
  if (contraction.Is<ir::Linear>()) return ForLinear(contraction, first, second, policy);
  if (!IsFloat(first.dtype) || ir::IsFloat8(first.dtype) ||
      Size(contraction) * Size(first) * Size(second) == 0)
    return {};
  const bool has_library = policy.Allows(PlanFeature::kLibraries) &&
                           !policy.refusals.contractions.contains(ContractionId::Of(contraction));
  if (contraction.Is<ir::Attention>()) {
    return ForAttention(contraction, first, second, has_library, policy);
  }

  const bool is_matmul = contraction.Is<ir::Matmul>();
  const MatrixSizes matrix = MatrixSizesOf(contraction, second.dims);
  if (is_matmul && policy.Allows(PlanFeature::kFewRows) && IsBoundByMemory(matrix, policy)) {
    const bool streams = SuitsTensorCores(contraction, first, policy) &&
                         IsBetterStreamed(matrix.rows, matrix.columns, matrix.depth);
    if (!streams) return {};
  }
  const bool is_stencil = IsStencil(contraction, second, matrix, policy);
  // In a depthwise convolution seven of eight products on tensor cores would be of zeros.
  if (is_stencil && second.dims[1] == 1) return {};
  const Choice usual = is_stencil ? AsStencil(contraction, first, matrix, policy.target)
                                  : AsGemm(contraction, first, second, has_library, policy);
  const std::optional<Choice> halo = InHaloTiles(contraction, first, second, policy);
  return halo && halo->seconds < usual.seconds ? halo->engines : usual.engines;
}

}  // namespace fusegraph::planner

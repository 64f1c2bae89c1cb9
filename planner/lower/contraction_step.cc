#include "fusegraph/planner/lower/contraction_step.h"

#include <iterator>
#include <utility>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/dataflow/operands.h"
#include "fusegraph/planner/lower/epilogue.h"
#include "fusegraph/planner/lower/lower.h"
#include "fusegraph/planner/lower/prologue.h"
#include "fusegraph/planner/program/strides.h"
#include "fusegraph/planner/schedule/tensor_core_tiles.h"

namespace fusegraph::planner {
namespace {

using ir::Node;

absl::Status Refusal(std::string_view reason) { return absl::FailedPreconditionError(reason); }

class ContractionLowering {
 public:
  ContractionLowering(const Dataflow& flow, NodeId id, const Policy& policy)
      : flow_(flow),
        id_(id),
        node_(flow.nodes[id]),
        engines_(flow.contractions.at(id).engines),
        policy_(policy) {}

  absl::StatusOr<Step::Work> Lower(absl::Span<const NodeId> members,
                                   absl::Span<const NodeId> stored) const {
    const std::vector<NodeId> before = PrologueOf(flow_, id_, members);
    const bool takes_prologue =
        policy_.Allows(PlanFeature::kOperands) && PrefersStreaming(engines_);
    if (before.empty() || !takes_prologue) return LowerFromMemory(members, stored);

    ABSL_ASSIGN_OR_RETURN(LoopNest prologue, LowerPrologue(flow_, id_, before, members, stored));
    std::vector<NodeId> after;
    absl::c_set_difference(members, before, std::back_inserter(after));
    const auto is_computed = [&](NodeId id) { return absl::c_binary_search(before, id); };
    if (absl::c_any_of(absl::MakeSpan(node_.operands).subspan(1), is_computed))
      return Refusal("a matmul reads its weights from memory");
    ABSL_ASSIGN_OR_RETURN(Step::Work work, LowerFromMemory(after, stored));
    auto& gemm = std::get<GemmKernel>(work);
    gemm.prologue = std::move(prologue);
    gemm.a.buffer = GemmKernel::kRows;
    const std::optional<GemmTiles> tiles = ChooseGemmTiles(SizesOf(gemm), policy_.target);
    if (!tiles) return Refusal("the matmul has too many rows for each block to compute them");
    gemm.tiles = *tiles;
    return work;
  }

 private:
  absl::StatusOr<Step::Work> LowerFromMemory(absl::Span<const NodeId> members,
                                             absl::Span<const NodeId> stored) const {
    ABSL_RETURN_IF_ERROR(CheckOperands(members, stored));
    const bool is_bare = OnlyMoves(members);
    if (!is_bare && node_.Is<ir::Attention>()) return Refusal("attention takes no epilogue");
    if (!is_bare && !policy_.Allows(PlanFeature::kEpilogues))
      return Refusal("epilogues are switched off");
    ABSL_ASSIGN_OR_RETURN(LoopNest nest, LowerEpilogue(flow_, id_, members, stored));

    // A slower engine that takes the epilogue may still beat the first with a kernel after it.
    absl::Status refusal;
    for (const Engine& engine : engines_) {
      const auto* tiles = std::get_if<GemmTiles>(&engine);
      if (tiles != nullptr && (refusal.ok() || OperandsSuitGemmKernel()))
        return Tiled(std::move(nest), *tiles);
      if (tiles != nullptr) continue;
      absl::StatusOr<Step::Work> work = WithSimpleEpilogue(engine, nest, is_bare);
      if (work.ok()) return work;
      refusal.Update(work.status());
    }
    return refusal;
  }

  Strided Operand(int index) const { return OperandOf(flow_, id_, index); }

  std::optional<Decoding> DecodingOf() const {
    const auto* linear = node_.As<ir::Linear>();
    if (linear == nullptr) return std::nullopt;
    Decoding decoding{*linear, Operand(1).dtype};
    if (linear->group > 0) decoding.scales = Operand(ir::Linear::kScales);
    if (linear->has_zero_points) decoding.zero_points = Operand(ir::Linear::kZeroPoints);
    if (linear->expert_rows > 0) decoding.experts = Operand(linear->experts_operand());
    return decoding;
  }

  absl::StatusOr<Step::Work> WithSimpleEpilogue(const Engine& engine, const LoopNest& nest,
                                                bool is_bare) const {
    for (const auto* refused : {&policy_.refusals.epilogues, &policy_.refusals.biases}) {
      const auto found = refused->find(ContractionId::Of(node_));
      if (!is_bare && found != refused->end()) {
        return Refusal(absl::StrCat("the library refused the epilogue: ", found->second));
      }
    }
    ABSL_ASSIGN_OR_RETURN(LibraryEpilogue match,
                          MatchEpilogue(nest, node_, Operand(0).dtype, policy_));
    const std::optional<Strided>& residual = match.epilogue.residual;
    const std::optional<Strided>& bias = match.epilogue.bias;
    if ((residual && residual->buffer == match.out.buffer) ||
        (bias && bias->buffer == match.out.buffer)) {
      return Refusal("a library cannot update in place");
    }
    LibraryCall call{.contraction = ContractionId::Of(node_)};
    if (node_.Is<ir::Matmul, ir::Linear>()) {
      ABSL_ASSIGN_OR_RETURN(call.call, AsMatmulCall(std::move(match)));
    } else if (const auto* conv = node_.As<ir::Conv>()) {
      call.call = ConvCall{Operand(0),     Operand(1), match.out,
                           match.epilogue, *conv,      policy_.Allows(PlanFeature::kChannelsLast)};
    } else if (const auto* tiles = std::get_if<AttentionTiles>(&engine)) {
      FlashAttention attention{AsAttentionCall(match.out), *tiles};
      attention.tiles = RefineTiles(attention, policy_.target);
      return attention;
    } else {
      call.call = AsAttentionCall(match.out);
    }
    return call;
  }

  // For operands that were placed for a library.
  bool OperandsSuitGemmKernel() const {
    Strided input = Operand(0);
    const Strided weights = Operand(1);
    constexpr int kVector = GemmKernel::kVector;
    if (input.offset % kVector != 0 || weights.offset % kVector != 0) return false;
    return !node_.Is<ir::Matmul>() || (FitRows(input, kVector) && weights.strides.end()[-2] == 1 &&
                                       weights.strides.back() % kVector == 0);
  }

  absl::Status CheckOperands(absl::Span<const NodeId> members,
                             absl::Span<const NodeId> stored) const {
    for (const NodeId source : node_.operands) {
      if (absl::c_binary_search(members, source)) {
        return Refusal("a matmul, convolution or attention reads its operands from memory");
      }
      const auto overwrites = [&](NodeId id) {
        return flow_.facts[id].storage.buffer == flow_.facts[source].storage.buffer;
      };
      if (absl::c_any_of(stored, overwrites)) {
        return Refusal("an update in place would overwrite what is yet to be read");
      }
    }
    return absl::OkStatus();
  }

  // Whether the other members do no more than put the result somewhere.
  bool OnlyMoves(absl::Span<const NodeId> members) const {
    return absl::c_all_of(ComputedNodes(flow_, members), [&](NodeId id) {
      const Node& node = flow_.nodes[id];
      const bool copies = node.kind == Node::Kind(ir::Map{ir::ScalarOp::kCast}) &&
                          node.dtype == flow_.nodes[node.operands[0]].dtype;
      return id == id_ || copies || node.is_view() || Dataflow::IsFree(node);
    });
  }

  absl::StatusOr<MatmulCall> AsMatmulCall(LibraryEpilogue match) const {
    const auto* matmul = node_.As<ir::Matmul>();
    MatmulCall call{Operand(0),
                    Operand(1),
                    std::move(match.out),
                    std::move(match.epilogue),
                    matmul != nullptr && matmul->allow_tf32,
                    DecodingOf()};
    std::vector<Strided*> batched = {&call.a, &call.out};
    if (matmul != nullptr) batched.push_back(&call.b);
    if (call.epilogue.residual) batched.push_back(&*call.epilogue.residual);
    if (!FitBatches(batched)) return Refusal("the batches would not lie at one stride");
    return call;
  }

  AttentionCall AsAttentionCall(const Strided& out) const {
    const ir::Attention& attention = *node_.As<ir::Attention>();
    AttentionCall call{Operand(0), Operand(1), Operand(2), out};
    call.attention = attention;
    if (attention.has_mask) call.mask = Operand(attention.mask_operand());
    if (attention.has_length) call.length = Operand(attention.length_operand());
    for (int i = 0; i < attention.score_mod.operands; ++i) {
      call.mod_operands.push_back(Operand(attention.mod_operand(i)));
    }
    if (attention.has_spans) call.spans = Operand(attention.spans_operand());
    if (attention.pages > 0) call.table = Operand(attention.table_operand());
    if (!attention.causal) return call;
    const Node& offset = flow_.nodes[node_.operands[attention.offset_operand()]];
    if (const auto* known = offset.As<ir::Literal>()) {
      call.known_offset = known->value.ToInt64();
    } else {
      call.offset = Operand(attention.offset_operand());
    }
    return call;
  }

  GemmKernel Tiled(LoopNest epilogue, const GemmTiles& tiles) const {
    const Strided input = Operand(0);
    const Strided weights = Operand(1);
    SkipRoundings(epilogue, node_, input.dtype, policy_);
    const auto [rows, columns, depth] = MatrixSizesOf(node_, weights.dims);
    const IndexExpr k = IndexExpr::Variable(1, depth);
    const auto* conv = node_.As<ir::Conv>();

    // A row stands for a setting of all axes of the result but the channels.
    const size_t channels = conv != nullptr ? 1 : node_.dims.size() - 1;
    Dims row_dims = node_.dims;
    row_dims[channels] = 1;
    Coordinates at = Delinearize(IndexExpr::Variable(0, rows), row_dims);

    GemmKernel contraction{input.dtype, rows, columns, depth};
    contraction.tiles = tiles;
    if (conv != nullptr) {
      contraction.groups = conv->groups;
      contraction.a = WindowsOf(input, weights.dims, *conv, at, k);
      if (!IsPointwise(node_, input.dims, weights.dims)) {
        contraction.windows = AsIm2col(node_, input.dims, input.strides, weights.dims);
        contraction.windows->offset = input.offset;
      } else {
        contraction.a.offset = IndexExpr::Variable(0, rows) * input.dims[1] + k +
                               IndexExpr::Variable(2, conv->groups) * depth + input.offset;
      }
    } else {
      at[channels] = k;
      contraction.a = {input.buffer, Dot(at, input.strides) + input.offset};
    }
    contraction.decoding = DecodingOf();
    const IndexExpr column = IndexExpr::Variable(0, columns);
    const IndexExpr in_weights =
        contraction.decoding ? Dot({IndexExpr::Variable(2, weights.dims[0]), column,
                                    IndexExpr::Variable(1, weights.dims[2])},
                                   weights.strides)
                             : column * (conv != nullptr ? depth : weights.strides.back()) + k;
    contraction.b = {weights.buffer, in_weights + weights.offset};

    const int64_t width = epilogue.extents[channels];
    at[channels] = IndexExpr::Variable(1, width);
    const IndexExpr first_sum =
        IndexExpr::Variable(0, rows) * columns + at[channels] * (columns / width);
    epilogue.Substitute(at, {rows, width}, 2);
    epilogue.ForEachExpr([](IndexExpr& expr) { expr = expr.Recombined(); });
    for (Instruction& load : epilogue.instructions) {
      IndexExpr& offset = load.address.offset;
      if (load.address.buffer == GemmKernel::kSums) offset = first_sum + offset.constant();
    }
    contraction.epilogue = std::move(epilogue);
    contraction.tiles = RefineTiles(contraction, policy_.target);
    return contraction;
  }

  // The input element under tap and channel `k` of the window that makes the result at `at`.
  static Address WindowsOf(const Strided& input, const Dims& filter_dims, const ir::Conv& conv,
                           Coordinates at, const IndexExpr& k) {
    const int64_t channels = filter_dims[1];
    const Coordinates tap = Delinearize(k / channels, absl::MakeSpan(filter_dims).subspan(2));
    Address address{input.buffer};
    at[1] = IndexExpr::Variable(2, conv.groups) * channels + k % channels;
    for (size_t i = 0; i < tap.size(); ++i) {
      IndexExpr& place = at[2 + i];
      place = place * conv.strides[i] + tap[i] * conv.dilations[i] - conv.padding[i];
      if (IndexExpr guard = Within(place, input.dims[2 + i]); guard != 1) {
        address.guards.push_back(std::move(guard));
      }
    }
    address.offset = Dot(at, input.strides) + input.offset;
    return address;
  }

  const Dataflow& flow_;
  const NodeId id_;
  const Node& node_;
  const std::vector<Engine>& engines_;
  const Policy& policy_;
};

}  // namespace

bool HasContraction(const Dataflow& flow, absl::Span<const NodeId> members) {
  return absl::c_any_of(members, [&](NodeId id) { return flow.nodes[id].is_contraction(); });
}

absl::StatusOr<Step::Work> LowerContraction(const Dataflow& flow, absl::Span<const NodeId> members,
                                            absl::Span<const NodeId> stored, const Policy& policy) {
  const auto is_contraction = [&](NodeId id) { return flow.nodes[id].is_contraction(); };
  if (absl::c_count_if(members, is_contraction) > 1)
    return Refusal("each matmul, convolution or attention is a step of its own");
  return ContractionLowering(flow, *absl::c_find_if(members, is_contraction), policy)
      .Lower(members, stored);
}

}  // namespace fusegraph::planner

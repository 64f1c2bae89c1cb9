#include "fusegraph/planner/program/library_call.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::planner {
namespace {

using absl::StrCat;
using Visitor = absl::FunctionRef<void(Strided&, bool written)>;

void VisitIfPresent(std::optional<Strided>& tensor, Visitor visit) {
  if (tensor) visit(*tensor, false);
}

void VisitContraction(Strided& input, Strided& weights, Epilogue& epilogue, Strided& out,
                      Visitor visit) {
  visit(input, false);
  visit(weights, false);
  VisitIfPresent(epilogue.bias, visit);
  VisitIfPresent(epilogue.residual, visit);
  visit(out, true);
}

std::string Times(absl::Span<const int64_t> dims) { return absl::StrJoin(dims, " x "); }

std::string Describe(const Epilogue& epilogue) {
  static constexpr const char* kActivations[] = {"",        ", relu", ", gelu",  ", tanh gelu",
                                                 ", swish", ", silu", ", relu6", ", hard swish"};
  return StrCat(epilogue.bias ? ", bias" : "", epilogue.residual ? ", residual" : "",
                kActivations[static_cast<int>(epilogue.activation)]);
}

std::string Describe(const MatmulCall& call) {
  const auto dims = absl::MakeSpan(call.out.dims);
  const int64_t batches = ir::NumElements(dims.first(dims.size() - 2));
  return StrCat(batches > 1 ? StrCat(batches, " matmuls ") : "matmul ", Times(dims.last(2)),
                ", depth ", call.a.dims.back(), ", in ", call.a.dtype,
                call.decoding ? Describe(*call.decoding) : "", Describe(call.epilogue));
}

std::string Describe(const ConvCall& call) {
  return StrCat("convolution of ", Times(call.x.dims), " with ", Times(call.filters.dims), " to ",
                Times(call.out.dims), " in ", call.x.dtype,
                call.channels_last ? ", channels last" : "", Describe(call.epilogue));
}

}  // namespace

Strided* LibraryCall::weights() {
  return std::visit(ir::Overloaded{[](MatmulCall& matmul) { return &matmul.b; },
                                   [](ConvCall& conv) { return &conv.filters; },
                                   [](AttentionCall&) -> Strided* { return nullptr; }},
                    call);
}

const Epilogue* LibraryCall::epilogue() const {
  return std::visit(ir::Overloaded{[](const auto& contraction) { return &contraction.epilogue; },
                                   [](const AttentionCall&) -> const Epilogue* { return nullptr; }},
                    call);
}

bool LibraryCall::RoundsBiasToHalf() const {
  const DType result =
      std::visit([](const auto& contraction) { return contraction.out.dtype; }, call);
  return epilogue() != nullptr && epilogue()->bias && ir::IsHalf(result);
}

void ForEachTensor(Decoding& decoding, Visitor visit) {
  for (auto* operand : {&decoding.scales, &decoding.zero_points, &decoding.experts})
    VisitIfPresent(*operand, visit);
}

void ForEachTensor(AttentionCall& call, Visitor visit) {
  for (Strided* operand : {&call.queries, &call.keys, &call.values}) visit(*operand, false);
  for (auto* operand : {&call.mask, &call.length, &call.offset, &call.spans, &call.table}) {
    VisitIfPresent(*operand, visit);
  }
  for (Strided& operand : call.mod_operands) visit(operand, false);
  visit(call.out, true);
}

void ForEachTensor(LibraryCall& call, Visitor visit) {
  std::visit(ir::Overloaded{
                 [&](MatmulCall& c) {
                   VisitContraction(c.a, c.b, c.epilogue, c.out, visit);
                   if (c.decoding) ForEachTensor(*c.decoding, visit);
                 },
                 [&](ConvCall& c) { VisitContraction(c.x, c.filters, c.epilogue, c.out, visit); },
                 [&](AttentionCall& c) { ForEachTensor(c, visit); }},
             call.call);
}

std::string Describe(const Decoding& decoding) {
  const ir::Linear& linear = decoding.linear;
  const int64_t groups = decoding.scales ? decoding.scales->dims[2] : 0;
  return StrCat(
      ", weights in ", linear.nibbles ? "int4" : NameOf(decoding.codes),
      groups > 1    ? StrCat(" scaled by groups of ", linear.group)
      : groups == 1 ? " scaled by row"
                    : "",
      decoding.experts ? StrCat(", an expert for each ", linear.expert_rows, " rows") : "");
}

std::string Describe(const AttentionCall& call) {
  return StrCat(
      call.attention.causal ? "causal attention of " : "attention of ", Times(call.queries.dims),
      " to ", Times(call.keys.dims), " in ", call.queries.dtype,
      call.attention.score_mod.empty() ? "" : ", with a score mod", call.mask ? ", masked" : "",
      call.spans ? ", skipping hidden keys" : "",
      call.table ? StrCat(", through tables of ", call.attention.pages, " pages") : "",
      call.keys.dtype != call.queries.dtype ? StrCat(", cached in ", call.keys.dtype) : "",
      call.attention.window > 0 ? StrCat(", in windows of ", call.attention.window) : "",
      call.length ? ", up to a run-time length" : "");
}

std::string Describe(const LibraryCall& call) {
  return std::visit([](const auto& contraction) { return Describe(contraction); }, call.call);
}

}  // namespace fusegraph::planner

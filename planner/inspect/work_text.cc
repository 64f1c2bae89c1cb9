#include "fusegraph/planner/inspect/work_text.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/row_passes.h"

namespace fusegraph::planner {
namespace {

using absl::StrCat;
using Kind = Instruction::Kind;

std::string ValueName(ValueId id) { return StrCat("%", id); }

class WorkWriter {
 public:
  WorkText Take() && { return std::move(work_); }

  void Write(const Kernel& kernel) {
    for (const Kernel::Part& part : kernel.parts) Write(part.nest);
  }

  void Write(const OpaqueStep& step) {
    for (size_t i = 0; i < step.operands.size(); ++i)
      Operand(StrCat("operand ", i), step.operands[i]);
    for (size_t i = 0; i < step.results.size(); ++i) Operand(StrCat("result ", i), step.results[i]);
    for (size_t i = 0; i < step.scalars.size(); ++i)
      Line("scalar ", i, ": ", Name(step.scalars[i]), " = ", step.call.scalars[i]);
    if (step.scratch) Line("scratch: ", Name(*step.scratch));
  }

  void Write(const Control& control) { Line("condition: ", Name(control.condition)); }

  void Write(const LibraryCall& call) {
    std::visit([&](const auto& contraction) { Write(contraction); }, call.call);
    if (call.scratch) Line("scratch: ", Name(*call.scratch));
  }

  void Write(const FlashAttention& attention) { Write(attention.call); }

  void Write(const GemmKernel& gemm) {
    if (gemm.prologue) Write(*gemm.prologue);
    Line("a(v0, v1) = ", Text(gemm.a));
    Line("b(v0, v1) = ", Text(gemm.b));
    if (gemm.decoding) Write(*gemm.decoding);
    Write(gemm.epilogue);
  }

 private:
  void Write(const Decoding& decoding) {
    Operand("scales", decoding.scales);
    Operand("zero points", decoding.zero_points);
    Operand("experts", decoding.experts);
  }

  void Write(const MatmulCall& call) {
    Operand("a", call.a);
    Operand("b", call.b);
    if (call.decoding) Write(*call.decoding);
    Result(call.epilogue, call.out);
  }

  void Write(const ConvCall& call) {
    Operand("x", call.x);
    Operand("filters", call.filters);
    Result(call.epilogue, call.out);
    Line("strides ", List(call.conv.strides), ", dilations ", List(call.conv.dilations),
         ", padding ", List(call.conv.padding), ", groups ", call.conv.groups);
  }

  void Write(const AttentionCall& call) {
    Operand("queries", call.queries);
    Operand("keys", call.keys);
    Operand("values", call.values);
    Operand("mask", call.mask);
    Operand("length", call.length);
    Operand("offset", call.offset);
    for (const Strided& operand : call.mod_operands) Operand("for the score mod", operand);
    Operand("spans", call.spans);
    Operand("block table", call.table);
    Operand("out", call.out);
    Line("scale ", call.attention.scale);
  }

  void Result(const Epilogue& epilogue, const Strided& out) {
    Operand("bias", epilogue.bias);
    Operand("residual", epilogue.residual);
    Operand("out", out);
  }

  void Operand(std::string_view role, const std::optional<Strided>& tensor) {
    if (!tensor) return;
    Line(role, ": ", Name(tensor->buffer), tensor->offset == 0 ? "" : StrCat(" + ", tensor->offset),
         " as ", ir::Describe(tensor->dtype, tensor->dims), ", strides ", List(tensor->strides));
  }

  void Write(const LoopNest& nest) {
    Open(nest, 0, nest.num_parallel);
    for (const Pass& pass : SplitIntoPasses(nest)) {
      for (const ValueId id : pass.setup) Define(nest, id);
      if (!pass.visits_columns()) continue;
      if (nest.reduces()) Open(nest, nest.num_parallel, nest.num_variables());
      for (const ValueId id : pass.body) Define(nest, id);
      for (const ValueId id : pass.reductions) Define(nest, id);
      for (const int store : pass.stores) Write(nest.stores[store]);
      if (nest.reduces()) --depth_;
    }
    for (const Store& store : nest.stores) {
      if (store.per_row) Write(store);
    }
    --depth_;
  }

  void Write(const Store& store) { Line(Text(store.address), " = ", ValueName(store.value)); }

  void Open(const LoopNest& nest, int first, int end) {
    std::vector<std::string> ranges;
    for (int i = first; i < end; ++i) ranges.push_back(StrCat("v", i, " < ", nest.extents[i]));
    Line(ranges.empty() ? "once" : "for ", absl::StrJoin(ranges, ", "), ":");
    ++depth_;
  }

  void Define(const LoopNest& nest, ValueId id) {
    const Instruction& instruction = nest.instructions[id];
    Line(ValueName(id), ": ", instruction.dtype, " = ", Text(instruction));
  }

  std::string Text(const Instruction& instruction) {
    const std::string_view op = ir::InfoOf(instruction.op).name;
    const std::string operands = absl::StrJoin(
        instruction.operands, ", ", [](std::string* out, ValueId id) { *out += ValueName(id); });
    switch (instruction.kind) {
      case Kind::kLiteral:
        return instruction.literal.ToString();
      case Kind::kIndex:
        return instruction.index.ToString();
      case Kind::kLoad:
        return Text(instruction.address);
      case Kind::kCompute:
        return StrCat(op, "(", operands, ")");
      case Kind::kReduce:
        return StrCat("reduce(", op, ", ", operands, ")");
      case Kind::kScan:
        return StrCat("running_sum(", operands, ")");
      case Kind::kPhilox:
        break;
    }
    return StrCat("philox(", operands, ", stream ", instruction.stream, ", ",
                  instruction.index.ToString(), ")");
  }

  std::string Text(const Address& address) {
    std::string text = StrCat(Name(address.buffer), "[", address.offset.ToString(), "]");
    std::string_view joint = " if ";
    for (const IndexExpr& guard : address.guards) {
      absl::StrAppend(&text, std::exchange(joint, " and "), guard.ToString());
    }
    return text;
  }

  std::string Name(BufferId buffer) {
    if (buffer == GemmKernel::kSums) return "sums";
    if (buffer == GemmKernel::kRows) return "rows";
    std::vector<BufferId>& parameters = work_.parameters;
    const size_t position = std::ranges::find(parameters, buffer) - parameters.begin();
    if (position == parameters.size()) parameters.push_back(buffer);
    return StrCat("p", position);
  }

  static std::string List(const Dims& numbers) {
    return StrCat("[", absl::StrJoin(numbers, ", "), "]");
  }

  template <typename... Parts>
  void Line(const Parts&... parts) {
    absl::StrAppend(&work_.text, std::string(2 * depth_, ' '), parts..., "\n");
  }

  WorkText work_;
  size_t depth_ = 0;
};

}  // namespace

WorkText TextOfWork(const Step::Work& work) {
  WorkWriter writer;
  std::visit([&](const auto& alternative) { writer.Write(alternative); }, work);
  return std::move(writer).Take();
}

}  // namespace fusegraph::planner

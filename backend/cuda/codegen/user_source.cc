#include "fusegraph/backend/cuda/codegen/user_source.h"

#include <map>
#include <string_view>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/user_code.h"

namespace fusegraph::cuda {

std::string UserDefinitions(const planner::Step& step) {
  std::map<std::string_view, const ScalarFunction*> functions;
  const auto note = [&](ir::ScalarOp op) {
    if (const ir::UserFunction* user = ir::UserFunctionOf(op)) functions[user->name] = &user->code;
  };
  const auto note_all = [&](const planner::LoopNest& nest) {
    for (const planner::Instruction& instruction : nest.instructions) note(instruction.op);
  };
  std::visit(ir::Overloaded{[&](const planner::Kernel& kernel) {
                              for (const auto& part : kernel.parts) note_all(part.nest);
                            },
                            [&](const planner::GemmKernel& gemm) { note_all(gemm.epilogue); },
                            [&](const planner::FlashAttention& flash) {
                              for (const auto& modifier : flash.call.attention.score_mod.steps) {
                                if (const auto* map = std::get_if<ir::Map>(&modifier.kind))
                                  note(map->op);
                              }
                            },
                            [](const auto&) {}},
             step.work);

  std::string text;
  for (const auto& [name, function] : functions) {
    absl::StrAppend(&text, "namespace user {\ninline ", function->dtype, " ", name, "(");
    for (int i = 0; i < function->arity; ++i) {
      absl::StrAppend(&text, i == 0 ? "" : ", ", function->dtype, " ", std::string(1, "xyz"[i]));
    }
    absl::StrAppend(&text, ") {\n", function->cuda, "\n}\n}  // namespace user\n");
  }
  return text;
}

std::optional<KernelSource> UserKernel(const planner::Step& step) {
  const auto* opaque = std::get_if<planner::OpaqueStep>(&step.work);
  const CustomKernel* custom = opaque != nullptr ? ir::UserKernelOf(opaque->call.name) : nullptr;
  if (custom == nullptr || !custom->cuda) return std::nullopt;
  CudaLaunch launch = custom->cuda(KernelCallOf(*opaque));
  KernelSource kernel{{.name = opaque->call.name.substr(ir::kUserKernelPrefix.size()),
                       .blocks = launch.blocks,
                       .threads = launch.threads,
                       .shared_bytes = launch.shared_bytes,
                       .is_users = true},
                      std::move(launch.source)};
  for (const auto& operand : opaque->operands) kernel.parameters.push_back({operand.buffer});
  for (const auto& result : opaque->results) kernel.parameters.push_back({result->buffer});
  return kernel;
}

}  // namespace fusegraph::cuda

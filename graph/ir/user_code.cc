#include "fusegraph/graph/ir/user_code.h"

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "fusegraph/base/printable.h"

namespace fusegraph {
namespace {

using ir::ScalarOp;

constexpr size_t kFirstOp = static_cast<size_t>(ScalarOp::kFirstOfUser);
constexpr size_t kMostFunctions = 1 << 15;

struct Registry {
  static Registry& Get() {
    static auto* const registry = new Registry();
    return *registry;
  }

  std::mutex mutex;
  std::deque<ir::UserFunction> functions;
  std::map<std::string_view, const ir::UserFunction*> functions_by_name;
  std::map<std::string, CustomKernel, std::less<>> kernels;
};

absl::Status Refuse(std::string_view name, std::string_view why) {
  return absl::InvalidArgumentError(
      absl::StrCat("cannot register '", base::Printable(name), "': ", why));
}

absl::Status Taken(std::string_view name) {
  return absl::AlreadyExistsError(absl::StrCat("'", name, "' is registered already"));
}

// It is written into CUDA source.
absl::Status CheckName(std::string_view name) {
  const auto suits = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (!name.empty() && !absl::ascii_isdigit(name[0]) && std::ranges::all_of(name, suits)) {
    return absl::OkStatus();
  }
  return Refuse(name, "the name must be an identifier");
}

}  // namespace

absl::Status RegisterFunction(std::string_view name, ScalarFunction function) {
  ABSL_RETURN_IF_ERROR(CheckName(name));
  const DType dtype = function.dtype;
  if (SizeOf(dtype) < 4 || IsUnsigned(dtype)) {
    return Refuse(name, "a function computes in f32, f64, i32 or i64");
  }
  if (function.arity < 1 || function.arity > 3) return Refuse(name, "it must take 1 to 3 operands");
  if (function.host == nullptr || function.cuda.empty()) {
    return Refuse(name, "it needs code for both the host and CUDA");
  }
  Registry& registry = Registry::Get();
  const std::scoped_lock lock(registry.mutex);
  if (registry.functions_by_name.contains(name)) return Taken(name);
  if (registry.functions.size() == kMostFunctions) return Refuse(name, "there are 32768 already");
  const auto op = static_cast<ScalarOp>(kFirstOp + registry.functions.size());
  ir::UserFunction& added =
      registry.functions.emplace_back(ir::UserFunction{std::string(name), std::move(function), op});
  added.info = {added.name, added.code.arity, std::clamp(added.code.cost, 1, 1000),
                [](DType any) { return ir::Widened(any) == any; }};
  registry.functions_by_name[added.name] = &added;
  return absl::OkStatus();
}

absl::Status RegisterKernel(std::string_view name, CustomKernel kernel) {
  ABSL_RETURN_IF_ERROR(CheckName(name));
  if (!kernel.host && !kernel.cuda) return Refuse(name, "it has code for no device");
  Registry& registry = Registry::Get();
  const std::scoped_lock lock(registry.mutex);
  return registry.kernels.emplace(name, std::move(kernel)).second ? absl::OkStatus() : Taken(name);
}

const ir::UserFunction* ir::FindUserFunction(std::string_view name) {
  Registry& registry = Registry::Get();
  const std::scoped_lock lock(registry.mutex);
  const auto found = registry.functions_by_name.find(name);
  return found != registry.functions_by_name.end() ? found->second : nullptr;
}

const ir::UserFunction* ir::UserFunctionOf(ScalarOp op) {
  if (op < ScalarOp::kFirstOfUser) return nullptr;
  Registry& registry = Registry::Get();
  const std::scoped_lock lock(registry.mutex);
  return &registry.functions[static_cast<size_t>(op) - kFirstOp];
}

const CustomKernel* ir::UserKernelOf(std::string_view call_name) {
  if (!absl::ConsumePrefix(&call_name, kUserKernelPrefix)) return nullptr;
  Registry& registry = Registry::Get();
  const std::scoped_lock lock(registry.mutex);
  const auto found = registry.kernels.find(call_name);
  return found != registry.kernels.end() ? &found->second : nullptr;
}

}  // namespace fusegraph

#include "fusegraph/tests/support/runner.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace fusegraph::test {
namespace {

constexpr std::byte kWorkspacePoison{0xff};

}  // namespace

Runner::Runner(Device device, Buffer workspace, Instance instance)
    : device_(std::move(device)),
      workspace_(std::move(workspace)),
      instance_(std::move(instance)) {}

absl::StatusOr<Runner> Runner::Create(const Device& device, const Graph& graph,
                                      const Arrays& inputs, const RunOptions& options) {
  ABSL_ASSIGN_OR_RETURN(Plan plan, MakePlan(graph, device.target(), {.fusion = options.fusion}));
  return Create(device, plan, inputs, options);
}

absl::StatusOr<Runner> Runner::Create(const Device& device, const Plan& plan, const Arrays& inputs,
                                      const RunOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const Executable executable, device.Compile(plan));
  return Create(device, executable, inputs, options);
}

absl::StatusOr<Runner> Runner::Create(const Device& device, const Executable& executable,
                                      const Arrays& inputs, const RunOptions& options) {
  ABSL_ASSIGN_OR_RETURN(Buffer workspace,
                        device.Allocate(executable.plan().workspace_bytes() + GuardBytes()));
  ABSL_ASSIGN_OR_RETURN(Instance instance,
                        executable.Instantiate({.seed = options.random.seed,
                                                .use_cuda_graph = options.use_cuda_graph,
                                                .workspace = workspace}));
  if (options.random.step != 0) {
    ABSL_RETURN_IF_ERROR(instance.set_random_state(options.random));
  }
  Runner runner(device, std::move(workspace), std::move(instance));
  ABSL_RETURN_IF_ERROR(runner.Rebind(inputs, options.misalign));
  return runner;
}

absl::Status Runner::Rebind(const Arrays& inputs, Misalign misalign) {
  // The old memory lives until the new is allocated, so that every address changes.
  std::vector<GuardedTensor> tensors;
  for (const Argument& argument : plan().arguments()) {
    std::optional<Array> contents;
    if (argument.access != Access::kWrite) {
      const auto input = inputs.find(argument.name);
      if (input == inputs.end()) {
        return absl::InvalidArgumentError(absl::StrCat("the test lacks '", argument.name, "'"));
      }
      contents = input->second;
    }
    const bool misaligned = misalign == Misalign::kAll ||
                            (misalign == Misalign::kEveryOther && tensors.size() % 2 == 1);
    ABSL_ASSIGN_OR_RETURN(GuardedTensor tensor,
                          GuardedTensor::Create(device_, argument, contents, misaligned));
    tensors.push_back(std::move(tensor));
  }
  tensors_ = std::move(tensors);
  return absl::OkStatus();
}

absl::StatusOr<Arrays> Runner::Launch() {
  std::vector<std::byte> workspace(workspace_.size_bytes(), kWorkspacePoison);
  ABSL_RETURN_IF_ERROR(device_.Write(workspace, workspace_));

  std::vector<Binding> bindings;
  bindings.reserve(tensors_.size());
  for (const GuardedTensor& tensor : tensors_) {
    bindings.push_back({tensor.argument().name, tensor.memory()});
  }
  ABSL_RETURN_IF_ERROR(instance_.Launch(bindings));
  ABSL_RETURN_IF_ERROR(device_.Synchronize());

  ABSL_RETURN_IF_ERROR(device_.Read(workspace_, absl::MakeSpan(workspace)));
  if (std::count(workspace.end() - GuardBytes(), workspace.end(), kWorkspacePoison) !=
      GuardBytes()) {
    return absl::DataLossError("a stray write went past the end of the workspace");
  }
  Arrays results;
  for (const GuardedTensor& tensor : tensors_) {
    ABSL_ASSIGN_OR_RETURN(Array array, tensor.Read());
    const Argument& argument = tensor.argument();
    if (argument.access == Access::kRead) continue;
    results[argument.name] = array;
    if (argument.access == Access::kWrite) {
      ABSL_ASSIGN_OR_RETURN(const Dims dims, instance_.DimsOf(argument.name));
      if (dims != array.dims())
        results[argument.name] = Tabulate(array.dtype(), dims, [&](int64_t i) { return array[i]; });
    }
  }
  return results;
}

absl::StatusOr<Arrays> RunGraph(const Device& device, const Graph& graph, const Arrays& inputs,
                                const RunOptions& options) {
  ABSL_ASSIGN_OR_RETURN(Plan plan, MakePlan(graph, device.target(), {.fusion = options.fusion}));
  absl::StatusOr<Runner> runner = Runner::Create(device, plan, inputs, options);
  absl::StatusOr<Arrays> results = runner.ok() ? runner->Launch() : runner.status();
  if (results.ok()) return results;
  return absl::Status(results.status().code(),
                      absl::StrCat(results.status().message(), "\n", plan.ToString()));
}

}  // namespace fusegraph::test

#include "fusegraph/cli/run.h"

#include <chrono>
#include <filesystem>
#include <string>
#include <system_error>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "fusegraph/backend/device.h"
#include "fusegraph/base/replace_file.h"
#include "fusegraph/cli/on_device.h"
#include "fusegraph/cli/summary.h"
#include "fusegraph/cli/workload.h"
#include "fusegraph/io/files.h"
#include "fusegraph/io/safetensors.h"

namespace fusegraph::cli {
namespace {

using Clock = std::chrono::steady_clock;

absl::Status CheckDestination(const std::filesystem::path& outputs) {
  if (outputs.extension() == ".npy" || outputs.extension() == ".npz") {
    return absl::InvalidArgumentError("--outputs writes a safetensors file, not one of NumPy's");
  }
  return base::CheckReplaceable(outputs);
}

absl::StatusOr<Executable> Compile(const Device& device, const Graph& graph,
                                   const NamedArrays& inputs, const RunOptions& options,
                                   Console& console) {
  console.Working("Planning");
  ABSL_ASSIGN_OR_RETURN(Plan plan,
                        MakePlan(graph, device.target(), options.model.Steering(options.fusion)));
  ABSL_ASSIGN_OR_RETURN(plan, Tuned(device, plan, {.arrays = inputs, .seed = options.seed},
                                    options.tune_seconds, console));
  console.Working("Compiling");
  return device.Compile(plan);
}

double Milliseconds(Clock::duration time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

struct Outcome {
  NamedArrays results;
  std::string summary;
};

absl::StatusOr<Outcome> RunWhole(const Device& device, const Workload& workload,
                                 const NamedArrays& inputs, Clock::duration loading,
                                 const RunOptions& options, Console& console) {
  const Clock::time_point start = Clock::now();
  ABSL_ASSIGN_OR_RETURN(
      const Executable executable,
      workload.saved ? *workload.saved : Compile(device, workload.graph, inputs, options, console));
  ABSL_ASSIGN_OR_RETURN(
      Instance instance,
      executable.Instantiate({.seed = options.seed, .use_cuda_graph = options.use_cuda_graph}));
  const Clock::time_point compiled = Clock::now();
  console.Working("Running");
  ABSL_ASSIGN_OR_RETURN(NamedArrays results, instance.Run(inputs));
  const int kernels = executable.plan().num_kernels();
  return Outcome{
      std::move(results),
      absl::StrFormat(
          "%s %d kernel%s in %.0f ms; ran in %.1f ms, with copies.",
          workload.saved ? "Loaded" : "Compiled to", kernels, kernels == 1 ? "" : "s",
          Milliseconds(compiled - start + (workload.saved ? loading : Clock::duration())),
          Milliseconds(Clock::now() - compiled))};
}

// A stage is compiled only when the one before it has run.
absl::StatusOr<Outcome> RunInStages(const Device& device, const Workload& workload,
                                    const NamedArrays& inputs, const RunOptions& options,
                                    Console& console) {
  console.Working("Compiling and running");
  const Clock::time_point start = Clock::now();
  const auto tune = [&](const Plan& plan) {
    return Tuned(device, plan, {.seed = options.seed}, options.tune_seconds, console);
  };
  ABSL_ASSIGN_OR_RETURN(
      const Family family,
      workload.saved_stages
          ? *workload.saved_stages
          : device.CompileFamily(workload.graph,
                                 {.plan = options.model.Steering(options.fusion), .tune = tune}));
  ABSL_ASSIGN_OR_RETURN(
      FamilyInstance instance,
      family.Instantiate({.seed = options.seed, .use_cuda_graph = options.use_cuda_graph}));
  ABSL_ASSIGN_OR_RETURN(NamedArrays results, instance.Run(inputs, workload.sizes));
  return Outcome{
      std::move(results),
      absl::StrFormat("Compiled and ran in %.0f ms, in stages between which sizes are read back.",
                      Milliseconds(Clock::now() - start))};
}

}  // namespace

absl::Status Execute(const RunOptions& options, Console& console) {
  if (options.outputs) {
    ABSL_RETURN_IF_ERROR(io::NameFile(*options.outputs, CheckDestination(*options.outputs)));
  }
  ABSL_ASSIGN_OR_RETURN(const Device device, OpenDevice(options.device, options.model, console));
  const Clock::time_point opened = Clock::now();
  ABSL_ASSIGN_OR_RETURN(const Workload workload,
                        LoadWorkload(device, options.model, {options.outputs}, console));
  const Clock::time_point loaded = Clock::now();
  ABSL_ASSIGN_OR_RETURN(const NamedArrays inputs, InputsOf(workload, options.seed, console));

  ABSL_ASSIGN_OR_RETURN(const Outcome outcome,
                        workload.graph.read_back_dims().empty()
                            ? RunWhole(device, workload, inputs, loaded - opened, options, console)
                            : RunInStages(device, workload, inputs, options, console));

  Safetensors file;
  for (const OnnxArgument& output : workload.outputs) {
    file.tensors[output.name] = outcome.results.at(workload.prefix + output.graph_name);
  }
  // First, since whoever reads the summary may not wait for its end.
  if (options.outputs) {
    console.Working("Saving");
    ABSL_RETURN_IF_ERROR(WriteSafetensors(*options.outputs, file));
  }

  console.Working("Summarising");
  console.Result(
      absl::StrCat("Device: ", device.description(),
                   StandsInForGpu(device, options.device) ? " (no GPU; -v says why)" : ""));
  console.Result(outcome.summary);
  for (const OnnxArgument& output : workload.outputs) {
    console.Result(absl::StrCat("  ", output.name, ": ", Summarize(file.tensors.at(output.name))));
  }
  if (options.outputs) {
    console.Result(absl::StrCat("Saved to ", options.outputs->string()));
  } else {
    console.Note("To save the outputs, add --outputs OUT.safetensors.");
  }
  return absl::OkStatus();
}

}  // namespace fusegraph::cli

// fusegraph's side of wide.py. Compiles a model, writes its outputs and prints "ready". It then
// stays loaded, and answers each line of input with a line of JSON:
//
//   burst SECONDS CALLS   the seconds of each call and its wait, for at least so long and so many
//   profile               what `fusegraph profile` gives

#include <algorithm>
#include <chrono>
#include <ctime>
#include <iostream>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/bench/on_harness.h"
#include "fusegraph/fusegraph.h"

ABSL_FLAG(std::string, onnx, "", "the model");
ABSL_FLAG(std::string, inputs, "", "a safetensors file of its inputs");
ABSL_FLAG(std::string, outputs, "", "where to write its outputs, flattened");
ABSL_FLAG(std::string, device, "cuda", "cuda or cpu");
ABSL_FLAG(int, threads, 0, "on the CPU; by default one for each core");
ABSL_FLAG(bool, cpu_time, false, "time bursts by the process's CPU clock");

namespace fusegraph::bench {
namespace {

double CpuSeconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

absl::StatusOr<std::string> Burst(Harness& harness, Trial& trial, double seconds, int calls) {
  const bool cpu_time = absl::GetFlag(FLAGS_cpu_time);
  std::vector<double> times;
  double sum = 0;
  while (sum < seconds || std::ssize(times) < calls) {
    const double start = cpu_time ? CpuSeconds() : 0;
    ABSL_ASSIGN_OR_RETURN(const double wall, harness.Time(trial));
    times.push_back(cpu_time ? CpuSeconds() - start : wall);
    sum += times.back();
  }
  return absl::StrCat("[", absl::StrJoin(times, ","), "]");
}

absl::StatusOr<std::string> Answer(const std::string& request, Harness& harness, Trial& trial) {
  std::istringstream words(request);
  std::string verb;
  double seconds = 0;
  int calls = 0;
  if (words >> verb >> seconds >> calls && verb == "burst") {
    return Burst(harness, trial, seconds, calls);
  }
  if (request != "profile") return absl::InvalidArgumentError("unknown request: " + request);
  ABSL_ASSIGN_OR_RETURN(const Peaks peaks, MeasurePeaks(harness));
  ABSL_ASSIGN_OR_RETURN(const Profile profile, ProfileOn(harness, trial, peaks, /*seconds=*/0));
  ABSL_ASSIGN_OR_RETURN(std::string json, ToJson(profile));
  std::erase(json, '\n');
  return json;
}

absl::Status WriteOutputs(Harness& harness, Trial& trial) {
  ABSL_ASSIGN_OR_RETURN(const Outputs outputs, harness.Run(trial));
  Safetensors file;
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    const Argument& argument = trial.plan().arguments()[slot];
    if (argument.access != Access::kRead) file.tensors.emplace(argument.name, outputs[slot]);
  }
  return WriteSafetensors(absl::GetFlag(FLAGS_outputs), file);
}

absl::Status Serve() {
  ABSL_ASSIGN_OR_RETURN(const Device device,
                        absl::GetFlag(FLAGS_device) == "cpu"
                            ? Device::Cpu({.threads = absl::GetFlag(FLAGS_threads)})
                            : Device::Cuda());
  ABSL_ASSIGN_OR_RETURN(Safetensors given, ReadSafetensors(absl::GetFlag(FLAGS_inputs)));
  OnnxOptions options;
  for (const auto& [name, array] : given.tensors) options.input_dims[name] = array.dims();
  ABSL_ASSIGN_OR_RETURN(const OnnxModel model, OnnxModel::Load(absl::GetFlag(FLAGS_onnx)));
  ABSL_ASSIGN_OR_RETURN(const Graph graph, model.ToGraph(options));
  ABSL_ASSIGN_OR_RETURN(const Plan plan, MakePlan(graph, device.target()));
  ABSL_ASSIGN_OR_RETURN(const Executable executable, device.Compile(plan));
  ABSL_ASSIGN_OR_RETURN(Harness harness, Harness::Create(device, plan.arguments(),
                                                         {.arrays = std::move(given.tensors)}));
  ABSL_ASSIGN_OR_RETURN(Trial trial, harness.Mount(executable));
  ABSL_RETURN_IF_ERROR(WriteOutputs(harness, trial));

  std::cout << "\"ready\"\n" << std::flush;
  for (std::string request; std::getline(std::cin, request);) {
    ABSL_ASSIGN_OR_RETURN(const std::string answer, Answer(request, harness, trial));
    std::cout << answer << '\n' << std::flush;
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace fusegraph::bench

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const absl::Status status = fusegraph::bench::Serve();
  if (!status.ok()) std::cerr << "take_turns: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}

// fusegraph's side of compare_models.py. Times one thing, and prints its figures as a line of JSON.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "fusegraph/examples/gpt2/generator.h"
#include "fusegraph/fusegraph.h"

ABSL_FLAG(std::string, onnx, "", "time this model");
ABSL_FLAG(int64_t, batch, 1, "the size of its symbolic dim \"batch\"");
ABSL_FLAG(std::string, inputs, "", "or a safetensors file of its inputs, in place of random ones");
ABSL_FLAG(std::string, gpt2, "", "time one decoding step, in f16, of the GPT-2 in this folder");
ABSL_FLAG(int32_t, cached_tokens, 128, "how many tokens come before that step");
ABSL_FLAG(int64_t, cache_slots, 256, "how many its cache has room for");
ABSL_FLAG(bool, copy, false, "time a large copy within the device");
ABSL_FLAG(std::string, device, "cuda", "cuda or cpu");
ABSL_FLAG(int, repeats, 200, "timed calls; with 0, only the compiling is timed");

namespace fusegraph {
namespace {

using Figures = std::map<std::string, double>;
using Action = absl::FunctionRef<absl::Status()>;

class Stopwatch {
 public:
  // The seconds since the last lap.
  double Lap() {
    const auto start = std::exchange(start_, std::chrono::steady_clock::now());
    return std::chrono::duration<double>(start_ - start).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// The median time of one call and its wait, after a warm-up. `prepare` is not timed.
absl::StatusOr<double> WallMicroseconds(
    const Device& device, Action call, Action prepare = [] { return absl::OkStatus(); }) {
  const int repeats = absl::GetFlag(FLAGS_repeats);
  std::vector<double> times;
  for (int i = -repeats / 4 - 1; i < repeats; ++i) {
    ABSL_RETURN_IF_ERROR(prepare());
    Stopwatch watch;
    ABSL_RETURN_IF_ERROR(call());
    ABSL_RETURN_IF_ERROR(device.Synchronize());
    if (i >= 0) times.push_back(1e6 * watch.Lap());
  }
  if (times.empty()) return absl::InvalidArgumentError("--repeats must be at least 1");
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void AddPlan(const Plan& plan, Figures& figures) {
  figures["kernels"] = plan.num_kernels();
  figures["workspace_bytes"] = static_cast<double>(plan.workspace_bytes());
}

// Token ids or pixels.
absl::StatusOr<Buffer> RandomInput(const Device& device, const TensorSpec& spec) {
  std::mt19937 random;
  std::normal_distribution<double> normal;
  std::vector<Scalar> values(spec.num_elements());
  std::ranges::generate(values, [&] {
    return IsFloat(spec.dtype) ? Scalar(normal(random)) : Scalar(random() % 1000);
  });
  ABSL_ASSIGN_OR_RETURN(const Array array, Array::FromScalars(spec.dtype, spec.dims, values));
  return device.Upload(array);
}

absl::StatusOr<Figures> TimeOnnx(const Device& device, const std::string& path) {
  Safetensors given;
  OnnxOptions options;
  if (absl::GetFlag(FLAGS_inputs).empty()) {
    options.dims["batch"] = absl::GetFlag(FLAGS_batch);
  } else {
    ABSL_ASSIGN_OR_RETURN(given, ReadSafetensors(absl::GetFlag(FLAGS_inputs)));
    for (const auto& [name, array] : given.tensors) options.input_dims[name] = array.dims();
  }

  Figures figures;
  Stopwatch watch;
  ABSL_ASSIGN_OR_RETURN(const OnnxModel model, OnnxModel::Load(path));
  figures["load_s"] = watch.Lap();
  ABSL_ASSIGN_OR_RETURN(const Graph graph, model.ToGraph(options));
  ABSL_ASSIGN_OR_RETURN(Instance instance, device.Instantiate(graph));
  ABSL_RETURN_IF_ERROR(device.Synchronize());
  figures["compile_s"] = watch.Lap();
  AddPlan(instance.executable().plan(), figures);
  if (absl::GetFlag(FLAGS_repeats) == 0) return figures;

  std::vector<Buffer> buffers;
  std::vector<Binding> bindings;
  for (const Argument& argument : graph.arguments()) {
    const auto array = given.tensors.find(argument.name);
    ABSL_ASSIGN_OR_RETURN(buffers.emplace_back(),
                          argument.access == Access::kWrite ? device.Allocate(argument.size_bytes())
                          : array != given.tensors.end()    ? device.Upload(array->second)
                                                            : RandomInput(device, argument));
    bindings.push_back({argument.name, buffers.back()});
  }
  ABSL_ASSIGN_OR_RETURN(figures["us"],
                        WallMicroseconds(device, [&] { return instance.Launch(bindings); }));
  return figures;
}

absl::StatusOr<Figures> TimeDecoding(const Device& device, const std::string& folder) {
  constexpr DType kDType = DType::kF16;
  Figures figures;
  Stopwatch watch;
  ABSL_ASSIGN_OR_RETURN(const gpt2::Checkpoint checkpoint, gpt2::ReadCheckpoint(folder));
  figures["load_s"] = watch.Lap();
  ABSL_ASSIGN_OR_RETURN(
      gpt2::Generator generator,
      gpt2::Generator::Create(device, checkpoint,
                              {.dtype = kDType, .capacity = absl::GetFlag(FLAGS_cache_slots)}));
  figures["compile_s"] = watch.Lap();
  AddPlan(generator.step_plan(), figures);
  for (const auto& [name, weight] : checkpoint.weights) {
    if (name == "wpe.weight") continue;  // A step reads one row of it.
    figures["weight_bytes"] += static_cast<double>(weight.num_elements() * SizeOf(kDType));
  }
  if (absl::GetFlag(FLAGS_repeats) == 0) return figures;

  const int32_t cached = absl::GetFlag(FLAGS_cached_tokens);
  std::vector<gpt2::Token> prompt(std::max(cached, 0));
  std::iota(prompt.begin(), prompt.end(), 0);
  ABSL_RETURN_IF_ERROR(generator.Prefill(prompt));
  ABSL_ASSIGN_OR_RETURN(figures["us"], WallMicroseconds(
                                           device, [&] { return generator.Step(); },
                                           [&] { return generator.Rewind(cached); }));
  return figures;
}

absl::StatusOr<Figures> TimeCopy(const Device& device) {
  constexpr int64_t kBytes = int64_t{1} << 30;  // Enough to hide the launch and the wait.
  ABSL_ASSIGN_OR_RETURN(const Buffer from, device.Allocate(kBytes));
  ABSL_ASSIGN_OR_RETURN(const Buffer to, device.Allocate(kBytes));
  ABSL_RETURN_IF_ERROR(device.Copy(to, from, kBytes));  // Gives a CPU's pages memory of their own.
  ABSL_ASSIGN_OR_RETURN(const double us,
                        WallMicroseconds(device, [&] { return device.Copy(from, to, kBytes); }));
  return Figures{{"bytes_per_second", 2e6 * kBytes / us}};  // Read plus written.
}

absl::StatusOr<Figures> Measure(const Device& device) {
  if (absl::GetFlag(FLAGS_copy)) return TimeCopy(device);
  if (!absl::GetFlag(FLAGS_gpt2).empty()) return TimeDecoding(device, absl::GetFlag(FLAGS_gpt2));
  if (!absl::GetFlag(FLAGS_onnx).empty()) return TimeOnnx(device, absl::GetFlag(FLAGS_onnx));
  return absl::InvalidArgumentError("give --onnx, --gpt2 or --copy");
}

absl::Status Run() {
  ABSL_ASSIGN_OR_RETURN(const Device device,
                        absl::GetFlag(FLAGS_device) == "cpu" ? Device::Cpu() : Device::Cuda());
  ABSL_ASSIGN_OR_RETURN(const Figures figures, Measure(device));
  std::cout << absl::StreamFormat("{\"device\": \"%s\"", device.description());
  for (const auto& [name, value] : figures) {
    std::cout << absl::StreamFormat(", \"%s\": %.13g", name, value);
  }
  std::cout << "}\n";
  return absl::OkStatus();
}

}  // namespace
}  // namespace fusegraph

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const absl::Status status = fusegraph::Run();
  if (!status.ok()) std::cerr << "time_model: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}

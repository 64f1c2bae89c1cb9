#include "fusegraph/cli/on_device.h"

#include <algorithm>
#include <chrono>
#include <string_view>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/bench/tune.h"
#include "fusegraph/io/saved/saved.h"

namespace fusegraph::cli {
namespace {

// What a message says before its details and advice.
std::string_view Headline(std::string_view message) {
  return message.substr(0, std::min(message.find(": "), message.find(". ")));
}

}  // namespace

absl::StatusOr<Device> OpenDevice(const DeviceOptions& options, const ModelOptions& model,
                                  Console& console) {
  console.Working("Opening the device");
  if (options.kind != DeviceKind::kCpu) {
    absl::StatusOr<Device> gpu =
        Device::Cuda(options.ordinal,
                     {.cache = options.cache, .needs_compiler = !IsSavedExecutable(model.model)});
    if (gpu.ok()) {
      if (options.threads != 0) console.Note("--threads changes nothing on a GPU.");
      return gpu;
    }
    const absl::Status& failure = gpu.status();
    VLOG(1) << "no GPU: " << failure.message();
    if (options.kind && absl::IsUnavailable(failure)) {
      return absl::UnavailableError(
          absl::StrCat("no GPU: ", Headline(failure.message()), "; see -v"));
    }
    if (options.kind || !(absl::IsUnavailable(failure) || absl::IsResourceExhausted(failure))) {
      return gpu;
    }
  }
  return Device::Cpu({.threads = options.threads, .cache = options.cache});
}

bool StandsInForGpu(const Device& device, const DeviceOptions& options) {
  return !options.kind && device.kind() == DeviceKind::kCpu;
}

absl::StatusOr<Plan> Tuned(const Device& device, const Plan& plan, const BenchInputs& inputs,
                           std::optional<double> seconds, Console& console) {
  if (!seconds) return plan;
  console.Working("Tuning");
  const auto report = [&](std::string_view line) { console.Note(absl::StrCat("Tuning: ", line)); };
  return TunePlan(device, plan, {inputs, std::chrono::duration<double>(*seconds), report});
}

}  // namespace fusegraph::cli

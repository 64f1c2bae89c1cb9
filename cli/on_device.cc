#include "fusegraph/cli/on_device.h"

#include <chrono>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "fusegraph/bench/tune.h"

namespace fusegraph::cli {

absl::StatusOr<Device> OpenDevice(std::optional<DeviceKind> kind, Console& console) {
  console.Working("Opening the device");
  if (!kind) return Device::Default();
  return kind == DeviceKind::kCpu ? Device::Cpu() : Device::Cuda();
}

absl::StatusOr<Plan> Tuned(const Device& device, const Plan& plan, const BenchInputs& inputs,
                           std::optional<double> seconds, Console& console) {
  if (!seconds) return plan;
  console.Working("Tuning");
  const auto report = [&](std::string_view line) { console.Note(absl::StrCat("Tuning: ", line)); };
  return TunePlan(device, plan, {inputs, std::chrono::duration<double>(*seconds), report});
}

}  // namespace fusegraph::cli

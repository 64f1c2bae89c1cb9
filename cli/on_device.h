#ifndef FUSEGRAPH_CLI_ON_DEVICE_H_
#define FUSEGRAPH_CLI_ON_DEVICE_H_

// What the commands that use a device share.

#include <optional>

#include "absl/status/statusor.h"
#include "fusegraph/backend/device.h"
#include "fusegraph/bench/inputs.h"
#include "fusegraph/cli/console.h"
#include "fusegraph/cli/options.h"

namespace fusegraph::cli {

// By default the GPU if there is one.
absl::StatusOr<Device> OpenDevice(const DeviceOptions& options, const ModelOptions& model,
                                  Console& console);

// Whether `device` is the CPU only for want of a GPU.
bool StandsInForGpu(const Device& device, const DeviceOptions& options);

// What --tune asks for, with a note of each thing found. With no `seconds`, just `plan`.
absl::StatusOr<Plan> Tuned(const Device& device, const Plan& plan, const BenchInputs& inputs,
                           std::optional<double> seconds, Console& console);

}  // namespace fusegraph::cli

#endif  // FUSEGRAPH_CLI_ON_DEVICE_H_

#ifndef FUSEGRAPH_PLANNER_TARGET_H_
#define FUSEGRAPH_PLANNER_TARGET_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace fusegraph {

// Later releases may add kinds.
enum class DeviceKind : uint8_t { kCpu, kCuda };

// What the planner needs to know of a device. `Device::target()` gives a present device's; these
// factories describe one that need not be there.
struct Target {
  // A CPU on which kernels use this many threads.
  static Target Cpu(int threads);

  // `compute_capability` is 80 for an A100 and 90 for an H100, whose figures fill in the rest.
  static Target Cuda(int compute_capability);

  // "cpu" (this machine's), "sm_80", "sm_90" and so on, and back.
  static absl::StatusOr<Target> Parse(std::string_view name);
  std::string name() const;

  DeviceKind kind = DeviceKind::kCpu;
  int compute_capability = 0;      // 0 for a CPU.
  int processors = 1;              // CPU threads, or multiprocessors.
  double bytes_per_second = 1e10;  // Read plus written, in a large copy.
  int64_t cache_bytes = 8 << 20;   // The last level's.
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_PLANNER_TARGET_H_

#ifndef FUSEGRAPH_SERVING_TRITON_DEVICES_H_
#define FUSEGRAPH_SERVING_TRITON_DEVICES_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "fusegraph/fusegraph_c.h"

namespace fusegraph::triton {

// A GPU's ordinal, or nothing for the host.
using Place = std::optional<int32_t>;

using SharedDevice = std::shared_ptr<fgDevice>;

// Models share a device for as long as any uses it, and so on the CPU its threads.
absl::StatusOr<SharedDevice> OpenDevice(Place place, int32_t threads = 0);

}  // namespace fusegraph::triton

#endif  // FUSEGRAPH_SERVING_TRITON_DEVICES_H_

#include "fusegraph/serving/triton/devices.h"

#include <map>
#include <mutex>
#include <utility>

#include "absl/status/status_macros.h"
#include "fusegraph/serving/triton/status.h"

namespace fusegraph::triton {

absl::StatusOr<SharedDevice> OpenDevice(Place place, int32_t threads) {
  static std::mutex mutex;
  static std::map<std::pair<Place, int32_t>, std::weak_ptr<fgDevice>> devices;
  const std::scoped_lock lock(mutex);
  std::weak_ptr<fgDevice>& known = devices[{place, place ? 0 : threads}];
  if (SharedDevice open = known.lock()) return open;

  fgDeviceOptions_t options = FG_DEVICE_OPTIONS_INIT;
  options.kind = place ? FG_DEVICE_CUDA : FG_DEVICE_CPU;
  options.ordinal = place.value_or(0);
  options.threads = threads;
  options.needs_compiler = false;
  fgDevice_t handle = nullptr;
  ABSL_RETURN_IF_ERROR(Check(fgCreateDevice(&options, &handle)));
  SharedDevice device(handle, fgDestroyDevice);
  known = device;
  return device;
}

}  // namespace fusegraph::triton

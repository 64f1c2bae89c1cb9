#ifndef FUSEGRAPH_BACKEND_STREAM_H_
#define FUSEGRAPH_BACKEND_STREAM_H_

#include <optional>

namespace fusegraph {

// A queue of work on a device. The CPU has none: its calls finish before they return.
class Stream {
 public:
  // The device's own stream, which does not synchronise with CUDA's legacy default stream.
  constexpr Stream() = default;

  // A `cudaStream_t` or `CUstream` of the device's primary context. Null is CUDA's default stream.
  constexpr explicit Stream(void* handle) : handle_(handle) {}

  // Nothing for the device's own.
  constexpr std::optional<void*> handle() const { return handle_; }

 private:
  std::optional<void*> handle_;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_BACKEND_STREAM_H_

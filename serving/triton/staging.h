#ifndef FUSEGRAPH_SERVING_TRITON_STAGING_H_
#define FUSEGRAPH_SERVING_TRITON_STAGING_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/serving/triton/devices.h"
#include "fusegraph/serving/triton/request.h"
#include "fusegraph/serving/triton/signature.h"

namespace fusegraph::triton {

// The memory and stream of an instance's launches. It stacks and pads requests' inputs, and cuts
// their outputs out again. On a GPU that is done in a pinned mirror, so that a launch takes few
// copies however many requests share it.
class Staging {
 public:
  static absl::StatusOr<Staging> Make(const Signature& signature, SharedDevice device, Place place);

  void* stream() const { return stream_; }

  // Makes room for a launch whose arguments have these dims, and puts the requests' inputs there
  // one after another.
  absl::StatusOr<absl::Span<const fgBinding_t>> Gather(absl::Span<const Dims> dims,
                                                       absl::Span<Request* const> requests);

  // Starts to copy the small outputs to the mirror, which saves waiting for them later.
  absl::Status Prefetch();

  // Copies the block of `dims` that starts at `row` of an output of `whole`. `to` is complete after
  // `Synchronize`.
  absl::Status Scatter(int slot, const Dims& whole, int64_t row, const Dims& dims,
                       const Region<std::byte>& to);

  // Waits for the copies, or for the launch too.
  absl::Status Synchronize();
  absl::Status Wait(fgInstance_t launched);

 private:
  struct Arena {
    OwnedBuffer buffer;
    std::byte* data = nullptr;
  };

  struct Slot {
    int64_t offset;
    int64_t bytes;
    bool is_mirrored = false;
  };

  // One that involves a GPU.
  struct Copy {
    std::byte* to;
    const std::byte* from;
    int64_t bytes;
    int32_t gpu;
  };

  Staging(const Signature& signature, SharedDevice device, Place place)
      : arguments_(signature.arguments()), device_(std::move(device)), place_(place) {}

  std::byte* on_host() const { return place_ ? mirror_.data : memory_.data; }

  absl::Status LayOut(absl::Span<const Dims> dims);
  void Stack(int slot, const Dims& whole, absl::Span<Request* const> requests);
  absl::Status Upload();
  absl::Status Download(int slot);
  absl::Status Enqueue(const Copy& copy);

  absl::Span<const Argument> arguments_;
  SharedDevice device_;
  Place place_;
  OwnedStream stream_owner_;
  void* stream_ = nullptr;
  std::map<int32_t, SharedDevice> gpus_;  // Those whose memory a CPU instance has met.

  int64_t capacity_ = 0;
  Arena memory_;
  Arena mirror_;

  // Of the current launch.
  std::vector<Slot> slots_;
  std::vector<fgBinding_t> bindings_;
  std::vector<Copy> after_upload_;
  bool is_busy_ = false;
};

}  // namespace fusegraph::triton

#endif  // FUSEGRAPH_SERVING_TRITON_STAGING_H_

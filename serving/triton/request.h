#ifndef FUSEGRAPH_SERVING_TRITON_REQUEST_H_
#define FUSEGRAPH_SERVING_TRITON_REQUEST_H_

#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/serving/triton/devices.h"
#include "fusegraph/serving/triton/signature.h"

namespace fusegraph::triton {

template <typename Byte>
struct Region {
  Byte* data;
  int64_t bytes;
  Place place;
};

// In nanoseconds on the steady clock.
struct Timestamps {
  static uint64_t Now();

  uint64_t start = 0;
  uint64_t compute_start = 0;
  uint64_t compute_end = 0;
  uint64_t end = 0;
};

// One of the server's requests. It is answered and released exactly once, at the latest when this
// is destroyed.
class Request {
 public:
  struct Input {
    TRITONBACKEND_Input* handle = nullptr;
    absl::Span<const int64_t> dims;
    absl::InlinedVector<Region<const std::byte>, 1> pieces;  // Of its bytes, in order.
  };

  struct Output {
    int slot;
    Region<std::byte> region;
  };

  Request(TRITONBACKEND_ModelInstance* instance, TRITONBACKEND_Request* handle)
      : instance_(instance), handle_(handle) {}
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request();

  // Finds their inputs, and the sizes that those show. Each has its own `status` afterwards.
  static void Read(absl::Span<Request* const> requests, const Signature& signature,
                   Place preferred);

  const absl::Status& status() const { return status_; }
  const Sizes& sizes() const { return sizes_; }
  const Input& input(int slot) const { return inputs_[slot]; }
  absl::Span<const Output> outputs() const { return outputs_; }

  // Adds to the response the outputs that it asks for and lacks, for the caller to fill. Those
  // whose `dims` may depend on data wait until these are final.
  absl::Status AllocateOutputs(const Signature& signature, absl::Span<const Dims> dims,
                               bool are_final, Place preferred);

  void Finish(const absl::Status& status, const Timestamps& times = {});

 private:
  absl::Status ReadSizes(const Signature& signature);
  absl::Status OpenResponse();
  absl::StatusOr<Region<std::byte>> AddOutput(const Argument& output, const Dims& dims,
                                              Place preferred);

  TRITONBACKEND_ModelInstance* instance_;
  TRITONBACKEND_Request* handle_;  // Null once it is finished.
  TRITONBACKEND_Response* response_ = nullptr;

  absl::InlinedVector<Input, 4> inputs_;  // By slot.
  Sizes sizes_;
  absl::InlinedVector<Output, 2> outputs_;
  absl::Status status_;  // Its first failure, which stands: an output cannot be added twice.
};

}  // namespace fusegraph::triton

#endif  // FUSEGRAPH_SERVING_TRITON_REQUEST_H_

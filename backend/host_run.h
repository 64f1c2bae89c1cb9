#ifndef FUSEGRAPH_BACKEND_HOST_RUN_H_
#define FUSEGRAPH_BACKEND_HOST_RUN_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/backend/device.h"

namespace fusegraph::backend {

// The device memory of one launch on arrays of the host.
class HostRun {
 public:
  // Both outlive it.
  HostRun(const Device& device, absl::Span<const Argument> arguments)
      : device_(device), arguments_(arguments) {}

  absl::Status Upload(const NamedArrays& inputs);
  absl::Status AllocateOutputs();
  absl::StatusOr<Memory> Allocate(const TensorSpec& output);

  absl::Span<const Binding> bindings() const { return bindings_; }

  // All that the launch wrote.
  absl::StatusOr<NamedArrays> Download(
      absl::FunctionRef<absl::StatusOr<Dims>(std::string_view)> dims_of) const;

 private:
  Memory Hold(const TensorSpec& spec, const Buffer& buffer);

  struct Held {
    TensorSpec spec;
    Buffer buffer;
  };

  const Device& device_;
  const absl::Span<const Argument> arguments_;
  std::map<std::string, Held> held_;
  std::vector<Binding> bindings_;
};

}  // namespace fusegraph::backend

#endif  // FUSEGRAPH_BACKEND_HOST_RUN_H_

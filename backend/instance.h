#ifndef FUSEGRAPH_BACKEND_INSTANCE_H_
#define FUSEGRAPH_BACKEND_INSTANCE_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/backend/binding.h"
#include "fusegraph/backend/buffer.h"
#include "fusegraph/backend/stream.h"

namespace fusegraph {
namespace backend {
struct Access;
}

class Executable;

// All that a Philox dropout mask depends on at run time.
struct RandomState {
  uint64_t seed = 0;
  uint64_t step = 0;

  friend bool operator==(const RandomState&, const RandomState&) = default;
};

struct InstanceOptions {
  uint64_t seed = 0;

  // Whether each launch advances the random step. If not, every launch draws the same masks.
  bool advance_step = true;

  // If false, kernels are launched one by one: slower, but easier to debug. CUDA only.
  bool use_cuda_graph = true;

  // At least `Plan::workspace_bytes()`. It holds nothing between launches, so instances that are
  // ordered on one stream may share one. By default the instance allocates its own.
  std::optional<Buffer> workspace;
};

// A launchable copy of an executable: one CUDA Graph, a workspace and a random state. It serves one
// thread at a time, and its caller orders launches on different streams.
class Instance {
 public:
  Instance(Instance&&) noexcept;
  Instance& operator=(Instance&&) noexcept;
  ~Instance();  // Waits for work in flight.

  // Runs the plan on memory that may differ with each call; every argument must be bound once.
  // Bindings are checked before anything runs. Memory that is written must not overlap any other.
  //
  // On CUDA this only enqueues, and never allocates or waits. On a capturing stream it records its
  // nodes into the caller's graph, which the instance must then outlive.
  absl::Status Launch(absl::Span<const Binding> bindings, Stream stream = {});

  // The state that the next launch on `stream` will use. Waits for the stream. The step stands
  // still in a plan that draws nothing from it.
  absl::StatusOr<RandomState> random_state(Stream stream = {}) const;

  // Reseeds, or resumes a saved run, in stream order. Compiles nothing.
  absl::Status set_random_state(RandomState state, Stream stream = {});

  const Executable& executable() const;

 private:
  friend class Executable;
  friend struct backend::Access;
  struct State;
  explicit Instance(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_BACKEND_INSTANCE_H_

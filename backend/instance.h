#ifndef FUSEGRAPH_BACKEND_INSTANCE_H_
#define FUSEGRAPH_BACKEND_INSTANCE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/backend/binding.h"
#include "fusegraph/backend/buffer.h"
#include "fusegraph/backend/stream.h"
#include "fusegraph/graph/array.h"

namespace fusegraph {
namespace backend {
struct Internals;
}

class Executable;

// All that a Philox dropout mask depends on at run time.
struct RandomState {
  uint64_t seed = 0;
  uint64_t step = 0;

  friend bool operator==(const RandomState&, const RandomState&) = default;
};

// A workspace starts at a multiple of this, as memory from `Device::Allocate` or cudaMalloc does.
inline constexpr int64_t kWorkspaceAlignment = 256;

struct InstanceOptions {
  // For dropout. The step starts at 0.
  uint64_t seed = 0;

  // If false, the step stays where it was set, so every launch draws the same masks. This is chosen
  // at run time for all ops; `DropoutOptions::evolve_state` is part of the graph, and for one op.
  bool advance_step = true;

  // If false, kernels are launched one by one: slower, but easier to debug. CUDA only.
  bool use_cuda_graph = true;

  // Of at least `Executable::workspace_bytes()`; `Device::Wrap` makes one of the caller's memory.
  // It holds nothing between launches, so instances that are ordered on one stream may share one.
  // By default the instance allocates its own.
  std::optional<Buffer> workspace;

  // On CUDA, `Launch` waits for a plan that checks indices and returns its own error, unless the
  // stream is capturing. For callers who wait by other means, and so would not be told.
  bool wait_for_index_checks = false;
};

// A launchable copy of an executable: one CUDA Graph, a workspace and a random state. It serves one
// thread at a time.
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
  //
  // An index that is out of range touches no stray memory, and gives kOutOfRange with the op's
  // name. On the CPU this call returns that. On CUDA the first of these does, once: `Wait`; the
  // device's `Synchronize`, `Download` or `Read`; or a later `Launch`, which then runs nothing.
  absl::Status Launch(absl::Span<const Binding> bindings, Stream stream = {});

  // Waits for `stream`, and reports what went wrong in this instance's launches.
  absl::Status Wait(Stream stream = {});

  // The dims that the last launch gave an output. Only those that depend on data differ from the
  // declared ones, which are their bounds. For those it first does as `Wait`.
  absl::StatusOr<Dims> DimsOf(std::string_view output, Stream stream = {});

  // Copies `inputs` to the device, launches and waits. Returns the outputs, and the new values of
  // the inputs that are assigned to. Arrays are row-major whatever strides the graph declares.
  absl::StatusOr<NamedArrays> Run(const NamedArrays& inputs);

  // The state that the next launch on `stream` will use. Waits for the stream. The step stands
  // still in a plan that draws nothing from it.
  absl::StatusOr<RandomState> random_state(Stream stream = {}) const;

  // Reseeds, or resumes a saved run, in stream order. Compiles nothing.
  absl::Status set_random_state(RandomState state, Stream stream = {});

  // What it was made from, which it keeps alive.
  const Executable& executable() const;

 private:
  friend class Executable;
  friend struct backend::Internals;
  struct State;
  explicit Instance(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_BACKEND_INSTANCE_H_

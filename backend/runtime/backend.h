#ifndef FUSEGRAPH_BACKEND_RUNTIME_BACKEND_H_
#define FUSEGRAPH_BACKEND_RUNTIME_BACKEND_H_

// What a kind of device implements. Bindings, workspace and constants are dealt with above it.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/backend/runtime/launch_plan.h"
#include "fusegraph/backend/stream.h"
#include "fusegraph/planner/target.h"

namespace fusegraph::planner {
struct Program;
}

namespace fusegraph::backend {

// The address of element 0 of each of a plan's buffers.
using Addresses = absl::Span<void* const>;

// Launches one plan, for one thread at a time.
class Runner {
 public:
  virtual ~Runner() = default;

  // Only the arguments' addresses and the scalars' values differ between calls.
  virtual absl::Status Launch(Addresses addresses, Stream stream) = 0;

  // The seconds that each step takes on the device, without the cost of launching it. Goes through
  // the steps in order on the device's own stream, running each once and then `repeats` (at least
  // 1) times under the clock, so caches are warm. What steps update in place, the random step
  // included, moves on that many times. Waits for the work.
  virtual absl::StatusOr<std::vector<double>> TimeSteps(Addresses addresses, int repeats) = 0;

  // Has what comes next on `stream` wait for the last launch, whichever stream that was on.
  virtual absl::Status Precede(Stream /*stream*/) { return absl::OkStatus(); }

  // Whether a launch was recorded into a graph of the caller's, which needs the runner to live.
  virtual bool was_captured() const { return false; }
};

struct RunnerOptions {
  int num_steps;  // The plan's first so many steps are run.
  bool use_cuda_graph;
};

// A loaded plan. Thread-safe; it outlives its runners.
class Module {
 public:
  virtual ~Module() = default;

  // The arguments' addresses are still null.
  virtual absl::StatusOr<std::unique_ptr<Runner>> NewRunner(Addresses addresses,
                                                            const RunnerOptions& options) const = 0;
};

// A library's agreement to do one `planner::LibraryCall`, with whatever it has worked out for it.
// Steps that differ only in their buffers may share one.
class PreparedCall {
 public:
  struct Terms {
    std::string engine;  // For people: "cuBLASLt", or "oneDNN brg_matmul:avx512_core".
    int64_t scratch_bytes = 0;

    // If not 0, the call's weights, which are a constant, must first go through `Pack`; the call
    // then finds them in a buffer of this size. Packed forms are shared by constant and `form`, so
    // that must tell apart whatever changes the packed bytes.
    int64_t packed_bytes = 0;
    std::string form;
  };

  virtual ~PreparedCall() = default;

  virtual const Terms& terms() const = 0;

  // `weights` is the address of their first element. Both are device memory. Waits for the work.
  virtual absl::Status Pack(const void* /*weights*/, void* /*packed*/) const {
    return absl::UnimplementedError("this call packs nothing");
  }
};

// One for each step; null for a step that is not a library call.
using LibraryCalls = absl::Span<const planner::LibraryCall* const>;
using PreparedCalls = std::vector<std::shared_ptr<const PreparedCall>>;

// Thread-safe; it outlives its modules and allocations.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const Target& target() const = 0;
  virtual std::string description() const = 0;

  // Which device of its kind this is. Memory of one back end suits another with the same ordinal.
  virtual int ordinal() const = 0;

  // `size_bytes` is positive. The result is aligned to `planner::kBufferAlignment`.
  virtual absl::StatusOr<void*> Allocate(int64_t size_bytes) = 0;
  virtual void Free(void* data) = 0;

  // Host memory that kernels can write at the same address.
  virtual absl::StatusOr<void*> AllocateMapped(int64_t size_bytes) = 0;
  virtual void FreeMapped(void* data) = 0;
  virtual bool HasLostMappedMemory() const { return false; }  // As to a fork.

  // Refuses memory that kernels on this device are known not to reach, saying what it is instead.
  virtual absl::Status CheckReachable(const void* data, int64_t size_bytes) const = 0;

  // Between any of host and device memory, in stream order.
  virtual absl::Status Copy(const void* from, void* to, int64_t size_bytes, Stream stream) = 0;

  // Writes 64-bit words in stream order, without waiting and without keeping `words`.
  virtual absl::Status WriteWords(absl::Span<const uint64_t> words, void* to, Stream stream) = 0;

  virtual absl::Status Synchronize(Stream stream) = 0;

  // The handle of a new stream, which waits for no other. Null where there are no streams.
  virtual absl::StatusOr<std::shared_ptr<void>> NewStream() { return nullptr; }

  // Whether its work is being recorded into a graph of the caller's, and so cannot be waited for.
  virtual absl::StatusOr<bool> IsCapturing(Stream /*stream*/) { return false; }

  // Asks the libraries about each call, and gives null for null. kUnimplemented is a refusal, after
  // which the program is planned again without that call; any other error ends the compilation.
  virtual std::vector<absl::StatusOr<std::shared_ptr<const PreparedCall>>> Prepare(
      LibraryCalls calls, absl::Span<const planner::BufferInfo> buffers) = 0;

  // `program` has been given the scratch and packed weights that its prepared calls asked for.
  virtual absl::StatusOr<LaunchPlan> Compile(const planner::Program& program) = 0;

  // `plan` outlives the module.
  virtual absl::StatusOr<std::unique_ptr<Module>> Load(const LaunchPlan& plan,
                                                       PreparedCalls calls) = 0;
};

}  // namespace fusegraph::backend

#endif  // FUSEGRAPH_BACKEND_RUNTIME_BACKEND_H_

#ifndef FUSEGRAPH_BACKEND_FAMILY_H_
#define FUSEGRAPH_BACKEND_FAMILY_H_

// One graph at any size within its named dims' bounds. See docs/shapes.md.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/backend/binding.h"
#include "fusegraph/backend/executable.h"
#include "fusegraph/backend/instance.h"
#include "fusegraph/backend/stream.h"
#include "fusegraph/graph/array.h"
#include "fusegraph/graph/dim.h"
#include "fusegraph/graph/graph.h"
#include "fusegraph/planner/plan.h"

namespace fusegraph {
namespace backend {
class FamilyState;
class StagedRun;
struct FamilyInternals;
}  // namespace backend

class FamilyInstance;

struct FamilyOptions {
  PlanOptions plan;

  // For the plans' code and the constants that are not common to them, but not for the weights or
  // the instances' workspaces. Past it, the plans that were used longest ago are dropped.
  int64_t max_bytes = int64_t{1} << 30;

  // For some dims, the sizes at which their buckets end, in ascending order. The others' are
  // chosen.
  std::map<std::string, Dims, std::less<>> buckets;

  // Is given each plan before it is compiled, on any thread, and may improve it as `TunePlan` does.
  std::function<absl::StatusOr<Plan>(const Plan&)> tune;
};

// The executables of one graph: one for each bucket of sizes, over one copy of the weights. Cheap
// to copy and safe to share between threads; each thread launches its own `FamilyInstance`.
class Family {
 public:
  struct Statistics {
    int64_t plans_made = 0;  // Compiled or loaded, so far.
    int64_t plans_held = 0;
    int64_t bytes_held = 0;  // As `FamilyOptions::max_bytes` counts them.
  };

  const Graph& graph() const;

  // As `Graph::SpecOf`. It compiles nothing.
  absl::StatusOr<TensorSpec> SpecOf(std::string_view argument, const Sizes& sizes) const {
    return graph().SpecOf(argument, sizes);
  }

  absl::StatusOr<Slot> FindSlot(std::string_view name) const;

  // The largest sizes in the bucket of these, which its plan is made for; or these, if the graph
  // reads sizes back. It compiles nothing.
  absl::StatusOr<Sizes> BucketOf(const Sizes& sizes) const;

  // Compile the plan for these sizes, or all plans, ahead of their use. Launches go on meanwhile.
  absl::Status Prepare(const Sizes& sizes) const;
  absl::Status PrepareAll() const;

  // What runs at these sizes, as an executable for them alone. It shares its bucket's code.
  absl::StatusOr<Executable> ExecutableFor(const Sizes& sizes) const;

  // Unless `options` give a workspace, the instance has one as large as any bucket that it has run.
  absl::StatusOr<FamilyInstance> Instantiate(const InstanceOptions& options = {}) const;

  Statistics statistics() const;

 private:
  friend struct backend::FamilyInternals;
  explicit Family(std::shared_ptr<backend::FamilyState> state) : state_(std::move(state)) {}

  std::shared_ptr<backend::FamilyState> state_;
};

// As an `Instance`, for any size. It has one workspace and one random state, and serves one thread
// at a time.
class FamilyInstance {
 public:
  FamilyInstance(FamilyInstance&&) noexcept;
  FamilyInstance& operator=(FamilyInstance&&) noexcept;
  ~FamilyInstance();  // Waits for work in flight.

  // Does all the compiling and allocating that launches in the bucket of `sizes` will need.
  absl::Status Prepare(const Sizes& sizes);

  // As `Instance::Launch`, on memory of the true sizes. It prepares them first if need be.
  absl::Status Launch(const Sizes& sizes, absl::Span<const Binding> bindings, Stream stream = {});

  // The same, at the sizes of the inputs that are DLPack tensors or uploads.
  absl::Status Launch(absl::Span<const Binding> bindings, Stream stream = {});

  // As the first, but outputs that are not bound get their memory from `allocate`, which is called
  // once all sizes that are read back are known. A graph that has any waits for each, and so cannot
  // be captured.
  using Allocate = std::function<absl::StatusOr<Memory>(const TensorSpec& output)>;
  absl::Status Launch(const Sizes& sizes, absl::Span<const Binding> bindings,
                      const Allocate& allocate, Stream stream = {});

  absl::Status Wait(Stream stream = {});

  // As `Instance::DimsOf`.
  absl::StatusOr<Dims> DimsOf(std::string_view output, Stream stream = {});

  // The sizes of the last launch, with those that it read back.
  const Sizes& sizes() const;

  // As `Instance::Run`. `sizes` need only have the dims that the inputs do not show.
  absl::StatusOr<NamedArrays> Run(const NamedArrays& inputs, const Sizes& sizes = {});

  absl::StatusOr<RandomState> random_state(Stream stream = {}) const;
  absl::Status set_random_state(RandomState state, Stream stream = {});

  const Family& family() const;

 private:
  friend class Family;
  friend class backend::StagedRun;
  class State;
  explicit FamilyInstance(std::unique_ptr<State> state);

  // Has what comes next on `stream` wait for the last launch.
  absl::Status Precede(Stream stream);

  std::unique_ptr<State> state_;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_BACKEND_FAMILY_H_

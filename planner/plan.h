#ifndef FUSEGRAPH_PLANNER_PLAN_H_
#define FUSEGRAPH_PLANNER_PLAN_H_

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/graph/graph.h"
#include "fusegraph/planner/target.h"

namespace fusegraph {
namespace planner {
struct Program;
}

// How much may share a kernel. Views are addressing, and cost nothing at any level.
enum class Fusion : uint8_t {
  kNone,       // Each declared op is its own kernel, as in an eager framework.
  kPointwise,  // Adjacent pointwise ops, dropout and data movement also merge.
  kFull,       // Reductions merge with their neighbours too, and small kernels with each other.
};

// "none", "pointwise" or "full".
std::string_view NameOf(Fusion fusion);

struct PlanOptions {
  Fusion fusion = Fusion::kFull;
};

class Plan;

// Decides how `graph` will run on a device like `target`. Needs no device, and the same arguments
// always give the same plan.
absl::StatusOr<Plan> MakePlan(const Graph& graph, const Target& target,
                              const PlanOptions& options = {});

// Kernels, their order and their memory. Immutable, cheap to copy and safe to share.
class Plan {
 public:
  const Target& target() const;
  absl::Span<const Argument> arguments() const;

  // Not counting the one thread that advances the random step in plans with dropout.
  int num_kernels() const;

  // What one launch must read and write, by the planner's count.
  int64_t bytes_moved() const;

  // The size of the arena that holds what passes between kernels.
  int64_t workspace_bytes() const;

  // For people: the kernels, their ops and the bytes they move. The wording may change.
  std::string ToString() const;

  // The representation, for the library's own use.
  const planner::Program& program() const { return *program_; }

 private:
  friend absl::StatusOr<Plan> MakePlan(const Graph&, const Target&, const PlanOptions&);
  explicit Plan(std::shared_ptr<const planner::Program> program) : program_(std::move(program)) {}

  std::shared_ptr<const planner::Program> program_;
};

std::ostream& operator<<(std::ostream& out, const Plan& plan);

}  // namespace fusegraph

#endif  // FUSEGRAPH_PLANNER_PLAN_H_

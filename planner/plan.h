#ifndef FUSEGRAPH_PLANNER_PLAN_H_
#define FUSEGRAPH_PLANNER_PLAN_H_

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/graph/graph.h"
#include "fusegraph/planner/target.h"

namespace fusegraph {
namespace planner {
struct PlanInternals;
struct Program;
}  // namespace planner

// How much may share a kernel. Views are addressing, and cost nothing at any level.
enum class Fusion : uint8_t {
  kNone,       // Each declared op is its own kernel, as in an eager framework.
  kPointwise,  // Adjacent pointwise ops, dropout and data movement also merge.
  kFull,       // Reductions merge with their neighbours too, and small kernels with each other.
};

// "none", "pointwise" or "full".
std::string_view NameOf(Fusion fusion);

// Something that the planner does where the fusion level allows, unless it is switched off.
// Later releases may add features.
enum class PlanFeature : uint8_t {
  kRecompute,      // A cheap value with several users is computed by each, and not stored.
  kSiblings,       // Readers of one tensor share a kernel.
  kPacking,        // Small unrelated kernels share a launch.
  kMemoryReuse,    // Values share workspace once the earlier one is dead.
  kSetUp,          // Constant folding, which `Device::Compile` does once.
  kLibraries,      // cuBLASLt, cuDNN and oneDNN do matmul, convolution and attention.
  kTensorCores,    // Generated tensor-core kernels do those where they are faster.
  kFewRows,        // A matmul with few rows is an ordinary reduction, and fuses like one.
  kEpilogues,      // A matmul or convolution also does the pointwise work on its result.
  kFoldWeights,    // A bias, scale or batch norm after one goes into its weights and bias.
  kMergeMatmuls,   // Matmuls of one input with constant weights become one.
  kFindAttention,  // Attention that is spelled out in smaller ops becomes one step.
  kChannelsLast,   // What lies between convolutions is stored channels-last.
  kStencils,       // A depthwise or narrow grouped convolution is an ordinary reduction.
  kOperands,       // A contraction decodes, gathers and normalises its operands as it reads them.
  kPushSlices,     // A matmul computes only the rows that a later slice or gather takes.
};

// "recompute", "memory-reuse" and so on, and back.
std::string_view NameOf(PlanFeature feature);
std::optional<PlanFeature> ParsePlanFeature(std::string_view name);
absl::Span<const PlanFeature> AllPlanFeatures();

// No option changes what a graph means: see docs/numerics.md.
struct PlanOptions {
  Fusion fusion = Fusion::kFull;

  // Named tensors that must be stored by one step and loaded by later ones.
  std::vector<std::string> cuts;

  // Features that the planner must not use.
  std::vector<PlanFeature> disabled;
};

class Plan;

// Decides how `graph` will run on a device like `target`. Needs no device, and the same arguments
// always give the same plan.
absl::StatusOr<Plan> MakePlan(const Graph& graph, const Target& target,
                              const PlanOptions& options = {});

// Kernels, their order and their memory. Immutable, cheap to copy and safe to share between
// threads.
class Plan {
 public:
  // As given to `MakePlan`.
  const Target& target() const;

  // As `Graph::arguments()`.
  absl::Span<const Argument> arguments() const;

  // Not counting the one thread that advances the random step in plans with dropout.
  int num_kernels() const;

  // What one launch must read and write, by the planner's count.
  int64_t bytes_moved() const;

  // The size of the arena that holds what passes between kernels. Libraries may need more, so size
  // a workspace by `Executable::workspace_bytes()`.
  int64_t workspace_bytes() const;

  // For people: a table of the steps, with repeats folded. The wording may change. For more, and
  // for the plan as data, see io/report/report.h.
  std::string ToString() const;

 private:
  friend struct planner::PlanInternals;
  explicit Plan(std::shared_ptr<const planner::Program> program) : program_(std::move(program)) {}

  std::shared_ptr<const planner::Program> program_;
};

// Writes `plan.ToString()`.
std::ostream& operator<<(std::ostream& out, const Plan& plan);

}  // namespace fusegraph

#endif  // FUSEGRAPH_PLANNER_PLAN_H_

#include "fusegraph/planner/inspect/describe.h"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/base/sort_unique.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/planner/inspect/plan_text.h"
#include "fusegraph/planner/inspect/repeats.h"
#include "fusegraph/planner/inspect/tensors.h"
#include "fusegraph/planner/inspect/work_text.h"
#include "fusegraph/planner/schedule/cost.h"
#include "fusegraph/planner/schedule/tensor_core_tiles.h"

namespace fusegraph::planner {
namespace {

using absl::StrCat;
using StepKind = PlanDescription::Step::Kind;

constexpr int kUnlisted = -1;

// An op that no step does passes on no more of its operands than this, which keeps the work linear.
constexpr size_t kMostPassedOn = 8;

// A concatenation of more may be done by thousands of steps, for each of which reports list it.
constexpr size_t kMostListed = 1024;

std::string PlaceOf(const ir::DeclaredOp& op) {
  return op.line == 0 ? "" : StrCat(op.file.substr(op.file.rfind('/') + 1), ":", op.line);
}

void Append(absl::Span<const int> from, std::vector<int>& to) {
  from = from.subspan(0, kMostPassedOn);
  to.insert(to.end(), from.begin(), from.end());
}

// Lists the ops that some step does work of. Returns the position of each declared op.
std::vector<int> DescribeOps(const Program& program, PlanDescription& description) {
  std::vector<bool> listed(program.ops.size());
  for (const Step& step : program.steps) {
    for (const ir::OpId op : step.ops) listed[op] = true;
  }
  const ir::Dag& dag = ir::DagOf(program.graph);
  std::vector<std::vector<int>> uses(program.ops.size());
  std::vector<PlanDescription::Op> all(program.ops.size());
  for (const ir::Node& node : dag.nodes) {
    if (const auto* input = node.As<ir::Input>()) all[node.op].arguments = {input->argument};
    for (const ir::NodeId operand : node.operands) uses[node.op].push_back(dag.nodes[operand].op);
  }

  std::vector<int> positions(program.ops.size(), kUnlisted);
  for (ir::OpId id = 0; id < std::ssize(all); ++id) {
    PlanDescription::Op& op = all[id];
    base::SortUnique(uses[id]);
    for (const ir::OpId used : uses[id]) {
      if (used >= id) break;
      if (listed[used]) {
        op.operands.push_back(positions[used]);
      } else {
        Append(all[used].operands, op.operands);
        Append(all[used].arguments, op.arguments);
      }
    }
    base::SortUnique(op.operands);
    base::SortUnique(op.arguments);
    if (!listed[id]) continue;
    op.operands.resize(std::min(op.operands.size(), kMostListed));
    op.arguments.resize(std::min(op.arguments.size(), kMostListed));
    op.type = program.ops[id].type;
    op.name = program.ops[id].name;
    op.place = PlaceOf(program.ops[id]);
    positions[id] = static_cast<int>(description.ops.size());
    description.ops.push_back(std::move(op));
  }
  return positions;
}

void DescribeSchedule(const Step& step, const Target& target, PlanDescription::Step& described) {
  const auto add = [&](StepKind kind, std::string line) {
    described.kind = kind;
    described.schedule.push_back(std::move(line));
  };
  if (step.advances_generator()) return add(StepKind::kRandom, "the random step advances");
  std::visit(
      ir::Overloaded{
          [&](const Kernel& kernel) {
            for (const Kernel::Part& part : kernel.parts) {
              add(StepKind::kLoops, DescribePart(part, target));
            }
          },
          [&](const OpaqueStep& opaque) {
            add(opaque.call.is_random ? StepKind::kRandom : StepKind::kOpaque, opaque.call.summary);
          },
          [&](const Control& control) { add(StepKind::kControl, Describe(control)); },
          [&](const LibraryCall& call) {
            add(StepKind::kLibrary, Describe(call));
            described.engine = call.engine;
          },
          [&](const auto& contraction) { add(StepKind::kTensorCore, Describe(contraction)); },
      },
      step.work);
}

std::vector<std::string> RefusalsOf(const Step& step, const Refusals& refusals) {
  std::vector<std::string> found;
  const auto look = [&](const std::map<ContractionId, std::string>& all, std::string_view what) {
    for (const ir::OpId op : step.ops) {
      for (auto at = all.lower_bound({op}); at != all.end() && at->first.op == op; ++at) {
        found.push_back(StrCat("the library refused ", what, ": ", at->second));
      }
    }
  };
  look(refusals.epilogues, "its epilogue");
  look(refusals.biases, "its bias");
  look(refusals.contractions, "it");
  return found;
}

// Those from the steps that it reads or waits for. `after` alone omits what other edges imply.
std::vector<PlanDescription::Cut> CutsOf(const Step& step, absl::Span<const int> last_writers) {
  std::vector<int> sources = step.after;
  for (const BufferId buffer : step.reads) sources.push_back(last_writers[buffer]);
  base::SortUnique(sources);
  std::vector<PlanDescription::Cut> cuts;
  for (const auto& [from, reason] : step.cuts) {
    if (std::ranges::binary_search(sources, from)) cuts.push_back({from, reason});
  }
  std::ranges::sort(cuts, {}, &PlanDescription::Cut::from);
  return cuts;
}

PlanDescription::Step DescribeStep(const Step& step, const Program& program,
                                   absl::Span<const int> op_positions) {
  PlanDescription::Step described{.reads = step.reads,
                                  .writes = step.writes,
                                  .bytes_read = step.cost.bytes_read,
                                  .bytes_written = step.cost.bytes_written,
                                  .estimated_seconds = step.cost.seconds,
                                  .after = step.after,
                                  .refusals = RefusalsOf(step, program.refusals)};
  for (const ir::OpId op : step.ops) described.ops.push_back(op_positions[op]);
  DescribeSchedule(step, program.target, described);
  WorkText work = TextOfWork(step.work);
  described.source = std::move(work.text);
  described.parameters = std::move(work.parameters);
  return described;
}

}  // namespace

PlanDescription DescribeProgram(const Program& program) {
  PlanDescription plan{.target = program.target,
                       .options = program.options,
                       .workspace_bytes = program.workspace_bytes};
  DescribeTensors(program, plan);
  const std::vector<int> op_positions = DescribeOps(program, plan);

  std::map<std::string, int> first_steps;
  std::vector<int> kinds;
  std::vector<int> last_writers(program.buffers.size(), -1);
  for (const Step& step : program.steps) {
    PlanDescription::Step& described =
        plan.steps.emplace_back(DescribeStep(step, program, op_positions));
    described.cuts = CutsOf(step, last_writers);
    for (const BufferId buffer : step.writes) last_writers[buffer] = std::ssize(kinds);

    std::string key = StrCat(absl::StrJoin(described.schedule, "\n"), "\n", described.engine, "\n",
                             described.source);
    described.same_as = first_steps.emplace(std::move(key), std::ssize(kinds)).first->second;
    kinds.push_back(described.same_as);

    plan.num_kernels += step.advances_generator() ? 0 : 1;
    plan.estimated_seconds += step.cost.seconds;
  }
  plan.bytes_moved = BytesMoved(program.steps);
  plan.repeats = FindRepeats(kinds);
  return plan;
}

}  // namespace fusegraph::planner

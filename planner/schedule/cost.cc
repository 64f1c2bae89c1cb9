#include "fusegraph/planner/schedule/cost.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fusegraph/planner/program/row_passes.h"
#include "fusegraph/planner/program/traffic.h"
#include "fusegraph/planner/schedule/contraction_cost.h"
#include "fusegraph/planner/schedule/gpu_schedule.h"
#include "fusegraph/planner/schedule/register_tiles.h"
#include "fusegraph/planner/schedule/split_reduction.h"

namespace fusegraph::planner {
namespace {

using Kind = Instruction::Kind;

constexpr int kPhiloxInstructions = 8;  // With eight elements to a block.

bool OnGpu(const Target& target) { return target.kind == DeviceKind::kCuda; }

// On scalars: a multiprocessor has 128 lanes, a core about 8 that loads and stores share.
double InstructionsPerSecond(const Target& target) {
  return target.processors * (OnGpu(target) ? 128 * 1.7e9 : 8 * 2.5e9);
}

int InstructionsFor(ir::ScalarOp op, DType dtype) {
  return ir::InfoOf(op).cost * (SizeOf(dtype) == 8 ? 3 : 1);
}

int InstructionsFor(const Instruction& instruction) {
  switch (instruction.kind) {
    case Kind::kLiteral:
      return 0;
    case Kind::kPhilox:
      return kPhiloxInstructions;
    case Kind::kCompute:
      return InstructionsFor(instruction.op, instruction.dtype);
    default:
      return 1;
  }
}

// The share of the device's memory rate and of its processors that a part can keep busy.
struct Occupancy {
  double memory = 1;
  double compute = 1;
};

Occupancy OccupancyOf(const Kernel::Part& part, const Target& target) {
  if (!OnGpu(target)) {
    const double rows = static_cast<double>(part.nest.rows());
    const double tasks =
        part.nest.traversal == Traversal::kColumn ? std::max(rows / 64, 1.0) : rows;
    const double share = std::min(tasks / target.processors, 1.0);
    return {share, share};
  }
  const auto blocks = static_cast<double>(CountBlocks(part.nest, part.shape)) / target.processors;
  // A multiprocessor can draw about twice its share, given a thousand threads.
  return {std::min(blocks * part.shape.threads() / 512, 1.0), std::min(blocks, 1.0)};
}

// The variable along which a thread's or a vector's neighbouring elements lie.
int LaneVariable(const LoopNest& nest) {
  return (nest.traversal == Traversal::kColumn ? nest.num_parallel : nest.num_variables()) - 1;
}

// How many times each value is computed at a point: once, unless a row is too long to keep.
std::vector<int> CountEvaluations(const Kernel::Part& part, const Target& target) {
  const LoopNest& nest = part.nest;
  std::vector<int> counts(nest.instructions.size(), 1);
  const bool kept = OnGpu(target) ? CountSteps(nest, part.shape) == 1 : nest.columns() <= (1 << 16);
  if (kept) return counts;
  std::vector<bool> seen(counts.size());
  for (const Pass& pass : SplitIntoPasses(nest)) {
    for (const ValueId value : pass.body) {
      if (seen[value]) ++counts[value];
      seen[value] = true;
    }
  }
  return counts;
}

double CountInstructions(const Kernel::Part& part, absl::Span<const int> evaluations,
                         const Target& target) {
  const LoopNest& nest = part.nest;
  const auto points = static_cast<double>(nest.rows() * nest.columns());
  const int lane = LaneVariable(nest);
  const double lanes = std::min<double>(OnGpu(target) ? part.shape.lanes : 64, nest.extents[lane]);
  const std::vector<VariableSet> dependences = Dependences(nest);
  double count = points * static_cast<double>(nest.stores.size());
  for (size_t value = 0; value < dependences.size(); ++value) {
    const Instruction& instruction = nest.instructions[value];
    double times = points * evaluations[value];
    if (instruction.kind != Kind::kReduce) {
      const bool per_row = nest.reduces() && (dependences[value] & nest.reduced_variables()) == 0;
      if ((dependences[value] & Only(lane)) == 0) times /= lanes;
      // A GPU repeats a row's values in each of the row's threads.
      const bool across = nest.traversal == Traversal::kColumn;
      const double repeats = !OnGpu(target) ? 1
                             : across       ? part.shape.threads_y
                                            : part.shape.threads_x;
      if (per_row) times = std::min(times, repeats * static_cast<double>(nest.rows()));
    }
    count += times * InstructionsFor(instruction);
  }
  return count;
}

// Memory moves in sectors, so an access that skips along wastes the rest of each.
double WasteOf(const Traffic& access, const LoopNest& nest) {
  const int lane = LaneVariable(nest);
  int64_t step = StepAlong(*access.address, lane);
  if (nest.traversal == Traversal::kTiled)
    step = std::min(step, StepAlong(*access.address, lane - 1));
  return access.dense ? static_cast<double>(std::clamp<int64_t>(step, 1, 32 / SizeOf(access.dtype)))
                      : 1;
}

// Of reading a row again, beside reading it first. It comes from the cache, unless the rows that
// are under way are too many for that; and then a block's passes also wait for each other.
double RereadCost(const Kernel::Part& part, int64_t bytes, const Target& target) {
  if (!OnGpu(target)) return 0.7;
  const double resident = 2048.0 * target.processors / part.shape.threads();
  const double share = std::min(resident / ir::Real(CountBlocks(part.nest, part.shape)), 1.0);
  return 2 * share * ir::Real(bytes) < ir::Real(target.cache_bytes) ? 0.7 : 1.25;
}

// What a GPU loses on rows that it cannot read in long runs, as measured on an H100.
double WasteOf(const Kernel::Part& part) {
  const auto& [nest, shape] = part;
  // Interleaved rows waste sectors, and take vectors only if those divide their runs.
  if (const int64_t run = InterleavedColumns(nest); run > 1) return run % shape.lanes == 0 ? 2 : 8;
  const int64_t across = int64_t{shape.threads_x} * shape.lanes;
  const bool is_narrow = nest.traversal == Traversal::kColumn && CountSteps(nest, shape) > 2 &&
                         across <= 32 && across < nest.extents[nest.num_parallel - 1];
  return is_narrow ? 1.4 : 1;
}

}  // namespace

int InstructionsFor(const ir::Node& node) {
  if (const auto* map = node.As<ir::Map>()) return InstructionsFor(map->op, node.dtype);
  if (node.Is<ir::Philox>()) return kPhiloxInstructions;
  return static_cast<int>(node.operands.size());
}

int64_t BytesMoved(absl::Span<const Step> steps) {
  constexpr int64_t kMost = int64_t{1} << 62;
  int64_t bytes = 0;
  for (const Step& step : steps) {
    bytes += std::min(step.cost.bytes_read + step.cost.bytes_written, kMost - bytes);
  }
  return bytes;
}

double LaunchSeconds(const Target& target) { return OnGpu(target) ? 1.5e-6 : 2e-6; }

Cost EstimateCost(const Kernel& kernel, absl::Span<const BufferInfo> buffers,
                  const Target& target) {
  Cost cost;
  double shared_seconds = 0;  // With the whole device at work.
  double longest_part = 0;
  for (const Kernel::Part& part : kernel.parts) {
    const std::vector<int> evaluations = CountEvaluations(part, target);
    absl::flat_hash_map<BufferId, int64_t> read;
    double bytes = 0;
    for (const Traffic& access : TrafficOf(part.nest)) {
      int64_t fresh = access.bytes;
      double times = 1;
      if (access.is_store()) {
        cost.bytes_written += fresh;
      } else {
        // Loads of one buffer at several offsets find each other's data in the cache.
        int64_t& so_far = read[access.address->buffer];
        fresh = std::min(fresh, buffers[access.address->buffer].size_bytes - so_far);
        so_far += fresh;
        cost.bytes_read += fresh;
        times += RereadCost(part, fresh, target) * (evaluations[access.load] - 1);
      }
      bytes += static_cast<double>(fresh) * times * WasteOf(access, part.nest);
    }
    if (const Dims& tile = part.shape.register_tile; !tile.empty()) {
      shared_seconds += RegisterTileSeconds(part.nest, tile, target);
      continue;
    }
    if (OnGpu(target)) bytes *= WasteOf(part);
    const double memory = bytes / target.bytes_per_second;
    const double compute =
        CountInstructions(part, evaluations, target) / InstructionsPerSecond(target);
    // A GPU overlaps the two almost wholly; a core that works tile by tile does so far less.
    const auto overlapped = [&](double a, double b) {
      return std::max(a, b) + std::min(a, b) * (OnGpu(target) ? 0.05 : 0.5);
    };
    const Occupancy occupancy = OccupancyOf(part, target);
    shared_seconds += overlapped(memory, compute);
    longest_part =
        std::max(longest_part, overlapped(memory / occupancy.memory, compute / occupancy.compute));
  }
  cost.seconds = LaunchSeconds(target) + std::max(shared_seconds, longest_part);
  return cost;
}

Cost EstimateCost(const OpaqueStep& step, const Target& target) {
  const auto bytes = [](const Strided& tensor) {
    return ir::NumElements(tensor.dims) * SizeOf(tensor.dtype);
  };
  Cost cost{.seconds =
                LaunchSeconds(target) + step.call.instructions / InstructionsPerSecond(target)};
  for (const Strided& operand : step.operands) cost.bytes_read += bytes(operand);
  for (const std::optional<Strided>& result : step.results)
    cost.bytes_written += result ? bytes(*result) : 0;
  return cost;
}

Cost EstimateCost(const Step::Work& work, absl::Span<const BufferInfo> buffers,
                  const Target& target) {
  return std::visit(
      ir::Overloaded{
          [&](const Kernel& kernel) { return EstimateCost(kernel, buffers, target); },
          [&](const OpaqueStep& step) { return EstimateCost(step, target); },
          [&](const Control&) { return Cost{.seconds = LaunchSeconds(target)}; },
          [&](const auto& contraction) { return ContractionCost(contraction, target); },
      },
      work);
}

}  // namespace fusegraph::planner

// The times here were fitted to 370 tiles of 22 stencils and permutations on an H100, with an error
// of about 18%. The term for stores was fitted to 300 more on an H200.

#include "fusegraph/planner/schedule/register_tiles.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/inlined_vector.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/strides.h"
#include "fusegraph/planner/program/traffic.h"
#include "fusegraph/planner/schedule/gpu_schedule.h"

namespace fusegraph::planner {
namespace {

using ir::CeilDiv;
using ir::Real;
using Kind = Instruction::Kind;

constexpr int kTileThreads = 128;
constexpr int kMostPoints = 64;
constexpr int kShortAxis = 8;
constexpr int kMostTiledVariables = 4;
constexpr int kDivisionInstructions = 12;

// Of a transposition. Shared memory is no use to smaller ones, which lie within a few lines.
constexpr int kMostSmallPlane = 1024;

// Instructions of one thread; bounds the time to compile.
constexpr double kMostCodeSize = 3300;

bool UpdatesInPlace(const LoopNest& nest) {
  return absl::c_any_of(nest.stores, [&](const Store& store) {
    return absl::c_any_of(nest.instructions, [&](const Instruction& load) {
      return load.address.buffer == store.address.buffer;
    });
  });
}

// Whether some load reads windows: of several axes, or that overlap.
bool ReadsWindows(const LoopNest& nest) {
  const int last = nest.num_variables() - 1;
  return absl::c_any_of(TrafficOf(nest), [&](const Traffic& access) {
    const Address& address = *access.address;
    if ((access.variables & nest.reduced_variables()) == 0 || address.offset.has_values()) {
      return false;
    }
    if (nest.num_parallel < last) return true;
    const int64_t tap = StepAlong(address, last);
    for (int variable = 0; variable < last && tap > 0; ++variable) {
      const int64_t step = StepAlong(address, variable);
      const bool overlaps = step > 0 && step % tap == 0 && step < tap * nest.extents[last];
      const bool dilated = step > 0 && tap % step == 0 && tap < step * nest.extents[variable];
      if (overlaps || dilated) return true;
    }
    return false;
  });
}

// Whether a vector's worth of points in a row would have to load much of what they read one by one,
// each with index arithmetic of its own.
bool ScattersLoads(const LoopNest& nest) {
  const std::vector<Traffic> traffic = TrafficOf(nest);
  const std::vector<VariableSet> dependences = Dependences(nest);
  const int last = nest.num_variables() - 1;
  const Traffic& largest = *std::ranges::max_element(traffic, {}, &Traffic::bytes);
  const int64_t lanes = kVectorBytes / SizeOf(largest.dtype);
  const Coordinates flat = Delinearize(IndexExpr::Variable(0, nest.rows()), nest.extents);
  const auto is_scattered = [&](const Address& address) {
    const IndexExpr& offset = address.offset;
    if (nest.extents[last] % lanes != 0) {
      return offset.has_values() || offset.Substitute(flat).StrideOf(0) != 1 ||
             !address.guards.empty();
    }
    bool is_gathered = false;
    offset.ForEachAtom([&](const IndexAtom& atom) {
      is_gathered |=
          atom.kind == IndexAtom::Kind::kValue && (dependences[atom.parameter] & Only(last)) != 0;
    });
    Coordinates by_lane = VariablesOf(nest.extents);
    by_lane[last] = IndexExpr::Variable(last, nest.extents[last] / lanes) * lanes +
                    IndexExpr::Variable(last + 1, lanes);
    return is_gathered || offset.Substitute(by_lane).StrideOf(last + 1) != 1;
  };
  int64_t scattered = 0;
  for (const Traffic& access : traffic) {
    if (!access.is_store() && access.dense && is_scattered(*access.address))
      scattered += access.bytes;
  }
  return 4 * scattered >= largest.bytes;
}

// What one instruction after another of a warp does to the L1 cache, for one load or store.
struct Footprint {
  double elements = 1;  // Of one thread.
  double vectors = 1;
  double vector_bytes = 0;
  double lines = 1;  // Of one instruction.
  double sectors = 1;
};

// What a thread does.
struct Effort {
  double instructions = 0;
  double cache_cycles = 0;  // Of its warp, in the L1.
  double cache_bytes = 0;   // To and from the L2.
  double loaded_bytes = 0;
  double words = 0;
  double stores = 0;
};

class TileModel {
 public:
  TileModel(const LoopNest& nest, const Target& target)
      : nest_(nest), target_(target), traffic_(TrafficOf(nest)), dependences_(Dependences(nest)) {
    for (const Traffic& access : traffic_) {
      Dims& steps = steps_.emplace_back();
      for (int i = 0; i < nest.num_variables(); ++i) steps.push_back(StepOf(*access.address, i));
      const double elements = FootprintOf(access, nest.extents).elements;
      bytes_ += std::min(Real(access.bytes), elements * SizeOf(access.dtype));
    }
  }

  // With the innermost variables that some access runs along, or shares its loads along.
  std::vector<Dims> Candidates() const {
    std::vector<Dims> tiles = {Dims(nest_.num_parallel, 1)};
    const bool may_overlap = !UpdatesInPlace(nest_);
    int tiled = 0;
    for (int i = nest_.num_parallel - 1; i >= 0; --i) {
      const int64_t extent = nest_.extents[i];
      const bool shares_windows = nest_.reduces() && extent <= 2 * kShortAxis && IsBroadcast(i);
      if (!shares_windows && (!IsWorthTiling(i) || ++tiled > kMostTiledVariables)) continue;
      for (Dims tile : std::vector(tiles)) {
        const int64_t room = kMostPoints / ir::NumElements(tile);
        for (tile[i] = 2; tile[i] <= std::min(extent, room); ++tile[i]) {
          const bool divides = extent % tile[i] == 0;
          const bool is_round = std::has_single_bit<uint64_t>(tile[i]) && tile[i] <= kVectorBytes;
          const bool wastes = 8 * ir::RoundUp(extent, tile[i]) > 10 * extent;
          const bool is_whole = tile[i] == extent && IsTakenApart(i);
          if (divides ? is_round || tile[i] <= kShortAxis || is_whole
                      : is_round && may_overlap && !wastes) {
            tiles.push_back(tile);
          }
        }
      }
    }
    return tiles;
  }

  Effort EffortOf(const Dims& tile) const {
    Dims box = nest_.extents;
    absl::c_copy(tile, box.begin());
    Effort effort{.instructions = 20 + 6.0 * nest_.num_parallel};
    // How often each value is computed. What comes of one load alone is shared as that is.
    std::vector<double> counts(nest_.instructions.size());
    for (const Traffic& access : traffic_) {
      Footprint footprint = FootprintOf(access, box);
      SpreadOverWarp(access, tile, footprint);
      const double words = std::max(footprint.vector_bytes / 4, 1.0);
      const bool is_guarded = !access.address->guards.empty();
      effort.instructions += footprint.vectors * (is_guarded ? 2.5 + words / 2 : 1.2);
      for (int i = 0; i < nest_.num_parallel; ++i) {
        const bool divides = tile[i] < nest_.extents[i] && !access.address->offset.StrideOf(i);
        if (divides)
          effort.instructions += kDivisionInstructions * Real(tile[i]) + footprint.elements;
      }
      effort.cache_cycles += footprint.vectors * std::max(footprint.lines, words);
      if (access.is_store()) {
        effort.instructions += footprint.elements / 2;
        effort.stores += footprint.vectors;
        effort.cache_bytes += footprint.vectors * footprint.sectors * kSectorBytes / kWarp;
      } else {
        counts[access.load] = footprint.elements;
        effort.words += footprint.vectors * words;
        if (4 * Real(access.bytes) < Real(nest_.rows() * SizeOf(access.dtype))) continue;
        effort.loaded_bytes += footprint.elements * SizeOf(access.dtype);
      }
    }
    for (size_t id = 0; id < counts.size(); ++id) {
      const Instruction& instruction = nest_.instructions[id];
      if (instruction.kind == Kind::kLoad) {
        effort.instructions += SizeOf(instruction.dtype) < 4 ? counts[id] : 0;
      } else if (instruction.kind == Kind::kReduce) {
        counts[id] = PointsOf(dependences_[id], box);
        effort.instructions += counts[id] * Real(nest_.columns());
      } else if (instruction.kind == Kind::kCompute) {
        int varying = 0;
        for (const ValueId operand : instruction.operands) {
          counts[id] = std::max(counts[id], counts[operand]);
          varying += counts[operand] > 0;
        }
        if (varying > 1) counts[id] = PointsOf(dependences_[id], box);
        effort.instructions += counts[id] * CostOf(instruction, id);
      }
    }
    return effort;
  }

  double Seconds(const Dims& tile, const Effort& effort) const {
    constexpr double kCycle = 1 / 1.75e9;
    double threads = 1;
    for (size_t i = 0; i < tile.size(); ++i) threads *= Real(CeilDiv(nest_.extents[i], tile[i]));
    const double warps =
        std::ceil(threads / kTileThreads / target_.processors) * kTileThreads / kWarp;
    const double issue = 0.9 * std::max(warps / 4, 4.0) * effort.instructions * kCycle;
    const double l1 = 0.5 * warps * effort.cache_cycles * kCycle;
    const double l2 = threads * (1.5 * effort.cache_bytes + 0.2 * effort.loaded_bytes) /
                      (2 * target_.bytes_per_second);
    const double memory = 0.96 * bytes_ / target_.bytes_per_second;
    const double starting = threads / kTileThreads * 0.9e-9;
    // The more registers a thread has, the fewer threads hide each other's waits.
    // Without a reduction, stores that are many and narrow count too.
    const double stores = nest_.reduces() ? 0 : 2 * effort.stores;
    const double crowding =
        (0.18 * effort.words + 0.28 * Real(ir::NumElements(tile)) + stores) / 100;
    const auto cube = [](double x) { return x * x * x; };
    return std::cbrt(cube(issue) + cube(l1) + cube(l2) + cube(memory) + cube(starting)) *
           (1 + crowding * crowding);
  }

 private:
  // As the outputs of a convolution's group are, which all read the same windows.
  bool IsBroadcast(int variable) const {
    return absl::c_any_of(traffic_, [&](const Traffic& access) {
      return (Only(nest_.num_variables()) - 1 - Only(variable)) == access.variables;
    });
  }

  // By divisions, which cost nothing once it is unrolled.
  bool IsTakenApart(int variable) const {
    return absl::c_any_of(traffic_, [&](const Traffic& access) {
      return !access.address->offset.StrideOf(variable);
    });
  }

  // Whether neighbours along `variable` read the same sectors, or the same elements by other taps.
  bool NeighboursShare(const Dims& steps, int variable) const {
    const int64_t step = steps[variable];
    if (step > 0 && step <= kShortAxis * kShortAxis / 4) return true;
    for (int tap = nest_.num_parallel; tap < nest_.num_variables(); ++tap) {
      if (steps[tap] > 0 && step < steps[tap] * nest_.extents[tap] &&
          steps[tap] < step * kMostPoints) {
        return true;
      }
    }
    return false;
  }

  bool IsWorthTiling(int variable) const {
    const bool is_inner = variable + 3 >= nest_.num_parallel;
    if (is_inner && (!nest_.reduces() || nest_.extents[variable] <= kShortAxis)) return true;
    return absl::c_any_of(steps_,
                          [&](const Dims& steps) { return NeighboursShare(steps, variable); });
  }

  // A gather is taken to move on as padding does, one place at a time.
  int64_t StepOf(const Address& address, int variable) const {
    for (const auto& [coefficient, atom] : address.offset.terms()) {
      if (atom->kind == IndexAtom::Kind::kValue &&
          (dependences_[atom->parameter] & Only(variable)) != 0) {
        return std::abs(coefficient);
      }
    }
    return StepAlong(address, variable);
  }

  static double PointsOf(VariableSet variables, const Dims& box) {
    double points = 1;
    for (int i = 0; i < std::ssize(box); ++i)
      points *= (variables & Only(i)) != 0 ? Real(box[i]) : 1;
    return points;
  }

  // Widening costs nothing more than the load did, and a product joins the sum that it goes into.
  double CostOf(const Instruction& instruction, size_t id) const {
    const DType from = nest_.instructions[instruction.operands[0]].dtype;
    if (instruction.op == ir::ScalarOp::kCast)
      return ir::Widened(from) == instruction.dtype ? 0 : 1;
    if (instruction.op == ir::ScalarOp::kSelect) return 0.5;
    const bool is_summed = id + 1 < nest_.instructions.size() &&
                           nest_.instructions[id + 1].kind == Kind::kReduce &&
                           nest_.instructions[instruction.operands[0]].kind == Kind::kCompute;
    if (instruction.op == ir::ScalarOp::kMul && is_summed) return 0;
    return ir::InfoOf(instruction.op).cost;
  }

  const Dims& StepsOf(const Traffic& access) const { return steps_[&access - traffic_.data()]; }

  Footprint FootprintOf(const Traffic& access, const Dims& box) const {
    const Dims& steps = StepsOf(access);
    int64_t width = kVectorBytes / SizeOf(access.dtype);
    for (const auto& [coefficient, atom] : access.address->offset.terms()) {
      if (atom->kind != IndexAtom::Kind::kVariable) width = std::gcd(width, coefficient);
    }
    absl::InlinedVector<std::pair<int64_t, int64_t>, 8> sweeps;  // Steps, and how many of each.
    for (size_t i = 0; i < box.size(); ++i) {
      const bool divides = nest_.extents[i] % box[i] == 0;
      if (box[i] < nest_.extents[i]) width = std::gcd(width, steps[i] * (divides ? box[i] : 1));
      if (box[i] > 1 && steps[i] > 0) sweeps.emplace_back(steps[i], box[i]);
    }
    absl::c_sort(sweeps);
    absl::InlinedVector<std::pair<int64_t, int64_t>, 8> merged;
    for (const auto& [step, count] : sweeps) {
      auto* last = merged.empty() ? nullptr : &merged.back();
      if (last != nullptr && step % last->first == 0 && step / last->first <= last->second) {
        last->second += (count - 1) * (step / last->first);
      } else {
        merged.emplace_back(step, count);
      }
    }
    Footprint footprint;
    for (const auto& [step, count] : merged) footprint.elements *= Real(count);
    footprint.vectors = footprint.elements;
    footprint.vector_bytes = SizeOf(access.dtype);
    if (merged.empty() ||
        merged[0].first >= (access.is_store() ? std::min<int64_t>(width, 2) : width)) {
      return footprint;
    }
    const auto [step, count] = merged[0];
    const int64_t start = access.address->offset.constant() & (width - 1);
    const int64_t reach = (count - 1) * step + 1;
    footprint.vectors *= Real(CeilDiv(start + reach, width)) / Real(count);
    footprint.vector_bytes *= Real(std::min(width, reach));
    return footprint;
  }

  void SpreadOverWarp(const Traffic& access, const Dims& tile, Footprint& footprint) const {
    absl::InlinedVector<int64_t, kWarp> offsets = {0};
    for (int i = nest_.num_parallel - 1; i >= 0 && offsets.size() < kWarp; --i) {
      const int64_t step = StepsOf(access)[i] * tile[i] * SizeOf(access.dtype);
      const auto inner = static_cast<int64_t>(offsets.size());
      const int64_t threads = std::min<int64_t>(CeilDiv(nest_.extents[i], tile[i]), kWarp) * inner;
      for (int64_t thread = inner; thread < std::min<int64_t>(threads, kWarp); ++thread) {
        offsets.push_back(offsets[thread - inner] + step);
      }
    }
    absl::c_sort(offsets);
    for (size_t i = 1; i < offsets.size(); ++i) {
      const double gap = Real(offsets[i] - offsets[i - 1]);
      footprint.lines += std::min(gap / kLineBytes, 1.0);
      footprint.sectors += std::min(gap / kSectorBytes, 1.0);
    }
  }

  const LoopNest& nest_;
  const Target& target_;
  const std::vector<Traffic> traffic_;
  const std::vector<VariableSet> dependences_;
  std::vector<Dims> steps_;  // Of each access, along each variable.
  double bytes_ = 0;         // Each element counted once.
};

}  // namespace

bool SuitsRegisterTiles(const LoopNest& nest) {
  if (nest.columns() > kMostWindow || nest.Count(Kind::kScan) + nest.Count(Kind::kPhilox) > 0 ||
      Real(nest.columns() * std::ssize(nest.instructions)) > 4 * kMostCodeSize) {
    return false;
  }
  if (nest.reduces()) {
    // Otherwise a thread would have next to nothing to do.
    const bool is_slight = nest.traversal == Traversal::kColumn && nest.columns() <= kShortAxis &&
                           nest.extents[nest.num_parallel - 1] % 2 != 0;
    return absl::c_all_of(nest.stores, std::mem_fn(&Store::per_row)) &&
           (is_slight || ReadsWindows(nest));
  }
  const int last = nest.num_variables() - 1;
  if (last == 0) return false;
  if (nest.traversal == Traversal::kFlat) return ScattersLoads(nest);
  return nest.extents[last - 1] <= kShortAxis ||
         nest.extents[last - 1] * nest.extents[last] <= kMostSmallPlane;
}

std::vector<GpuShape> RankRegisterTiles(const LoopNest& nest, const Target& target) {
  const TileModel model(nest, target);
  std::vector<std::pair<double, Dims>> timed;
  for (const Dims& tile : model.Candidates()) {
    const Effort effort = model.EffortOf(tile);
    if (effort.instructions > kMostCodeSize && !timed.empty()) continue;
    timed.emplace_back(model.Seconds(tile, effort), tile);
  }
  absl::c_sort(timed);
  std::vector<GpuShape> shapes;
  shapes.reserve(timed.size());
  for (auto& [seconds, tile] : timed) {
    shapes.push_back({.threads_x = kTileThreads, .register_tile = std::move(tile)});
  }
  return shapes;
}

double RegisterTileSeconds(const LoopNest& nest, const Dims& tile, const Target& target) {
  const TileModel model(nest, target);
  return model.Seconds(tile, model.EffortOf(tile));
}

}  // namespace fusegraph::planner

// The shapes that tuning tries. `IsAccepted` is what the CUDA generator asks of a shape.

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/algorithm/container.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/gpu_traits.h"
#include "fusegraph/planner/schedule/gpu_schedule.h"
#include "fusegraph/planner/schedule/register_tiles.h"

namespace fusegraph::planner {
namespace {

using ir::CeilDiv;

constexpr int kMaxUnroll = 16;
constexpr size_t kMaxAlternatives = 24;

bool Scans(const LoopNest& nest) { return nest.Count(Instruction::Kind::kScan) > 0; }

// Given that the lanes are no more than those of a shape that is.
bool IsAccepted(const LoopNest& nest, const GpuShape& shape, const Target& target) {
  if (std::min({shape.lanes, shape.unroll, shape.threads_x, shape.threads_y, shape.cluster}) < 1 ||
      shape.threads() > GpuShape::kMaxThreads) {
    return false;
  }
  switch (nest.traversal) {
    case Traversal::kFlat:
      return shape.threads_y == 1;
    case Traversal::kTiled:
      return true;
    case Traversal::kColumn:
      return shape.threads_y == 1 || !Scans(nest);
    case Traversal::kRow:
      break;
  }
  if (FitToWarps(shape.threads_x) != shape.threads_x || shape.threads() % kWarp != 0) return false;
  if (shape.keeps_loads && (Scans(nest) || nest.Count(Instruction::Kind::kPhilox) > 0))
    return false;
  if (shape.staged_rows > 0) {
    return shape.staged_rows % shape.threads_y == 0 && shape.threads_x <= kWarp &&
           shape.cluster == 1 && CountSteps(nest, shape) == 1 &&
           !StagedTraffic(nest, shape).empty();
  }
  return shape.cluster == 1 || (shape.cluster <= LargestCluster(target) && shape.threads_y == 1 &&
                                shape.threads_x > kWarp && !Scans(nest));
}

// Places for a point among all threads, over points.
double SlackOf(const LoopNest& nest, const GpuShape& shape) {
  const int rounds = std::max(shape.staged_rows / shape.threads_y, 1);
  return static_cast<double>(CountBlocks(nest, shape) * CountSteps(nest, shape)) * rounds *
         shape.threads() * shape.unroll * shape.lanes /
         static_cast<double>(nest.rows() * nest.columns());
}

bool IsPromising(const LoopNest& nest, const GpuShape& shape, const GpuShape& chosen) {
  const bool unrolls_too_far =
      shape.unroll > kMaxUnroll ||
      shape.unroll * shape.lanes * std::ssize(nest.instructions) > GpuShape::kMaxCodeSize;
  return shape.threads() >= kWarp && (shape.unroll <= chosen.unroll || !unrolls_too_far) &&
         SlackOf(nest, shape) < 1.5 * SlackOf(nest, chosen);
}

// In halvings and doublings. A row that no longer stays in registers counts as two.
double Distance(const LoopNest& nest, const GpuShape& shape, const GpuShape& chosen) {
  double distance = shape.keeps_loads != chosen.keeps_loads ? 1 : 0;
  for (const auto field : {&GpuShape::lanes, &GpuShape::unroll, &GpuShape::threads_x,
                           &GpuShape::threads_y, &GpuShape::cluster}) {
    distance += std::abs(std::log2(shape.*field) - std::log2(chosen.*field));
  }
  if (shape.staged_rows != chosen.staged_rows) distance += 1;
  if (CountSteps(nest, shape) > 1 && CountSteps(nest, chosen) == 1) distance += 2;
  return distance;
}

void AddScaled(const LoopNest& nest, const GpuShape& chosen, std::vector<GpuShape>& shapes) {
  const auto around = [](int n) { return std::vector{n, n / 2, 2 * n, n / 4, 4 * n}; };
  GpuShape shape = chosen;
  for (const int threads_x : around(chosen.threads_x)) {
    for (const int threads_y : around(chosen.threads_y)) {
      for (const int unroll : around(chosen.unroll)) {
        shape.threads_x = threads_x;
        shape.threads_y = threads_y;
        shape.unroll = unroll;
        shapes.push_back(shape);
      }
    }
  }
  // Narrower vectors give a small job more threads.
  if (nest.traversal != Traversal::kRow) shapes.emplace_back(chosen).lanes /= 2;
  for (const int rows : around(chosen.staged_rows)) shapes.emplace_back(chosen).staged_rows = rows;
}

// Each covers a row in one step, with the fewest threads that can.
void AddResidentRows(const LoopNest& nest, const GpuShape& chosen, std::vector<GpuShape>& shapes) {
  const int64_t vectors = CountSteps(nest, {.lanes = chosen.lanes, .threads_x = 1});
  for (const int cluster : {chosen.cluster, (chosen.cluster + 1) / 2, 2 * chosen.cluster}) {
    for (int unroll = 1; unroll <= kMaxUnroll; ++unroll) {
      const int64_t threads = FitToWarps(CeilDiv(vectors, int64_t{unroll} * cluster));
      // The same threads with less unrolled came before.
      if (threads > GpuShape::kMaxThreads || CeilDiv(vectors, threads * cluster) < unroll) continue;
      for (const int block : {128, 256}) {
        shapes.push_back({.lanes = chosen.lanes,
                          .unroll = unroll,
                          .threads_x = static_cast<int>(threads),
                          .threads_y = std::max(block / static_cast<int>(threads), 1),
                          .cluster = cluster,
                          .keeps_loads = chosen.keeps_loads});
      }
    }
  }
  if (chosen.unroll > 1 && chosen.staged_rows == 0 && CountSteps(nest, chosen) == 1) {
    shapes.emplace_back(chosen).keeps_loads = !chosen.keeps_loads;
  }
}

}  // namespace

std::vector<GpuShape> AlternativeShapes(const LoopNest& nest, const GpuShape& shape,
                                        const Target& target) {
  if (!shape.register_tile.empty()) {
    std::vector<GpuShape> shapes = RankRegisterTiles(nest, target);
    std::erase(shapes, shape);
    shapes.resize(std::min(shapes.size(), kMaxAlternatives));
    return shapes;
  }
  std::vector<GpuShape> proposed;
  if (nest.traversal == Traversal::kRow) AddResidentRows(nest, shape, proposed);
  AddScaled(nest, shape, proposed);

  std::vector<GpuShape> shapes;
  for (const GpuShape& other : proposed) {
    if (other != shape && IsAccepted(nest, other, target) && IsPromising(nest, other, shape) &&
        !absl::c_linear_search(shapes, other)) {
      shapes.push_back(other);
    }
  }
  std::ranges::stable_sort(shapes, {},
                           [&](const GpuShape& other) { return Distance(nest, other, shape); });
  shapes.resize(std::min(shapes.size(), kMaxAlternatives));
  return shapes;
}

}  // namespace fusegraph::planner

#include "fusegraph/backend/cpu/tile/block_copy.h"

#include <algorithm>
#include <cstring>

#include "fusegraph/backend/cpu/simd/moves.h"
#include "fusegraph/backend/cpu/tile/peephole.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/strides.h"

namespace fusegraph::cpu {
namespace {

// Shorter runs are better off merged into the rows of a tile.
constexpr int64_t kLeastRunBytes = 16;

// From here on memcpy, which writes whole lines without reading them, beats a loop of vectors.
// Measured on an AMD EPYC with AVX-512.
constexpr int64_t kLongRunBytes = 16 << 10;

constexpr int64_t kUnitBytes = 64 << 10;
constexpr int64_t kMostRunsAtOnce = 1 << 12;

}  // namespace

std::optional<BlockCopy> BlockCopy::Of(const planner::LoopNest& nest) {
  if (nest.reduces() || nest.instructions.size() != 1 || nest.stores.size() != 1)
    return std::nullopt;
  const planner::Instruction& load = nest.instructions[0];
  const planner::Address& target = nest.stores[0].address;
  const int size = SizeOf(load.dtype);
  // Loading a bool changes its byte, and a tile program's largest stores bypass the cache.
  if (load.kind != planner::Instruction::Kind::kLoad || load.dtype == DType::kBool ||
      nest.rows() * size >= kLeastUncachedBytes || load.address.buffer == target.buffer ||
      !load.address.guards.empty() || !target.guards.empty() || target.offset.has_values()) {
    return std::nullopt;
  }
  const std::optional<planner::Strided> from = AsStrided(load.address.offset, nest.extents);
  const std::optional<planner::Strided> to = AsStrided(target.offset, nest.extents);
  if (!from || !to) return std::nullopt;

  BlockCopy copy;
  copy.from_ = load.address.buffer;
  copy.to_ = target.buffer;
  copy.origin_ = {from->offset * size, to->offset * size};
  copy.run_bytes_ = size;
  for (int i = nest.num_variables(); i-- > 0;) {
    if (nest.extents[i] == 1) continue;
    const Offsets stride = {from->strides[i] * size, to->strides[i] * size};
    if (copy.axes_.empty() && stride.from == copy.run_bytes_ && stride.to == copy.run_bytes_) {
      copy.run_bytes_ *= nest.extents[i];
    } else {
      copy.axes_.push_back({nest.extents[i], stride});
    }
  }
  if (copy.axes_.empty()) copy.axes_.push_back({1});
  return copy.run_bytes_ >= kLeastRunBytes ? std::optional(copy) : std::nullopt;
}

int64_t BlockCopy::units() const {
  int64_t units = ir::CeilDiv(run_bytes_, kUnitBytes);
  for (const Axis& axis : axes_) units *= axis.extent;
  return units;
}

BlockCopy::Offsets BlockCopy::StartOf(int64_t run) const {
  Offsets start = origin_;
  for (const auto& [extent, stride] : axes_) {
    start.from += run % extent * stride.from;
    start.to += run % extent * stride.to;
    run /= extent;
  }
  return start;
}

void BlockCopy::RunUnits(int64_t begin, int64_t end, backend::Addresses addresses) const {
  const auto* from = static_cast<const std::byte*>(addresses[from_]);
  auto* to = static_cast<std::byte*>(addresses[to_]);
  if (run_bytes_ >= kLongRunBytes) {
    const int64_t parts = ir::CeilDiv(run_bytes_, kUnitBytes);
    for (int64_t unit = begin; unit < end; ++unit) {
      const Offsets start = StartOf(unit / parts);
      const int64_t done = unit % parts * kUnitBytes;
      std::memcpy(to + (start.to + done), from + (start.from + done),
                  std::min(kUnitBytes, run_bytes_ - done));
    }
    return;
  }
  const auto& [extent, stride] = axes_.front();
  const auto copy = MovesOf(1).copy;
  for (int64_t run = begin; run < end;) {
    const int64_t count = std::min({extent - run % extent, end - run, kMostRunsAtOnce});
    const Offsets start = StartOf(run);
    copy(from + start.from, {stride.from, 1}, to + start.to, {stride.to, 1},
         static_cast<int>(count), static_cast<int>(run_bytes_));
    run += count;
  }
}

}  // namespace fusegraph::cpu

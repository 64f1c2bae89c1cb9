#include "fusegraph/backend/cpu/tile/estimate.h"

#include <algorithm>
#include <cstdlib>

#include "fusegraph/backend/cpu/simd/prefetcher.h"
#include "fusegraph/graph/ir/node.h"

namespace fusegraph::cpu {
namespace {

// In nanoseconds: round figures from profiles on an AMD EPYC with AVX-512.
constexpr double kPerOperation = 8;
constexpr double kPerKnownPiece = 8;
constexpr double kPerPieceToFind = 30;
constexpr double kPerRow = 1.5;
constexpr double kPerLine = 1;
constexpr double kPerLane = 0.04;
constexpr double kPerTransposedElement = 0.25;
constexpr double kPerScalar = 0.5;
constexpr double kPerIntegerDivision = 3;

double TimeOfPiece(const Piece& piece, int element_size) {
  const double elements = piece.height * piece.width;
  const auto lines = [&](int64_t stride) {
    return elements *
           std::min(static_cast<double>(std::abs(stride)) * element_size / kCacheLine, 1.0);
  };
  const auto [pitch, stride] = piece.index.slopes;
  if (piece.width > 1 && (stride == 0 || stride == 1)) {
    return (pitch == stride * piece.width ? 1 : piece.height) * kPerRow + lines(1) * kPerLine;
  }
  if (pitch == 1 && piece.width == 1) return lines(1) * kPerLine;
  if (pitch == 1 && piece.height * element_size >= 16 && piece.width >= 8) {
    return elements * kPerTransposedElement;
  }
  const int64_t nearest = piece.height == 1  ? stride
                          : piece.width == 1 ? pitch
                                             : std::min(std::abs(pitch), std::abs(stride));
  return elements * kPerScalar + lines(nearest) * kPerLine;
}

double TimeOfPieces(const TileIndex& index, const Tile& tile, int element_size) {
  double time = 0;
  index.ForEachPiece(tile, nullptr, [&](const Piece& piece) {
    time += (index.has_fixed_pieces() ? kPerKnownPiece : kPerPieceToFind) +
            TimeOfPiece(piece, element_size);
  });
  return time;
}

double TimeOf(const Operation& op, const Tiling& tiling) {
  const Tile whole = tiling.first_tile();
  const Tile tile = whole.Of(op.shape);
  const auto lanes = static_cast<double>(RoundUp(tile.size(), kGranule));
  const auto by_rows = [&] { return whole.height * kPerRow * 2 + whole.size() * kPerLane; };
  return std::visit(
      ir::Overloaded{
          [&](const Operation::Map& map) {
            const bool divides =
                map.op && IsInteger(map.op->lane) &&
                (map.op->op == ir::ScalarOp::kDiv || map.op->op == ir::ScalarOp::kRem);
            return divides ? tile.size() * kPerIntegerDivision
                           : lanes * kPerLane * std::max(op.turns, 1);
          },
          [&](const Operation::Load& load) {
            return TimeOfPieces(load.index, tile, load.element_size);
          },
          [&](const Operation::Store& store) {
            return TimeOfPieces(store.index, tile, store.element_size);
          },
          [&](const Operation::Ramp& ramp) {
            return TimeOfPieces(ramp.index, tile, sizeof(int32_t));
          },
          [&](const Operation::Philox& philox) {
            return TimeOfPieces(philox.position, tile, kCacheLine);
          },
          [&](const Operation::Gather&) { return tile.size() * 2 * kPerScalar; },
          [&](const Operation::Scatter&) { return tile.size() * 2 * kPerScalar; },
          [&](const Operation::Fill&) { return lanes * kPerLane; },
          [&](const Operation::Prefetch&) { return 0.0; },
          [&](const auto&) { return op.shape == kUniform && op.turns == 0 ? 0.0 : by_rows(); }},
      op.action);
}

}  // namespace

double EstimateNanoseconds(const TileProgram& program) {
  const Tiling& tiling = program.tiling;
  const auto time_of = [&](const std::vector<Operation>& operations) {
    double time = 0;
    for (const Operation& op : operations) time += kPerOperation + TimeOf(op, tiling);
    return time;
  };
  const auto along = [&](Axis axis) { return static_cast<double>(tiling.TilesAlong(axis)); };
  double band = 0;
  for (const TileProgram::Pass& pass : program.passes) {
    band += time_of(pass.per_band) + along(tiling.sweep) * time_of(pass.per_tile);
  }
  return time_of(program.once) +
         along(kZ) * (time_of(program.per_plane) + along(tiling.across()) * band);
}

}  // namespace fusegraph::cpu

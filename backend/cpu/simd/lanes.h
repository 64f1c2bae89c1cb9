#ifndef FUSEGRAPH_BACKEND_CPU_SIMD_LANES_H_
#define FUSEGRAPH_BACKEND_CPU_SIMD_LANES_H_

// How values are held while a tile is worked on, and the loops that map them element by element.
//
// There are four types of lane: i32, i64, f32 and f64. A bool is the i32 0 or 1, a narrower integer
// is an i32, a u32 is an i64, and a 16-bit float is the f32 of the same value.

#include <cstddef>
#include <cstdint>

#include "fusegraph/graph/custom.h"
#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/ir/scalar_op.h"

namespace fusegraph::cpu {

// Of a tile. Memory runs along x.
enum Axis : uint8_t { kX = 1, kY = 2, kZ = 4 };

constexpr DType LaneOf(DType dtype) {
  return dtype == DType::kBool ? DType::kI32 : ir::Widened(dtype);
}

// Calls `visit` with a zero of the C++ type of `lane`.
template <typename Visitor>
auto VisitLane(DType lane, Visitor visit) {
  if (lane == DType::kF32) return visit(float{});
  if (lane == DType::kF64) return visit(double{});
  return lane == DType::kI64 ? visit(int64_t{}) : visit(int32_t{});
}

// Loops have no tails: they may read and write up to the next multiple of this many elements. So
// an element meets the same instructions wherever it sits.
inline constexpr int kGranule = ScalarFunction::kRun;

// Its granules are `advance` bytes apart. A value that is the same everywhere is one granule and 0.
using Operand = ScalarFunction::Runs;

// Computes `count` > 0 elements. `out` may be an operand whose elements have the same size.
using MapFn = ScalarFunction::Loop;

// The best vector instructions that this processor has, such as "AVX2". Each of the functions below
// gives a loop that uses them.
const char* InstructionSet();

// Any op but kCast and kBitcast, in a lane type that it accepts. A kSelect's is its result's.
MapFn FindMap(ir::ScalarOp op, DType lane);

struct LaneOp {
  ir::ScalarOp op;
  DType lane;
};

// `second`, with the result of `first` as its operand at `position`; null if there is no such loop.
// The operands are those of `first`, then the others of `second`.
MapFn FindPair(LaneOp first, LaneOp second, int position);

// The part of `FindMap` from kExp to kFastNormalCdf.
MapFn FindTranscendental(ir::ScalarOp op, DType lane);

// Between two different lane types, as `Scalar::As`.
MapFn FindConversion(DType from, DType to);

// From i64 or f64 to f32, to the odd neighbour if inexact. Rounding that to 16 bits gives what
// rounding the source would (Boldo and Melquiond, "When double rounding is odd").
MapFn FindRoundToOdd(DType from);

// For dtypes that are no lane type: from elements as they are in memory to lanes, and from lanes to
// elements, rounding or wrapping; and the two in one, from lanes to lanes.
MapFn FindUnpack(DType dtype);
MapFn FindPack(DType dtype);
MapFn FindRoundTrip(DType dtype);

// f64 plus f32, as an f64.
MapFn FindWideningAdd();

}  // namespace fusegraph::cpu

#endif  // FUSEGRAPH_BACKEND_CPU_SIMD_LANES_H_

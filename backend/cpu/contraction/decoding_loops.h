#ifndef FUSEGRAPH_BACKEND_CPU_CONTRACTION_DECODING_LOOPS_H_
#define FUSEGRAPH_BACKEND_CPU_CONTRACTION_DECODING_LOOPS_H_

// The vector loops that turn the codes of an `ir::Linear` into f32 weights.

#include <cstddef>
#include <cstdint>

#include "fusegraph/planner/program/library_call.h"

namespace fusegraph::cpu {

// Some rows of weights, from the first on.
struct CodedRows {
  const std::byte* codes;
  int64_t pitch;  // In bytes.

  // By row and group. With no zero points, all have `zero_point`.
  const float* scales;
  const float* zero_points;
  int64_t scale_pitch;
  int64_t group;

  float zero_point;
  int flip;
};

// Depths and places along them are multiples of `ir::Linear::kDepthMultiple`.
struct DecodingLoops {
  static const DecodingLoops& For(const planner::Decoding& decoding);

  // The weights of a row come in an order of their own. This puts what multiplies them in that.
  void (*arrange)(float* values, int64_t count);

  void (*decode)(const CodedRows& weights, int64_t row, int64_t first, int64_t count, float* to);

  // sums[i] = x . row i.
  void (*dot_rows)(const CodedRows& weights, int64_t rows, const float* x, int64_t depth,
                   float* sums);
};

}  // namespace fusegraph::cpu

#endif  // FUSEGRAPH_BACKEND_CPU_CONTRACTION_DECODING_LOOPS_H_

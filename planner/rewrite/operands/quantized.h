#ifndef FUSEGRAPH_PLANNER_REWRITE_OPERANDS_QUANTIZED_H_
#define FUSEGRAPH_PLANNER_REWRITE_OPERANDS_QUANTIZED_H_

#include <optional>

#include "fusegraph/planner/index/index_expr.h"
#include "fusegraph/planner/rewrite/operands/viewed.h"
#include "fusegraph/planner/rewrite/rewritten.h"

namespace fusegraph::planner {

// Floats that are (code - zero point) * scale, in f32 and then rounded to their own dtype.
struct Quantized {
  Viewed codes;                // Integers or 8-bit floats.
  std::optional<Range> range;  // Of integers, which i8 or u8 holds.

  std::optional<Viewed> zero_point;
  // If they are integers. With one value, or none, there is no `zero_point` to read.
  std::optional<Range> zero_range = Range{};

  std::optional<Viewed> scale;  // Before any widening.
};

// Recognises that, however it is spelled in casts and views.
std::optional<Quantized> MatchQuantized(const Rewritten& graph, const Editor& editor, NodeId id);

// Codes that are `UnpackInt4` of bytes, along the last of `dims`.
struct Nibbles {
  Viewed bytes;  // Each twice.
  bool is_signed;
};
std::optional<Nibbles> MatchNibbles(const Viewed& codes, const Dims& dims);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_REWRITE_OPERANDS_QUANTIZED_H_

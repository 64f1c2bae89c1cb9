#ifndef FUSEGRAPH_OPS_CONCAT_H_
#define FUSEGRAPH_OPS_CONCAT_H_

// Joining and padding. Neither copies where the kernel that uses the result can read the parts.

#include <cstdint>
#include <source_location>
#include <vector>

#include "absl/types/span.h"
#include "fusegraph/graph/source_location.h"
#include "fusegraph/graph/tensor.h"

namespace fusegraph {

// Joins one or more tensors of one dtype, whose dims agree but along `axis`.
Tensor Concat(absl::Span<const Tensor> parts, int axis,
              SourceLocation where = std::source_location::current());

// Joins tensors of one dtype and shape along a new `axis` of the result.
Tensor Stack(absl::Span<const Tensor> parts, int axis,
             SourceLocation where = std::source_location::current());

// With two elements added at each end of 1 2 3:
enum class PadMode : uint8_t {
  kConstant,  // 0 0 1 2 3 0 0
  kEdge,      // 1 1 1 2 3 3 3
  kReflect,   // 3 2 1 2 3 2 1
  kWrap,      // 2 3 1 2 3 1 2
};

// Elements to add at the ends of an axis. A negative number removes elements first.
struct Padding {
  int64_t before = 0;
  int64_t after = 0;
};

struct PadOptions {
  PadMode mode = PadMode::kConstant;
  // For kConstant: a literal, or a rank-0 tensor of the operand's dtype.
  Operand value = 0;
};

// Takes one `Padding` for each axis. Padding may be wider than the axis.
Tensor Pad(const Operand& x, const std::vector<Padding>& padding, const PadOptions& options = {});

// The same, by amounts that may depend on named dims.
Tensor PadBy(const Operand& x, const Shape& before, const Shape& after,
             const PadOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_CONCAT_H_

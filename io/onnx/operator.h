#ifndef FUSEGRAPH_IO_ONNX_OPERATOR_H_
#define FUSEGRAPH_IO_ONNX_OPERATOR_H_

// The supported operators. Each is one row of a table, beside the function that declares it.

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <string_view>

#include "absl/types/span.h"
#include "fusegraph/graph/tensor.h"

namespace fusegraph::onnx_import {

class Call;

inline constexpr int kAny = std::numeric_limits<int>::max();

// Positions among an operator's first few inputs.
class InputSet {
 public:
  constexpr InputSet(std::initializer_list<int> positions = {}) {
    for (const int position : positions) bits_ |= 1 << position;
  }
  constexpr bool contains(int position) const { return position < 8 && (bits_ >> position & 1); }

 private:
  uint8_t bits_ = 0;
};

// What `Precision` needs to know of an operator.
enum class Role : uint8_t {
  kPointwise,
  kCast,
  kMovement,  // Rearranges or pools elements of any float dtype.
  kLookup,
  kReduction,
  kNorm,  // Its first result is of a modest size, whatever its operand's.
  kContraction,
  kAttention,
  kExact,      // Takes the dtypes that the model has.
  kStructure,  // The same, and also sequences and optionals.
};

struct Operator {
  struct Arity {
    int fewest = 1;
    int most = fewest;
  };

  std::string_view type;
  Tensor (*declare)(Call& call);  // Returns the first output, unless it gives that.
  Role role = Role::kPointwise;
  Arity inputs;
  int most_outputs = 1;
  int since = 0;              // The first opset that has it.
  InputSet static_inputs;     // Their elements are needed at import.
  InputSet unread_inputs;     // Only their dtype or dims matter.
  bool needs_launch = false;  // The import cannot compute it, although it is no contraction.

  // The inputs that it may keep in a cache, and the outputs that they then become.
  struct Past {
    int input = -1;
    int output = 0;
  };
  Past pasts[2];
};

// For the nodes that have `custom` or a `standard_call`.
extern const Operator kCustomOperator;
extern const Operator kStandardFunction;

// By its qualified type. Null if it is not supported.
const Operator* FindOperator(std::string_view type);

absl::Span<const Operator> PointwiseOperators();
absl::Span<const Operator> ShapeOperators();
absl::Span<const Operator> MovementOperators();
absl::Span<const Operator> ReductionOperators();
absl::Span<const Operator> NormOperators();
absl::Span<const Operator> ContractionOperators();
absl::Span<const Operator> AttentionOperators();
absl::Span<const Operator> VisionOperators();
absl::Span<const Operator> SelectionOperators();
absl::Span<const Operator> SignalOperators();
absl::Span<const Operator> RandomOperators();
absl::Span<const Operator> QuantizedOperators();
absl::Span<const Operator> ControlOperators();
absl::Span<const Operator> SequenceOperators();
absl::Span<const Operator> RuntimeLayerOperators();
absl::Span<const Operator> RuntimeAttentionOperators();

}  // namespace fusegraph::onnx_import

#endif  // FUSEGRAPH_IO_ONNX_OPERATOR_H_

#ifndef FUSEGRAPH_OPS_POINTWISE_OP_H_
#define FUSEGRAPH_OPS_POINTWISE_OP_H_

// cuDNN's pointwise modes as data, for programs that choose ops at run time. Each mode is the
// function of its name, or the one noted.

#include <cstdint>
#include <iosfwd>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/tensor.h"

namespace fusegraph {

// Later releases may add modes.
enum class PointwiseMode : uint8_t {
  kAdd,
  kAddSquare,
  kSub,
  kMul,
  kDiv,
  kMod,  // Fmod.
  kPow,
  kMin,  // Minimum.
  kMax,  // Maximum.
  kAtan2,
  kIdentity,
  kAbs,
  kNeg,
  kCeil,
  kFloor,
  kExp,
  kLog,
  kErf,
  kSin,
  kCos,
  kTan,
  kSqrt,
  kRsqrt,
  kReciprocal,
  kReluFwd,  // Relu, and so on.
  kReluBwd,  // ReluBackward, and so on.
  kTanhFwd,
  kTanhBwd,
  kSigmoidFwd,
  kSigmoidBwd,
  kEluFwd,
  kEluBwd,
  kGeluFwd,
  kGeluBwd,
  kGeluApproxTanhFwd,  // GeluTanh.
  kGeluApproxTanhBwd,
  kSoftplusFwd,
  kSoftplusBwd,
  kSwishFwd,
  kSwishBwd,
  kCmpEq,  // Equal, and so on.
  kCmpNeq,
  kCmpGt,
  kCmpGe,
  kCmpLt,
  kCmpLe,
  kLogicalAnd,
  kLogicalOr,
  kLogicalNot,
  kGenIndex,
  kBinarySelect,
};

absl::Span<const PointwiseMode> AllPointwiseModes();

// cuDNN's name in lower case, such as "relu_fwd", and back.
std::string_view NameOf(PointwiseMode mode);
std::optional<PointwiseMode> ParsePointwiseMode(std::string_view name);

std::ostream& operator<<(std::ostream& out, PointwiseMode mode);

// A mode and its parameters. A mode ignores those that it does not read.
struct PointwiseOp {
  std::optional<PointwiseMode> mode;  // `Pointwise` needs it.

  double lower_clip = 0;
  double upper_clip = std::numeric_limits<double>::infinity();
  double lower_clip_slope = 0;
  double elu_alpha = 1;
  double softplus_beta = 1;
  double swish_beta = 1;
  std::optional<int> axis;    // kGenIndex needs it.
  bool propagate_nan = true;  // For relu, min and max.
  std::optional<DType> compute_dtype;
  std::optional<DType> output_dtype;

  // The operands and the result together, as cuDNN counts; 0 with no mode.
  int port_count() const;

  // The mode and the parameters that it reads, such as "elu_fwd(elu_alpha=0.5, compute_dtype=f32)".
  std::string ToString() const;

  friend bool operator==(const PointwiseOp&, const PointwiseOp&) = default;
};

std::ostream& operator<<(std::ostream& out, const PointwiseOp& op);

// Operands are in cuDNN's order: (dy, x) for a backward mode, and the predicate last.
Tensor Pointwise(const PointwiseOp& op, absl::Span<const Operand> operands);

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_POINTWISE_OP_H_

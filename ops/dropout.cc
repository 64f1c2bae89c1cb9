#include "fusegraph/ops/dropout.h"

#include <ostream>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/dropout_mask.h"
#include "fusegraph/ops/internal/option_text.h"
#include "fusegraph/ops/internal/term_math.h"

namespace fusegraph {
namespace {

using compose::Term;
using ir::OpScope;

std::vector<Operand> OperandsOf(const Operand& x, const DropoutOptions& options) {
  std::vector<Operand> operands = {x};
  if (options.state) operands.emplace_back(*options.state);
  if (options.mask) operands.emplace_back(*options.mask);
  return operands;
}

// Forward and backward are the same function. The result's mask is not yet encoded.
DropoutResult Drop(OpScope& op, const Operand& x, const DropoutOptions& options) {
  const Shape dims = compose::RequireTensor(op, x, "the operand").shape();
  const Shape& noise = options.noise_shape.empty() ? dims : options.noise_shape;
  compose::Formula formula(op, compose::Domain::kFloats, {x}, compose::MathOptionsOf(options));
  if (!(options.ratio >= 0 && options.ratio <= 1)) {
    op.Fail(absl::StrCat("the ratio, ", Scalar(options.ratio).ToString(), ", is outside [0, 1]"));
  }
  RequireBroadcast(op, noise, dims, "the noise shape ", noise,
                   " does not broadcast to the operand");
  if (!op.ok()) return {op.Invalid(), op.Invalid(), op.Invalid()};

  const compose::DrawnMask mask = compose::DrawMask(op, noise, options);
  const Term y = options.ratio == 1 ? formula.Read(0)
                                    : Where(formula.Adopt(mask.kept),
                                            formula.Read(x) * (1 / (1 - options.ratio)), 0);
  return {formula.Finish(y, dims), mask.kept, mask.next_state, mask.stream};
}

}  // namespace

std::string DropoutOptions::ToString() const {
  const auto shape = [](const Tensor& tensor) {
    return absl::StrCat(tensor.dtype(), tensor.shape());
  };
  compose::OptionText text;
  text.Add("ratio", ratio);
  if (!noise_shape.empty()) text.Add("noise_shape", noise_shape.ToString());
  text.Add("generator", xorwow ? absl::StrCat("xorwow/", NameOf(*xorwow)) : "philox");
  text.Add("stream", stream);
  if (state) text.Add("state", shape(*state));
  text.Add("evolve_state", evolve_state);
  if (mask) text.Add("mask", shape(*mask));
  text.Add("mask_format", std::string_view(mask_format == MaskFormat::kBytes ? "bytes" : "bits"));
  text.Add("compute_dtype", compute_dtype);
  text.Add("output_dtype", output_dtype);
  return text.After("dropout");
}

std::ostream& operator<<(std::ostream& out, const DropoutOptions& options) {
  return out << options.ToString();
}

Tensor Dropout(const Operand& x, const DropoutOptions& options) {
  OpScope op("Dropout", OperandsOf(x, options));
  return Drop(op, x, options).y;
}

DropoutResult DropoutForward(const Operand& x, const DropoutOptions& options) {
  OpScope op("DropoutForward", OperandsOf(x, options));
  DropoutResult result = Drop(op, x, options);
  result.mask = compose::EncodeMask(op, result.mask, options.mask_format);
  return result;
}

Tensor DropoutBackward(const Operand& dy, const DropoutOptions& options) {
  OpScope op("DropoutBackward", OperandsOf(dy, options));
  if (!options.mask && !options.stream && !options.xorwow) {
    return op.Fail("it needs the forward op's mask, or the stream that it was drawn from");
  }
  return Drop(op, dy, options).y;
}

absl::StatusOr<int64_t> DropoutMaskBytes(const Dims& noise_shape, MaskFormat format) {
  if (absl::Status status = ir::CheckShape(DType::kBool, noise_shape); !status.ok()) return status;
  return *compose::MaskBytes(ir::NumElements(noise_shape), format).known();
}

}  // namespace fusegraph

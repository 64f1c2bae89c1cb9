#include "fusegraph/planner/lower/epilogue.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "fusegraph/graph/ir/gelu.h"
#include "fusegraph/planner/dataflow/operands.h"
#include "fusegraph/planner/program/strides.h"
#include "fusegraph/planner/program/tensor_core.h"

namespace fusegraph::planner {
namespace {

using enum ir::ScalarOp;
using Kind = Instruction::Kind;

constexpr ValueId kNoMatch = -1;

// cuBLASLt's only GELU is the tanh one, and turns -inf into NaN. Back ends may still refuse an
// epilogue, at the cost of planning again.
bool LibraryHas(Activation activation, const Policy& policy) {
  return !policy.on_gpu() || activation == Activation::kNone || activation == Activation::kRelu;
}

// Each function takes a value, and gives the one that it was made from or `kNoMatch`, which they
// all pass along.
class Matcher {
 public:
  Matcher(const LoopNest& nest, const ir::Node& contraction, DType dtype, const Policy& policy)
      : nest_(nest), contraction_(contraction), dtype_(dtype), policy_(policy) {}

  std::optional<LibraryEpilogue> Match(const Store& store) {
    LibraryEpilogue match;
    const DType stored = nest_.instructions[store.value].dtype;
    std::optional<Strided> out = AsTensor(store.address, stored);
    if (stored != contraction_.dtype || nest_.extents != contraction_.dims || !out ||
        !FitResult(contraction_, *out, policy_))
      return std::nullopt;
    match.out = *std::move(out);
    if (!MatchValue(store.value, match.epilogue) || !LibraryHas(match.epilogue.activation, policy_))
      return std::nullopt;
    return match;
  }

  bool MatchValue(ValueId value, Epilogue& epilogue) {
    value = Unrounded(value);
    for (const auto& [activation, argument] :
         {std::pair(Activation::kRelu, UnderRelu(value)),
          std::pair(Activation::kGelu, UnderGelu(value)),
          std::pair(Activation::kGeluTanh, UnderGeluTanh(value)),
          std::pair(Activation::kSwish, UnderSwish(value)),
          std::pair(Activation::kSilu, UnderSilu(value)),
          std::pair(Activation::kRelu6, UnderClip(value, 6)),
          std::pair(Activation::kHardSwish, UnderHardSwish(value))}) {
      if (argument == kNoMatch) continue;
      epilogue.activation = activation;
      value = Unrounded(argument);
    }
    while (value != kNoMatch && !IsSums(value)) value = UnderAddend(value, epilogue);
    return value != kNoMatch;
  }

  // The casts that a match has passed over.
  const std::vector<ValueId>& casts() const { return casts_; }

 private:
  bool IsSums(ValueId value) const {
    const Instruction& load = nest_.instructions[value];
    return load.kind == Kind::kLoad && load.address.buffer == GemmKernel::kSums;
  }

  // Operand `index` if `value` is `op`.
  ValueId Under(ValueId value, ir::ScalarOp op, int index = 0) const {
    if (value == kNoMatch) return kNoMatch;
    const Instruction& instruction = nest_.instructions[value];
    const bool is_op = instruction.kind == Kind::kCompute && instruction.op == op;
    return is_op ? instruction.operands[index] : kNoMatch;
  }

  // The other operand if `value` is the commutative `op` with `literal`.
  ValueId UnderLiteral(ValueId value, ir::ScalarOp op, double literal) const {
    for (const int index : {0, 1}) {
      const ValueId operand = Under(value, op, index);
      if (operand == kNoMatch) break;
      const Instruction& known = nest_.instructions[operand];
      if (known.kind == Kind::kLiteral && known.literal == Scalar(literal).As(known.dtype)) {
        return Under(value, op, 1 - index);
      }
    }
    return kNoMatch;
  }

  // Skips the casts that keep at least the result's own precision.
  ValueId Unrounded(ValueId value) {
    const auto is_fine = [&](ValueId v) {
      const DType dtype = nest_.instructions[v].dtype;
      return dtype == contraction_.dtype || dtype == ir::Widened(contraction_.dtype);
    };
    while (Under(value, kCast) != kNoMatch && is_fine(value) && is_fine(Under(value, kCast))) {
      casts_.push_back(value);
      value = Under(value, kCast);
    }
    return value;
  }

  ValueId UnderRelu(ValueId value) const { return UnderLiteral(value, kMax, 0); }

  ValueId UnderClip(ValueId value, double upper) const {
    return UnderRelu(UnderLiteral(value, kMin, upper));
  }

  ValueId UnderSigmoid(ValueId value) const {
    return std::max(Under(value, kSigmoid), Under(value, kFastSigmoid));
  }

  ValueId UnderSwish(ValueId value) const {
    const ValueId x = UnderLiteral(Under(value, kMul), kMax, std::numeric_limits<float>::lowest());
    const ValueId gated = UnderSigmoid(Under(value, kMul, 1));
    return gated == x || UnderLiteral(gated, kMul, 1) == x ? x : kNoMatch;
  }

  ValueId UnderSilu(ValueId value) const {
    for (const int index : {0, 1}) {
      const ValueId x = Under(value, kMul, index);
      if (UnderSigmoid(Under(value, kMul, 1 - index)) == x) return x;
    }
    return kNoMatch;
  }

  ValueId UnderHardSwish(ValueId value) const {
    for (const int index : {0, 1}) {
      const ValueId x = Under(value, kMul, index);
      const ValueId ramp = UnderClip(Under(value, kMul, 1 - index), 1);
      if (UnderLiteral(UnderLiteral(ramp, kAdd, 0.5), kMul, 1.0 / 6) == x) return x;
    }
    return kNoMatch;
  }

  // Both GELUs are max(x, -flat) * gate(...). Gives x, and sets `gated` to the gate's argument.
  ValueId UnderGate(ValueId value, ir::ScalarOp precise, ir::ScalarOp fast, ValueId& gated) const {
    const ValueId gate = Under(value, kMul, 1);
    gated = std::max(Under(gate, precise), Under(gate, fast));
    return gated == kNoMatch ? kNoMatch : UnderLiteral(Under(value, kMul), kMax, -ir::kGeluFlat);
  }

  ValueId UnderGelu(ValueId value) const {
    ValueId gated = kNoMatch;
    const ValueId x = UnderGate(value, kNormalCdf, kFastNormalCdf, gated);
    return x == gated ? x : kNoMatch;
  }

  ValueId UnderGeluTanh(ValueId value) const {
    ValueId gated = kNoMatch;
    const ValueId x = UnderGate(value, kSigmoid, kFastSigmoid, gated);
    const ValueId cubic = UnderLiteral(Under(gated, kMul, 1), kAdd, ir::kGeluLinear);
    const ValueId square = UnderLiteral(cubic, kMul, ir::kGeluCubic);
    const bool all_of_x =
        Under(gated, kMul) == x && Under(square, kMul) == x && Under(square, kMul, 1) == x;
    return all_of_x ? x : kNoMatch;
  }

  // Takes a bias or a residual off a sum.
  ValueId UnderAddend(ValueId value, Epilogue& epilogue) {
    for (const int index : {0, 1}) {
      ValueId addend = Under(value, kAdd, index);
      if (addend == kNoMatch) break;
      if (nest_.instructions[addend].dtype != ir::Widened(dtype_)) break;
      if (Under(addend, kCast) != kNoMatch) addend = Under(addend, kCast);
      const Instruction& load = nest_.instructions[addend];
      if (load.kind != Kind::kLoad || IsSums(addend)) continue;
      std::optional<Strided> tensor = AsTensor(load.address, load.dtype);
      if (tensor && (TakeBias(*tensor, epilogue) || TakeResidual(*tensor, epilogue))) {
        return Unrounded(Under(value, kAdd, 1 - index));
      }
    }
    return kNoMatch;
  }

  bool TakeBias(const Strided& tensor, Epilogue& epilogue) const {
    const size_t channels = contraction_.Is<ir::Conv>() ? 1 : tensor.dims.size() - 1;
    Dims along_channels(tensor.dims.size());
    along_channels[channels] = tensor.dims[channels] > 1 ? 1 : 0;
    if (epilogue.bias || tensor.dtype != dtype_ || tensor.strides != along_channels) return false;
    epilogue.bias = {tensor.buffer, tensor.dtype, tensor.offset, {tensor.dims[channels]}, {1}};
    return true;
  }

  bool TakeResidual(Strided tensor, Epilogue& epilogue) const {
    if (epilogue.residual || tensor.dtype != contraction_.dtype) return false;
    if (FitResult(contraction_, tensor, policy_)) epilogue.residual = std::move(tensor);
    return epilogue.residual.has_value();
  }

  std::optional<Strided> AsTensor(const Address& address, DType dtype) const {
    std::optional<Strided> tensor = AsStrided(address.offset, contraction_.dims);
    if (!tensor || !address.guards.empty()) return std::nullopt;
    tensor->buffer = address.buffer;
    tensor->dtype = dtype;
    return tensor;
  }

  const LoopNest& nest_;
  const ir::Node& contraction_;
  const DType dtype_;
  const Policy& policy_;
  std::vector<ValueId> casts_;
};

}  // namespace

absl::StatusOr<LibraryEpilogue> MatchEpilogue(const LoopNest& nest, const ir::Node& contraction,
                                              DType dtype, const Policy& policy) {
  if (nest.stores.size() != 1) return absl::FailedPreconditionError("a library stores one result");
  std::optional<LibraryEpilogue> match =
      Matcher(nest, contraction, dtype, policy).Match(nest.stores[0]);
  if (!match)
    return absl::FailedPreconditionError(
        "the library has no epilogue for these ops, or cannot write this layout");
  return *std::move(match);
}

void SkipRoundings(LoopNest& nest, const ir::Node& contraction, DType dtype, const Policy& policy) {
  if (nest.stores.size() != 1 || nest.extents != contraction.dims) return;
  Matcher matcher(nest, contraction, dtype, policy);
  if (Epilogue epilogue; !matcher.MatchValue(nest.stores[0].value, epilogue)) return;
  for (const ValueId value : matcher.casts()) {
    Instruction& widening = nest.instructions[value];
    const Instruction& rounding = nest.instructions[widening.operands[0]];
    if (rounding.kind == Kind::kCompute && rounding.op == kCast && widening.dtype == DType::kF32 &&
        nest.instructions[rounding.operands[0]].dtype == DType::kF32) {
      widening.operands = rounding.operands;
    }
  }
  nest.RemoveDeadInstructions();
}

}  // namespace fusegraph::planner

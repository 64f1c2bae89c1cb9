#include "fusegraph/ops/internal/dropout_mask.h"

#include <cmath>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/draft.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/concat.h"
#include "fusegraph/ops/internal/philox.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/reductions.h"
#include "fusegraph/ops/views.h"

namespace fusegraph::compose {
namespace {

using ir::OpScope;
using ir::ScalarOp;

constexpr int kPhiloxValues = 1 << 16;

DrawnMask DrawPhilox(OpScope& op, const Shape& noise, const DropoutOptions& options) {
  const int stream = ChooseStream(op, options.stream);
  const Tensor state = PhiloxState(op, options.state, options.evolve_state);
  const auto threshold = static_cast<int>(std::floor(options.ratio * kPhiloxValues + 0.5));
  const bool certain = threshold == 0 || threshold == kPhiloxValues;
  return {
      .kept = certain ? op.Add(ir::Literal{threshold == 0}, DType::kBool, noise)
                      : GreaterEqual(op.Add(ir::Philox{stream}, DType::kI32, noise, {state}),
                                     threshold),
      .next_state = options.evolve_state ? state + op.Add(ir::Iota{0}, DType::kI64, {2}) : state,
      .stream = stream};
}

constexpr int kInstructionsPerDraw = 12;

// The least draw that is kept, or 2^32 if none is. The libraries turn a draw into an f32 in (0, 1]
// that never falls as the draw rises, and keep it if that is above the f32 ratio.
int64_t XorwowThreshold(XorwowVariant variant, double ratio) {
  const float offset = variant == XorwowVariant::kCurand ? 0x1p-33F : 0x1p-32F;
  int64_t dropped = -1;
  int64_t kept = int64_t{1} << 32;
  while (kept - dropped > 1) {
    const int64_t draw = (dropped + kept) / 2;
    const float uniform = static_cast<float>(draw) * 0x1p-32F + offset;
    (uniform > static_cast<float>(ratio) ? kept : dropped) = draw;
  }
  return kept;
}

DrawnMask DrawXorwow(OpScope& op, const Shape& noise, XorwowVariant variant,
                     const DropoutOptions& options) {
  const Tensor states = options.state.value_or(Tensor());
  const Dims dims = states.dims();
  if (states.dtype() != DType::kI32 || dims.size() != 2 || dims[0] == 0 || dims[1] != 6) {
    op.Fail("XORWOW needs a state: an i32[count, 6] with a count of 1 or more");
  }
  if (options.stream) op.Fail("XORWOW has no streams");
  if (!op.ok()) return {.kept = op.Invalid(), .next_state = op.Invalid()};

  using Layout = ir::OpaqueCall::Layout;
  const Dim draws = noise.num_elements();
  const Shape scalars = {draws, XorwowThreshold(variant, options.ratio)};
  const auto call = std::make_shared<const ir::OpaqueCall>(ir::OpaqueCall{
      .name = std::string(ir::Xorwow::kName),
      .scalars = scalars.known().value_or(Dims()),
      .operands = {Layout::kStrided},
      .results = {{.layout = Layout::kRowMajor}, {.alias = 0}},
      .instructions = kInstructionsPerDraw * (ir::Real(draws.min()) + ir::Real(dims[0])),
      .summary = absl::StrCat(draws, " XORWOW draws from ", dims[0], " states"),
      .is_random = true});
  const Tensor mask =
      op.Add(ir::Opaque{call, ir::Xorwow::kMask}, DType::kBool, {draws}, {states}, scalars);
  const bool evolves = options.evolve_state && draws != 0;
  return {.kept = Reshape(mask, noise),
          .next_state = evolves ? op.Add(ir::Opaque{call, ir::Xorwow::kNextStates}, DType::kI32,
                                         dims, {states}, scalars)
                                : states};
}

Tensor BitPositions(OpScope& op) { return op.Add(ir::Iota{0}, DType::kI32, {8}); }

Tensor DecodeMask(OpScope& op, const Tensor& mask, const Shape& noise, MaskFormat format) {
  const Dim count = noise.num_elements();
  const Dim size = MaskBytes(count, format);
  const auto first = [&](const Tensor& t, const Dim& n) {
    return AddNarrow(op, Reshape(t, {t.shape().num_elements()}), 0, 0, n);
  };
  const auto require_reserve_space = [&](std::string_view why) {
    return op.RequireEqual(mask.rank(), 1, why) && op.RequireAtMost(size, mask.shape()[0], why);
  };

  if (format == MaskFormat::kBytes) {
    if (mask.dtype() != DType::kBool && mask.dtype() != DType::kU8)
      return op.Fail("the mask must be a bool or a u8");
    const std::string why = absl::StrCat(
        "the mask must have the noise shape, or be of rank 1 with ", size, " elements or more");
    if (mask.rank() != 1 || mask.shape() == noise) {
      op.RequireShape(mask.shape(), noise, why);
      return Cast(mask, DType::kBool);
    }
    require_reserve_space(why);
    return Cast(Reshape(first(mask, count), noise), DType::kBool);
  }
  const std::string why =
      absl::StrCat("a mask of bits must be a u8 of rank 1 with ", size, " elements or more");
  if (mask.dtype() != DType::kU8 || !require_reserve_space(why)) return op.Fail(why);
  const Tensor bytes = Cast(Unsqueeze(first(mask, ir::CeilDiv(count, 8)), {1}), DType::kI32);
  const Tensor bits =
      AddMap(op, ScalarOp::kAnd, {AddMap(op, ScalarOp::kShiftRight, {bytes, BitPositions(op)}), 1});
  return Reshape(first(NotEqual(bits, 0), count), noise);
}

}  // namespace

DrawnMask DrawMask(OpScope& op, const Shape& noise, const DropoutOptions& options) {
  if (options.mask) {
    return {
        .kept = DecodeMask(op, *options.mask, noise, options.mask_format),
        .next_state = options.state ? *options.state : op.Add(ir::Generator{}, DType::kI64, {2})};
  }
  return options.xorwow ? DrawXorwow(op, noise, *options.xorwow, options)
                        : DrawPhilox(op, noise, options);
}

Tensor EncodeMask(OpScope& op, const Tensor& kept, MaskFormat format) {
  if (format == MaskFormat::kBytes) return kept;
  const Dim count = kept.shape().num_elements();
  const Dim size = MaskBytes(count, format);
  const Tensor padded = PadBy(Reshape(kept, {count}), {0}, {-count % 32});
  const Tensor bits = Cast(Reshape(padded, {size, 8}), DType::kI32);
  return Cast(Sum(AddMap(op, ScalarOp::kShiftLeft, {bits, BitPositions(op)}), {1}), DType::kU8);
}

Dim MaskBytes(const Dim& count, MaskFormat format) {
  return format == MaskFormat::kBytes ? count : 4 * ir::CeilDiv(count, 32);
}

}  // namespace fusegraph::compose

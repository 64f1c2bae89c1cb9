#include "fusegraph/ops/random.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/bitwise.h"
#include "fusegraph/ops/elementary.h"
#include "fusegraph/ops/indexing.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/internal/philox.h"
#include "fusegraph/ops/reductions.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {
namespace {

using ir::OpScope;

constexpr int kWordBits = 16;

int SignificantBits(DType dtype) {
  if (ir::IsFloat8(dtype)) return dtype == DType::kF8E4M3 ? 4 : 3;
  return dtype == DType::kF64 ? 53 : dtype == DType::kF32 ? 24 : dtype == DType::kF16 ? 11 : 8;
}

// Gives each element of a shape `count` numbers, of consecutive 16-bit words.
class Draws {
 public:
  Draws(OpScope& op, const Shape& shape, DType dtype, int count, const RandomOptions& options)
      : shape_(shape), dtype_(ir::Widened(dtype)), words_(SizeOf(dtype_) / 2) {
    if (!IsFloat(dtype)) op.Fail(absl::StrCat("it gives floats, not ", dtype));
    const int stream = compose::ChooseStream(op, options.stream);
    all_ = op.Add(ir::Philox{stream}, DType::kI32, {shape.num_elements(), count * words_},
                  {compose::PhiloxState(op, options.state, /*evolves=*/true)});
  }

  // (k + offset) / 2^bits, where k is the first `bits` of number `i`.
  Tensor Fraction(int i, int bits, double offset) const {
    const DType integer = dtype_ == DType::kF64 ? DType::kI64 : DType::kI32;
    Tensor k;
    for (int word = 0, left = bits; left > 0; ++word, left -= kWordBits) {
      const int taken = std::min(left, kWordBits);
      const Tensor digit =
          Cast(ShiftRight(Gather(all_, i * words_ + word, 1), kWordBits - taken), integer);
      k = word == 0 ? digit : BitwiseOr(ShiftLeft(k, taken), digit);
    }
    const Tensor real = Cast(k, dtype_);
    return Reshape((offset == 0 ? real : real + offset) * std::ldexp(1.0, -bits), shape_);
  }

  // Neither 0 nor 1.
  Tensor OpenFraction(int i) const { return Fraction(i, SignificantBits(dtype_) - 1, 0.5); }

 private:
  Shape shape_;
  DType dtype_;
  int words_;
  Tensor all_;
};

}  // namespace

Tensor RandomUniform(const Operand& like, const RandomOptions& options) {
  OpScope op("RandomUniform", {like});
  const Tensor x = compose::RequireTensor(op, like, "the operand");
  const DType dtype = options.dtype.value_or(x.dtype());
  return Cast(Draws(op, x.shape(), dtype, 1, options).Fraction(0, SignificantBits(dtype), 0),
              dtype);
}

// By the Box-Muller transform.
Tensor RandomNormal(const Operand& like, const RandomOptions& options) {
  OpScope op("RandomNormal", {like});
  const Tensor x = compose::RequireTensor(op, like, "the operand");
  const DType dtype = options.dtype.value_or(x.dtype());
  const Draws draws(op, x.shape(), dtype, 2, options);
  const Tensor radius = Sqrt(Log(draws.OpenFraction(0)) * -2);
  return Cast(radius * Cos(draws.OpenFraction(1) * (2 * std::numbers::pi)), dtype);
}

// By the Gumbel-max trick.
Tensor RandomCategorical(const Operand& logits, const Dim& count, const RandomOptions& options) {
  OpScope op("RandomCategorical", {logits});
  const Tensor x = compose::RequireFloats(op, logits, "the logits");
  const DType dtype = options.dtype.value_or(DType::kI64);
  if (x.rank() == 0) op.Fail("the logits have rank 0");
  if (!IsInteger(dtype)) op.Fail(absl::StrCat("it gives integers, not ", dtype));
  if (!op.ok()) return op.Invalid();
  Shape shape = x.shape();
  shape.insert(shape.end() - 1, count);
  const Tensor noise = Log(-Log(Draws(op, shape, x.dtype(), 1, options).OpenFraction(0)));
  return Cast(ArgMax(Unsqueeze(Cast(x, noise.dtype()), {-2}) - noise, {-1}), dtype);
}

}  // namespace fusegraph

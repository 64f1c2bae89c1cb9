#include "fusegraph/ops/sequence/signal.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numbers>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/concat.h"
#include "fusegraph/ops/elementary.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/matmul.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {
namespace {

using compose::Along;
using compose::Coordinates;
using compose::Joined;
using compose::Part;
using ir::OpScope;

// Up to here one matmul by the whole matrix beats a pass for each factor.
constexpr int64_t kLongestDirect = 512;
constexpr int64_t kLargestRadix = 64;
// Indices are multiplied in 64 bits.
constexpr int64_t kLongest = int64_t{1} << 30;

// Complex numbers, with their parts along the last axis.
Tensor Re(const Tensor& z) { return Slice(z, -1, {0, 1}); }
Tensor Im(const Tensor& z) { return Slice(z, -1, {1, 2}); }
bool IsReal(const Tensor& z) { return z.rank() > 0 && z.shape().back() == 1; }
Tensor Conjugate(const Tensor& z) { return IsReal(z) ? z : Concat({Re(z), -Im(z)}, -1); }

Tensor Times(const Tensor& a, const Tensor& b) {
  return IsReal(a) ? a * b
                   : Concat({Re(a) * Re(b) - Im(a) * Im(b), Re(a) * Im(b) + Im(a) * Re(b)}, -1);
}

// `z` [..., n, parts], cut or padded to `length`.
Tensor Resized(const Tensor& z, int64_t length) {
  Shape after(std::max(z.rank(), 2));
  if (z.valid()) after.end()[-2] = length - z.shape().end()[-2];
  return PadBy(z, Shape(after.size()), after);
}

// Forward transforms of [rows, n, parts].
class Transformer {
 public:
  Transformer(OpScope& op, DType dtype) : op_(op), dtype_(dtype) {}

  // Its first `bins`.
  Tensor Of(const Tensor& z, int64_t bins) {
    if (!op_.ok()) return op_.Invalid();
    const int64_t n = z.shape()[1].max();
    if (n <= kLongestDirect) return Direct(z, n, bins);
    int64_t radix = kLargestRadix;
    while (n % radix != 0) --radix;
    return Slice(radix > 1 ? CooleyTukey(z, radix, n / radix) : Bluestein(z, n), 1, {0, bins});
  }

 private:
  Tensor Count(int64_t n) { return Coordinates(op_, n, DType::kI64); }

  // exp(-2 pi i k / n). They are constants, so f64 costs nothing.
  Tensor Roots(const Tensor& k, int64_t n) const {
    const Tensor angles = Cast(Fmod(k, n), DType::kF64) * (-2 * std::numbers::pi / ir::Real(n));
    return Cast(Stack({Cos(angles), Sin(angles)}, -1), dtype_);
  }

  Tensor Direct(const Tensor& z, int64_t n, int64_t bins) {
    const Shape shape = z.shape();
    Tensor matrix = Roots(Along(Count(n), 0, 2) * Count(bins), n);
    if (!IsReal(z)) matrix = Stack({matrix, Concat({-Im(matrix), Re(matrix)}, -1)}, 1);
    return Reshape(
        Matmul(Reshape(z, {shape[0], n * shape[2]}), Reshape(matrix, {n * shape[2], 2 * bins})),
        {shape[0], bins, 2});
  }

  // Sample a * m + b goes into bin k + radix * l.
  Tensor CooleyTukey(const Tensor& z, int64_t radix, int64_t m) {
    const Dim rows = z.shape()[0];
    const Dim parts = z.shape()[2];
    const Tensor by_a =
        Reshape(SwapAxes(Reshape(z, {rows, radix, m, parts}), 1, 2), {rows * m, radix, parts});
    const Tensor by_k = Reshape(Of(by_a, radix), {rows, m, radix, 2});
    const Tensor turned = Times(by_k, Roots(Along(Count(m), 0, 2) * Count(radix), radix * m));
    const Tensor by_l = Of(Reshape(SwapAxes(turned, 1, 2), {rows * radix, m, 2}), m);
    return Reshape(SwapAxes(Reshape(by_l, {rows, radix, m, 2}), 1, 2), {rows, radix * m, 2});
  }

  // A length without small factors becomes a convolution with a chirp, at a power of two.
  Tensor Bluestein(const Tensor& z, int64_t n) {
    const auto size = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * n - 1));
    const Tensor chirp = Roots(Square(Count(n)), 2 * n);
    const Tensor distance = Minimum(Count(size), size - Count(size));
    const Tensor kernel = Unsqueeze(Conjugate(Roots(Square(distance), 2 * n)), {0});
    const Tensor product = Times(Of(Resized(Times(z, chirp), size), size), Of(kernel, size));
    return Times(Conjugate(Of(Conjugate(product), n)) / ir::Real(size), chirp);
  }

  OpScope& op_;
  DType dtype_;
};

// All `length` bins of a real signal's spectrum, from the first of them.
Tensor Mirrored(const Tensor& half, int64_t length) {
  const Tensor first = Resized(half, length / 2 + 1);
  return Concat({first, Flip(Conjugate(Slice(first, 1, {1, (length + 1) / 2})), {1})}, 1);
}

}  // namespace

Tensor Dft(const Operand& x, const DftOptions& options) {
  OpScope op("Dft", {x});
  const Tensor signal = compose::RequireFloats(op, x, "the signal");
  const int last = signal.rank() - 1;
  if (last < 1 || (signal.shape()[last] != 1 && signal.shape()[last] != 2))
    return op.Fail("the signal must be [..., 1] or [..., 2]");
  const int axis = compose::ResolveAxis(op, options.axis, signal.rank());
  if (axis == last) op.Fail("the last axis holds the parts of complex numbers");
  if (options.one_sided && !options.inverse && !IsReal(signal))
    op.Fail("a one-sided transform needs a real signal");
  if (!op.ok()) return op.Invalid();
  const bool gives_reals = options.inverse && options.one_sided;
  const Dim given = signal.shape()[axis];
  const int64_t length = options.length
                             ? *options.length
                             : op.RequireKnown(gives_reals ? 2 * (given - 1) : given, "the length");
  if (length < 1 || length > kLongest)
    return op.Fail(absl::StrCat("the length ", length, " is outside [1, 2^30]"));

  const Tensor moved = compose::MoveAxis(Cast(signal, ir::Widened(signal.dtype())), axis, last - 1);
  const Shape batch = Part(moved.shape(), 0, last - 1);
  Tensor z = Reshape(moved, {batch.num_elements(), given, signal.shape()[last]});
  z = gives_reals ? Mirrored(z, length) : Resized(z, length);
  const int64_t bins = options.one_sided && !options.inverse ? length / 2 + 1 : length;
  Transformer transformer(op, moved.dtype());
  z = options.inverse ? Conjugate(transformer.Of(Conjugate(z), bins)) / ir::Real(length)
                      : transformer.Of(z, bins);
  if (gives_reals) z = Re(z);
  return Cast(compose::MoveAxis(Reshape(z, Joined({batch, Part(z.shape(), 1)})), last - 1, axis),
              signal.dtype());
}

Tensor Stft(const Operand& x, int64_t length, int64_t hop, const StftOptions& options) {
  OpScope op("Stft", {x});
  const Tensor signal = compose::RequireFloats(op, x, "the signal");
  if (signal.rank() != 3) return op.Fail("the signal must be [B, samples, 1 or 2]");
  if (std::min(length, hop) < 1 || std::max(length, hop) > kLongest)
    return op.Fail("the length and the hop must be from 1 to 2^30");
  const Shape shape = signal.shape();
  op.RequireAtMost(length, shape[1], "the signal is shorter than a frame");
  const ir::View framing{{{0}, {1, hop}, {1}, {2}}, Dims(3)};
  const DType wide = ir::Widened(signal.dtype());
  Tensor frames =
      Cast(op.Add(framing, signal.dtype(),
                  {shape[0], (shape[1] - length) / hop + 1, length, shape[2]}, {signal}),
           wide);
  if (options.window) {
    op.RequireShape(options.window->shape(), {length}, "the window must have the frames' length");
    frames = frames * Along(Cast(*options.window, wide), 0, 2);
  }
  return Cast(Dft(frames, {.one_sided = options.one_sided}), signal.dtype());
}

}  // namespace fusegraph

#ifndef FUSEGRAPH_OPS_DROPOUT_H_
#define FUSEGRAPH_OPS_DROPOUT_H_

// Dropout, forward and backward. docs/numerics.md defines the masks.

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/tensor.h"
#include "fusegraph/graph/tensor_spec.h"
#include "fusegraph/ops/xorwow.h"

namespace fusegraph {

// How a mask lies in a tensor. Elements are in the row-major order of the noise shape.
enum class MaskFormat : uint8_t {
  // MIOpen's reserve space: a bool of the noise shape, true where kept. A given mask may also be a
  // u8, kept where not zero, and may be of rank 1 and longer than needed.
  kBytes,
  // cuDNN's reserve space: a u8 of rank 1 in which element i is bit i % 8 of byte i / 8, padded
  // with zeros to a multiple of 4 bytes. A given mask may be longer.
  kBits,
};

struct DropoutOptions {
  // The share of elements to drop, in [0, 1]. The others are multiplied by 1 / (1 - ratio).
  double ratio = 0.5;

  // The dims of the mask, which broadcast to the operand's: {n, c, 1, 1} drops whole channels.
  // Empty means the operand's dims.
  Shape noise_shape;

  // Draws from this generator's `state`, not from Philox.
  std::optional<XorwowVariant> xorwow;

  // The Philox stream, below 2^20. By default the graph numbers its draws from 0 as they are
  // declared; C++ leaves that order open within one expression.
  std::optional<int> stream;

  // For Philox, an i64[2] of {seed, step} to use in place of the instance's. For XORWOW, which
  // needs it, an i32[count, 6] from `SeedXorwowStates`. It changes only if the graph assigns
  // `DropoutResult::next_state` to it.
  std::optional<Tensor> state;

  // If false, this op repeats its mask at every launch: `next_state` is `state`, and the instance's
  // step counts as 0. `InstanceOptions::advance_step` holds all ops at the instance's step instead.
  bool evolve_state = true;

  // Uses this mask, and draws nothing.
  std::optional<Tensor> mask;

  // Of `mask`, and of `DropoutResult::mask`.
  MaskFormat mask_format = MaskFormat::kBytes;

  std::optional<DType> compute_dtype;
  std::optional<DType> output_dtype;

  // Such as "dropout(ratio=0.1, generator=philox, stream=3, evolve_state=true, mask_format=bytes)".
  std::string ToString() const;
};

std::ostream& operator<<(std::ostream& out, const DropoutOptions& options);

// The float `x` with dropped elements as +0, even if they were NaN.
Tensor Dropout(const Operand& x, const DropoutOptions& options = {});

struct DropoutResult {
  Tensor y;     // As from `Dropout`.
  Tensor mask;  // In the options' `mask_format`.

  // What the next launch, or a further dropout, should draw from: Philox's state a step on, or
  // XORWOW's states after these draws.
  Tensor next_state;

  // The Philox stream that was drawn from, if any.
  std::optional<int> stream;
};

// `Dropout` with all that a backward pass may need. Parts that go unused cost nothing.
DropoutResult DropoutForward(const Operand& x, const DropoutOptions& options = {});

// The gradient. Besides the forward op's options it needs a way to the same mask: the saved `mask`,
// or the Philox `stream`, or the XORWOW `state` that was drawn from. It uses up no stream number.
Tensor DropoutBackward(const Operand& dy, const DropoutOptions& options);

// The size of a mask: the reserve space of cuDNN and MIOpen.
absl::StatusOr<int64_t> DropoutMaskBytes(const Dims& noise_shape, MaskFormat format);

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_DROPOUT_H_

#ifndef FUSEGRAPH_OPS_SEQUENCE_SIGNAL_H_
#define FUSEGRAPH_OPS_SEQUENCE_SIGNAL_H_

// Fourier transforms of floats. A last axis of 2 holds the real and the imaginary part, and one of
// 1 a real number. Their lengths must be known, and may be any.

#include <cstdint>
#include <optional>

#include "fusegraph/graph/tensor.h"

namespace fusegraph {

struct DftOptions {
  // Not the last.
  int axis = -2;
  // The signal is cut, or padded with zeros, to this. By default it has its own length.
  std::optional<int64_t> length;
  // With the opposite sign, and divided by the length.
  bool inverse = false;
  // Gives only the first length / 2 + 1 bins of a real signal. The inverse takes those, and gives
  // the real signal, whose length is even by default.
  bool one_sided = false;
};

// The discrete Fourier transform.
Tensor Dft(const Operand& x, const DftOptions& options = {});

struct StftOptions {
  // A vector of the frames' length, which multiplies each.
  std::optional<Tensor> window;
  bool one_sided = true;
};

// The `Dft` of each whole frame of `length` in `x` [B, samples, 1 or 2], one every `hop` samples,
// as [B, frames, bins, 2].
Tensor Stft(const Operand& x, int64_t length, int64_t hop, const StftOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_SEQUENCE_SIGNAL_H_

#ifndef FUSEGRAPH_OPS_SEQUENCE_RECURRENT_H_
#define FUSEGRAPH_OPS_SEQUENCE_RECURRENT_H_

// Recurrent layers on floats of one dtype, in ONNX's layout. With D directions, G gates and H
// hidden units, `x` is [T, B, I], the `weights` [D, G * H, I] and the `recurrence` [D, G * H, H].

#include <cstdint>
#include <optional>

#include "fusegraph/graph/tensor.h"

namespace fusegraph {

enum class Direction : uint8_t { kForward, kReverse, kBidirectional };

struct RecurrentOptions {
  Direction direction = Direction::kForward;
  // [D, 2 * G * H]: that of the weights, and then that of the recurrence.
  std::optional<Tensor> bias;
  // Integers [B]. Later steps give zeros, and leave the state as it is. By default T.
  std::optional<Tensor> lengths;
  // [D, B, H], and by default zeros. Only an LSTM has a cell.
  std::optional<Tensor> initial_hidden;
  std::optional<Tensor> initial_cell;
  // For an LSTM: [D, 3 * H], by which the cell goes into the input, output and forget gates.
  std::optional<Tensor> peepholes;
  // For an LSTM: the forget gate is 1 less the input gate.
  bool couple_gates = false;
  // For a GRU: the reset gate comes after the recurrence, as in PyTorch, and not before it.
  bool linear_before_reset = false;
  // For an `Rnn`: ReLU, and not tanh.
  bool relu = false;
  // Bounds the magnitude of what goes into each gate.
  std::optional<double> clip;
  bool allow_tf32 = false;
};

struct RecurrentResult {
  // [T, D, B, H].
  Tensor y;
  // [D, B, H], after the last step. Without a cell, both are the hidden state.
  Tensor hidden;
  Tensor cell;
};

// The gates are input, output, forget and cell.
RecurrentResult Lstm(const Operand& x, const Operand& weights, const Operand& recurrence,
                     const RecurrentOptions& options = {});

// The gates are update, reset and hidden.
RecurrentResult Gru(const Operand& x, const Operand& weights, const Operand& recurrence,
                    const RecurrentOptions& options = {});

// Elman's, with one gate.
RecurrentResult Rnn(const Operand& x, const Operand& weights, const Operand& recurrence,
                    const RecurrentOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_SEQUENCE_RECURRENT_H_

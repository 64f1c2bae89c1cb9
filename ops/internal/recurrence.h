#ifndef FUSEGRAPH_OPS_INTERNAL_RECURRENCE_H_
#define FUSEGRAPH_OPS_INTERNAL_RECURRENCE_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "fusegraph/ops/sequence/recurrent.h"

namespace fusegraph::compose {

// By its count of gates.
enum class Cell : uint8_t { kRnn = 1, kGru = 3, kLstm = 4 };

using Activation = std::function<Tensor(const Tensor&)>;

// The activations are ONNX's f, g and h, as many as the cell has, for each direction in turn. With
// none they are the usual ones. Any `before_matmul` changes what meets the weights or the
// recurrence.
RecurrentResult Recur(Cell cell, const Operand& x, const Operand& weights,
                      const Operand& recurrence, const RecurrentOptions& options,
                      std::vector<Activation> activations = {},
                      const Activation& before_matmul = nullptr);

}  // namespace fusegraph::compose

#endif  // FUSEGRAPH_OPS_INTERNAL_RECURRENCE_H_

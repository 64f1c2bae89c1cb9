#include "fusegraph/ops/sequence/recurrent.h"

#include "fusegraph/ops/internal/recurrence.h"

namespace fusegraph {

RecurrentResult Lstm(const Operand& x, const Operand& weights, const Operand& recurrence,
                     const RecurrentOptions& options) {
  return compose::Recur(compose::Cell::kLstm, x, weights, recurrence, options);
}

RecurrentResult Gru(const Operand& x, const Operand& weights, const Operand& recurrence,
                    const RecurrentOptions& options) {
  return compose::Recur(compose::Cell::kGru, x, weights, recurrence, options);
}

RecurrentResult Rnn(const Operand& x, const Operand& weights, const Operand& recurrence,
                    const RecurrentOptions& options) {
  return compose::Recur(compose::Cell::kRnn, x, weights, recurrence, options);
}

}  // namespace fusegraph

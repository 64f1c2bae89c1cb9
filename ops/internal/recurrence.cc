#include "fusegraph/ops/internal/recurrence.h"

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "fusegraph/graph/builder.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/activations.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/concat.h"
#include "fusegraph/ops/control_flow.h"
#include "fusegraph/ops/indexing.h"
#include "fusegraph/ops/internal/contractions.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/matmul.h"
#include "fusegraph/ops/views.h"

namespace fusegraph::compose {
namespace {

using ir::OpScope;

// An iteration of a loop costs a GPU about as much as two steps, and each step of it is compiled.
constexpr int64_t kStepsPerIteration = 32;
// Where the length is named, the last iteration may be mostly idle.
constexpr int64_t kStepsPerNamedIteration = 8;

struct State {
  Tensor hidden;  // In the operands' dtype, since a matmul takes it.
  Tensor cell;    // Widened.
};

// One direction of a layer.
class Layer {
 public:
  Layer(Cell cell, const Tensor& x, const Tensor& weights, const Tensor& recurrence, int direction,
        const RecurrentOptions& options, absl::Span<const Activation> activations,
        const Activation& before_matmul)
      : cell_(cell),
        options_(options),
        activations_(activations),
        before_matmul_(before_matmul),
        size_(recurrence.shape()[2]),
        dtype_(x.dtype()),
        wide_(ir::Widened(dtype_)),
        recurrence_(InOrderOfUse(Gather(recurrence, direction))) {
    std::optional<Tensor> bias;
    if (options.bias) {
      std::vector<Tensor> both = SplitEvenly(Cast(Gather(*options.bias, direction), wide_), 0, 2);
      if (cell == Cell::kGru && options.linear_before_reset) {
        reset_bias_ = Gate(both[1], 2);
        both[1] = PadBy(Slice(both[1], 0, {0, 2 * size_}), {0}, {size_});
      }
      bias = InOrderOfUse(Cast(both[0] + both[1], dtype_));
    }
    if (options.peepholes) peepholes_ = Cast(Gather(*options.peepholes, direction), wide_);
    projected_ =
        Linear(Prepared(x), InOrderOfUse(Gather(weights, direction)), {bias, options.allow_tf32});
  }

  State Step(const State& last, const Operand& time) const {
    const Tensor input = Cast(Gather(projected_, time, 0, {.clamp = true}), wide_);
    if (cell_ == Cell::kGru) return {Cast(GruStep(input, last.hidden), dtype_)};
    const Tensor gates = input + Product(last.hidden, recurrence_);
    return cell_ == Cell::kRnn ? State{Cast(Activate(0, gates), dtype_)}
                               : LstmStep(gates, last.cell);
  }

 private:
  // An LSTM's four rows for one unit become neighbours, so that its cell fuses into the matmul.
  Tensor InOrderOfUse(const Tensor& rows) const {
    if (!interleaves()) return rows;
    const Shape by_gate = Joined({{4, size_}, Part(rows.shape(), 1)});
    return Reshape(SwapAxes(Reshape(rows, by_gate), 0, 1), rows.shape());
  }

  // Only tensor cores' kernels have such an epilogue.
  bool interleaves() const { return cell_ == Cell::kLstm && ir::IsHalf(dtype_); }

  Tensor Gate(const Tensor& gates, int i) const {
    return Slice(gates, -1, {i * size_, (i + 1) * size_});
  }
  Tensor Prepared(const Tensor& x) const { return before_matmul_ ? before_matmul_(x) : x; }

  Tensor Product(const Tensor& hidden, const Tensor& matrix) const {
    return Linear(Prepared(hidden), matrix,
                  {.allow_tf32 = options_.allow_tf32, .output_dtype = wide_});
  }
  Tensor Activate(int which, const Tensor& x) const {
    return activations_[which](options_.clip ? Clip(x, -*options_.clip, *options_.clip) : x);
  }

  State LstmStep(const Tensor& gates, const Tensor& cell) const {
    const auto sum = [&](int i) {
      return interleaves() ? Slice(gates, -1, {.start = i, .step = 4}) : Gate(gates, i);
    };
    const auto gate = [&](int i, const Tensor& seen) {
      return Activate(0, peepholes_ ? sum(i) + Gate(*peepholes_, i) * seen : sum(i));
    };
    const Tensor input = gate(0, cell);
    const Tensor next =
        (options_.couple_gates ? 1 - input : gate(2, cell)) * cell + input * Activate(1, sum(3));
    return {Cast(gate(1, next) * activations_[2](next), dtype_), next};
  }

  Tensor GruStep(const Tensor& input, const Tensor& hidden) const {
    const Tensor wide = Cast(hidden, wide_);
    const Tensor recalled = Product(
        hidden, options_.linear_before_reset ? recurrence_ : Slice(recurrence_, 0, {0, 2 * size_}));
    const Tensor update = Activate(0, Gate(input, 0) + Gate(recalled, 0));
    const Tensor reset = Activate(0, Gate(input, 1) + Gate(recalled, 1));
    const Tensor kept = !options_.linear_before_reset ? Product(Cast(reset * wide, dtype_),
                                                                Slice(recurrence_, 0, {2 * size_}))
                        : reset_bias_                 ? reset * (Gate(recalled, 2) + *reset_bias_)
                                                      : reset * Gate(recalled, 2);
    return (1 - update) * Activate(1, Gate(input, 2) + kept) + update * wide;
  }

  Cell cell_;
  const RecurrentOptions& options_;
  absl::Span<const Activation> activations_;
  const Activation& before_matmul_;
  Dim size_;
  DType dtype_;
  DType wide_;
  Tensor recurrence_;
  Tensor projected_;  // [T, B, G * H], with the biases that can go first.
  std::optional<Tensor> reset_bias_;
  std::optional<Tensor> peepholes_;
};

std::vector<Activation> UsualActivations(Cell cell, int directions, bool relu) {
  const Activation sigmoid = [](const Tensor& x) { return Sigmoid(x); };
  const Activation tanh = [](const Tensor& x) { return Tanh(x); };
  std::vector<Activation> all;
  for (int i = 0; i < directions; ++i) {
    if (cell != Cell::kRnn) all.push_back(sigmoid);
    all.push_back(cell == Cell::kRnn && relu ? [](const Tensor& x) { return Relu(x); } : tanh);
    if (cell == Cell::kLstm) all.push_back(tanh);
  }
  return all;
}

void CheckOperands(OpScope& op, Cell cell, absl::Span<const Tensor> operands, int directions,
                   const RecurrentOptions& options) {
  if (!IsFloat(operands[0].dtype())) op.Fail("it takes floats");
  if (options.direction > Direction::kBidirectional) op.Fail("the direction is unknown");
  if (operands[0].rank() != 3 || operands[2].rank() != 3) op.Fail("the operands must have rank 3");
  if (cell != Cell::kLstm && (options.initial_cell || options.peepholes))
    op.Fail("only an LSTM has a cell");
  if (!op.ok()) return;
  const Shape input = operands[0].shape();
  const Dim size = operands[2].shape()[2];
  const Dim gates = size * static_cast<int>(cell);
  const auto require = [&](const std::optional<Tensor>& given, const Shape& shape,
                           std::string_view role) {
    if (given) op.RequireShape(given->shape(), shape, role, " must be ", shape);
  };
  require(operands[1], {directions, gates, input[2]}, "the weights");
  require(operands[2], {directions, gates, size}, "the recurrence");
  require(options.bias, {directions, 2 * gates}, "the bias");
  require(options.lengths, {input[1]}, "the lengths");
  require(options.initial_hidden, {directions, input[1], size}, "the initial hidden state");
  require(options.initial_cell, {directions, input[1], size}, "the initial cell");
  require(options.peepholes, {directions, 3 * size}, "the peepholes");
  op.RequireAtMost(1, input[0], "there must be a step");
}

}  // namespace

// The inputs of all steps are projected at once. Both directions share one loop, and run side by
// side.
RecurrentResult Recur(Cell cell, const Operand& x, const Operand& weights,
                      const Operand& recurrence, const RecurrentOptions& options,
                      std::vector<Activation> activations, const Activation& before_matmul) {
  OpScope op(cell == Cell::kLstm  ? "Lstm"
             : cell == Cell::kGru ? "Gru"
                                  : "Rnn",
             {x, weights, recurrence});
  const std::vector<Tensor> operands = RequireFactors(op, {x, weights, recurrence});
  const int directions = options.direction == Direction::kBidirectional ? 2 : 1;
  const bool has_cell = cell == Cell::kLstm;
  const std::vector<Activation> usual = UsualActivations(cell, directions, options.relu);
  if (activations.empty()) activations = usual;
  if (activations.size() != usual.size())
    op.Fail(absl::StrCat("it takes ", usual.size(), " activations"));
  CheckOperands(op, cell, operands, directions, options);
  if (!op.ok()) return {op.Invalid(), op.Invalid(), op.Invalid()};

  const DType dtype = operands[0].dtype();
  const Dim steps = operands[0].shape()[0];
  const Shape plane = {operands[0].shape()[1], operands[2].shape()[2]};
  std::vector<Layer> layers;
  Tensors initial;
  for (int d = 0; d < directions; ++d) {
    const size_t each = usual.size() / directions;
    layers.emplace_back(cell, operands[0], operands[1], operands[2], d, options,
                        absl::MakeSpan(activations).subspan(d * each, each), before_matmul);
    const auto start = [&](const std::optional<Tensor>& given, DType held) {
      initial.push_back(given ? Cast(BroadcastTo(Gather(*given, d), plane), held)
                              : op.Add(ir::Literal{0.0}, held, plane));
    };
    start(options.initial_hidden, dtype);
    if (has_cell) start(options.initial_cell, ir::Widened(dtype));
  }

  const Dim iterations =
      ir::CeilDiv(steps, steps.known() ? kStepsPerIteration : kStepsPerNamedIteration);
  const int64_t unrolled =
      steps.known() ? ir::CeilDiv(steps, iterations).max() : kStepsPerNamedIteration;
  const bool skips = options.lengths || iterations * unrolled != steps;
  const Tensor count = AddSize(op, steps, DType::kI64);
  const Tensor ends =
      options.lengths ? Along(Minimum(Cast(*options.lengths, DType::kI64), count), 0, 2) : count;
  const auto is_reverse = [&](int d) { return d == 1 || options.direction == Direction::kReverse; };
  const auto body = [&](const Tensor& iteration, const Tensors& carried) {
    Iteration next;
    for (int d = 0; d < directions; ++d) {
      State state = has_cell ? State{carried[2 * d], carried[2 * d + 1]} : State{carried[d]};
      Tensors outputs;
      for (int64_t i = 0; i < unrolled; ++i) {
        const Tensor step = iteration * unrolled + i;
        const Tensor time = is_reverse(d) ? count - 1 - step : step;
        const std::optional<Scalar> known = KnownValue(op, time);
        const State after = layers[d].Step(state, known ? Operand(*known) : Operand(time));
        const Tensor counts = LogicalAnd(GreaterEqual(time, 0), Less(time, ends));
        const auto or_else = [&](const Tensor& value, const Operand& other) {
          return skips ? Where(counts, value, other) : value;
        };
        state = {or_else(after.hidden, state.hidden),
                 has_cell ? or_else(after.cell, state.cell) : Tensor()};
        outputs.push_back(options.lengths ? or_else(state.hidden, 0) : state.hidden);
      }
      next.carried.push_back(state.hidden);
      if (has_cell) next.carried.push_back(state.cell);
      next.stacked.push_back(Stack(outputs, 0));
    }
    return next;
  };
  LoopResult all;
  if (iterations == 1) {
    Iteration only = body(AddSize(op, 0, DType::kI64), initial);
    all = {std::move(only.carried), std::move(only.stacked)};
  } else {
    GraphBuilder builder = *GraphBuilder::Of(operands[0]);
    all = Loop(builder, initial, body, {.count = iterations});
  }

  Tensors y, hidden, cells;
  for (int d = 0; d < directions; ++d) {
    const Tensor by_step = AddNarrow(
        op, Reshape(all.stacked[d], Joined({{iterations * unrolled}, plane})), 0, 0, steps);
    y.push_back(is_reverse(d) ? Flip(by_step, {0}) : by_step);
    hidden.push_back(all.carried[has_cell ? 2 * d : d]);
    cells.push_back(has_cell ? Cast(all.carried[2 * d + 1], dtype) : hidden.back());
  }
  return {Stack(y, 1), Stack(hidden, 0), Stack(cells, 0)};
}

}  // namespace fusegraph::compose

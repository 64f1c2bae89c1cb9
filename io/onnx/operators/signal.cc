// Recurrent layers and Fourier transforms.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fusegraph/io/onnx/call.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/io/onnx/operators/activations.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/ops.h"
#include "fusegraph/ops/quantization.h"

namespace fusegraph::onnx_import {
namespace {

using compose::Cell;

Tensor Recurrent(Call& call, Cell cell, const Tensor& weights, const Tensor& recurrence,
                 const compose::Activation& before_matmul = nullptr) {
  const bool batch_first = call.Flag("layout");
  const auto swapped = [&](const Tensor& x) { return batch_first ? SwapAxes(x, 0, 1) : x; };
  const auto state = [&](int i) {
    return call.OptionalInput(i) ? std::optional(swapped(call[i])) : std::nullopt;
  };
  const RecurrentOptions options{
      .direction =
          call.Choice<Direction>("direction", {{"forward", Direction::kForward},
                                               {"reverse", Direction::kReverse},
                                               {"bidirectional", Direction::kBidirectional}}),
      .bias = call.OptionalInput(3),
      .lengths = call.OptionalInput(4),
      .initial_hidden = state(5),
      .initial_cell = state(6),
      .peepholes = call.OptionalInput(7),
      .couple_gates = cell == Cell::kLstm && call.Flag("input_forget"),
      .linear_before_reset = cell == Cell::kGru && call.Flag("linear_before_reset"),
      .clip = call.Float("clip"),
      .allow_tf32 = call.allow_tf32()};
  if (const std::optional<int64_t> size = call.Int("hidden_size"); size && recurrence.rank() == 3) {
    call.op().RequireEqual(recurrence.shape()[2], *size,
                           "hidden_size is not that of the recurrence");
  }
  const std::vector<double> all_alphas =
      call.Floats("activation_alpha").value_or(std::vector<double>());
  const std::vector<double> all_betas =
      call.Floats("activation_beta").value_or(std::vector<double>());
  std::span<const double> alphas = all_alphas;
  std::span<const double> betas = all_betas;
  std::vector<compose::Activation> activations;
  for (const std::string& name : call.Strings("activations").value_or(std::vector<std::string>())) {
    activations.push_back(ActivationNamed(call, name, alphas, betas));
  }
  // The standard's default for an RNN lists two, whatever the direction.
  if (cell == Cell::kRnn && options.direction != Direction::kBidirectional &&
      activations.size() == 2)
    activations.pop_back();

  const RecurrentResult result = compose::Recur(cell, swapped(call[0]), weights, recurrence,
                                                options, std::move(activations), before_matmul);
  call.Give(1, swapped(result.hidden));
  call.Give(2, swapped(result.cell));
  return batch_first ? Transpose(result.y, {2, 0, 1, 3}) : result.y;
}

template <Cell kCell>
Tensor ImportRecurrent(Call& call) {
  return Recurrent(call, kCell, call[1], call[2]);
}

// Its matrices are transposed, with a scale for each direction or for each of their columns.
Tensor ImportQuantizedLstm(Call& call) {
  const auto matrices = [&](int values, int scale) {
    const auto spread = [&](int i) {
      return Cast(call[i].rank() == 1 ? Unsqueeze(call[i], {1, 2}) : Unsqueeze(call[i], {1}),
                  DType::kF32);
    };
    return SwapAxes((Cast(call[values], DType::kF32) - spread(scale + 1)) * spread(scale), 1, 2);
  };
  if (!call.OptionalInput(8) || !call.OptionalInput(9) || !call.OptionalInput(10) ||
      !call.OptionalInput(11))
    return call.Fail("it needs all scales and zero points");
  const auto rounded = [](const Tensor& x) {
    const auto [y, scale, zero_point] = QuantizeDynamically(x);
    return Dequantize(y, scale, {.zero_point = zero_point});
  };
  return Recurrent(call, Cell::kLstm, matrices(1, 8), matrices(2, 10), rounded);
}

Tensor ImportDft(Call& call) {
  const int axis = call.Axis(call.StaticScalar(2).value_or(call.opset() < 20 ? 1 : -2).ToInt64(),
                             call[0].rank());
  const std::optional<int64_t> length =
      call.OptionalInput(1)
          ? std::optional(call.op().RequireKnown(call.WholeNumber(1), "the length"))
          : std::nullopt;
  return Dft(call[0], {axis, length, call.Flag("inverse"), call.Flag("onesided")});
}

Tensor ImportStft(Call& call) {
  const std::optional<Tensor> window = call.OptionalInput(2);
  if (!window && !call.OptionalInput(3)) return call.Fail("it needs a window or a frame length");
  const int64_t length =
      call.OptionalInput(3) ? call.StaticScalar(3)->ToInt64() : window->num_elements();
  // PyTorch leaves out the last axis of a real signal.
  const Tensor signal = call[0].rank() == 2 ? Unsqueeze(call[0], {2}) : call[0];
  return Stft(signal, length, call.StaticScalar(1)->ToInt64(),
              {window, call.Flag("onesided", true)});
}

// Triangles whose corners are whole bins, at even steps of the mel scale.
Tensor ImportMelWeightMatrix(Call& call) {
  const DType dtype = call.DTypeOf(call.Int("output_datatype").value_or(1));
  const int64_t filters = call.StaticScalar(0)->ToInt64();
  const int64_t length = call.StaticScalar(1)->ToInt64();
  if (std::min(filters, length) < 0 || std::max(filters, length) >> 31)
    return call.Fail("a size is out of range");
  const auto number = [&](int i) { return Cast(*call.ScalarInput(i), DType::kF64); };
  const auto log_mel = [&](int i) { return Log1p(number(i) / 700); };
  const Tensor steps = compose::Coordinates(call.op(), filters + 2, DType::kF64);
  const Tensor hertz = Expm1(steps * (log_mel(4) - log_mel(3)) / (filters + 2) + log_mel(3)) * 700;
  const Tensor corners = Floor(hertz * (length + 1) / number(2));
  const auto corner = [&](int i) { return Slice(corners, 0, {i, i + filters}); };
  const Tensor bins =
      compose::Along(compose::Coordinates(call.op(), length / 2 + 1, DType::kF64), 0, 2);
  const Tensor slope = Where(Less(bins, corner(1)), (bins - corner(0)) / (corner(1) - corner(0)),
                             (corner(2) - bins) / (corner(2) - corner(1)));
  return Cast(Where(Equal(bins, corner(1)), 1, Maximum(slope, 0)), dtype);
}

constexpr Operator kSignalOperators[] = {
    {.type = "DFT",
     .declare = ImportDft,
     .inputs = {1, 3},
     .since = 17,
     .static_inputs = {1, 2},
     .needs_launch = true},
    {.type = "GRU",
     .declare = ImportRecurrent<Cell::kGru>,
     .role = Role::kContraction,
     .inputs = {3, 6},
     .most_outputs = 2},
    {.type = "LSTM",
     .declare = ImportRecurrent<Cell::kLstm>,
     .role = Role::kContraction,
     .inputs = {3, 8},
     .most_outputs = 3},
    {.type = "com.microsoft.DynamicQuantizeLSTM",
     .declare = ImportQuantizedLstm,
     .role = Role::kExact,
     .inputs = {3, 12},
     .most_outputs = 3,
     .needs_launch = true},
    {.type = "MelWeightMatrix",
     .declare = ImportMelWeightMatrix,
     .role = Role::kExact,
     .inputs = {5},
     .since = 17,
     .static_inputs = {0, 1}},
    {.type = "RNN",
     .declare = ImportRecurrent<Cell::kRnn>,
     .role = Role::kContraction,
     .inputs = {3, 6},
     .most_outputs = 2},
    {.type = "STFT",
     .declare = ImportStft,
     .inputs = {2, 4},
     .since = 17,
     .static_inputs = {1, 3},
     .needs_launch = true},
};

}  // namespace

absl::Span<const Operator> SignalOperators() { return kSignalOperators; }

}  // namespace fusegraph::onnx_import

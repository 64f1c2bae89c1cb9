#include "fusegraph/tests/support/cudnn/replay.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>
#include <utility>

#include "fusegraph/ops/ops.h"
#include "fusegraph/tests/support/cudnn/formulas.h"
#include "fusegraph/tests/support/reference_random.h"

namespace fusegraph::test {
namespace {

// cuDNN's own error, up to which a line does not mark it as departing from the formula.
constexpr Tolerance kCudnnFunctions = {.ulps = 4, .relative = 2e-5, .absolute = 2e-5};

// Element i draws from state i mod S, so for a short tensor this many do as well as cuDNN's count.
constexpr int64_t kEnoughStates = 64;

bool IsExactInCudnn(const std::string& mode) {
  constexpr std::string_view kModes[] = {
      "identity", "abs", "neg", "ceil", "floor",    "add",      "sub",
      "mul",      "mod", "min", "max",  "relu_fwd", "relu_bwd", "binary_select"};
  return std::ranges::count(kModes, mode) > 0 || mode == "gen_index" || mode.starts_with("cmp_") ||
         mode.starts_with("logical_");
}

// Advances the first `count` states, and gives their draws.
std::vector<uint32_t> Draw(Array& states, int64_t count) {
  std::vector<std::array<uint32_t, 6>> rows(states.dims()[0]);
  std::memcpy(rows.data(), states.bytes().data(), states.bytes().size());
  std::vector<uint32_t> draws(count);
  for (int64_t i = 0; i < count; ++i) draws[i] = XorwowNext(rows.at(i));
  states = Tabulate(DType::kI32, states.dims(), [&](int64_t i) { return rows[i / 6][i % 6]; });
  return draws;
}

class Request {
 public:
  Request(const RecordedCase& line, Replay& replay) : line_(line), replay_(replay) {}

  void Declare() {
    const std::string op = line_.op();
    if (op == "pointwise") return DeclarePointwise();
    if (op == "dropout" || op == "dropout_threshold") return DeclareDropout();
    const std::string name = line_.inputs().contains("c") ? "c" : "y";
    const Tensor destination = Input(name);
    replay_.builder.Assign(destination, DeclareTensorOp(destination));
    // cuDNN may contract into an FMA, and sums in its own order.
    std::optional<Tolerance> tolerance = Tolerance{.ulps = op == "reduce" ? 2.0 : 0.0};
    if (op == "set") tolerance.reset();
    ExpectResult(name, destination, tolerance);
  }

 private:
  std::string NameFor(const std::string& name) const { return line_.id() + ":" + name; }
  double Number(const std::string& name, double otherwise) const {
    return line_.Number(name, otherwise);
  }

  Tensor Input(const std::string& name, const RecordedTensor& tensor) {
    replay_.inputs[NameFor(name)] = tensor.values;
    return replay_.builder.Input(NameFor(name), tensor.values.dtype(), tensor.values.dims(),
                                 {.strides = tensor.strides});
  }
  Tensor Input(const std::string& name) { return Input(name, line_.Input(name)); }

  // An operand that may be the destination itself.
  Tensor Source(const std::string& name, const Tensor& destination) {
    return line_.Text("alias").find("=" + name) != std::string::npos ? destination : Input(name);
  }

  void Output(const std::string& name, const Tensor& value, const Dims& strides = {}) {
    replay_.builder.Output(NameFor(name), value, {.strides = strides});
  }

  void Expect(const std::string& name, const Array& values,
              const std::optional<Tolerance>& tolerance = std::nullopt) {
    replay_.expectations.push_back({NameFor(name), values, tolerance});
  }

  void ExpectResult(const std::string& name, const Tensor& result,
                    const std::optional<Tolerance>& tolerance) {
    if (!replay_.builder.status().ok() || line_.params().contains("one_byte_short")) return;
    if (line_.succeeded()) return Expect(name, line_.Output(name).values, tolerance);
    const bool inexact = line_.Text("mode") == "exp";
    Expect(name, ApplyFormula(line_, result.dtype(), result.dims()),
           Tolerance{.ulps = inexact ? 2.0 : 0.0});
  }

  // Where a call has no compute type, cuDNN uses f64 for f64 tensors and f32 for all others.
  DType ComputeDType() const {
    if (line_.params().contains("compute")) return ParseDType(line_.Text("compute")).value();
    for (const Json& input : line_.inputs()) {
      if (input.at("dtype") == "f64") return DType::kF64;
    }
    return DType::kF32;
  }

  Tensor DeclareTensorOp(const Tensor& destination) {
    const std::string op = line_.op();
    const double alpha = Number("alpha", 1);
    const double beta = Number("beta", 0);
    const bool propagate_nan = Number("propagate_nan", 1) != 0;
    const DType compute = ComputeDType();
    if (op == "set") return SetTensor(destination, Number("value", 0), {compute});
    if (op == "scale") return ScaleTensor(destination, alpha, {compute});
    if (op == "transform" || op == "add_tensor") {
      return (op == "transform" ? TransformTensor : AddTensor)(Source("x", destination),
                                                               destination, {alpha, beta, compute});
    }
    const Tensor a = Source("a", destination);
    if (op == "op_tensor") {
      return OpTensor(ParseOpTensorMode(line_.Text("mode")).value(), a, Source("b", destination),
                      destination,
                      {Number("alpha1", 1), Number("alpha2", 1), beta, propagate_nan, compute});
    }
    const ReduceTensorMode mode = ParseReduceTensorMode(line_.Text("mode")).value();
    ReduceTensorOptions options{alpha, beta, propagate_nan, compute};
    if (line_.params().at("indices").get<bool>()) {
      // cuDNN writes 32 bits whatever is asked for; there is no 16-bit integer dtype.
      if (Number("index_bits", 32) == 64) options.index_dtype = DType::kI64;
      if (Number("index_bits", 32) == 8) options.index_dtype = DType::kU8;
      Output("indices", ReduceTensorIndices(mode, a, destination, options));
      if (line_.succeeded()) {
        Expect("indices", MakeArray(options.index_dtype, destination.dims(), line_.Indices()));
      }
    }
    return ReduceTensor(mode, a, destination, options);
  }

  void DeclarePointwise() {
    const std::string mode = line_.Text("mode");
    const std::string result_name = mode.ends_with("_bwd") ? "dx" : "y";
    PointwiseOp op{.mode = ParsePointwiseMode(mode),
                   .lower_clip = Number("lower_clip", 0),
                   .upper_clip = Number("upper_clip", kInf),
                   .lower_clip_slope = Number("lower_clip_slope", 0),
                   .elu_alpha = Number("elu_alpha", 1),
                   .softplus_beta = Number("softplus_beta", 1),
                   .swish_beta = Number("swish_beta", 1),
                   // cuDNN ignores its switch: relu always propagates, min and max never do.
                   .propagate_nan = mode.starts_with("relu"),
                   .compute_dtype = ComputeDType()};
    if (line_.params().contains("axis")) op.axis = line_.params().at("axis").get<int>();
    Dims strides;
    if (line_.succeeded()) {
      const RecordedTensor recorded = line_.Output(result_name);
      op.output_dtype = recorded.values.dtype();
      strides = recorded.strides;
    }
    std::vector<Operand> operands;
    for (const std::string name : {"dy", "x", "b", "t"}) {
      if (!line_.inputs().contains(name)) continue;
      const Tensor input = Input(name);
      const double alpha = Number(operands.empty() ? "alpha1" : "alpha2", 1);
      operands.emplace_back(alpha == 1 ? input : alpha * input);
    }
    const Tensor result = Pointwise(op, operands);
    Output(result_name, result, strides);
    const bool exact = IsExactInCudnn(mode) && (op.lower_clip == 0 || op.lower_clip_slope == 0);
    ExpectResult(result_name, result, exact ? Tolerance{} : kCudnnFunctions);
  }

  Array InitialStates() const {
    if (line_.op() == "dropout") {
      return SeedXorwowStates(XorwowVariant::kCurand, line_.Seed(), kEnoughStates).value();
    }
    // With all words 0, a state's next draw is its counter plus the increment.
    const std::vector<int64_t> draws = line_.inputs().at("draws");
    return Tabulate(DType::kI32, {std::ssize(draws), 6},
                    [&](int64_t i) { return i % 6 == 5 ? draws[i / 6] - 362437 : 0; });
  }

  void DeclareDropout() {
    const RecordedTensor given_x = line_.Input("x");
    const RecordedTensor given_dy = line_.Input(line_.inputs().contains("dy") ? "dy" : "x");
    Array states = InitialStates();
    const Tensor x = Input("x", given_x);
    const Tensor dy = Reshape(Input("dy", given_dy), x.dims());
    const Tensor state = Input("states", {states});
    // cuDNN takes the ratio as an f32.
    DropoutOptions options{.ratio = static_cast<float>(Number("ratio", 0)),
                           .xorwow = XorwowVariant::kCurand,
                           .state = state,
                           .mask_format = MaskFormat::kBits,
                           .output_dtype = dy.dtype()};
    if (!replay_.builder.status().ok()) return;
    std::vector<uint32_t> draws = Draw(states, x.num_elements());
    if (Number("call", 1) == 2) {
      options.state = DropoutForward(x, options).next_state;
      draws = Draw(states, x.num_elements());
    }
    const DropoutResult forward = DropoutForward(x, options);
    replay_.builder.Assign(state, forward.next_state);
    Expect("states", states);

    const bool in_place = line_.Text("alias") == "y=x" && given_x.strides == given_dy.strides;
    if (in_place) {
      replay_.builder.Assign(x, forward.y);
    } else {
      Output("y", Reshape(forward.y, given_dy.values.dims()), given_dy.strides);
    }
    if (!line_.succeeded()) {
      const auto ratio = static_cast<float>(options.ratio);
      return Expect("y", Tabulate(dy.dtype(), x.dims(), [&](int64_t i) {
                      const bool kept = static_cast<float>(draws[i]) * 0x1p-32F + 0x1p-33F > ratio;
                      const auto value = static_cast<float>(given_x.values[i].ToDouble());
                      return kept ? value * (1 / (1 - ratio)) : 0;
                    }));
    }

    Expect(in_place ? "x" : "y", line_.Output("y").values);
    Output("reserve", forward.mask);
    Expect("reserve", BytesFromHex(line_.outputs().at("reserve_hex")));

    const DropoutOptions saved{
        .ratio = options.ratio, .mask = forward.mask, .mask_format = MaskFormat::kBits};
    for (const auto& [name, way] : {std::pair("dx", saved), std::pair("dx redrawn", options)}) {
      Output(name, DropoutBackward(dy, way), given_x.strides);
      Expect(name, line_.Output("dx").values);
    }
  }

  const RecordedCase& line_;
  Replay& replay_;
};

}  // namespace

void Replay::Add(const RecordedCase& line) { Request(line, *this).Declare(); }

}  // namespace fusegraph::test

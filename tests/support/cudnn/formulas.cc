#include "fusegraph/tests/support/cudnn/formulas.h"

#include <cmath>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>

#include "fusegraph/tests/support/arrays.h"

namespace fusegraph::test {
namespace {

// The position in a tensor of `dims` that broadcasts to the coordinates `at`.
int64_t BroadcastPosition(const Dims& at, const Dims& dims) {
  int64_t position = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    position = position * dims[axis] + at[at.size() - dims.size() + axis] % dims[axis];
  }
  return position;
}

Scalar IntegerMode(const std::string& mode, int64_t x, int64_t b) {
  if (mode == "add") return x + b;
  if (mode == "div") return b == 0 ? 0 : x / b;
  if (mode == "mod") return b == 0 ? 0 : x % b;
  if (mode != "pow") throw std::out_of_range("no integer formula for " + mode);
  if (b < 0 && std::abs(x) != 1) return 0;
  uint64_t power = 1;
  for (int64_t i = 0; i < std::abs(b); ++i) power *= x;
  return power;
}

// `b` is asked for only by the modes that read it.
double FloatMode(const std::string& mode, double x, const std::function<double()>& b) {
  if (mode == "add") return x + b();
  if (mode == "sub") return x - b();
  if (mode == "mul") return x * b();
  if (mode == "max") return std::fmax(x, b());
  if (mode == "exp") return std::exp(x);
  if (mode == "sqrt") return std::sqrt(x);
  if (mode == "relu_fwd") return x <= 0 ? 0 : x;
  if (mode == "logical_and") return x != 0 && b() != 0;
  if (mode == "logical_or") return x != 0 || b() != 0;
  if (mode == "logical_not") return x == 0;
  if (mode == "cmp_gt") return x > b();
  throw std::out_of_range("no formula for " + mode);
}

}  // namespace

Array ApplyFormula(const RecordedCase& line, DType dtype, const Dims& dims) {
  std::map<std::string, Array> inputs;
  for (const auto& input : line.inputs().items())
    inputs[input.key()] = line.Input(input.key()).values;
  const std::string op = line.op();
  const std::string mode = line.Text("mode");
  const double alpha = line.Number("alpha", line.Number("alpha1", 1));
  const double alpha2 = line.Number("alpha2", 1);
  const double beta = line.Number("beta", 0);

  return Tabulate(dtype, dims, [&](int64_t position) -> Scalar {
    const Dims at = CoordinatesOf(position, dims);
    const auto element = [&](const std::string& name) {
      const Array& input = inputs.at(name);
      const Scalar value = input[BroadcastPosition(at, input.dims())];
      return (line.Text("compute") == "bool" ? value.As(DType::kBool) : value).ToDouble();
    };
    const auto second = [&] { return alpha2 * element("b"); };

    double value = 0;
    if (op == "pointwise") {
      if (mode == "gen_index") return at[(at.size() + line.params().value("axis", 0)) % at.size()];
      if (line.Text("compute") == "i32") {
        return IntegerMode(mode, std::llround(element("x")), std::llround(element("b")));
      }
      value = FloatMode(mode, alpha * element("x"), second);
    } else if (op == "op_tensor") {
      value = FloatMode(mode, alpha * element("a"), second);
    } else if (op == "reduce" && mode == "add") {
      const Array& a = inputs.at("a");
      for (int64_t i = 0; i < a.num_elements(); ++i) {
        if (BroadcastPosition(CoordinatesOf(i, a.dims()), dims) == position) {
          value += alpha * a[i].ToDouble();
        }
      }
    } else if (op == "set") {
      value = line.Number("value", 0);
    } else {
      value = alpha * element(op == "scale" ? "y" : "x");
    }
    if (beta != 0) value += beta * element(inputs.contains("c") ? "c" : "y");
    // Scalars are f32, which decides ties such as 1.1 * 5.
    return IsFloat(dtype) ? value : std::nearbyint(static_cast<float>(value));
  });
}

}  // namespace fusegraph::test

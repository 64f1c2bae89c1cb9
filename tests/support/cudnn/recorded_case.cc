#include "fusegraph/tests/support/cudnn/recorded_case.h"

#include <fstream>
#include <numeric>

#include "absl/base/no_destructor.h"
#include "fusegraph/tests/support/arrays.h"
#include "fusegraph/tests/support/cudnn/verdicts.h"

namespace fusegraph::test {
namespace {

double NumberFrom(const Json& value) {
  return value.is_string() ? std::stod(value.get<std::string>()) : value.get<double>();
}

std::vector<Scalar> Corrected(const Json& data, const Json& corrections) {
  std::vector<Scalar> values;
  for (const Json& value : data) values.emplace_back(NumberFrom(value));
  for (const Json& correction : corrections) values.at(correction[0]) = NumberFrom(correction[1]);
  return values;
}

RecordedTensor TensorFrom(const Json& tensor, const Json& corrections) {
  const std::vector<Scalar> storage = Corrected(tensor.at("data"), corrections);
  const Dims dims = tensor.at("dims");
  const Dims strides = tensor.at("strides");
  const DType dtype = ParseDType(tensor.at("dtype").get<std::string>()).value();
  const auto element = [&](int64_t position) {
    const Dims at = CoordinatesOf(position, dims);
    return storage.at(std::inner_product(at.begin(), at.end(), strides.begin(), int64_t{0}));
  };
  return {Tabulate(dtype, dims, element), strides};
}

}  // namespace

double RecordedCase::Number(const std::string& name, double otherwise) const {
  return params().contains(name) ? NumberFrom(params().at(name)) : otherwise;
}

RecordedTensor RecordedCase::Input(const std::string& name) const {
  return TensorFrom(inputs().at(name), Json::array());
}

RecordedTensor RecordedCase::Output(const std::string& name) const {
  RecordedTensor tensor = TensorFrom(outputs().at(name), line_.value("differs", Json::array()));
  for (const DifferentElement& element : kDifferentElements) {
    if (element.id != id()) continue;
    const Array recorded = tensor.values;
    tensor.values = Tabulate(recorded.dtype(), recorded.dims(), [&](int64_t i) {
      return i == element.position ? element.value : recorded[i];
    });
  }
  return tensor;
}

std::vector<Scalar> RecordedCase::Indices() const {
  return Corrected(outputs().at("indices"), line_.value("indices_differ", Json::array()));
}

const std::vector<RecordedCase>& RecordedCases() {
  static const absl::NoDestructor cases([] {
    std::vector<RecordedCase> lines;
    std::ifstream file("tests/data/cudnn.jsonl");
    for (std::string line; std::getline(file, line);) lines.emplace_back(Json::parse(line));
    return lines;
  }());
  return *cases;
}

Array BytesFromHex(const std::string& hex) {
  return Tabulate(DType::kU8, {std::ssize(hex) / 2},
                  [&](int64_t i) { return std::stoi(hex.substr(2 * i, 2), nullptr, 16); });
}

}  // namespace fusegraph::test

#ifndef FUSEGRAPH_TESTS_SUPPORT_CUDNN_RECORDED_CASE_H_
#define FUSEGRAPH_TESTS_SUPPORT_CUDNN_RECORDED_CASE_H_

// The lines of tests/data/cudnn.jsonl. A malformed one throws, which fails the test.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "fusegraph/graph/array.h"
#include "nlohmann/json.hpp"

namespace fusegraph::test {

using Json = nlohmann::json;

struct RecordedTensor {
  Array values;  // Dense.
  Dims strides;
};

class RecordedCase {
 public:
  explicit RecordedCase(Json line) : line_(std::move(line)) {}

  std::string id() const { return line_.at("id"); }
  std::string op() const { return line_.at("op"); }
  std::string status() const { return line_.at("status"); }
  bool succeeded() const { return status() == "SUCCESS"; }

  const Json& params() const { return line_.at("params"); }
  const Json& inputs() const { return line_.at("inputs"); }
  const Json& outputs() const { return line_.at("outputs"); }

  // Parameters.
  double Number(const std::string& name, double otherwise) const;
  std::string Text(const std::string& name) const { return params().value(name, ""); }
  uint64_t Seed() const { return std::stoull(Text("seed")); }

  RecordedTensor Input(const std::string& name) const;

  // These two give our value wherever the line or verdicts.h says that it is not cuDNN's.
  RecordedTensor Output(const std::string& name) const;
  std::vector<Scalar> Indices() const;

 private:
  Json line_;
};

const std::vector<RecordedCase>& RecordedCases();

// A u8 array of rank 1.
Array BytesFromHex(const std::string& hex);

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_SUPPORT_CUDNN_RECORDED_CASE_H_

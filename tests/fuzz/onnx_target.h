#ifndef FUSEGRAPH_TESTS_FUZZ_ONNX_TARGET_H_
#define FUSEGRAPH_TESTS_FUZZ_ONNX_TARGET_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/graph/graph.h"
#include "fusegraph/io/onnx/file.h"
#include "fusegraph/planner/plan.h"
#include "fusegraph/tests/fuzz/target.h"

namespace fusegraph::fuzz {

// Loads a model, imports it and plans it. The input's length chooses the options of the last two.
class OnnxTarget : public FuzzTarget {
 public:
  OnnxTarget();

  std::vector<std::string> Seeds() const override { return seeds_; }
  std::string Mutate(std::string input, Dice& dice) const override;
  absl::StatusOr<Verdict> Check(std::string_view input) const override;

  // With whatever the model leaves open filled in.
  absl::StatusOr<Graph> Import(std::string_view input) const;

 private:
  Scratch scratch_;
  std::vector<std::string> seeds_;
  std::vector<onnx_import::File> donors_;
};

// Every graph has a plan, and its kernels' indices leave room in 64 bits to count bytes.
absl::Status CheckPlan(const Graph& graph, const Target& target, Fusion fusion);

}  // namespace fusegraph::fuzz

#endif  // FUSEGRAPH_TESTS_FUZZ_ONNX_TARGET_H_

// The fuzz targets on their seeds and on seeded mutants of those. `./dev fuzz` does long runs.

#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/escaping.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/tests/fuzz/mutations.h"
#include "fusegraph/tests/fuzz/onnx_target.h"
#include "fusegraph/tests/fuzz/onnx_writer.h"
#include "fusegraph/tests/fuzz/target.h"
#include "fusegraph/tests/support/device_fixture.h"
#include "fusegraph/tests/support/graph_text.h"
#include "fusegraph/tests/support/oracle.h"

namespace fusegraph::fuzz {
namespace {

using absl_testing::IsOkAndHolds;

// FUSEGRAPH_FUZZ_MUTANTS overrides the count.
void ForEachMutant(const FuzzTarget& target, int count,
                   absl::FunctionRef<void(const std::string&)> visit) {
  const std::vector<std::string> seeds = target.Seeds();
  const int64_t total =
      test::IntegerFromEnvironment("FUSEGRAPH_FUZZ_MUTANTS", test::kSlowBuild ? count : 5 * count);
  for (int64_t i = 0; i < total && !testing::Test::HasFailure(); ++i) {
    Dice dice(i);
    std::string input = seeds[i % seeds.size()];
    do {
      input = dice.OneIn(5) ? MutateBytes(input, dice) : target.Mutate(input, dice);
    } while (dice.OneIn(2));
    SCOPED_TRACE(absl::StrCat("mutant ", i, ": ", absl::CEscape(input)));
    visit(input);
  }
}

void Fuzz(const FuzzTarget& target, int count) {
  for (const std::string& seed : target.Seeds()) {
    EXPECT_THAT(target.Check(seed), IsOkAndHolds(Verdict::kAccepted)) << absl::CEscape(seed);
  }
  int accepted = 0;
  int refused = 0;
  ForEachMutant(target, count, [&](const std::string& input) {
    FG_ASSERT_OK_AND_ASSIGN(verdict, target.Check(input));
    ++(verdict == Verdict::kAccepted ? accepted : refused);
  });
  // A mutator that always or never breaks its input tests little.
  EXPECT_GT(accepted, refused / 20);
  EXPECT_GT(refused, accepted / 20);
}

TEST(FuzzTest, Npy) { Fuzz(*NewNpyTarget(), 50); }
TEST(FuzzTest, Safetensors) { Fuzz(*NewSafetensorsTarget(), 50); }
TEST(FuzzTest, Onnx) { Fuzz(*NewOnnxTarget(), 150); }
TEST(FuzzTest, Saved) { Fuzz(*NewSavedTarget(), 60); }
TEST(FuzzTest, Others) { Fuzz(*NewOthersTarget(), 60); }

TEST(FuzzTest, OnnxSeedsHaveEveryOperatorAndSurviveTheWriter) {
  using namespace onnx_import;  // NOLINT(google-build-using-namespace)
  const OnnxTarget target;
  std::set<std::string, std::less<>> types;
  for (const std::string& seed : target.Seeds()) {
    FG_ASSERT_OK_AND_ASSIGN(file, Parsed(seed));
    for (const StoredNode& node : file.nodes) types.insert(node.type);
    ABSL_EXPECT_OK(target.Import(Serialize(file)));
  }
  for (const auto table :
       {PointwiseOperators(), ShapeOperators(), MovementOperators(), ReductionOperators(),
        NormOperators(), ContractionOperators(), AttentionOperators()}) {
    for (const Operator& op : table) EXPECT_TRUE(types.contains(op.type)) << op.type;
  }
}

// Whether the oracle can afford it.
bool IsTiny(const Graph& graph) {
  return std::ranges::all_of(ir::DagOf(graph).nodes, [](const ir::Node& node) {
    int64_t count = 1;
    for (const int64_t dim : node.dims) count *= std::max<int64_t>(dim, 1);
    return count <= (test::kSlowBuild ? 512 : 4096);
  });
}

// With FUSEGRAPH_FUZZ_CORPUS, a folder, it also runs what a long run has collected there.
TEST(FuzzTest, TinyOnnxMutantsAgreeWithTheOracleOnTheCpu) {
  FG_ASSERT_OK_AND_ASSIGN(device, Device::Cpu({.threads = 1}));
  const OnnxTarget target;
  int runs = 0;
  const auto run = [&](const std::string& input) {
    const absl::StatusOr<Graph> graph = target.Import(input);
    if (!graph.ok() || !IsTiny(*graph)) return;
    test::Arrays inputs;
    for (const Argument& argument : graph->arguments()) {
      if (argument.access != Access::kRead) continue;
      inputs[argument.name] =
          IsFloat(argument.dtype)
              ? test::RandomReals(argument.dtype, argument.dims, inputs.size())
              : test::RandomIntegers(argument.dtype, argument.dims, inputs.size(), -2, 5);
    }
    if (!test::OracleKnows(*graph)) {
      const absl::Status status = device.Run(*graph, inputs).status();
      EXPECT_FALSE(absl::IsInternal(status)) << status;
      return;
    }
    test::StrayIndex stray = test::StrayIndex::kNone;
    const test::Allowed allowed = test::AskOracle(*graph, inputs, 0, 0, &stray);
    const absl::StatusOr<test::Arrays> results = test::RunGraph(device, *graph, inputs);
    if (absl::IsOutOfRange(results.status()) && stray != test::StrayIndex::kNone) return;
    ABSL_ASSERT_OK(results.status());
    EXPECT_NE(stray, test::StrayIndex::kCertain);
    EXPECT_EQ(test::DescribeViolations(*results, allowed), "")
        << test::DescribeGraph(*graph, inputs);
    ++runs;
  };
  ForEachMutant(target, 50, run);
  if (const char* corpus = std::getenv("FUSEGRAPH_FUZZ_CORPUS")) {
    for (const auto& entry : std::filesystem::directory_iterator(corpus)) {
      std::cerr << entry.path() << '\n';  // After a crash, the last one is the culprit.
      std::ifstream file(entry.path(), std::ios::binary);
      run({std::istreambuf_iterator<char>(file), {}});
    }
  }
  std::cout << runs << " models ran\n";
  EXPECT_GT(runs, 0);
}

}  // namespace
}  // namespace fusegraph::fuzz

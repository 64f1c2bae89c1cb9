// These ops with nothing to do, with named dims, and saved.

#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "fusegraph/fusegraph.h"
#include "fusegraph/tests/ops/layer_test.h"

namespace fusegraph::test {
namespace {

using LanguageSizesTest = LayerTest;
FG_TEST_ON_EVERY_DEVICE(LanguageSizesTest);

// Each op on `x` [tokens, 64], which are the last tokens of one sequence.
Graph EveryOp(const std::optional<int64_t>& count) {
  GraphBuilder b;
  const Dim tokens = count ? Dim(*count) : b.Dim("tokens", {.min = 0, .max = 48});
  const Tensor x = b.Input("x", kF32, {tokens, 64});
  const auto weights = [&](const Dims& dims) {
    return b.Constant(RandomReals(kF32, dims, dims.size()));
  };

  const auto [nibbles, steps] = QuantizeWeights(weights({256, 64}), {WeightFormat::kInt4});
  b.Output("decoded", Linear(RmsNorm(x), DequantizeWeights(nibbles, steps)));
  const auto [bytes, scales] = QuantizeWeights(weights({256, 64}));
  b.Output("in bytes", QuantizedLinear(x, bytes, scales));

  const auto [experts, shares] = RouteToExperts(Slice(x, 1, {.stop = 4}), 2);
  b.Output("experts", GroupedLinear(Unsqueeze(x, {1}), weights({4, 32, 64}), experts) *
                          Unsqueeze(shares, {2}));
  b.Output("tokens", Sample(x, {.top_k = 5, .top_p = 0.9}));

  const Tensor heads = Reshape(x, {tokens, 2, 32});
  const Tensor slots = GenIndex(b.Full(kI32, {tokens}, 0), 0) + 3;
  const Tensor pool = UpdatePages(weights({4, 2, 16, 32}), heads, slots);
  const Tensor fresh = Reshape(b.ValueOf(tokens, kI32), {1});
  b.Output("pool", pool);
  const Tensor table = GenIndex(b.Full(kI32, {1, 4}, 0), 1);
  const Tensor with_a_spare = Concat({heads, b.Full(kF32, {1, 2, 32}, 1)}, 0);
  b.Output("attention", PagedAttention(heads, pool, pool, table, fresh + 3));
  b.Output("ragged",
           PagedAttention(with_a_spare, pool, pool, table, fresh + 3, {.query_lengths = fresh}));
  return b.Build().value();
}

TEST_P(LanguageSizesTest, AFamilyGivesWhatAStaticGraphDoes) {
  FG_ASSERT_OK_AND_ASSIGN(family, device().CompileFamily(EveryOp(std::nullopt)));
  FG_ASSERT_OK_AND_ASSIGN(instance, family.Instantiate());
  for (const int64_t count : {0, 5, 37}) {
    SCOPED_TRACE(count);
    const NamedArrays x = {{"x", RandomReals(kF32, {count, 64}, count)}};
    const Graph graph = EveryOp(count);
    ABSL_EXPECT_OK(MakePlan(graph, Target::Cuda(90)).status());
    FG_ASSERT_OK_AND_ASSIGN(expected, device().Run(graph, x, {}, {.fusion = Fusion::kNone}));
    ABSL_ASSERT_OK(instance.set_random_state({}));
    FG_ASSERT_OK_AND_ASSIGN(actual, instance.Run(x));
    for (const auto& [name, array] : expected)
      EXPECT_THAT(actual.at(name), ArrayNear(array, {.absolute = 1e-4})) << name;
  }
}

TEST_P(LanguageSizesTest, ASavedExecutableGivesTheSame) {
  FG_ASSERT_OK_AND_ASSIGN(original, device().Instantiate(EveryOp(5)));
  const std::string path = testing::TempDir() + "/" + std::to_string(getpid()) + ".fgx";
  ABSL_ASSERT_OK(Save(original.executable(), path));
  FG_ASSERT_OK_AND_ASSIGN(loaded, LoadExecutable(device(), path));
  std::filesystem::remove(path);
  FG_ASSERT_OK_AND_ASSIGN(copy, loaded.Instantiate());
  const NamedArrays x = {{"x", RandomReals(kF32, {5, 64}, 1)}};
  FG_ASSERT_OK_AND_ASSIGN(expected, original.Run(x));
  FG_ASSERT_OK_AND_ASSIGN(actual, copy.Run(x));
  for (const auto& [name, array] : expected)
    EXPECT_THAT(actual.at(name), ArrayNear(array, {.absolute = 1e-4})) << name;
}

TEST_P(LanguageSizesTest, WeightsMayHaveNoColumns) {
  const auto [codes, scales] = QuantizeWeights(builder().Constant(Filled(kF16, {0, 64}, 0)));
  const Tensor x = Input(Filled(kF16, {1, 64}, 1));
  Output("decoded", Linear(x, DequantizeWeights(codes, scales)));
  Output("in bytes", QuantizedLinear(x, codes, scales));
  Output("experts",
         GroupedLinear(x, Input(Filled(kF16, {2, 0, 64}, 0)), Input(Filled(kI32, {1}, 1))));
  ABSL_EXPECT_OK(MakePlan(builder().Build().value(), Target::Cuda(90)).status());
  for (const auto& [name, array] : RunAtEveryLevel()) EXPECT_EQ(array.dims(), Dims({1, 0})) << name;
}

}  // namespace
}  // namespace fusegraph::test

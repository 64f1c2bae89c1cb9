// What a model may need beyond ONNX's plain operators.

#include <variant>
#include <vector>

#include "fusegraph/ops/arithmetic.h"
#include "tests/onnx/onnx_test.h"

namespace fusegraph::test {
namespace {

using ExtensionsTest = OnnxTest;
FG_TEST_ON_EVERY_DEVICE(ExtensionsTest);

TEST(SupportTest, OneErrorHasAllThatIsMissing) {
  EXPECT_THAT(ModelOf(R"((bool c, float[2] x, seq(float[2]) s) => (y, z, string[1] t) {
    y = If(c) <then_branch = a () => (p) { p = acme.Frob(x) }, else_branch = b () => (q) { q = ai.onnx.ml.Scaler(x) }>
    z = SequenceLength(s)
    t = Cast<to = 8>(x)
  })"),
              FailsWith("acme.Frob", "ai.onnx.ml.Scaler", "input 's'", "string"));
}

TEST_P(ExtensionsTest, AnOperatorOfTheUsersOwn) {
  const auto scale = [](const OnnxNode& node) {
    return std::vector{*node.inputs[0] * std::get<double>(node.attributes.at("by"))};
  };
  FG_ASSERT_OK_AND_ASSIGN(
      model, OnnxModel::Parse(ModelBytes("(float[2] x) => (y) { y = acme.Scale<by = 1.5>(x) }"),
                              {{"acme.Scale", scale}}));
  EXPECT_THAT(device().Run(model.ToGraph().value(), {{"x", MakeVector(kF32, {2, 4})}}).value()["y"],
              ValuesAre({3, 6}));
}

TEST_P(ExtensionsTest, ALoopCollectsASequence) {
  Arrays out = Run(R"((float[2] x) => (y) <int64 n = {3}> {
    none = SequenceEmpty()
    all = Loop(n, , none) <body = b (int64 i, bool go, list) => (on, longer) {
      on = Identity(go)
      f = Cast<to = 1>(i)
      piece = Mul(x, f)
      longer = SequenceInsert(list, piece)
    }>
    y = ConcatFromSequence<axis = 0>(all)
  })",
                   {{"x", MakeVector(kF32, {1, 10})}});
  EXPECT_THAT(out["y"], ValuesAre({0, 0, 1, 10, 2, 20}));
}

TEST_P(ExtensionsTest, ASequenceMayHaveANamedLength) {
  FG_ASSERT_OK_AND_ASSIGN(graph, GraphOf(R"((float[n] x) => (y) <int64 two = {2}> {
    pairs = SplitToSequence(x, two)
    y = ConcatFromSequence<axis = 1, new_axis = 1>(pairs)
  })"));
  EXPECT_THAT(device().Run(graph, {{"x", MakeVector(kF32, {1, 2, 3, 4})}}).value()["y"],
              ValuesAre({1, 3, 2, 4}));
  EXPECT_THAT(device().Run(graph, {{"x", Filled(kF32, {3}, 0)}}), FailsWith("of one size"));
}

TEST_P(ExtensionsTest, ThePastIsACacheThatIsUpdatedInPlace) {
  FG_ASSERT_OK_AND_ASSIGN(
      graph,
      GraphOf(
          R"((float[2, filled] past, float[2, 1] key) => (present, total) <int64[1] axes = {1}> {
    present = Concat<axis = 1>(past, key)
    total = ReduceSum(present, axes)
  })",
          {.cache_length = 3}));
  FG_ASSERT_OK_AND_ASSIGN(instance, device().CompileFamily(graph).value().Instantiate());
  Arrays state = {{"past", Filled(kF32, {2, 3}, kNan)}};
  const auto append = [&](int filled) {
    return instance.Run(
        {{"past", state["past"]}, {"key", MakeArray(kF32, {2, 1}, {filled + 1, 10})}},
        {{"filled", filled}});
  };
  for (const int filled : {0, 1}) state = append(filled).value();
  EXPECT_THAT(state["past"], ValuesAre({1, 2, kNan, 10, 10, kNan}));
  EXPECT_THAT(state["total"], ValuesAre({3, 20}));
  EXPECT_FALSE(state.contains("present"));
  EXPECT_THAT(append(3), FailsWith("cache"));
}

}  // namespace
}  // namespace fusegraph::test

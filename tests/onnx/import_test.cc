#include <set>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/ops/arithmetic.h"
#include "tests/onnx/onnx_test.h"

namespace fusegraph::test {
namespace {

using testing::ElementsAre;

constexpr std::string_view kSum = R"(
    (float[batch, n] a, float[n] b, float[2] w) => (float[batch, n] y) <float[2] w = {10, 20}> {
      [sum] s = Add(a, b)
      [scale] y = Mul(s, w)
    })";

std::vector<std::string> Signature(const absl::StatusOr<Graph>& graph) {
  if (!graph.ok()) return {graph.status().ToString()};
  std::vector<std::string> signature;
  for (const Argument& argument : graph->arguments()) {
    signature.push_back(absl::StrCat(argument.name, " ", absl::StrJoin(argument.dims, "x")));
  }
  return signature;
}

// The dims of the last output.
Dims DimsOf(std::string_view text, const OnnxOptions& options = {}) {
  const absl::StatusOr<Graph> graph = GraphOf(text, options);
  ABSL_EXPECT_OK(graph);
  return graph.ok() ? graph->arguments().back().dims : Dims{};
}

TEST(OnnxDimsTest, ComeFromNamesAndFromInputs) {
  EXPECT_THAT(Signature(GraphOf(kSum, {.dims = {{"batch", 3}, {"n", 2}}})),
              ElementsAre("a 3x2", "b 2", "y 3x2"));
  EXPECT_THAT(Signature(GraphOf(kSum, {.input_dims = {{"a", {0, 2}}}})),
              ElementsAre("a 0x2", "b 2", "y 0x2"));
  EXPECT_THAT(Signature(GraphOf(kSum, {.dims = {{"batch", 5}},
                                       .input_dims = {{"w", {2}}},
                                       .fixed_inputs = {{"b", MakeVector(kF32, {1, 2})}}})),
              ElementsAre("a 5x2", "w 2", "y 5x2"));
}

TEST(OnnxDimsTest, AreRefusedIfMissingOrContradictory) {
  const auto import = [](const OnnxOptions& options) { return GraphOf(kSum, options); };
  EXPECT_THAT(MakePlan(import({}).value(), Target::Cpu(1)), FailsWith("need one: batch, n"));
  EXPECT_THAT(import({.dims = {{"bacth", 1}}}), FailsWith("'bacth'", "it has 'batch', 'n'"));
  EXPECT_THAT(import({.dims = {{"n", -1}}}), FailsWith("'n' cannot be -1"));
  EXPECT_THAT(import({.dims = {{"n", 3}}, .input_dims = {{"b", {2}}}}),
              FailsWith("'n' is 3 as given, but 2 in the input 'b'"));
  EXPECT_THAT(import({.input_dims = {{"a", {1, 2}}, {"b", {3}}}}),
              FailsWith("node 'sum'", "a: f32[1, 2], b: f32[3]", "do not broadcast"));
  EXPECT_THAT(import({.input_dims = {{"a", {2}}}}), FailsWith("a: f32[batch, n], not f32[2]"));
  EXPECT_THAT(import({.input_dims = {{"w", {3}}}}), FailsWith("w: f32[2], not f32[3]"));
  EXPECT_THAT(import({.input_dims = {{"c", {}}}}), FailsWith("no input named 'c'", "'a', 'b'"));
  EXPECT_THAT(import({.fixed_inputs = {{"b", MakeVector(kI32, {1})}}}), FailsWith("not i32[1]"));
  EXPECT_THAT(MakePlan(GraphOf("(float[?] x) => (x) {}").value(), Target::Cpu(1)),
              FailsWith("x[0]"));
  EXPECT_THAT(GraphOf("(float[] x) => (x) {}"), FailsWith("input x: f32", " open"));
}

TEST(OnnxDimsTest, MayDifferUnderOneName) {
  constexpr std::string_view kJoin =
      "(float[n, n] a, float[n, 3] b, float[n, 3] c) => (y) { y = Concat <axis = 0> (a, b, c) }";
  EXPECT_EQ(DimsOf(kJoin, {.input_dims = {{"a", {2, 3}}, {"b", {4, 3}}, {"c", {1, 3}}}}),
            (Dims{7, 3}));
  EXPECT_THAT(GraphOf(kJoin, {.input_dims = {{"a", {3, 3}}, {"b", {4, 3}}}}),
              FailsWith("both 3 and 4 for the dim 'n'", "c: f32[n, 3]"));
}

TEST(OnnxDimsTest, AreNotNeededOfAnUnusedInput) {
  constexpr std::string_view kIdle = "(float[2] x, float[n] a, float[] b) => (y) { y = Neg(x) }";
  EXPECT_THAT(Signature(GraphOf(kIdle)), ElementsAre("x 2", "y 2"));
  EXPECT_THAT(Signature(GraphOf(kIdle, {.dims = {{"n", 3}}})), ElementsAre("x 2", "a 3", "y 2"));
}

TEST(OnnxShapesTest, RefuseAnIndexOutOfRange) {
  for (const std::string_view gather : {"Gather", "GatherElements"}) {
    const auto picking = [&](int index) {
      return absl::StrCat("(float[2, 3, 5] x) => (y) <int64[2] picks = {0, ", index,
                          "}> { dims = Shape(x) picked = ", gather,
                          "(dims, picks) y = ConstantOfShape(picked) }");
    };
    EXPECT_EQ(DimsOf(picking(2)), (Dims{2, 5}));
    EXPECT_EQ(DimsOf(picking(-3)), (Dims{2, 2}));
    EXPECT_THAT(GraphOf(picking(3)), FailsWith("index", "out of range"));
    EXPECT_THAT(GraphOf(picking(-4)), FailsWith("index", "out of range"));
  }
}

TEST(OnnxShapesTest, FoldIntegerAndFloatArithmetic) {
  constexpr std::string_view kSquareImage = R"(
      (float[batch, pixels] x) => (y)
      <int64 one = {1}, int64[1] front = {0}, int64[1] rest = {-1}, float half = {0.5}> {
        dims = Shape(x)
        pixels = Gather(dims, one)
        real = Cast <to = 1> (pixels)
        root = Pow(real, half)
        whole = Floor(root)
        side = Cast <to = 7> (whole)
        sides = Unsqueeze(side, front)
        target = Concat <axis = 0> (rest, sides, sides)
        y = Reshape(x, target)
      })";
  EXPECT_EQ(DimsOf(kSquareImage, {.input_dims = {{"x", {3, 49}}}}), (Dims{3, 7, 7}));
  EXPECT_EQ(DimsOf(kSquareImage, {.input_dims = {{"x", {1, 2049 * 2049}}}, .precision = kF16}),
            (Dims{1, 2049, 2049}));
}

TEST(OnnxShapesTest, FoldMovesReductionsAndSelections) {
  EXPECT_EQ(DimsOf(R"(
      (float[2, 3, 5] x) => (y)
      <int64[1] last = {-1}, int64[1] before = {-9}, int64[1] front = {0}, int64 zero = {0},
       int64[2] picks = {2, 0}, int64 four = {4}, int64 minus = {-7}> {
        dims = Shape(x)
        backwards = Slice(dims, last, before, front, last)
        sums = CumSum(dims, zero)
        picked = Gather(sums, picks)
        all = ReduceProd(dims)
        large = Greater(dims, four)
        capped = Where(large, four, dims)
        rest = Mod(minus, all)
        target = Concat <axis = 0> (backwards, picked, all, capped, rest)
        y = ConstantOfShape(target)
      })"),
            (Dims{5, 3, 2, 10, 2, 30, 2, 3, 4, 23}));
}

TEST(OnnxShapesTest, AreReadBackUnlessTheInputsThatDecideThemAreFixed) {
  constexpr std::string_view kReshape =
      "(float[6] x, int64[2] to) => (y) { [r] y = Reshape(x, to) }";
  FG_ASSERT_OK_AND_ASSIGN(graph, GraphOf(kReshape));
  const auto reshaped = [&](const std::vector<Scalar>& to) {
    return Device::Cpu()->Run(graph, {{"x", Filled(kF32, {6}, 1)}, {"to", MakeVector(kI64, to)}});
  };
  EXPECT_THAT(reshaped({-1, 2}).value()["y"], HasShape(kF32, {3, 2}));
  EXPECT_THAT(reshaped({0, 1}).value()["y"], HasShape(kF32, {6, 1}));
  EXPECT_THAT(reshaped({4, 2}), FailsWith("Reshape"));
  EXPECT_THAT(Signature(GraphOf(kReshape, {.fixed_inputs = {{"to", MakeVector(kI64, {-1, 2})}}})),
              ElementsAre("x 6", "y 3x2"));
}

TEST(OnnxShapesTest, TakeNoWorkThatAShapeDoesNotNeed) {
  constexpr std::string_view kStart = R"(
      () => (y) <int64[2] huge = {1000000, 1000000}> {
        ones = ConstantOfShape <value = int64[1] {1}> (huge))";
  EXPECT_EQ(DimsOf(absl::StrCat(kStart, " n = Shape(ones) y = ConstantOfShape(n) }")),
            (Dims{1000000, 1000000}));
  EXPECT_THAT(GraphOf(absl::StrCat(
                  kStart, " n = ReduceSum <keepdims = 0> (ones) y = ConstantOfShape(n) }")),
              FailsWith("i64[1000000, 1000000]", "too much to compute", "may sum to 4194304"));
}

TEST(OnnxShapesTest, FollowALongUnsortedChain) {
  constexpr int kLength = 20000;
  std::string text = absl::StrCat("() => (y) <int64[2] v0 = {1, 2}, int64[2] step = {0, 1}> {",
                                  "y = ConstantOfShape(v", kLength, ")");
  for (int i = kLength; i > 0; --i) absl::StrAppend(&text, " v", i, " = Add(v", i - 1, ", step)");
  EXPECT_EQ(DimsOf(text + "}"), (Dims{1, kLength + 2}));
}

TEST(OnnxErrorsTest, NameTheNodeAndItsOperands) {
  EXPECT_EQ(GraphOf(kSum, {.dims = {{"batch", 1}, {"n", 3}}}).status().message(),
            "node 'scale': Mul(s: f32[1, 3], w: f32[2]): the shapes do not broadcast");
}

TEST(OnnxErrorsTest, NameWhatIsWrongWithANode) {
  const std::pair<std::string_view, std::string_view> faults[] = {
      {"Relu <alpha = 1.0> (x)", "attribute 'alpha' is unknown"},
      {"Softmax <axis = 1.0> (x)", "'axis' must be an integer"},
      {"Softmax <axis = 4294967296> (x)", "axis 4294967296 is out of range for rank 4"},
      {"Concat(x, x)", "'axis' is missing"},
      {"Cast <to = 18> (x)", "float8e4m3fnuz is not supported"},
      {"Reshape(x, real)", "input 1 must be a list of integers"},
      {"Reshape(x, two)", "do not fill [2, 2]"},
      {"Transpose <perm = [0, 0, 1, 2]> (x)", "axis 0 is given twice"},
      {"Slice(x, two, two, two)", "axis 2 is given twice"},
      {"Pad(x, two)", "2 pads for 4 axes"},
      {"Clip(x, real)", "input 1 must have one element"},
      {"Range(zero, zero, zero)", "the step is 0"},
      {"DepthToSpace <blocksize = 0> (x)", "block size 0"},
      {"MaxPool(x)", "kernel_shape has 0 entries"},
      {"MaxPool <kernel_shape = [1, 1], strides = [0, 1]> (x)", "strides [0, 1] is out of range"},
      {R"(Conv <auto_pad = "FULL"> (x, x))", "'FULL' is unknown"},
      {"Conv <kernel_shape = [1, 1]> (x, x)", "not that of the filters"},
      {"Gemm(x, x)", "must be matrices"},
      {"Attention(x, x, x, , x)", "go together"},
      {"RotaryEmbedding(x, real, real)", "a table must be [batch, sequence, 2]"},
  };
  for (const auto& [node, message] : faults) {
    const std::string text = absl::StrCat(
        "(float[1, 2, 3, 4] x) => (y) <int64[2] two = {2, 2}, float[2] real = {1, 2}, ",
        "int64 zero = {0}> { [n] y = ", node, " }");
    EXPECT_THAT(GraphOf(text, {}, 23), FailsWith("node 'n': ", message)) << node;
  }
  EXPECT_THAT(GraphOf("(float x) => (int32 y) { y = Relu(x) }"),
              FailsWith("'y' is declared as i32, but the model computes f32"));
}

TEST(OnnxErrorsTest, AreTheBuildersErrorToo) {
  FG_ASSERT_OK_AND_ASSIGN(model, ModelOf(kSum));
  GraphBuilder other;
  GraphBuilder builder;
  EXPECT_THAT(model.Import(builder, {{"a", other.Input("a", kF32, {1, 2})}}),
              FailsWith("input 'a'", "another graph"));
  EXPECT_THAT(builder.Build(), FailsWith("input 'a'", "another graph"));
  EXPECT_THAT(model.Import(other, {}, {.input_dims = {{"a", {1, 2}}}}),
              FailsWith("already has a tensor named 'a'", "prefix"));
}

TEST(OnnxImportTest, DeclaresEachNodeAsOneOpUnderTheModelsNames) {
  FG_ASSERT_OK_AND_ASSIGN(graph, GraphOf(R"((float[2, 2] x) => (y) {
    "/fc/out" = Gemm <alpha = 2.0> (x, x, x)
    unused = Relu(x)
    y = Mish("/fc/out")
  })"));
  std::set<std::string> ops;
  for (const ir::Node& node : ir::DagOf(graph).nodes) {
    ops.insert(ir::DagOf(graph).ops[node.op].type + " " + ir::DagOf(graph).ops[node.op].name);
  }
  EXPECT_THAT(ops, ElementsAre("Gemm /fc/out", "Input ", "Mish y", "Output "));
}

TEST(OnnxImportTest, SharesTheWeightsBetweenImportsOnAnyThread) {
  FG_ASSERT_OK_AND_ASSIGN(model, ModelOf(kSum));
  std::vector<absl::StatusOr<Graph>> graphs(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(graphs.size());
    for (int64_t i = 0; i < std::ssize(graphs); ++i) {
      threads.emplace_back([&, i] { graphs[i] = model.ToGraph({.input_dims = {{"a", {i, 2}}}}); });
    }
  }
  for (const absl::StatusOr<Graph>& graph : graphs) {
    ABSL_ASSERT_OK(graph);
    EXPECT_EQ(ir::DagOf(*graph).constants[0].bytes().data(),
              ir::DagOf(*graphs[0]).constants[0].bytes().data());
  }
}

using OnnxRunTest = OnnxTest;
FG_TEST_ON_EVERY_DEVICE(OnnxRunTest);

TEST_P(OnnxRunTest, GoesTwiceIntoOneBuilderAmongTheCallersOps) {
  FG_ASSERT_OK_AND_ASSIGN(model, ModelOf(kSum));
  const Tensor a = Input("s", MakeArray(kF32, {1, 2}, {1, 2}));
  const Tensor b = Input("b", MakeVector(kF32, {3, 4}));
  FG_ASSERT_OK_AND_ASSIGN(first, model.Import(builder(), {{"a", a * 2}, {"b", b}}));
  FG_ASSERT_OK_AND_ASSIGN(second, model.Import(builder(), {{"a", first["y"]}, {"b", b}, {"w", b}}));
  Output("y", second["y"] + 1);
  EXPECT_THAT(RunAtEveryLevel()["y"], ValuesAre({(50 + 3) * 3 + 1, (160 + 4) * 4 + 1}));
}

TEST_P(OnnxRunTest, TakesAnyNamesAndAnyValueAsAnOutput) {
  const std::string patch = R"(
      node { op_type: "Neg" input: "x" output: "\377\n*/" } output { name: "\377\n*/" })";
  FG_ASSERT_OK_AND_ASSIGN(model, OnnxModel::Parse(ModelBytes(R"(
      (float[2] x, float[2] w) => (x, w, "x:out", same, same) <float[2] w = {3, 4}> {
        "x:out" = Add(x, w)
        same = Identity("x:out")
      })",
                                                             21, patch)));
  FG_ASSERT_OK_AND_ASSIGN(graph, model.ToGraph({.prefix = "m/"}));
  FG_ASSERT_OK_AND_ASSIGN(out, RunGraph(device(), graph, {{"m/x", MakeVector(kF32, {1, 2})}}));
  std::vector<Array> results;
  for (const OnnxArgument& output : model.outputs())
    results.push_back(out["m/" + output.graph_name]);
  EXPECT_THAT(results, ElementsAre(ValuesAre({1, 2}), ValuesAre({3, 4}), ValuesAre({4, 6}),
                                   ValuesAre({4, 6}), ValuesAre({-1, -2})));
}

}  // namespace
}  // namespace fusegraph::test

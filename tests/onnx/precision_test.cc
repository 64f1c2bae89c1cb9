#include <cmath>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/dag.h"
#include "tests/onnx/onnx_test.h"

namespace fusegraph::test {
namespace {

using testing::ElementsAre;
using testing::IsSupersetOf;
using testing::Pair;

constexpr std::string_view kBlock = R"(
    (int64[3] ids, float[3, 2] extra) => (float[3, 2] y)
    <float[2, 2] w = {1, 2, 3, 4}, float[2] b = {1, 2}, float two = {2}, float tiny = {1e-12},
     int64[1] last = {-1}> {
      embedded = Gather(w, ids)
      product = MatMul(embedded, w)
      biased = Add(product, b)
      residual = Add(biased, extra)
      mean = ReduceMean(residual, last)
      centred = Sub(residual, mean)
      squares = Pow(centred, two)
      variance = ReduceMean(squares, last)
      padded = Add(variance, tiny)
      deviation = Sqrt(padded)
      normal = Div(centred, deviation)
      scaled = Mul(normal, b)
      shifted = Add(scaled, b)
      same = Cast <to = 1> (shifted)
      turned = Transpose(same)
      y = Transpose(turned)
    })";

// The dtype that each named value is held in.
std::map<std::string, DType> DTypesOf(const Graph& graph) {
  std::map<std::string, DType> dtypes;
  for (const auto& [name, id] : ir::DagOf(graph).names)
    dtypes.emplace(name, ir::DagOf(graph).nodes[id].dtype);
  return dtypes;
}

TEST(OnnxPrecisionTest, NarrowsActivationsButNotTheInsideOfANorm) {
  FG_ASSERT_OK_AND_ASSIGN(graph, GraphOf(kBlock, {.precision = kBF16}));
  const std::map<std::string, DType> dtypes = DTypesOf(graph);
  for (const char* name : {"embedded", "product", "biased", "residual", "turned", "y"}) {
    EXPECT_EQ(dtypes.at(name), kBF16) << name;
  }
  for (const char* name :
       {"mean", "centred", "squares", "padded", "deviation", "normal", "scaled"}) {
    EXPECT_EQ(dtypes.at(name), kF32) << name;
  }
}

TEST(OnnxPrecisionTest, KeepsTheArgumentsDTypesUnlessAsked) {
  const auto of = [](DType dtype) { return testing::Field(&Argument::dtype, dtype); };
  FG_ASSERT_OK_AND_ASSIGN(kept, GraphOf(kBlock, {.precision = kF16}));
  EXPECT_THAT(kept.arguments(), ElementsAre(of(kI64), of(kF32), of(kF32)));
  FG_ASSERT_OK_AND_ASSIGN(narrow, GraphOf(kBlock, {.precision = kF16, .narrow_arguments = true}));
  EXPECT_THAT(narrow.arguments(), ElementsAre(of(kI64), of(kF16), of(kF16)));
  EXPECT_THAT(GraphOf(kBlock, {.precision = kF64}), FailsWith("f16 or bf16"));
  EXPECT_THAT(GraphOf(kBlock, {.narrow_arguments = true}), FailsWith("needs a precision"));
}

TEST(OnnxPrecisionTest, LeavesOtherDTypesAsTheModelHasThem) {
  FG_ASSERT_OK_AND_ASSIGN(graph, GraphOf(R"(
      (float[2, 2] x, double[2, 2] d) => (float16[2, 2] half, double[2, 2] wide, float[1, 2] place) {
        product = MatMul(x, x)
        cast = Cast <to = 10> (product)
        half = Relu(cast)
        wide = MatMul(d, d)
        index = ArgMax(product)
        place = Cast <to = 1> (index)
      })",
                                         {.precision = kF16}));
  EXPECT_THAT(DTypesOf(graph), IsSupersetOf({Pair("product", kF16), Pair("half", kF16),
                                             Pair("wide", kF64), Pair("place", kF32)}));
}

TEST(OnnxPrecisionTest, AllowsTf32OnlyWhenAsked) {
  for (const bool allowed : {false, true}) {
    FG_ASSERT_OK_AND_ASSIGN(graph, GraphOf(kBlock, {.allow_tf32 = allowed}));
    EXPECT_THAT(ir::DagOf(graph).nodes,
                testing::Contains(testing::Field(&ir::Node::kind, ir::Matmul{allowed})));
  }
}

using OnnxHalfTest = OnnxTest;
FG_TEST_ON_EVERY_DEVICE(OnnxHalfTest);

constexpr Tolerance kHalfClose = {.relative = 1e-2, .absolute = 1e-2};

TEST_P(OnnxHalfTest, ASpelledOutNormNeitherOverflowsNorLosesEpsilon) {
  Arrays out = Run(kBlock,
                   {{"ids", MakeVector(kI64, {0, 0, 1})},
                    {"extra", MakeArray(kF32, {3, 2}, {4000, -4000, 4, 0, 0, 0})}},
                   21, {.precision = kF16});
  EXPECT_THAT(out["y"], ValuesNear({2, 0, 1, 2, 0, 4}, kHalfClose));
}

TEST_P(OnnxHalfTest, MasksStayFiniteHoweverTheyAreWritten) {
  // The second row is masked whole, which gives NaN if the mask becomes infinite.
  for (const DType precision : {kF16, kBF16}) {
    Arrays out = Run(R"(
      (float[2, 2] x, int64[2, 2] keep, float[2, 2] given) => (scaled, filled, twice, passed, top)
      <float[2, 2] w = {-30, 0, 0, -30}, float one = {1}, float least = {-3.4028234e38},
       int64[2] dims = {2, 2}, float zero = {0}, int64[1] last = {-1}> {
        scores = MatMul(x, w)
        real = Cast <to = 1> (keep)
        inverse = Sub(one, real)
        mask = Mul(inverse, least)
        a = Add(scores, mask)
        scaled = Softmax(a)

        flags = Cast <to = 9> (keep)
        fill = ConstantOfShape <value = float[1] {-1e30}> (dims)
        b = Where(flags, scores, fill)
        filled = Softmax(b)
        top = ReduceMax(b, last)

        half = Where(flags, zero, fill)
        c = Add(b, half)
        twice = Softmax(c)

        d = Add(scores, given)
        passed = Softmax(d)
      })",
                     {{"x", Filled(kF32, {2, 2}, 1)},
                      {"keep", MakeArray(kI64, {2, 2}, {1, 0, 0, 0})},
                      {"given", MakeArray(kF32, {2, 2}, {0, -3.4e38, -3.4e38, -3.4e38})}},
                     21, {.precision = precision});
    for (const char* name : {"scaled", "filled", "twice", "passed"}) {
      EXPECT_THAT(out[name], ValuesNear({1, 0, 0.5, 0.5}, kHalfClose)) << name;
    }
    EXPECT_THAT(out["top"], ValuesNear({-30, -1e30}, kHalfClose));
  }
}

TEST_P(OnnxHalfTest, HugeValuesSaturateWhereTheyMustBeNarrowed) {
  Arrays out =
      Run("(float[3] x) => (y) <float[3] mask = {0, -1e9, -inf}> { y = Add(x, mask) }",
          {{"x", Filled(kF16, {3}, 1)}}, 21, {.precision = kF16, .narrow_arguments = true});
  EXPECT_THAT(out["y"], ArrayIs(MakeVector(kF16, {1, -65504, -kInf})));
}

TEST_P(OnnxHalfTest, PositionsAndAnglesStayExact) {
  Arrays out =
      Run(R"((int64[1, 2] positions, float[1, 1] x) => (y) <float[1, 1] rate = {1.0001}> {
    real = Cast <to = 1> (positions)
    angles = MatMul(rate, real)
    turn = Cos(angles)
    features = MatMul(x, x)
    y = Mul(features, turn)
  })",
          {{"positions", MakeArray(kI64, {1, 2}, {4097, 70001})}, {"x", Filled(kF32, {1, 1}, 1)}},
          21, {.precision = kF16});
  EXPECT_THAT(out["y"],
              ValuesNear({std::cos(4097 * 1.0001f), std::cos(70001 * 1.0001f)}, kHalfClose));
}

}  // namespace
}  // namespace fusegraph::test

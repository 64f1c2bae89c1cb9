#include <cmath>
#include <filesystem>
#include <string>
#include <thread>

#include "dlpack/dlpack.h"
#include "fusegraph/tests/c/c_test.h"
#include "fusegraph/tests/examples/tiny_bert.h"

namespace fusegraph::test {
namespace {

using enum DType;

class CGraphTest : public CTest {
 protected:
  fgTensor_t CInput(const char* name, fgInts_t shape, fgDataType_t dtype = FG_DATA_FLOAT) {
    fgTensor_t tensor = nullptr;
    FG_EXPECT_SUCCESS(fgBuildInput(b, name, dtype, shape, FG_NO_INTS, &tensor));
    return tensor;
  }

  fgGraph_t Finish(fgTensor_t y) {
    FG_EXPECT_SUCCESS(fgBuildOutput(b, "y", y, FG_NO_INTS));
    return Make(fgDestroyGraph, [&](fgGraph_t* out) { return fgBuildGraph(b, out); });
  }

  fgExecutable_t Compile(fgGraph_t graph) {
    return Make(fgDestroyExecutable,
                [&](fgExecutable_t* out) { return fgCompile(c_device, graph, nullptr, out); });
  }

  fgInstance_t Instantiate(fgExecutable_t executable,
                           const fgInstanceOptions_t* options = nullptr) {
    return Make(fgDestroyInstance,
                [&](fgInstance_t* out) { return fgCreateInstance(executable, options, out); });
  }

  fgBinding_t Bind(const char* name, const Array& values) {
    return {.name = name, .data = Upload(values), .size_bytes = values.bytes().size()};
  }

  Array RunOn(fgInstance_t instance, const Array& x, const Dims& dims, fgSizes_t sizes = {}) {
    const fgBinding_t bindings[] = {Bind("x", x), Bind("y", Filled(kF32, dims, -1))};
    FG_EXPECT_SUCCESS(fgLaunch(instance, bindings, 2, sizes, nullptr));
    return Download(bindings[1].data, kF32, dims);
  }

  fgBuilder_t b = Make(fgDestroyBuilder, fgCreateBuilder);
};
FG_TEST_ON_EVERY_DEVICE(CGraphTest);

TEST_P(CGraphTest, PassesEveryKindOfArgument) {
  fgTensor_t t = CInput("x", FG_INTS(2, 3));
  fgTensor_t nine = nullptr;
  fgTensor_t weights = nullptr;
  const float elements[] = {1, 10};
  FG_ASSERT_SUCCESS(fgBuildInteger(b, 9, &nine));
  FG_ASSERT_SUCCESS(fgBuildConstant(b, FG_DATA_FLOAT, FG_INTS(2), elements, 8, &weights));
  fgReluOptions_t relu = FG_RELU_OPTIONS_INIT;
  relu.upper_clip = 4;
  FG_ASSERT_SUCCESS(fgBuildRelu(b, t, &relu, &t));  // 0 1 2, 3 4 4.
  fgPadOptions_t pad = FG_PAD_OPTIONS_INIT;
  pad.value = nine;
  FG_ASSERT_SUCCESS(fgBuildPad(b, t, FG_INTS(0, 0, 1, 0), &pad, &t));
  FG_ASSERT_SUCCESS(fgBuildSlice(b, t, FG_INTS(FG_NONE, FG_NONE, -1, 0, FG_NONE, 1), &t));
  fgTensors_t halves;
  FG_ASSERT_SUCCESS(fgBuildSplitEvenly(b, t, 1, 2, &halves));
  FG_ASSERT_SUCCESS(fgBuildConcat(b, halves, 0, &t));  // 9 3, 9 0, 4 4, 1 2.
  FG_ASSERT_SUCCESS(fgBuildMul(b, t, weights, nullptr, &t));
  FG_ASSERT_SUCCESS(fgBuildSum(b, t, FG_INTS(-1), nullptr, &t));
  fgPointwiseOp_t negate = FG_POINTWISE_OP_INIT;
  negate.mode = FG_POINTWISE_NEG;
  FG_ASSERT_SUCCESS(fgBuildPointwise(b, &negate, FG_TENSORS(t), &t));
  EXPECT_THAT(
      RunOn(Instantiate(Compile(Finish(t))), MakeArray(kF32, {2, 3}, {-1, 1, 2, 3, 4, 5}), {4}),
      ValuesAre({-39, -9, -44, -21}));
}

TEST_P(CGraphTest, RunsAndSavesNamedDims) {
  int64_t n = 0;
  int64_t half = 0;
  FG_ASSERT_SUCCESS(fgBuildDim(b, "n", 2, 16, &n));
  FG_ASSERT_SUCCESS(fgBuildDimOp(b, FG_DIM_DIV, n, 2, &half));
  fgTensor_t t = nullptr;
  FG_ASSERT_SUCCESS(fgBuildReshape(b, CInput("x", FG_INTS(n)), FG_INTS(half, 2), &t));
  FG_ASSERT_SUCCESS(fgBuildMax(b, t, FG_INTS(1), nullptr, &t));
  fgGraph_t graph = Finish(t);
  fgArgument_t y = FG_ARGUMENT_INIT;
  FG_ASSERT_SUCCESS(fgGetArgument(graph, 1, FG_NO_SIZES, &y));
  EXPECT_EQ(y.dims[0], -1);
  FG_ASSERT_SUCCESS(fgGetArgument(graph, 1, FG_SIZES({"n", 6}), &y));
  EXPECT_EQ(y.size_bytes, 12);
  EXPECT_EQ(y.access, FG_ACCESS_WRITE);

  const std::string path = std::filesystem::path(testing::TempDir()) / "c.fgx";
  fgExecutable_t compiled = Compile(graph);
  const Array x = MakeVector(kF32, {1, 2, 4, 3});
  EXPECT_THAT(RunOn(Instantiate(compiled), x, {2}, FG_SIZES({"n", 4})), ValuesAre({2, 4}));
  FG_ASSERT_SUCCESS(fgSaveExecutable(compiled, path.c_str()));
  fgInstance_t instance = Instantiate(Make(fgDestroyExecutable, [&](fgExecutable_t* out) {
    return fgLoadExecutable(c_device, path.c_str(), out);
  }));
  EXPECT_THAT(fgPrepare(instance, FG_SIZES({"n", 18})), FailsWith(FG_STATUS_OUT_OF_RANGE, "18"));

  int64_t length = 4;
  const DLTensor tensor{Upload(x), {on_gpu() ? kDLCUDA : kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length};
  const fgBinding_t bindings[] = {{.slot = 0, .dl_tensor = &tensor}, Bind("y", x)};
  FG_ASSERT_SUCCESS(fgLaunch(instance, bindings, 2, FG_NO_SIZES, nullptr));
  EXPECT_THAT(Download(bindings[1].data, kF32, {2}), ValuesAre({2, 4}));
}

TEST_P(CGraphTest, TellsDimsThatDependOnData) {
  fgTensor_t t = CInput("x", FG_INTS(4));
  fgTensor_t mask = nullptr;
  FG_ASSERT_SUCCESS(fgBuildIsFinite(b, t, nullptr, &mask));
  FG_ASSERT_SUCCESS(fgBuildCompress(b, t, mask, 0, &t));
  fgInstance_t instance = Instantiate(Compile(Finish(t)));
  const Array y = RunOn(instance, MakeVector(kF32, {kNan, 2, kInf, 3}), {4});
  int64_t dims[FG_MAX_RANK];
  int32_t rank = 0;
  FG_ASSERT_SUCCESS(fgGetOutputDims(instance, "y", dims, &rank, nullptr));
  EXPECT_EQ(Dims(dims, dims + rank), Dims{2});
  EXPECT_EQ(y[0].ToDouble(), 2);
  EXPECT_EQ(y[1].ToDouble(), 3);
}

TEST_P(CGraphTest, ImportsAndPlansOnnx) {
  const std::string model = TinyBert();
  const fgNamedDim_t dims[] = {{"batch", 1, 1}, {"length", 1, kBertPositions}};
  fgOnnxOptions_t options = FG_ONNX_OPTIONS_INIT;
  options.dims = dims;
  options.dim_count = 2;
  fgGraph_t graph = Make(fgDestroyGraph, [&](fgGraph_t* out) {
    return fgImportOnnxBytes(model.data(), model.size(), &options, out);
  });
  const fgNamedDim_t* named = nullptr;
  size_t count = 0;
  FG_ASSERT_SUCCESS(fgGetNamedDims(graph, &named, &count));
  ASSERT_EQ(count, 1U);
  EXPECT_EQ(named->max, kBertPositions);

  int32_t kernels[2] = {};
  for (const fgFusion_t fusion : {FG_FUSION_NONE, FG_FUSION_FULL}) {
    fgPlanOptions_t planning = FG_PLAN_OPTIONS_INIT;
    planning.fusion = fusion;
    fgPlan_t plan = Make(fgDestroyPlan, [&](fgPlan_t* out) {
      return fgMakePlan(graph, "sm_90", FG_SIZES({"length", 8}), &planning, out);
    });
    FG_EXPECT_SUCCESS(fgGetPlanCosts(plan, &kernels[fusion == FG_FUSION_FULL], nullptr, nullptr));
    const char* json = "";
    FG_EXPECT_SUCCESS(fgGetPlanReport(plan, FG_REPORT_JSON, &json));
    EXPECT_THAT(json, testing::HasSubstr("sm_90"));
  }
  EXPECT_LT(kernels[1], kernels[0]);
  EXPECT_THAT(fgImportOnnx("absent.onnx", nullptr, &graph),
              FailsWith(FG_STATUS_FILE_ERROR, "absent.onnx"));
}

TEST_P(CGraphTest, CallsBackForScores) {
  fgTensor_t x = CInput("x", FG_INTS(1, 1, 2, 1));
  fgAttentionOptions_t options = FG_ATTENTION_OPTIONS_INIT;
  options.score_mod.function = [](void*, fgBuilder_t builder, fgTensor_t scores,
                                  const fgScoreIndices_t* at, fgTensor_t* result) {
    return fgBuildAdd(builder, scores, at->key, nullptr, result);
  };
  fgTensor_t y = nullptr;
  EXPECT_THAT(fgBuildAttention(b, x, x, x, &options, &y), IsBadParam("the dtypes differ"));
  options.score_mod.function = [](void*, fgBuilder_t builder, fgTensor_t scores,
                                  const fgScoreIndices_t*, fgTensor_t* result) {
    return fgBuildSub(builder, scores, scores, nullptr, result);
  };
  FG_ASSERT_SUCCESS(fgBuildAttention(b, x, x, x, &options, &y));
  EXPECT_THAT(RunOn(Instantiate(Compile(Finish(y))), MakeArray(kF32, {1, 1, 2, 1}, {2, 6}), {2}),
              ValuesNear({4, 4}, {.ulps = 4}));
}

TEST_P(CGraphTest, DropoutFollowsTheRandomState) {
  fgDropoutResult_t result = FG_DROPOUT_RESULT_INIT;
  FG_ASSERT_SUCCESS(fgBuildDropoutForward(b, CInput("x", FG_INTS(64)), nullptr, &result));
  EXPECT_EQ(result.stream, 0);
  fgInstance_t instance = Instantiate(Compile(Finish(result.y)));
  FG_ASSERT_SUCCESS(fgSetRandomState(instance, 7, 0, nullptr));
  const Array x = Filled(kF32, {64}, 1);
  Output("y", Dropout(Input(x)));
  const Graph same = builder().Build().value();
  EXPECT_THAT(RunOn(instance, x, {64}),
              ArrayIs(device().Run(same, inputs(), {.seed = 7})->at("y")));
  uint64_t state[2] = {};
  FG_ASSERT_SUCCESS(fgGetRandomState(instance, &state[0], &state[1], nullptr));
  EXPECT_THAT(state, testing::ElementsAre(7, 1));
}

TEST_P(CGraphTest, ALaunchCanWaitForItsIndexChecks) {
  fgTensor_t y = nullptr;
  FG_ASSERT_SUCCESS(fgBuildGather(b, CInput("x", FG_INTS(2)),
                                  CInput("i", FG_INTS(1), FG_DATA_INT32), 0, nullptr, &y));
  fgInstanceOptions_t options = FG_INSTANCE_OPTIONS_INIT;
  options.wait_for_index_checks = true;
  const fgBinding_t bindings[] = {Bind("x", MakeVector(kF32, {1, 2})),
                                  Bind("i", MakeVector(kI32, {2})),
                                  Bind("y", MakeVector(kF32, {0}))};
  EXPECT_THAT(
      fgLaunch(Instantiate(Compile(Finish(y)), &options), bindings, 3, FG_NO_SIZES, nullptr),
      FailsWith(FG_STATUS_OUT_OF_RANGE, "Gather"));
}

TEST_P(CGraphTest, RefusesMismatchedArgumentsAndGoesOn) {
  fgBuilder_t other = Make(fgDestroyBuilder, fgCreateBuilder);
  int64_t foreign_dim = 0;
  FG_ASSERT_SUCCESS(fgBuildDim(other, "n", 1, 2, &foreign_dim));
  fgTensor_t x = CInput("x", FG_INTS(2));
  fgTensor_t y = nullptr;
  EXPECT_THAT(fgBuildNeg(other, x, nullptr, &y), IsBadParam("x is not a tensor of this builder"));
  EXPECT_THAT(fgBuildReshape(b, x, FG_INTS(foreign_dim), &y), IsBadParam("not of this builder"));
  EXPECT_THAT(fgBuildReshape(b, x, FG_INTS(3), &y),
              IsBadParam("fgBuildReshape: Reshape(x: f32[2])"));
  EXPECT_THAT(fgBuildCast(b, x, 99, &y), IsBadParam("dtype cannot be 99"));
  EXPECT_THAT(fgBuildCumSum(b, x, INT64_MAX, nullptr, &y), IsBadParam("axis"));
  EXPECT_THAT(fgBuildPad(b, x, FG_INTS(1), nullptr, &y), IsBadParam("2 numbers for each axis"));
  EXPECT_THAT(fgBuildNeg(reinterpret_cast<fgBuilder_t>(c_device), x, nullptr, &y),
              IsBadParam("is not an fgBuilder_t"));
  EXPECT_EQ(y, nullptr);
  std::thread([] { EXPECT_STREQ(fgGetLastErrorMessage(), ""); }).join();

  FG_ASSERT_SUCCESS(fgBuildNeg(b, x, nullptr, &y));
  fgInstance_t instance = Instantiate(Compile(Finish(y)));
  const fgBinding_t bindings[] = {Bind("x", MakeVector(kF32, {1})),
                                  Bind("y", Filled(kF32, {2}, 0))};
  EXPECT_THAT(fgLaunch(instance, bindings, 2, FG_NO_SIZES, nullptr), IsBadParam("too short"));
  EXPECT_THAT(RunOn(instance, MakeVector(kF32, {1, 2}), {2}), ValuesAre({-1, -2}));
}

TEST_P(CGraphTest, TellsAServerOfDimsAndBuckets) {
  int64_t rows = 0;
  int64_t length = 0;
  FG_ASSERT_SUCCESS(fgBuildDim(b, "rows", 1, 2, &rows));
  FG_ASSERT_SUCCESS(fgBuildDim(b, "a length", 1, 512, &length));
  fgTensor_t y = nullptr;
  FG_ASSERT_SUCCESS(
      fgBuildReshape(b, CInput("x", FG_INTS(rows, length, 2)), FG_INTS(rows, -1), &y));
  const int64_t ends[] = {100, 130};
  const fgBuckets_t buckets = {"a length", {ends, 2}};
  fgPlanOptions_t options = FG_PLAN_OPTIONS_INIT;
  options.buckets = &buckets;
  options.bucket_count = 1;
  fgExecutable_t executable = Make(fgDestroyExecutable, [&](fgExecutable_t* out) {
    return fgCompile(c_device, Finish(y), &options, out);
  });
  FG_ASSERT_SUCCESS(fgPrepareAll(executable));
  int64_t largest[2] = {};
  FG_ASSERT_SUCCESS(fgGetBucket(executable, FG_SIZES({"rows", 1}, {"a length", 120}), largest));
  EXPECT_EQ(largest[0], 1);
  EXPECT_EQ(largest[1], 130);

  const std::string path = testing::TempDir() + "/buckets.fgx";
  FG_ASSERT_SUCCESS(fgSaveExecutable(executable, path.c_str()));
  bool is_saved = false;
  FG_ASSERT_SUCCESS(fgIsSavedExecutable(path.c_str(), &is_saved));
  EXPECT_TRUE(is_saved);
  fgGraph_t graph =
      Make(fgDestroyGraph, [&](fgGraph_t* out) { return fgLoadGraph(path.c_str(), out); });
  FG_EXPECT_SUCCESS(fgCheckBatchable(graph));
  fgArgument_t argument = FG_ARGUMENT_INIT;
  FG_ASSERT_SUCCESS(fgGetArgument(graph, 0, FG_NO_SIZES, &argument));
  EXPECT_STREQ(argument.dim_names[1], "a length");
  EXPECT_EQ(argument.dim_names[2], nullptr);
}

TEST_P(CGraphTest, CopiesThroughHostBuffersOnItsOwnStream) {
  void* stream = nullptr;
  void* host = nullptr;
  Make(fgDestroyStream, [&](fgStream_t* out) { return fgCreateStream(c_device, out, &stream); });
  Make(fgDestroyBuffer,
       [&](fgBuffer_t* out) { return fgCreateHostBuffer(c_device, 8, out, &host); });
  EXPECT_EQ(stream != nullptr, on_gpu());
  void* to = Upload(Filled(kF32, {2}, 0));
  FG_ASSERT_SUCCESS(fgCopy(c_device, host, Upload(MakeVector(kF32, {3, 4})), 8, stream));
  FG_ASSERT_SUCCESS(fgCopy(c_device, to, host, 8, stream));
  FG_ASSERT_SUCCESS(fgSynchronize(c_device, stream));
  EXPECT_EQ(static_cast<float*>(host)[1], 4);
  EXPECT_THAT(Download(to, kF32, {2}), ValuesAre({3, 4}));
}

TEST_P(CGraphTest, OptionsMayBeOfAnEarlierReleaseButNotOfALaterOne) {
  fgTensor_t x = CInput("x", FG_INTS(2));
  fgTensor_t y = nullptr;
  fgReluOptions_t options = FG_RELU_OPTIONS_INIT;
  options.lower_clip = 1;
  options.upper_clip = 2;
  for (const size_t size : {size_t{0}, options.size + 1}) {
    options.size = size;
    EXPECT_THAT(fgBuildRelu(b, x, &options, &y), IsBadParam("_INIT"));
  }
  options.size = offsetof(fgReluOptions_t, upper_clip);
  FG_ASSERT_SUCCESS(fgBuildRelu(b, x, &options, &y));
  EXPECT_THAT(RunOn(Instantiate(Compile(Finish(y))), MakeVector(kF32, {0, 5}), {2}),
              ValuesAre({1, 5}));
}

}  // namespace
}  // namespace fusegraph::test

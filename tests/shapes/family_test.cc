#include "fusegraph/backend/family.h"

#include <atomic>
#include <cstdint>
#include <future>
#include <map>
#include <string>
#include <thread>
#include <utility>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "dlpack/dlpack.h"
#include "fusegraph/core.h"
#include "fusegraph/planner/program/cropping.h"
#include "fusegraph/tests/support/arrays.h"
#include "fusegraph/tests/support/device_fixture.h"
#include "fusegraph/tests/support/dice.h"
#include "fusegraph/tests/support/matchers.h"
#include "fusegraph/tests/support/runner.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace fusegraph::test {
namespace {

using absl_testing::IsOkAndHolds;
using absl_testing::StatusIs;
using enum DType;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// One layer of an encoder, with its attention spelled out as exporters do.
void DeclareEncoder(GraphBuilder& b, const Dim& batch, const Dim& length, DType dtype,
                    int64_t heads) {
  const int64_t width = 64 * heads;
  static auto& weights =
      *new std::map<std::pair<DType, Dims>, Array>();  // So that graphs share them.
  const auto weight = [&](const Dims& dims) {
    return b.Constant(
        weights.try_emplace({dtype, dims}, RandomReals(dtype, dims, dims[0], -0.1, 0.1))
            .first->second);
  };
  const Tensor x =
      LayerNorm(Gather(weight({100, width}), b.Input("ids", kI32, {batch, length})), {-1});
  const Tensor all = Reshape(Linear(x, weight({3 * width, width})), {batch, length, 3 * heads, 64});
  const std::vector<Tensor> qkv = SplitEvenly(SwapAxes(all, 1, 2), 1, 3);
  const Tensor scores = Matmul(qkv[0], SwapAxes(qkv[1], 2, 3)) * 0.125;
  const Tensor mask = Unsqueeze(b.Input("mask", kBool, {batch, length}), {1, 2});
  const Tensor mixed = Matmul(Softmax(Where(mask, scores, -1e4)), qkv[2]);
  const Tensor y = x + Linear(Reshape(SwapAxes(mixed, 1, 2), x.shape()), weight({width, width}));
  b.Output("y", LayerNorm(y + Linear(Gelu(Linear(y, weight({4 * width, width}))),
                                     weight({width, 4 * width})),
                          {-1}));
}

Graph Encoder(DType dtype, int64_t heads) {
  GraphBuilder b;
  const Dim batch = b.Dim("batch", {.max = 32});
  DeclareEncoder(b, batch, b.Dim("length", {.max = 512}), dtype, heads);
  return b.Build().value();
}

Arrays EncoderInputs(int64_t batch, int64_t length) {
  return {{"ids", RandomIntegers(kI32, {batch, length}, length, 0, 99)},
          {"mask", Tabulate(kBool, {batch, length},
                            [&](int64_t i) { return i % length < length - i / length % 3; })}};
}

class FamilyTest : public DeviceTest {
 protected:
  // y = the sums of the rows of x.
  Graph RowSums(int64_t most = 100) {
    const Dim rows = builder().Dim("rows", {.min = 0, .max = most});
    Output("y",
           Sum(builder().Input("x", kI32, {rows, builder().Dim("columns", {.max = most})}), {1}));
    return builder().Build().value();
  }

  static Array Ones(int64_t rows, int64_t columns) { return Filled(kI32, {rows, columns}, 1); }

  FamilyInstance InstanceOf(const Graph& graph, const FamilyOptions& options = {}) const {
    return device().CompileFamily(graph, options).value().Instantiate().value();
  }
};
FG_TEST_ON_EVERY_DEVICE(FamilyTest);

TEST_P(FamilyTest, RunsAnySizeOnOneInstance) {
  FamilyInstance instance = InstanceOf(RowSums());
  for (const auto& [rows, columns] :
       {std::pair(3, 5), {100, 100}, {0, 7}, {1, 1}, {4, 6}, {3, 5}}) {
    FG_ASSERT_OK_AND_ASSIGN(out, instance.Run({{"x", Ones(rows, columns)}}));
    EXPECT_THAT(out["y"], ArrayIs(Filled(kI32, {rows}, columns)));
  }
}

TEST_P(FamilyTest, TellsShapesBeforeItCompiles) {
  FG_ASSERT_OK_AND_ASSIGN(family, device().CompileFamily(RowSums()));
  EXPECT_THAT(family.SpecOf("x", {{"rows", 3}, {"columns", 5}}),
              IsOkAndHolds(TensorSpec{"x", kI32, {3, 5}, {5, 1}}));
  EXPECT_EQ(family.graph().ShapeOf("y")->ToString(), "[rows]");
  EXPECT_THAT(family.graph().arguments()[0].dims, ElementsAre(Argument::kNamed, Argument::kNamed));
  EXPECT_EQ(family.statistics().plans_made, 0);
}

TEST_P(FamilyTest, TakesSizesFromUploadsAndDlpack) {
  FamilyInstance instance = InstanceOf(RowSums());
  FG_ASSERT_OK_AND_ASSIGN(x, device().Upload(Ones(6, 10)));
  FG_ASSERT_OK_AND_ASSIGN(y, device().Allocate(10 * sizeof(int32_t)));
  ABSL_ASSERT_OK(instance.Launch({{"x", x}, {"y", y}}));
  EXPECT_THAT(device().Download(y, {"y", kI32, {6}}), IsOkAndHolds(ArrayIs(Filled(kI32, {6}, 10))));

  int64_t shape[] = {10, 6};
  const DLTensor tensor{x.data(), {on_gpu() ? kDLCUDA : kDLCPU, 0}, 2, {kDLInt, 32, 1}, shape};
  ABSL_ASSERT_OK(instance.Launch({{"x", tensor}, {"y", y}}));
  EXPECT_THAT(device().Download(y, {"y", kI32, {10}}),
              IsOkAndHolds(ArrayIs(Filled(kI32, {10}, 6))));
  EXPECT_THAT(instance.Launch({{"x", {x.data(), x.size_bytes()}}, {"y", y}}),
              IsRefusal("rows has no size"));
}

TEST_P(FamilyTest, ChecksMemoryAgainstEachSize) {
  FamilyInstance instance =
      InstanceOf(RowSums(), {.buckets = {{"rows", {100}}, {"columns", {100}}}});
  FG_ASSERT_OK_AND_ASSIGN(memory, device().Allocate(400));
  const std::vector<Binding> bindings = {{"x", memory}, {"y", Memory(memory).At(200)}};
  ABSL_EXPECT_OK(instance.Launch({{"rows", 5}, {"columns", 10}}, bindings));
  EXPECT_THAT(instance.Launch({{"rows", 6}, {"columns", 10}}, bindings), IsRefusal("overlaps"));
  EXPECT_THAT(instance.Launch({{"rows", 11}, {"columns", 10}}, bindings),
              IsRefusal("too short", "i32[11, 10]"));
}

TEST_P(FamilyTest, RefusesSizesWithBothNumbers) {
  const Dim m = builder().Dim("m", {.min = 2, .max = 32});
  const Dim n = builder().Dim("n", {.max = 32});
  const Tensor x = builder().Input("x", kF32, {m});
  Output("y", Reshape(x + builder().Input("z", kF32, {n}), {-1, 2}));
  FG_ASSERT_OK_AND_ASSIGN(family, device().CompileFamily(builder().Build().value()));
  EXPECT_THAT(
      family.Prepare({{"m", 40}, {"n", 4}}),
      StatusIs(absl::StatusCode::kOutOfRange, HasSubstr("m is 40, but must be from 2 to 32")));
  EXPECT_THAT(family.Prepare({{"m", 6}, {"n", 4}}),
              IsRefusal("family_test.cc:", "Add(", "m = 6 must equal n = 4"));
  EXPECT_THAT(family.Prepare({{"m", 5}, {"n", 5}}), IsRefusal("Reshape(", "= 4 must equal m = 5"));
  EXPECT_THAT(family.Prepare({{"m", 4}}), IsRefusal("n has no size"));
  EXPECT_THAT(family.Prepare({{"m", 4}, {"n", 4}, {"k", 1}}),
              IsRefusal("no dim named k; it has m, n"));
  EXPECT_THAT(family.graph().SizesOf({{"x", Filled(kF32, {4}, 0)}}, {{"m", 6}}),
              IsRefusal("'x' has 4 elements, but must have m = 6"));
  EXPECT_THAT(device().CompileFamily(family.graph(), {.buckets = {{"m", {8, 4}}}}),
              IsRefusal("must ascend"));
  EXPECT_THAT(MakePlan(family.graph(), device().target()), IsRefusal("m, n", "CompileFamily"));
}

TEST(NamedDimsTest, AreNeverMistakenForIntegers) {
  GraphBuilder b;
  const Tensor x = b.Input("x", kF32, {b.Dim("n"), 4});
  b.Output("y", Sum(x) / x.dims()[0]);
  EXPECT_THAT(b.Build(), IsRefusal("f32[n, 4]", "shape()"));

  GraphBuilder other;
  other.Input("x", kF32, x.shape());
  EXPECT_THAT(other.status(), IsRefusal("n is of another graph"));

  GraphBuilder twice;
  twice.Dim("n", {.max = 8});
  twice.Dim("n", {.max = 9});
  EXPECT_THAT(twice.status(), IsRefusal("already has the bounds 1 and 8"));
}

TEST_P(FamilyTest, ReportsAnIndexPastTheTrueSizeOnce) {
  const Tensor table = builder().Input("table", kF32, {builder().Dim("rows", {.max = 64})});
  Output("y", Gather(table, builder().Input("i", kI32, {builder().Dim("count", {.max = 64})})));
  FamilyInstance instance =
      InstanceOf(builder().Build().value(), {.buckets = {{"rows", {64}}, {"count", {64}}}});
  const Array rows = MakeVector(kF32, {10, 11, 12});
  EXPECT_THAT(instance.Run({{"table", rows}, {"i", MakeVector(kI32, {0, 3})}}),
              StatusIs(absl::StatusCode::kOutOfRange,
                       HasSubstr("index 3 is out of range: it must be from -rows to rows - 1")));
  FG_ASSERT_OK_AND_ASSIGN(out, instance.Run({{"table", rows}, {"i", MakeVector(kI32, {-1, 0})}}));
  EXPECT_THAT(out["y"], ValuesAre({12, 10}));
}

TEST_P(FamilyTest, DrawsOneSequenceOfMasksAcrossBuckets) {
  const auto declare = [](GraphBuilder& b, const Dim& n) {
    b.Output("y", Dropout(b.Input("x", kF32, {n, n}), {.ratio = 0.5}));
    return b.Build().value();
  };
  FG_ASSERT_OK_AND_ASSIGN(
      family, device().CompileFamily(declare(builder(), builder().Dim("n", {.max = 64}))));
  FG_ASSERT_OK_AND_ASSIGN(instance, family.Instantiate({.seed = 7}));
  for (uint64_t step = 0; const int64_t n : {5, 41, 7}) {
    GraphBuilder b;
    const Arrays ones = {{"x", Filled(kF32, {n, n}, 1)}};
    FG_ASSERT_OK_AND_ASSIGN(exact,
                            RunGraph(device(), declare(b, n), ones, {.random = {7, step++}}));
    EXPECT_THAT(instance.Run(ones).value()["y"], ArrayIs(exact["y"])) << n;
  }
  EXPECT_THAT(instance.random_state(), IsOkAndHolds(RandomState{7, 3}));
}

TEST_P(FamilyTest, WritesOnlyTheTrueEntriesIntoACache) {
  const Tensor cache = builder().Input("cache", kF32, {1, 1, 8, 1});
  const Tensor entries =
      builder().Input("new", kF32, {1, 1, builder().Dim("length", {.max = 8}), 1});
  builder().Assign(cache, UpdateCache(cache, entries, builder().Input("at", kI32, {})));
  FamilyInstance instance = InstanceOf(builder().Build().value(), {.buckets = {{"length", {8}}}});
  Arrays in = {{"cache", Filled(kF32, {1, 1, 8, 1}, 9)},
               {"new", MakeArray(kF32, {1, 1, 3, 1}, {1, 2, 3})},
               {"at", Filled(kI32, {}, 2)}};
  EXPECT_THAT(instance.Run(in).value()["cache"], ValuesAre({9, 9, 1, 2, 3, 9, 9, 9}));
  in["at"] = Filled(kI32, {}, 6);
  EXPECT_THAT(instance.Run(in),
              StatusIs(absl::StatusCode::kOutOfRange, HasSubstr("start index 6")));
}

TEST_P(FamilyTest, GivesEachSizeOfAnAssignedOrStridedArgumentItsOwnPlan) {
  const Dim n = builder().Dim("n", {.max = 64});
  const Tensor state = builder().Input("state", kI32, {n});
  const Tensor x =
      builder().Input("x", kI32, {builder().Dim("m", {.max = 64}), 2}, {.strides = {4, 1}});
  builder().Assign(state, state + Sum(x));
  FamilyInstance instance = InstanceOf(builder().Build().value());
  for (const int64_t size : {41, 42}) {
    EXPECT_THAT(
        instance.Run({{"state", Filled(kI32, {size}, 1)}, {"x", Ones(size, 2)}}).value()["state"],
        ArrayIs(Filled(kI32, {size}, 1 + 2 * size)));
  }
  EXPECT_EQ(instance.family().statistics().plans_made, 2);
}

TEST_P(FamilyTest, DropsThePlanThatWasUsedLongestAgo) {
  const Graph graph = RowSums();
  const auto at = [](int64_t columns) { return Sizes{{"rows", 5}, {"columns", columns}}; };
  FG_ASSERT_OK_AND_ASSIGN(unbounded, device().CompileFamily(graph));
  ABSL_ASSERT_OK(unbounded.Prepare(at(50)));
  const int64_t most = unbounded.statistics().bytes_held * 5 / 2;

  FamilyInstance instance = InstanceOf(graph, {.max_bytes = most});
  const Family& family = instance.family();
  for (const int64_t columns : {50, 60, 50, 70, 50}) {
    EXPECT_THAT(instance.Run({{"x", Ones(5, columns)}}).value()["y"],
                ArrayIs(Filled(kI32, {5}, columns)));
    EXPECT_LE(family.statistics().bytes_held, most);
  }
  EXPECT_EQ(family.statistics().plans_made, 3);
  EXPECT_EQ(family.statistics().plans_held, 2);
  EXPECT_THAT(instance.Run({{"x", Ones(5, 60)}}).value()["y"], ArrayIs(Filled(kI32, {5}, 60)));
  EXPECT_EQ(family.statistics().plans_made, 4);
}

TEST_P(FamilyTest, RunsOtherSizesWhileOneCompiles) {
  std::atomic<bool> holds_up = false;
  std::promise<void> is_compiling;
  std::promise<void> may_finish;
  const auto tune = [&](const Plan& plan) {
    if (holds_up.exchange(false)) {
      is_compiling.set_value();
      may_finish.get_future().wait();
    }
    return plan;
  };
  FamilyInstance instance = InstanceOf(RowSums(), {.tune = tune});
  ABSL_ASSERT_OK(instance.Prepare({{"rows", 2}, {"columns", 2}}));
  holds_up = true;
  std::thread slow([family = instance.family()] {
    ABSL_EXPECT_OK(family.Prepare({{"rows", 90}, {"columns", 90}}));
  });
  is_compiling.get_future().wait();
  for (const int64_t size : {2, 30}) {
    EXPECT_THAT(instance.Run({{"x", Ones(size, size)}}).value()["y"],
                ArrayIs(Filled(kI32, {size}, size)));
  }
  may_finish.set_value();
  slow.join();
}

TEST_P(FamilyTest, ServesThreadsThatEvictEachOthersPlans) {
  FG_ASSERT_OK_AND_ASSIGN(
      family, device().CompileFamily(
                  RowSums(), {.max_bytes = 0, .buckets = {{"rows", {50}}, {"columns", {50}}}}));
  std::vector<std::jthread> threads(4);
  for (uint64_t seed = 0; seed < threads.size(); ++seed) {
    threads[seed] = std::jthread([&, seed] {
      Dice dice(seed);
      FamilyInstance instance = family.Instantiate().value();
      for (int i = 0; i < 20; ++i) {
        const int64_t rows = dice.Between(1, 100);
        const int64_t columns = dice.Between(1, 100);
        EXPECT_THAT(instance.Run({{"x", Ones(rows, columns)}}).value()["y"],
                    ArrayIs(Filled(kI32, {rows}, columns)));
      }
    });
  }
}

// At these sizes a GPU has each kind of tensor-core kernel, and crops them all.
TEST_P(FamilyTest, RunsAnEncoderAsStaticPlansDo) {
  const DType dtype = on_gpu() ? kF16 : kF32;
  const int64_t heads = on_gpu() ? 8 : 1;
  FG_ASSERT_OK_AND_ASSIGN(family, device().CompileFamily(Encoder(dtype, heads)));
  const int64_t longest = on_gpu() ? 500 : 70;
  for (const auto& [batch, length] :
       {std::pair<int64_t, int64_t>(1, 9), {3, 37}, {7, 40}, {9, longest}, {21, longest - 3}}) {
    GraphBuilder b;
    DeclareEncoder(b, batch, length, dtype, heads);
    const Arrays in = EncoderInputs(batch, length);
    FG_ASSERT_OK_AND_ASSIGN(exact, RunGraph(device(), b.Build().value(), in));
    FG_ASSERT_OK_AND_ASSIGN(executable,
                            family.ExecutableFor({{"batch", batch}, {"length", length}}));
    FG_ASSERT_OK_AND_ASSIGN(runner, Runner::Create(device(), executable, in));
    EXPECT_THAT(runner.Launch().value()["y"],
                ArrayNear(exact["y"], {.absolute = on_gpu() ? 2e-2 : 1e-4}))
        << batch << " x " << length;

    const planner::Program& program = planner::ProgramOf(executable.plan());
    EXPECT_THAT(executable.plan().ToString(), HasSubstr("attention"));
    if (batch > 8) {
      EXPECT_GT(CroppedShare(program), 0.85) << executable.plan();
    }
  }
}

TEST_P(FamilyTest, CropsConvolutionsAndHidesTheirEdges) {
  const DType dtype = on_gpu() ? kF16 : kF32;
  const auto declare = [&](GraphBuilder& b, const Shape& image) {
    Tensor x = b.Input("x", dtype, image);
    for (int64_t channels = 3; const int64_t stride : {2, 1, 1}) {
      const Tensor filters =
          b.Constant(RandomReals(dtype, {64, channels, 3, 3}, stride, -0.05, 0.05));
      x = Relu(Conv(x, filters, {.strides = {stride}, .padding = {{1, 1}}}) + 0.1);
      channels = 64;
    }
    b.Output("y", Mean(MaxPool(x, {3}, {.strides = {2}, .padding = {{1, 1}}}), {2, 3}));
    return b.Build().value();
  };
  const Shape named = {builder().Dim("n", {.max = 32}), 3, builder().Dim("h", {.max = 512}),
                       builder().Dim("w", {.max = 512})};
  FG_ASSERT_OK_AND_ASSIGN(family, device().CompileFamily(declare(builder(), named)));
  for (const Dims& dims : {Dims{3, 3, 17, 22}, Dims{11, 3, 45, 33}}) {
    GraphBuilder b;
    const Arrays in = {{"x", RandomReals(dtype, dims, 1)}};
    FG_ASSERT_OK_AND_ASSIGN(exact, RunGraph(device(), declare(b, dims), in));
    FG_ASSERT_OK_AND_ASSIGN(executable, family.ExecutableFor(family.graph().SizesOf(in).value()));
    FG_ASSERT_OK_AND_ASSIGN(runner, Runner::Create(device(), executable, in));
    EXPECT_THAT(runner.Launch().value()["y"],
                ArrayNear(exact["y"], {.relative = on_gpu() ? 5e-3 : 1e-4,
                                       .absolute = on_gpu() ? 1e-3 : 1e-6}));
    EXPECT_GT(CroppedShare(planner::ProgramOf(executable.plan())), 0.5) << executable.plan();
  }
}

TEST_P(FamilyTest, CropsAConvolutionWithNarrowGroups) {
  const DType dtype = on_gpu() ? kF16 : kF32;
  const auto declare = [&](GraphBuilder& b, const Shape& image) {
    const Tensor filters = b.Constant(RandomIntegers(dtype, {256, 8, 3, 3}, 1, -1, 1));
    b.Output("y", Conv(b.Input("x", dtype, image), filters, {.padding = {{1, 1}}, .groups = 32}));
    return b.Build().value();
  };
  FamilyInstance instance =
      InstanceOf(declare(builder(), {builder().Dim("n", {.max = 64}), 256, 7, 7}));
  for (const int64_t images : {37, 33, 3}) {
    GraphBuilder b;
    const Arrays in = {{"x", RandomIntegers(dtype, {images, 256, 7, 7}, images, -2, 2)}};
    FG_ASSERT_OK_AND_ASSIGN(exact, RunGraph(device(), declare(b, {images, 256, 7, 7}), in));
    FG_ASSERT_OK_AND_ASSIGN(out, instance.Run(in));
    EXPECT_THAT(out["y"], ArrayIs(exact["y"]));
  }
}

TEST(BucketsTest, AnEncoderTakesFewPlansOverOneCopyOfItsWeights) {
  FG_ASSERT_OK_AND_ASSIGN(cpu, Device::Cpu({.threads = 2}));
  FG_ASSERT_OK_AND_ASSIGN(family, cpu.CompileFamily(Encoder(kF32, 4)));
  ABSL_ASSERT_OK(family.PrepareAll());
  const int64_t plans = family.statistics().plans_made;
  EXPECT_LE(plans, 48);
  std::map<planner::Constant::Key, int64_t> constants;
  for (int64_t length = 1; length <= 512; length += 7) {
    FG_ASSERT_OK_AND_ASSIGN(executable,
                            family.ExecutableFor({{"batch", length % 32 + 1}, {"length", length}}));
    const planner::Program& program = planner::ProgramOf(executable.plan());
    for (const planner::BufferInfo& buffer : program.buffers) {
      if (buffer.kind == planner::BufferInfo::Kind::kConstant)
        constants[program.constants[buffer.index].key] = buffer.size_bytes;
    }
  }
  EXPECT_EQ(family.statistics().plans_made, plans);
  double bytes = 0;
  for (const auto& [key, size] : constants) bytes += size;
  EXPECT_NEAR(bytes / (sizeof(float) * 256 * (100 + 12 * 256)), 1, 0.2);
}

}  // namespace
}  // namespace fusegraph::test

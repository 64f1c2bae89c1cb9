// Shapes large enough for each schedule but those of rows, against the oracle. Inputs are small
// whole numbers, so that sums have one right value and a single lost element shows.

#include <algorithm>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/fusegraph.h"
#include "fusegraph/planner/program/program.h"
#include "fusegraph/tests/support/device_fixture.h"
#include "fusegraph/tests/support/oracle.h"

namespace fusegraph::test {
namespace {

using planner::Traversal;
using enum DType;

// A long axis: shorter in a slow build, but with the same remainder by 64.
constexpr int64_t Long(int64_t size) {
  return kSlowBuild ? size / 1024 * 64 + 64 + size % 64 : size;
}

class ScheduleTest : public DeviceTest {
 protected:
  Tensor Numbers(DType dtype, const Dims& dims, const LayoutOptions& layout = {}) {
    return Input(RandomIntegers(dtype, dims, inputs().size(), -4, 5), layout);
  }

  void Want(const Tensor& value, const LayoutOptions& layout = {}) {
    Output(absl::StrCat("y", outputs_++), value, layout);
  }

  // Fused with each alignment in turn, and unfused.
  void CheckAgainstOracle() {
    FG_ASSERT_OK_AND_ASSIGN(graph, builder().Build());
    const Allowed allowed = AskOracle(graph, inputs());
    Sharpness sharpness;
    sharpness.Count(allowed);
    EXPECT_EQ(sharpness.unbounded, 0);
    for (const Fusion fusion : {Fusion::kFull, Fusion::kNone}) {
      FG_ASSERT_OK_AND_ASSIGN(runner, NewRunner({.fusion = fusion}));
      for (const Misalign misalign : {Misalign::kNone, Misalign::kAll}) {
        ABSL_ASSERT_OK(runner.Rebind(inputs(), misalign));
        ABSL_ASSERT_OK(runner.instance().set_random_state({}));
        const absl::StatusOr<Arrays> results = runner.Launch();
        const std::string fault =
            results.ok() ? DescribeViolations(*results, allowed) : results.status().ToString();
        ASSERT_TRUE(fault.empty())
            << (misalign == Misalign::kAll ? "Misaligned: " : "") << fault << runner.plan();
        if (fusion == Fusion::kNone) break;
      }
    }
  }

  // The same, for a graph that is meant to reach a schedule on an H100.
  void CheckAgainstOracle(Traversal traversal) {
    CheckAgainstOracle();
    if (kSlowBuild || HasFailure()) return;
    const Plan plan = PlanForH100();
    bool reached = false;
    for (const planner::Step& step : planner::ProgramOf(plan).steps) {
      for (const auto& part : std::get<planner::Kernel>(step.work).parts) {
        reached |= part.nest.traversal == traversal;
      }
    }
    EXPECT_TRUE(reached) << "These shapes no longer test their schedule:\n" << plan;
  }

  // For a graph in which nothing but partial results needs a workspace.
  void ExpectSplit() {
    const Plan plan = PlanForH100();
    EXPECT_TRUE(kSlowBuild || plan.workspace_bytes() > 0) << "No reduction is split:\n" << plan;
  }

  Plan PlanForH100() { return MakePlan(builder().Build().value(), Target::Cuda(90)).value(); }

 private:
  int outputs_ = 0;
};
FG_TEST_ON_EVERY_DEVICE(ScheduleTest);

TEST_P(ScheduleTest, FlatWithTailsAndMixedWidths) {
  for (const int64_t size : {Long(65536), Long(70001)}) {
    const Tensor x = Numbers(kBF16, {size});
    const Tensor wide = Cast(x, kF64) + Cast(Numbers(kI8, {size}), kF64);
    Want(wide);
    Want(Greater(wide, 0));
    builder().Assign(x, Dropout(x * 3));
  }
  CheckAgainstOracle(Traversal::kFlat);
}

TEST_P(ScheduleTest, FlatWithBroadcastsOverOddRows) {
  for (const int64_t columns : {7, 100, 1023}) {
    const int64_t rows = Long(40000) / columns;
    Want(Numbers(kF16, {rows, columns}) * Numbers(kF16, {rows, 1}) + Numbers(kF16, {columns}));
  }
  Want(Numbers(kF32, {Long(301), 96}, {.strides = {-104, 1}}) + 1, {.strides = {100, 1}});
  CheckAgainstOracle(Traversal::kFlat);
}

TEST_P(ScheduleTest, TransposeAligned) {
  for (const DType dtype : {kU8, kF16, kF32, kF64})
    Want(Transpose(Numbers(dtype, {Long(256), 192})));
  CheckAgainstOracle(Traversal::kTiled);
}

TEST_P(ScheduleTest, TransposeOdd) {
  Want(Transpose(Numbers(kI8, {Long(257), 131})));
  Want(Transpose(Numbers(kBF16, {Long(333), 127})));
  Want(Transpose(Numbers(kF32, {65, Long(1001)})));
  Want(Transpose(Numbers(kF16, {Long(200), 136})));
  CheckAgainstOracle(Traversal::kTiled);
}

TEST_P(ScheduleTest, TransposeThin) {
  Want(Transpose(Numbers(kF32, {Long(20001), 3})));
  Want(Transpose(Numbers(kF16, {2, Long(30000)})));
  Want(Transpose(Numbers(kU8, {Long(5000), 8})));
  Want(Transpose(Numbers(kBF16, {17, Long(3001)})));
  CheckAgainstOracle();
}

TEST_P(ScheduleTest, TransposeBatched) {
  const int64_t batch = kSlowBuild ? 2 : 5;
  Want(Transpose(Numbers(kF16, {batch, 64, 14, 14}), {0, 2, 3, 1}));
  Want(Cast(Numbers(kF32, {batch, 35, 9, 11}), kBF16), {.strides = {35 * 99, 1, 35 * 11, 35}});
  Want(Transpose(Numbers(kF32, {40, batch, 3, 72}), {3, 2, 1, 0}));
  Want(Transpose(Numbers(kBF16, {batch, 33, 4, 64}), {0, 2, 1, 3}));
  CheckAgainstOracle(Traversal::kTiled);
}

TEST_P(ScheduleTest, TransposeWithNeighbours) {
  const int64_t rows = Long(264);
  const Tensor before = Numbers(kF16, {rows, 150}) * Numbers(kF16, {150});
  const Tensor after = Dropout(Transpose(before) + Numbers(kF16, {150, rows}));
  Want(before);
  Want(after + Numbers(kF16, {rows}));
  Want(Greater(after, 0), {.strides = {1, 150}});
  CheckAgainstOracle(Traversal::kTiled);
}

TEST_P(ScheduleTest, TransposeInPlace) {
  const Tensor square = Numbers(kF32, {Long(257), Long(257)});
  const Tensor wide = Numbers(kF16, {96, Long(320)});
  const Tensor tall = Numbers(kF16, {Long(320), 96});
  const Tensor total = Numbers(kBF16, {Long(320), 96});
  builder().Assign(square, square + 2 * Transpose(square));
  builder().Assign(wide, Transpose(tall));
  builder().Assign(tall, Transpose(wide));
  builder().Assign(total, total + Transpose(Numbers(kBF16, {96, Long(320)})));
  CheckAgainstOracle(Traversal::kTiled);
}

// Few columns make the reduction split; the row counts leave it a remainder or none.
TEST_P(ScheduleTest, ColumnSums) {
  for (const Dims& dims : std::vector<Dims>{{Long(8192), 32},
                                            {Long(3001), 33},
                                            {Long(20011), 3},
                                            {7, Long(20000)},
                                            {Long(300), 520}}) {
    Want(Sum(Numbers(dims[1] % 2 == 0 ? kF16 : kF32, dims), {0}, {.output_dtype = kF32}));
  }
  CheckAgainstOracle(Traversal::kColumn);
}

TEST_P(ScheduleTest, ColumnsWithPrologueOutputAndEpilogue) {
  for (const Dims& dims : std::vector<Dims>{{Long(8192), 16}, {Long(6007), 21}, {Long(999), 72}}) {
    const Tensor x = Numbers(kBF16, dims);
    const Tensor total = Numbers(kF32, {dims[1]});
    const Tensor gradient = x * Numbers(kBF16, {dims[0], 1});
    builder().Assign(x, gradient);
    builder().Assign(total, total + 2 * Sum(gradient, {0}, {.output_dtype = kF32}));
    Want(Max(gradient, {0}));
  }
  CheckAgainstOracle(Traversal::kColumn);
  ExpectSplit();
}

TEST_P(ScheduleTest, ColumnSearchAndScan) {
  const Dims dims = {Long(1501), 40};
  Want(ArgMax(Input(RandomIntegers(kF32, dims, 1, 0, 999)), {0}));
  Want(CumSum(Numbers(kI32, dims), 0));
  const Tensor x = Numbers(kF32, {33, Long(1001)});
  builder().Assign(x, CumSum(x, 0, {.exclusive = true, .reverse = true}));
  CheckAgainstOracle();
}

TEST_P(ScheduleTest, MiddleAndOuterAxes) {
  const ReduceOptions in_f32 = {.output_dtype = kF32};
  Want(Sum(Numbers(kF16, {6, Long(512), 32}), {1}, in_f32));
  Want(Sum(Numbers(kF32, {2, Long(9001), 7}), {1}));
  Want(Min(Numbers(kI8, {Long(501), 5, 24}), {1}));
  const Tensor images = Numbers(kBF16, {Long(70), 12, 9, 9}) + Numbers(kBF16, {12, 1, 1});
  Want(images);
  Want(Sum(images, {0, 2, 3}, in_f32) / 4);
  Want(Sum(Numbers(kF32, {Long(80), 4, 25, 8}), {0, 2}));
  CheckAgainstOracle(Traversal::kColumn);
}

TEST_P(ScheduleTest, WholeTensorWithPrologueOutputAndEpilogue) {
  for (const Dims& dims : std::vector<Dims>{{Long(512), 256}, {Long(1009), 127}}) {
    const Tensor x = Numbers(kF32, dims);
    const Tensor y = x + Numbers(kF32, {dims[1]});
    builder().Assign(x, y);
    Want(Sum(y) * 2 + Min(y));
  }
  CheckAgainstOracle(Traversal::kRow);
  ExpectSplit();
}

TEST_P(ScheduleTest, WholeTensorBroadcastBackInPlace) {
  const Tensor x = Numbers(kI32, {Long(150001)});
  builder().Assign(x, x - Sum(x));
  Want(Sum(Numbers(kF64, {Long(700), 100}, {.strides = {1, 701}})));
  CheckAgainstOracle();
}

TEST_P(ScheduleTest, SoftmaxOverOtherAxes) {
  Want(Softmax(Numbers(kF32, {Long(300), 72}), {0}));
  Want(LogSoftmax(Numbers(kF32, {3, 21, Long(301)}), {1}));
  Want(Softmax(Numbers(kF32, {9, Long(70), 16}), {0, 2}));
  const Tensor x = Numbers(kF16, {2, Long(1000), 8});
  builder().Assign(x, Softmax(x, {1}));
  CheckAgainstOracle(Traversal::kColumn);
}

TEST_P(ScheduleTest, RowsWithPrologueOutputAndDropout) {
  for (const int64_t columns : {5, 128, 1001}) {
    const int64_t rows = Long(30000) / columns;
    const Tensor residual = Numbers(kF16, {rows, columns});
    const Tensor x = Dropout(Numbers(kF16, {rows, columns})) + residual;
    const Tensor most = Max(x, {-1}, {.keep_dims = true});
    builder().Assign(residual, x);
    Want(most);
    Want(Dropout(x - most));
  }
  CheckAgainstOracle(Traversal::kRow);
}

TEST_P(ScheduleTest, DataMovement) {
  const int64_t rows = Long(200);
  const Tensor x = Numbers(kF16, {rows, 64});
  const std::vector<Tensor> halves = SplitEvenly(x, 1, 2);
  Want(x + Concat({-halves[1], halves[0]}, 1));
  Want(Pad(x * 2, {{1, 2}, {3, 0}}, {.value = 9}));
  Want(Gather(x, Input(RandomIntegers(kI64, {Long(300)}, 1, -70, 300)), 0, {.clamp = true}));
  const Tensor cache = Numbers(kBF16, {4, rows, 64});
  const Tensor position = Input(Filled(kI32, {}, 37));
  builder().Assign(cache, UpdateSlice(cache, Numbers(kBF16, {4, 3, 64}), {0, position, 0}));
  CheckAgainstOracle();
}

TEST_P(ScheduleTest, PackedSmallKernels) {
  constexpr int kTensors = 24;
  for (int i = 0; i < kTensors; ++i) {
    const Dims dims = {1 + i * 7 % 40, 1 + i * 13 % 70};
    const Tensor x = Numbers(AllDTypes()[1 + i % 9], dims);
    if (i % 4 == 0) builder().Assign(x, x + i);
    if (i % 4 == 1) Want(Transpose(x));
    if (i % 4 == 2) Want(Sum(x, {i / 4 % 2}));
    if (i % 4 == 3) Want(x * Numbers(x.dtype(), {dims[1]}));
  }
  CheckAgainstOracle();
  EXPECT_LT(PlanForH100().num_kernels(), kTensors) << PlanForH100();
}

// Such loads are cut out of two aligned vectors, with or without room at the tensor's ends.
TEST_P(ScheduleTest, BroadcastOperandsThatStartInMidVector) {
  for (const DType dtype : {kU8, kF16, kF32}) {
    const Tensor x = Numbers(dtype, {8, 1024});
    const Tensor table = Numbers(dtype, {2051});
    for (const int64_t start : {1, 3, 6, 1027}) Want(x + Slice(table, 0, {start, start + 1024}));
  }
  Want(Sum(Cast(Numbers(kU8, {4096, 64}), kI64), {0}));
  CheckAgainstOracle();
}

// Branches may run side by side, so a workspace byte that two of them shared would be a race.
TEST_P(ScheduleTest, IndependentBranchesShareAnArena) {
  std::vector<Tensor> ends;
  for (int branch = 0; branch < 8; ++branch) {
    Tensor x = Numbers(kI32, {Long(64 + 16 * branch), 48});
    for (int depth = 0; depth < 2 + branch % 3; ++depth) {
      x = CumSum(x - Max(x, {1 - depth % 2}, {.keep_dims = true}), depth % 2);
    }
    ends.push_back(Sum(x, {0}));
  }
  Want(Stack(ends, 0));
  CheckAgainstOracle();
  EXPECT_GT(PlanForH100().workspace_bytes(), 0);
}

}  // namespace
}  // namespace fusegraph::test

// One small graph for each kind of generated CUDA kernel. `run-tests --sanitize` relies on these to
// reach them all, so each checks that it does, with or without a GPU.

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "fusegraph/fusegraph.h"
#include "fusegraph/planner/program/program.h"
#include "fusegraph/planner/schedule/gpu_schedule.h"
#include "fusegraph/tests/support/device_fixture.h"
#include "fusegraph/tests/support/oracle.h"

namespace fusegraph::test {
namespace {

using enum DType;
using Traits = std::set<std::string>;

void AddTraits(const planner::Kernel::Part& part, Traits& traits) {
  using Kind = planner::Instruction::Kind;
  constexpr const char* kTraversals[] = {"flat", "tiled", "row", "column"};
  const auto& [nest, shape] = part;
  const bool along_rows = nest.traversal == planner::Traversal::kRow;
  bool gathers = false;
  nest.ForEachExpr([&](const planner::IndexExpr& expr) { gathers |= expr.has_values(); });
  const std::pair<const char*, bool> all[] = {
      {kTraversals[static_cast<int>(nest.traversal)], true},
      {"register tile", !shape.register_tile.empty()},
      {"staged", !StagedTraffic(nest, shape).empty()},
      {"in a warp", along_rows && shape.threads_x <= 32},
      {"across warps", nest.reduces() && (along_rows ? shape.threads_x > 32 : shape.threads_y > 1)},
      {"shifted", along_rows && nest.columns() % shape.lanes != 0},
      {"packed loads", shape.keeps_loads},
      {"cluster", shape.cluster > 1},
      {nest.reduces() && CountSteps(nest, shape) > 1 ? "streamed" : "resident", true},
      {"scan", nest.Count(Kind::kScan) > 0},
      {"philox", nest.Count(Kind::kPhilox) > 0},
      {"indexed", gathers}};
  for (const auto& [trait, holds] : all) {
    if (holds) traits.insert(trait);
  }
}

Traits TraitsOf(const planner::Step& step, const planner::Program& program) {
  Traits traits;
  std::visit(ir::Overloaded{
                 [&](const planner::Kernel& kernel) {
                   for (const planner::Kernel::Part& part : kernel.parts) AddTraits(part, traits);
                   if (kernel.parts.size() > 1) traits.insert("packed");
                 },
                 [&](const planner::GemmKernel& product) {
                   traits = {"product", product.tiles.wgmma ? "wgmma" : "mma"};
                   if (product.tiles.split > 1) traits.insert("cluster");
                   if (product.epilogue.extents[1] < product.columns) traits.insert("gate");
                   if (product.tiles.halo) traits.insert("halo");
                   if (!product.a.guards.empty()) traits.insert("padded");
                 },
                 [&](const planner::FlashAttention& attention) {
                   traits = {"attention"};
                   if (attention.call.mask) traits.insert("masked");
                   if (attention.tiles.split > 1) traits.insert("cluster");
                 },
                 [&](const planner::OpaqueStep&) { traits = {"xorwow"}; },
                 [&](const planner::LibraryCall&) {},
                 [&](const planner::Control&) {},
             },
             step.work);
  for (const planner::BufferId id : step.reads) {
    const planner::BufferInfo& buffer = program.buffers[id];
    using Kind = planner::BufferInfo::Kind;
    if (buffer.kind == Kind::kWorkspace && !buffer.op) traits.insert("split");
    if (buffer.kind == Kind::kConstant && !step.after.empty()) traits.insert("prefetching");
    if (std::ranges::binary_search(step.writes, id)) traits.insert("in place");
  }
  return traits;
}

class ScheduleKindTest : public DeviceTest {
 protected:
  // Only a GPU runs the graph, so only it needs values.
  Tensor In(DType dtype, const Dims& dims) {
    if (on_gpu()) return Input(RandomIntegers(dtype, dims, ++count_, -2, 2));
    return builder().Input(std::to_string(++count_), dtype, dims);
  }

  Tensor Weights(const Dims& dims) {
    return builder().Constant(RandomIntegers(kF16, dims, ++count_, -2, 2));
  }

  // For a graph of one loop nest, on GPUs that have clusters.
  void Impose(const planner::GpuShape& shape) { imposed_ = shape; }

  // One step of the plan for an H100 must have all of `wanted`.
  void Reach(const Traits& wanted, const Tensor& y) {
    Output("y", y);
    FG_ASSERT_OK_AND_ASSIGN(graph, builder().Build());
    const Plan for_h100 = PlanFor(graph, Target::Cuda(90));
    std::vector<Traits> reached;
    for (const planner::Step& step : planner::ProgramOf(for_h100).steps) {
      reached.push_back(TraitsOf(step, planner::ProgramOf(for_h100)));
    }
    EXPECT_THAT(reached, testing::Contains(testing::IsSupersetOf(wanted))) << for_h100;
    if (!on_gpu()) return;

    const Plan plan = PlanFor(graph, device().target());
    FG_ASSERT_OK_AND_ASSIGN(runner, Runner::Create(device(), plan, inputs()));
    const Allowed allowed = AskOracle(graph, inputs());
    for (const Misalign misalign : {Misalign::kNone, Misalign::kAll}) {
      ABSL_ASSERT_OK(runner.Rebind(inputs(), misalign));
      ABSL_ASSERT_OK(runner.instance().set_random_state({}));
      FG_ASSERT_OK_AND_ASSIGN(out, runner.Launch());
      EXPECT_EQ(DescribeViolations(out, allowed), "") << plan;
    }
  }

  // Two passes, as a softmax has, but exact.
  static Tensor Centred(const Tensor& x, int axis) {
    return x - Max(x, {axis}, {.keep_dims = true});
  }

 private:
  Plan PlanFor(const Graph& graph, const Target& target) const {
    planner::Program program = planner::ProgramOf(
        MakePlan(graph, target, {.disabled = {PlanFeature::kLibraries}}).value());
    if (imposed_ && target.compute_capability >= 90) {
      std::get<planner::Kernel>(program.steps[0].work).parts[0].shape = *imposed_;
    }
    return planner::AsPlan(std::move(program));
  }

  int count_ = 0;
  std::optional<planner::GpuShape> imposed_;
};
FG_TEST_ON_EVERY_DEVICE(ScheduleKindTest);

TEST_P(ScheduleKindTest, Flat) { Reach({"flat", "philox"}, Dropout(In(kBF16, {70'001}))); }
TEST_P(ScheduleKindTest, Tiles) { Reach({"tiled", "staged"}, Transpose(In(kF16, {333, 127}))); }

TEST_P(ScheduleKindTest, Gather) {
  Reach({"flat", "indexed"}, Gather(In(kF16, {9, 72}), In(kI64, {301})));
}

TEST_P(ScheduleKindTest, UpdateInPlace) {
  const Tensor cache = In(kF16, {4, 50, 64});
  builder().Assign(cache, UpdateSlice(cache, In(kF16, {4, 3, 64}), {0, Abs(In(kI32, {})), 0}));
  const Tensor x = In(kF32, {1001});
  builder().Assign(x, x + 1);
  Reach({"packed", "indexed", "in place"}, Sum(In(kF32, {7, 9}), {1}));
}

TEST_P(ScheduleKindTest, Xorwow) {
  const Tensor states = Input(SeedXorwowStates(XorwowVariant::kCurand, 1, 300).value());
  const DropoutResult dropped =
      DropoutForward(In(kF32, {7001}), {.xorwow = XorwowVariant::kCurand, .state = states});
  builder().Assign(states, dropped.next_state);
  Reach({"xorwow", "in place"}, dropped.y);
}

TEST_P(ScheduleKindTest, HaloTiles) {
  Reach({"product", "halo"}, Conv(In(kF16, {2, 64, 19, 21}), Weights({64, 8, 3, 3}),
                                  {.padding = {{1, 1}}, .groups = 8}));
}

TEST_P(ScheduleKindTest, RowsInAWarp) {
  Reach({"row", "in a warp"}, Centred(In(kF32, {301, 24}), 1));
}

TEST_P(ScheduleKindTest, RowsAcrossWarps) {
  Reach({"row", "across warps", "resident"}, Centred(In(kF32, {9, 2048}), 1));
}

TEST_P(ScheduleKindTest, StagedRows) {
  Reach({"row", "staged"}, Centred(In(kF32, {70'001, 7}), 1));
}

TEST_P(ScheduleKindTest, ShiftedRows) {
  Reach({"row", "shifted", "packed loads"}, Centred(In(kF16, {37, 1023}), 1));
}

TEST_P(ScheduleKindTest, RowsInClusters) {
  Reach({"row", "cluster", "resident"}, Centred(In(kF32, {3, 50'257}), 1));
}

TEST_P(ScheduleKindTest, StreamedRows) {
  Reach({"row", "streamed"}, Sum(In(kF32, {265, 9001}), {1}));
}

// The planner keeps this shape for tensors of many megabytes.
TEST_P(ScheduleKindTest, StreamedRowsInClusters) {
  Impose({.lanes = 4, .unroll = 4, .threads_x = 1024, .cluster = 2});
  Reach({"row", "cluster", "streamed"}, Centred(In(kF32, {3, 50'257}), 1));
}

TEST_P(ScheduleKindTest, SplitRows) { Reach({"row", "split"}, Sum(In(kF32, {300'001}))); }
TEST_P(ScheduleKindTest, RowScans) {
  Reach({"row", "scan", "across warps"}, CumSum(In(kI32, {33, 3000}), 1));
}
TEST_P(ScheduleKindTest, SplitScan) {
  Reach({"row", "scan", "split"}, CumSum(In(kI32, {300'001}), 0));
}

TEST_P(ScheduleKindTest, ResidentColumns) {
  Reach({"column", "across warps", "resident"}, Centred(In(kF32, {3, 90, 520}), 1));
}

TEST_P(ScheduleKindTest, StreamedColumns) {
  Reach({"column", "across warps", "streamed"}, Sum(In(kF32, {1001, 72}), {0}));
}

TEST_P(ScheduleKindTest, SplitColumns) {
  Reach({"column", "split"}, Sum(In(kF32, {8191, 33}), {0}));
}
TEST_P(ScheduleKindTest, ColumnScans) { Reach({"column", "scan"}, CumSum(In(kI32, {50, 700}), 0)); }

TEST_P(ScheduleKindTest, SplitColumnScan) {
  Reach({"row", "scan", "split"}, CumSum(In(kI32, {40'001, 3}), 0));
}

TEST_P(ScheduleKindTest, InterleavedRows) {
  Reach({"column"}, Sum(In(kF32, {3, 2999, 10, 3}), {1, 3}));
}

TEST_P(ScheduleKindTest, GatheredColumns) {
  Reach({"column", "indexed"}, Sum(Gather(In(kF16, {9, 72}), In(kI64, {301, 20})), {1}));
}

TEST_P(ScheduleKindTest, Pool) {
  Reach({"register tile"},
        MaxPool(In(kF16, {2, 8, 19, 21}), {3}, {.strides = {2}, .padding = {{1, 1}}}));
}

TEST_P(ScheduleKindTest, MatmulsOfOneRow) {
  const Tensor hidden = Relu(Linear(In(kF16, {1, 264}), Weights({520, 264})));
  Reach({"row", "prefetching"}, Linear(Sign(hidden), Weights({264, 520})));
}

TEST_P(ScheduleKindTest, MatmulOfFewRows) {
  const Tensor hidden = Linear(In(kF16, {3, 72}), Weights({2056, 72}));
  Reach({"product", "cluster", "prefetching"}, Linear(Sign(hidden), Weights({40, 2056})));
}

TEST_P(ScheduleKindTest, GatedMatmul) {
  const Tensor x = In(kF16, {77, 136});
  Reach({"product", "gate"}, Relu(Linear(x, Weights({72, 136}))) * Linear(x, Weights({72, 136})));
}

TEST_P(ScheduleKindTest, Convolution) {
  Reach({"product", "padded"},
        Relu(Conv(In(kF16, {2, 16, 11, 9}), Weights({24, 16, 3, 3}), {.padding = {{1, 1}}})));
}

TEST_P(ScheduleKindTest, MaskedAttention) {
  const Tensor x = In(kF16, {2, 2, 83, 40});
  Reach({"attention", "masked"}, Attention(x, x, x, {.mask = Greater(In(kI8, {83, 83}), -2)}));
}

TEST_P(ScheduleKindTest, AttentionOfOneQuery) {
  const Tensor cache = In(kF16, {1, 2, 3001, 64});
  Reach({"attention", "cluster"},
        Attention(In(kF16, {1, 4, 1, 64}), cache, cache, {.key_length = In(kI32, {}) + 2900}));
}

}  // namespace
}  // namespace fusegraph::test

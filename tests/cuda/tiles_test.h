#ifndef FUSEGRAPH_TESTS_CUDA_TILES_TEST_H_
#define FUSEGRAPH_TESTS_CUDA_TILES_TEST_H_

// For tests that impose tiles on a kernel. The op tests meet only those that the planner chooses.

#include <string>
#include <variant>
#include <vector>

#include "fusegraph/backend/cuda/codegen/codegen.h"
#include "fusegraph/backend/cuda/driver/compiler.h"
#include "fusegraph/planner/program/program.h"
#include "fusegraph/planner/program/strides.h"
#include "fusegraph/tests/support/device_fixture.h"
#include "fusegraph/tests/support/oracle.h"

namespace fusegraph::test {

class TilesTest : public DeviceTest {
 protected:
  // Puts each of `all_tiles` into the graph's last step. A GPU runs it. A CPU compiles it for the
  // oldest GPU that has such tiles, which also checks the count of its shared memory.
  template <typename Tiles>
  void ExpectRightWith(const std::vector<Tiles>& all_tiles) {
    FG_ASSERT_OK_AND_ASSIGN(graph, builder().Build());
    const Allowed allowed = on_gpu() ? AskOracle(graph, inputs()) : Allowed();
    for (const Tiles& tiles : all_tiles) {
      const int least = LeastCapability(tiles);
      const Target target = on_gpu() ? device().target() : Target::Cuda(least);
      if (target.compute_capability < least) continue;
      if (NeedsSm90(tiles) && target.compute_capability != 90) continue;
      FG_ASSERT_OK_AND_ASSIGN(
          chosen,
          MakePlan(graph, target, {.disabled = {PlanFeature::kLibraries, PlanFeature::kStencils}}));
      planner::Program program = planner::ProgramOf(chosen);
      ASSERT_TRUE(Impose(tiles, program.steps.back().work)) << chosen;
      const Plan plan = planner::AsPlan(program);
      SCOPED_TRACE(plan);
      on_gpu() ? ExpectAllowed(plan, allowed) : ExpectCompiles(program);
    }
  }

  Tensor Reals(DType dtype, const Dims& dims, const LayoutOptions& layout = {}) {
    return Input(RandomReals(dtype, dims, ++seed_), layout);
  }

  Tensor Weights(DType dtype, const Dims& dims) {
    return builder().Constant(RandomReals(dtype, dims, ++seed_));
  }

  static LayoutOptions ChannelsLast(const Dims& dims) {
    return {.strides = planner::DenseStrides(dims, 1)};
  }

  Tensor Image(DType dtype, const Dims& dims) { return Reals(dtype, dims, ChannelsLast(dims)); }

  void ExpectAllowed(const Plan& plan, const Allowed& allowed) {
    FG_ASSERT_OK_AND_ASSIGN(runner, Runner::Create(device(), plan, inputs()));
    FG_ASSERT_OK_AND_ASSIGN(aligned, runner.Launch());
    EXPECT_EQ(DescribeViolations(aligned, allowed), "");
    ABSL_ASSERT_OK(runner.Rebind(inputs(), Misalign::kAll));
    FG_ASSERT_OK_AND_ASSIGN(misaligned, runner.Launch());
    for (const auto& [name, values] : aligned) EXPECT_THAT(misaligned[name], ArrayIs(values));
  }

  static void ExpectCompiles(const planner::Program& program) {
    const std::string source = cuda::GenerateKernel(program, program.steps.back()).source;
    ABSL_EXPECT_OK(cuda::CompileAll({&source}, program.target.compute_capability, {}));
  }

 private:
  template <typename Work>
  static bool SetTiles(const auto& tiles, planner::Step::Work& work) {
    if (std::holds_alternative<Work>(work)) std::get<Work>(work).tiles = tiles;
    return std::holds_alternative<Work>(work);
  }
  static bool Impose(const planner::GemmTiles& tiles, planner::Step::Work& work) {
    return SetTiles<planner::GemmKernel>(tiles, work);
  }
  static bool Impose(const planner::AttentionTiles& tiles, planner::Step::Work& work) {
    return SetTiles<planner::FlashAttention>(tiles, work);
  }

  static bool NeedsSm90(const planner::GemmTiles& tiles) { return tiles.wgmma; }
  static bool NeedsSm90(const planner::AttentionTiles& tiles) { return tiles.persistent; }
  static int LeastCapability(const auto& tiles) {
    return tiles.split > 1 || NeedsSm90(tiles) ? 90 : 80;
  }

  uint64_t seed_ = 0;
};

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_CUDA_TILES_TEST_H_

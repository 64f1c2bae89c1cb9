// What lies under `Device`: a back end loads plain data, and takes new scalars at each launch.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "fusegraph/backend/cpu/cpu_backend.h"
#include "fusegraph/backend/cuda/cuda_backend.h"
#include "fusegraph/fusegraph.h"
#include "fusegraph/planner/program/program.h"
#include "fusegraph/tests/support/device_fixture.h"

namespace fusegraph::test {
namespace {

class LaunchPlanTest : public DeviceTest {
 protected:
  static constexpr int64_t kStates = 64;

  std::shared_ptr<backend::Backend> NewBackend() const {
    return on_gpu() ? cuda::NewBackend(0, /*cache=*/{}, /*needs_compiler=*/true).value()
                    : cpu::NewBackend(2);
  }

  static Graph MaskOf(int64_t draws, double ratio) {
    GraphBuilder b;
    const DropoutOptions options{.ratio = ratio,
                                 .xorwow = XorwowVariant::kCurand,
                                 .state = b.Input("states", DType::kI32, {kStates, 6})};
    b.Output("mask", DropoutForward(b.Full(DType::kF32, {draws}, 1), options).mask);
    return b.Build().value();
  }

  // The graph, the plan and the back end are all gone when it returns.
  backend::LaunchPlan Compiled(int64_t draws, double ratio) const {
    const Plan plan = MakePlan(MaskOf(draws, ratio), device().target()).value();
    return NewBackend()->Compile(planner::ProgramOf(plan)).value();
  }

  std::vector<int64_t> ScalarsOf(int64_t draws, double ratio) const {
    return planner::ProgramOf(MakePlan(MaskOf(draws, ratio), device().target()).value()).scalars;
  }

  // Of a plan whose only other buffers are its two arguments.
  static std::vector<void*> AddressesFor(const backend::LaunchPlan& plan, const Buffer& states,
                                         const Buffer& mask, std::vector<int64_t>& scalars) {
    std::vector<void*> addresses = {states.data(), mask.data()};
    for (const planner::BufferInfo& buffer : absl::MakeSpan(plan.buffers).subspan(2)) {
      EXPECT_EQ(buffer.kind, planner::BufferInfo::Kind::kScalar);
      addresses.push_back(&scalars.at(buffer.index));
    }
    return addresses;
  }
};
FG_TEST_ON_EVERY_DEVICE(LaunchPlanTest);

TEST_P(LaunchPlanTest, RunsWithoutItsGraphOnAnotherBackEndWithAnyScalars) {
  const backend::LaunchPlan plan = Compiled(1000, 0.5);
  const std::shared_ptr<backend::Backend> backend = NewBackend();
  FG_ASSERT_OK_AND_ASSIGN(module, backend->Load(plan, backend::PreparedCalls(plan.steps.size())));

  FG_ASSERT_OK_AND_ASSIGN(seeded, SeedXorwowStates(XorwowVariant::kCurand, 1, kStates));
  FG_ASSERT_OK_AND_ASSIGN(states, device().Upload(seeded));
  FG_ASSERT_OK_AND_ASSIGN(mask, device().Allocate(1000));
  std::vector<int64_t> scalars = ScalarsOf(1000, 0.5);
  const std::vector<void*> addresses = AddressesFor(plan, states, mask, scalars);
  FG_ASSERT_OK_AND_ASSIGN(runner,
                          module->NewRunner(addresses, {.num_steps = 1, .use_cuda_graph = true}));

  for (const auto& [draws, ratio] :
       {std::pair(1000, 0.5), std::pair(1000, 0.9), std::pair(333, 0.1)}) {
    const backend::LaunchPlan other = Compiled(draws, ratio);
    EXPECT_EQ(other.cubins, plan.cubins);
    std::ranges::copy(ScalarsOf(draws, ratio), scalars.begin());
    ABSL_ASSERT_OK(runner->Launch(addresses, {}));
    ABSL_ASSERT_OK(backend->Synchronize({}));
    FG_ASSERT_OK_AND_ASSIGN(expected, device().Run(MaskOf(draws, ratio), {{"states", seeded}}));
    EXPECT_THAT(device().Download(mask, {.dtype = DType::kBool, .dims = {draws}}),
                absl_testing::IsOkAndHolds(ArrayIs(expected["mask"])));
  }
}

}  // namespace
}  // namespace fusegraph::test

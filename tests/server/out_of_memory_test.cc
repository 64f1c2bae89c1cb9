// Running out of memory or threads gives a status that says what to do, and the process goes on.

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <new>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/base/parallel.h"
#include "fusegraph/ops/ops.h"
#include "fusegraph/tests/server/fixture.h"
#include "fusegraph/tests/server/heap.h"

namespace fusegraph::test {
namespace {

constexpr int64_t kRoom = 48 << 20;
constexpr int64_t kTooMuch = 128 << 20;
constexpr int64_t kMoreThanAnyGpu = int64_t{1} << 40;

auto LacksBytes(int64_t bytes, const std::string& purpose = "") {
  return absl_testing::StatusIs(
      absl::StatusCode::kResourceExhausted,
      AllOf(testing::HasSubstr(absl::StrCat("memory for ", bytes, " bytes")),
            testing::HasSubstr("smaller shapes"), testing::HasSubstr(purpose)));
}

class OutOfMemoryTest : public ServerTest {
 protected:
  void SetUp() override {
    if (heap::IsSanitized())
      GTEST_SKIP() << "a sanitizer's allocator ends the process rather than fail";
    ServerTest::SetUp();
  }

  void TearDown() override {
    if (!IsSkipped() && !HasFatalFailure()) {
      ABSL_EXPECT_OK(Workload().ServeOnce(device()));
    }
  }
};
FG_TEST_ON_EVERY_DEVICE(OutOfMemoryTest);

TEST_P(OutOfMemoryTest, ForABufferOrAWorkspace) {
  Output("y", Abs(builder().Input("x", DType::kF32, {kMoreThanAnyGpu / 4}) + 1));
  const Plan plan =
      MakePlan(builder().Build().value(), device().target(), {.fusion = Fusion::kNone}).value();
  FG_ASSERT_OK_AND_ASSIGN(executable, device().Compile(plan));
  const heap::Cap cap(kRoom);
  EXPECT_THAT(device().Allocate(kMoreThanAnyGpu), LacksBytes(kMoreThanAnyGpu));
  EXPECT_THAT(executable.Instantiate().status(),
              LacksBytes(executable.workspace_bytes(), "workspace"));
}

TEST_P(OutOfMemoryTest, ForAnArray) {
  FG_ASSERT_OK_AND_ASSIGN(buffer, device().Allocate(kTooMuch));
  const std::vector<uint8_t> elements(kTooMuch);
  const heap::Cap cap(kRoom);
  EXPECT_THAT(device().Download(buffer, {"dense", DType::kU8, {kTooMuch}}), LacksBytes(kTooMuch));
  EXPECT_THAT(device().Download(buffer, {"repeated", DType::kU8, {kTooMuch}, {0}}),
              LacksBytes(kTooMuch));
  EXPECT_THAT(Array::From<uint8_t>({kTooMuch}, elements), LacksBytes(kTooMuch));
}

// A GPU cannot be filled here, so gpu_faults_test.cc has its driver refuse.
using FullCpuTest = OutOfMemoryTest;
INSTANTIATE_TEST_SUITE_P(, FullCpuTest, testing::Values(DeviceKind::kCpu), DeviceTest::NameOfCase);

TEST_P(FullCpuTest, ForAnUploadAConstantOrItsSetUp) {
  const auto zeros = [](DType dtype, int64_t count) {
    return Array::FromBytes(dtype, {count}, std::vector<std::byte>(count * SizeOf(dtype))).value();
  };
  const auto plan_with = [&](const Array& constant, DType dtype) {
    GraphBuilder b;
    const Tensor known =
        dtype == constant.dtype() ? b.Constant(constant) : Sqrt(Cast(b.Constant(constant), dtype));
    b.Output("y", known + b.Input("x", dtype, constant.dims()));
    return MakePlan(b.Build().value(), device().target()).value();
  };
  const Array large = zeros(DType::kU8, kTooMuch);
  const Plan as_it_is = plan_with(large, DType::kU8);
  const Plan widened = plan_with(zeros(DType::kI16, kTooMuch / 4), DType::kF32);
  {
    const heap::Cap cap(kRoom);
    EXPECT_THAT(device().Upload(large), LacksBytes(kTooMuch));
    ABSL_EXPECT_OK(device().Compile(as_it_is).status()) << "the CPU makes no copy of an array";
    EXPECT_THAT(device().Compile(widened).status(), LacksBytes(kTooMuch, "constant"));
  }
  ABSL_EXPECT_OK(device().Compile(widened).status());
}

// Each layer has a shape of its own, so oneDNN makes code for each. The caps rise until all fit.
TEST_P(FullCpuTest, AnywhereInOneDnn) {
  GraphBuilder b;
  const Tensor filters = b.Input("w", DType::kF32, {8, 8, 3, 3});
  Tensor image = b.Input("x", DType::kF32, {1, 8, 26, 26});
  for (int layer = 0; layer < 12; ++layer) image = Relu(Conv(image, filters));
  b.Output("y", image);
  const Device alone = Device::Cpu({.threads = 1}).value();
  const Plan plan = MakePlan(b.Build().value(), alone.target()).value();
  const Buffer x = alone.Upload(Filled(DType::kF32, {1, 8, 26, 26}, 0)).value();
  const Buffer w = alone.Upload(Filled(DType::kF32, {8, 8, 3, 3}, 0)).value();
  const Buffer y = alone.Allocate(128).value();
  const auto run = [&](int64_t room) -> absl::Status {
    const heap::Cap cap(room);
    ABSL_ASSIGN_OR_RETURN(const Executable executable, alone.Compile(plan));
    ABSL_ASSIGN_OR_RETURN(Instance instance, executable.Instantiate());
    return instance.Launch({{"x", x}, {"w", w}, {"y", y}});
  };
  absl::Status status = run(0);
  EXPECT_FALSE(status.ok());
  for (int64_t room = 0; absl::IsResourceExhausted(status) && room < 2 * kTooMuch;) {
    status = run(room += 64 << 10);
  }
  ABSL_EXPECT_OK(status);
}

auto LacksHostMemory() {
  return absl_testing::StatusIs(absl::StatusCode::kResourceExhausted,
                                testing::HasSubstr("out of host memory"));
}

TEST(FailingAllocationTest, IsTheErrorOfAGraphThatCannotGrow) {
  GraphBuilder builder;
  Tensor x = builder.Input("x", DType::kF32, {3});
  heap::FailNextAllocation(64 << 10);
  for (int i = 0; i < 10'000; ++i) x = x + 1;
  builder.Output("y", x);
  EXPECT_THAT(builder.Build(), LacksHostMemory());
}

TEST(FailingAllocationTest, IsAStatusInEachStageAndTheNextTryWorks) {
  const auto on_second_try = [](auto stage) {
    heap::FailNextAllocation();
    const absl::Status status = stage().status();
    EXPECT_THAT(status, LacksHostMemory());
    return stage().value();
  };
  const Device device = Device::Cpu({.threads = 1}).value();
  GraphBuilder builder;
  Workload().Declare(builder);
  const Graph graph = builder.Build().value();
  const Plan plan = on_second_try([&] { return MakePlan(graph, device.target()); });
  const Executable executable = on_second_try([&] { return device.Compile(plan); });
  Instance instance = on_second_try([&] { return executable.Instantiate(); });
  ABSL_EXPECT_OK(Request::New(device, {})->LaunchAndCheck(instance));
}

TEST(FailingAllocationTest, OnAHelperThreadReachesTheCaller) {
  std::atomic<int> begun = 0;
  const auto job = [&](size_t) {
    ++begun;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));  // So that helpers get some.
    throw std::bad_alloc();
  };
  EXPECT_THROW(base::RunInParallel(20, job), std::bad_alloc);
  EXPECT_EQ(begun, 20);
}

using OutOfThreadsTest = ServerTest;
FG_TEST_ON_EVERY_DEVICE(OutOfThreadsTest);

TEST_P(OutOfThreadsTest, TheCallerDoesTheWork) {
  FG_ASSERT_OK_AND_ASSIGN(own, NewDevice());
  pthread_attr_t usual;
  pthread_attr_t unaffordable;
  pthread_getattr_default_np(&usual);
  pthread_attr_init(&unaffordable);
  pthread_attr_setstacksize(&unaffordable, size_t{1} << 47);
  pthread_setattr_default_np(&unaffordable);
  const absl::Cleanup restore = [&] { pthread_setattr_default_np(&usual); };
  ASSERT_THROW(std::jthread([] {}), std::system_error);

  ABSL_EXPECT_OK((Workload{Engine::kLoops, 113}.ServeOnce(own)));
  std::atomic<int> done = 0;
  base::RunInParallel(4, [&](size_t) { ++done; });
  EXPECT_EQ(done, 4);
}

}  // namespace
}  // namespace fusegraph::test

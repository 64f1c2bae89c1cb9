// A server that runs for ever keeps to the memory that it had once it was warm.

#include <cstddef>
#include <iostream>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "fusegraph/ops/ops.h"
#include "fusegraph/tests/server/fixture.h"
#include "fusegraph/tests/server/heap.h"
#include "fusegraph/tests/server/ledger.h"

namespace fusegraph::test {
namespace {

class FlatMemoryTest : public ServerTest {
 protected:
  // Half of the least that malloc hands out, so any leak in every step shows.
  static constexpr int64_t kSlackForALaunch = 16;

  // Each thread that compiles for a GPU keeps up to 240 KB of freed blocks, which count as in use.
  int64_t SlackForCompiling() const {
    return int64_t{256 << 10} * (on_gpu() ? std::thread::hardware_concurrency() : 0);
  }

  int64_t Size(int64_t full, int64_t for_gpu, int64_t for_slow_build) const {
    if (FullLoad()) return full;
    return kSlowBuild ? for_slow_build : on_gpu() ? for_gpu : full;
  }

  // Takes `warm_up` steps and then `count` more, which must leave nothing behind.
  void ExpectFlat(int64_t warm_up, int64_t count, int64_t slack_bytes,
                  absl::FunctionRef<absl::Status(int64_t)> step) const {
    int64_t next = 0;
    const auto take = [&](int64_t steps) -> absl::Status {
      for (const int64_t end = next + steps; next < end; ++next) {
        ABSL_RETURN_IF_ERROR(step(next)) << "in step " << next;
        // The driver keeps memory for as many launches as were ever in its queue.
        if (next % 100 != 0) continue;
        ABSL_RETURN_IF_ERROR(device().Synchronize());
      }
      return device().Synchronize();
    };
    ledger::Open();
    ABSL_ASSERT_OK(take(warm_up));
    const auto held = ledger::Held();
    const int64_t gpu_before = ledger::GpuBytesInUse();
    const int64_t heap_before = heap::BytesInUse();
    ABSL_ASSERT_OK(take(count));
    const int64_t heap_growth = heap::BytesInUse() - heap_before;
    const int64_t gpu_growth = ledger::GpuBytesInUse() - gpu_before;
    std::cout << "over " << count << " steps the heap grew by " << heap_growth
              << " bytes, and the GPU's memory, with all its users, by " << gpu_growth << "\n";
    EXPECT_LE(heap_growth, slack_bytes);
    EXPECT_EQ(ledger::Held(), held);
    EXPECT_TRUE(!FullLoad() || gpu_growth <= 0);
  }
};
FG_TEST_ON_EVERY_DEVICE(FlatMemoryTest);

// Each launch adds one to what the last wrote, in the next of many places of every alignment.
TEST_P(FlatMemoryTest, AMillionLaunchesWithChangingPointers) {
  constexpr int64_t kPlaces = 1009;
  constexpr int64_t kLength = 17;
  Output("y", builder().Input("x", DType::kI32, {kLength}) + 1);
  FG_ASSERT_OK_AND_ASSIGN(instance, device().Instantiate(builder().Build().value()));
  FG_ASSERT_OK_AND_ASSIGN(ring, device().Upload(Filled(DType::kI32, {kPlaces, kLength}, 0)));
  const auto place = [&](int64_t i) {
    return Memory(static_cast<int32_t*>(ring.data()) + i % kPlaces * kLength,
                  kLength * sizeof(int32_t));
  };
  const int64_t count = Size(1'000'000, 100'000, 5'000);
  ExpectFlat(kPlaces, count, kSlackForALaunch * count,
             [&](int64_t i) { return instance.Launch({{"x", place(i)}, {"y", place(i + 1)}}); });
  EXPECT_THAT(device().Download(place(kPlaces + count), {"y", DType::kI32, {kLength}}),
              absl_testing::IsOkAndHolds(ArrayIs(Filled(DType::kI32, {kLength}, kPlaces + count))));
}

TEST_P(FlatMemoryTest, LibraryStepsWithChangingPointers) {
  for (const Engine engine : {Engine::kMatmulLibrary, Engine::kConvLibrary}) {
    SCOPED_TRACE(NameOfEngine(engine));
    FG_ASSERT_OK_AND_ASSIGN(executable, Workload{engine}.Compile(device()));
    FG_ASSERT_OK_AND_ASSIGN(instance, executable.Instantiate());
    std::vector<Request> requests;
    requests.reserve(3);
    for (int seed = 0; seed < 3; ++seed)
      requests.push_back(*Request::New(device(), {engine}, seed));
    const int64_t count = FullLoad() ? 1'000'000 : Size(10'000, 10'000, 200);
    ExpectFlat(count / 10, count, kSlackForALaunch * count,
               [&](int64_t i) { return requests[i % requests.size()].Launch(instance); });
    for (const Request& request : requests) ABSL_EXPECT_OK(request.Check());
  }
}

TEST_P(FlatMemoryTest, AThousandShapesInTurn) {
  const int64_t count = Size(1000, 30, 20);
  ExpectFlat(10, count, 256 * count + SlackForCompiling(),
             [&](int64_t i) { return Workload{Engine::kLoops, 2 + i}.ServeOnce(device()); });
}

// The libraries load a kernel when a shape first needs it, and keep some of what they worked out.
// That is bounded, but not by a few shapes. So on a GPU the same shapes come twice.
TEST_P(FlatMemoryTest, AThousandShapesOfLibraryStepsInTurn) {
  if (kSlowBuild) GTEST_SKIP() << "filling oneDNN's cache takes too long in this build";
  const int64_t count = Size(1000, 20, 0);
  const int64_t warm_up = on_gpu() ? count : 200;
  ExpectFlat(warm_up, count, 1024 * count + SlackForCompiling(), [&](int64_t i) {
    const Engine engine = i % 2 == 0 ? Engine::kMatmulLibrary : Engine::kConvLibrary;
    return Workload{engine, 2 + (on_gpu() ? i % count : i)}.ServeOnce(device());
  });
}

TEST(LaunchOnTheCpuTest, GeneratedKernelsAllocateNothing) {
  const Device device = Device::Cpu({.threads = 3}).value();
  const Workload workload{Engine::kLoops, 112};
  Instance instance = workload.Compile(device).value().Instantiate().value();
  const Request first = Request::New(device, workload, 0).value();
  const Request second = Request::New(device, workload, 1).value();
  ABSL_ASSERT_OK(first.Launch(instance));  // Starts the threads.
  const int64_t before = heap::Allocations();
  const absl::Status launched = second.Launch(instance);
  EXPECT_EQ(heap::Allocations() - before, 0);
  ABSL_EXPECT_OK(launched);
}

}  // namespace
}  // namespace fusegraph::test

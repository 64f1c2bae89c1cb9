// What must hold for a caller that has contexts, streams and captures of its own, and when the
// driver runs out of memory.

#include <atomic>
#include <chrono>
#include <optional>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "fusegraph/backend/cuda/driver.h"
#include "fusegraph/tests/server/fixture.h"
#include "fusegraph/tests/server/ledger.h"

// A driver function that the library itself has no need of.
#define DRIVER(name, version) \
  reinterpret_cast<PFN_##name##_v##version>(cuda::FindDriverFunction(#name, version))
#define ASSERT_CU(call) ABSL_ASSERT_OK(cuda::Check(call))

namespace fusegraph::test {
namespace {

using cuda::Cu;

class GpuFaultsTest : public ServerTest {
 protected:
  static CUcontext PrimaryContext() {
    CUcontext context = nullptr;
    ABSL_EXPECT_OK(cuda::Check(Cu().DevicePrimaryCtxRetain(&context, 0)));
    return context;
  }

  // Makes, uses and destroys one of everything, and says each time what it has just done.
  void GoThroughLife(Engine engine, absl::FunctionRef<void(const char*)> after) const {
    SCOPED_TRACE(NameOfEngine(engine));
    absl::StatusOr<Device> own = NewDevice();
    ABSL_ASSERT_OK(own.status());
    after("opening a device");
    absl::StatusOr<Executable> executable = Workload{engine}.Compile(*own);
    ABSL_ASSERT_OK(executable.status());
    after("Compile");
    absl::StatusOr<Instance> instance = executable->Instantiate();
    ABSL_ASSERT_OK(instance.status());
    after("Instantiate");
    absl::StatusOr<Request> request = Request::New(*own, {engine});
    ABSL_ASSERT_OK(request.status());
    after("Upload");
    ABSL_EXPECT_OK(request->Launch(*instance));
    after("Launch");
    ABSL_EXPECT_OK(request->Check());
    ABSL_EXPECT_OK(instance->random_state());
    ABSL_EXPECT_OK(own->Copy(request->x, request->y, 4));
    EXPECT_FALSE(own->Allocate(int64_t{1} << 60).ok());
    after("copies and a failure");
    const absl::Status gone = absl::CancelledError();
    request = gone;
    after("destroying buffers");
    instance = gone;
    after("destroying an instance");
    executable = gone;
    after("destroying an executable");
    own = gone;
    after("destroying a device");
  }

  void ExpectContextStays(CUcontext wanted) const {
    for (const Engine engine : {Engine::kLoops, Engine::kMatmulLibrary, Engine::kConvLibrary}) {
      GoThroughLife(engine, [&](const char* step) {
        CUcontext current = nullptr;
        CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
        ASSERT_CU(Cu().CtxGetCurrent(&current));
        EXPECT_EQ(current, wanted) << "after " << step;
        Cu().ThreadExchangeStreamCaptureMode(&mode);
        EXPECT_EQ(mode, CU_STREAM_CAPTURE_MODE_GLOBAL) << "after " << step;
      });
    }
  }
};
FG_TEST_ON_THE_GPU(GpuFaultsTest);

TEST_P(GpuFaultsTest, AThreadWithNoContextIsLeftWithNone) {
  const std::jthread fresh([&] { ExpectContextStays(nullptr); });
}

TEST_P(GpuFaultsTest, AThreadKeepsAContextOfItsOwn) {
  const std::jthread fresh([&] {
    CUcontext own = nullptr;
    ASSERT_CU(DRIVER(cuCtxCreate, 3020)(&own, 0, 0));
    ExpectContextStays(own);
    ASSERT_CU(DRIVER(cuCtxDestroy, 4000)(own));
    ASSERT_CU(Cu().CtxGetCurrent(&own));
    EXPECT_EQ(own, nullptr) << "something was left on the thread's stack of contexts";
  });
}

TEST_P(GpuFaultsTest, NothingBreaksAnotherThreadsCapture) {
  ledger::Open();
  const cuda::ContextScope scope(PrimaryContext());
  CUstream stream = nullptr;
  ASSERT_CU(Cu().StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  const cuda::OwnedStream owned(stream);
  const auto held = ledger::Held();
  for (const Engine engine : {Engine::kLoops, Engine::kMatmulLibrary, Engine::kConvLibrary}) {
    ASSERT_CU(Cu().StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    std::jthread([&] {
      GoThroughLife(engine, [&](const char* step) {
        const cuda::ContextScope for_the_query(PrimaryContext());
        CUstreamCaptureStatus status{};
        ASSERT_CU(Cu().StreamGetCaptureInfo(stream, &status, nullptr, nullptr, nullptr, nullptr,
                                            nullptr));
        EXPECT_EQ(status, CU_STREAM_CAPTURE_STATUS_ACTIVE) << "after " << step;
      });
    }).join();
    CUgraph graph = nullptr;
    ASSERT_CU(Cu().StreamEndCapture(stream, &graph));
    ASSERT_CU(Cu().GraphDestroy(graph));
  }
  EXPECT_EQ(ledger::Held(), held);
}

// Each launch here moves a library's operands, and so captures.
TEST_P(GpuFaultsTest, NothingIsFreedOrUnloadedDuringOurOwnCaptures) {
  ledger::Open();
  const int64_t before = ledger::ReleasesDuringCaptures();
  std::atomic<bool> done = false;
  const auto launch = [&](Engine engine) {
    FG_ASSERT_OK_AND_ASSIGN(executable, Workload{engine}.Compile(device()));
    FG_ASSERT_OK_AND_ASSIGN(instance, executable.Instantiate());
    FG_ASSERT_OK_AND_ASSIGN(first, Request::New(device(), {engine}, 0));
    FG_ASSERT_OK_AND_ASSIGN(second, Request::New(device(), {engine}, 1));
    do {
      for (int i = 0; i < 20; ++i) ABSL_ASSERT_OK((i % 2 == 0 ? first : second).Launch(instance));
      ABSL_ASSERT_OK(first.Check());
      ABSL_ASSERT_OK(second.Check());
    } while (!done);
  };
  {
    const std::jthread matmuls(launch, Engine::kMatmulLibrary);
    const std::jthread convolutions(launch, Engine::kConvLibrary);
    for (int round = 0; round < 12; ++round) GoThroughLife(kEngines[round % 3], [](const char*) {});
    done = true;
  }
  EXPECT_EQ(ledger::ReleasesDuringCaptures(), before);
}

TEST_P(GpuFaultsTest, DestructorsWaitForWorkOnAStreamThatIsAlreadyGone) {
  const cuda::ContextScope scope(PrimaryContext());
  for (const Engine engine : {Engine::kLoops, Engine::kMatmulLibrary, Engine::kConvLibrary}) {
    for (const bool use_cuda_graph : {true, false}) {
      FG_ASSERT_OK_AND_ASSIGN(request, Request::New(device(), {engine}));
      std::optional<Instance> instance = Workload{engine}
                                             .Compile(NewDevice().value())
                                             .value()
                                             .Instantiate({.use_cuda_graph = use_cuda_graph})
                                             .value();
      CUstream stream = nullptr;
      ASSERT_CU(Cu().StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
      const auto hold_up = [](void*) {
        std::this_thread::sleep_for(std::chrono::milliseconds(200));
      };
      ASSERT_CU(DRIVER(cuLaunchHostFunc, 10000)(stream, hold_up, nullptr));
      ABSL_ASSERT_OK(request.Launch(*instance, Stream(stream)));
      ASSERT_CU(Cu().StreamDestroy(stream));
      instance.reset();
      ABSL_EXPECT_OK(request.Check()) << NameOfEngine(engine) << ", graph " << use_cuda_graph;
    }
  }
}

// Fails each allocation, module, graph and stream in turn, from opening a device to a launch.
TEST_P(GpuFaultsTest, RunningOutOfMemoryAnywhereLeavesNothingBehind) {
  ledger::Open();
  const auto held = ledger::Held();
  for (const Engine engine : {Engine::kLoops, Engine::kMatmulLibrary, Engine::kConvLibrary}) {
    const auto serve = [&]() -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const Device own, NewDevice());
      return Workload{engine}.ServeOnce(own);
    };
    int refusals = 0;
    for (bool failed = true; failed; ++refusals) {
      SCOPED_TRACE(testing::Message() << NameOfEngine(engine) << ", after " << refusals);
      ledger::FailAfter(refusals);
      const absl::Status status = serve();
      failed = ledger::FailAfter(-1);
      // With no memory to try a library's kernel in, generated ones are used.
      EXPECT_TRUE(status.ok() || (failed && absl::IsResourceExhausted(status) &&
                                  absl::StrContains(status.message(), "smaller shapes")))
          << status;
      ASSERT_EQ(ledger::Held(), held);
    }
    EXPECT_GT(refusals, 10);
  }
}

}  // namespace
}  // namespace fusegraph::test

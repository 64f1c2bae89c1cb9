// Kinds of fault that users of fusing compilers have reported, each fused and unfused.

#include <atomic>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "fusegraph/fusegraph.h"
#include "fusegraph/tests/support/device_fixture.h"
#include "fusegraph/tests/support/reference_random.h"

namespace fusegraph::test {
namespace {

using ::testing::Not;
using enum DType;

constexpr Fusion kFusedAndUnfused[] = {Fusion::kFull, Fusion::kNone};

class PitfallTest : public DeviceTest {
 protected:
  Tensor Given(const std::vector<Scalar>& values, DType dtype = kF32) {
    return Input(MakeVector(dtype, values));
  }
  Tensor Matrix(const Dims& dims, const std::vector<Scalar>& values) {
    return Input(MakeArray(kF32, dims, values));
  }

  // Checks one value at every fusion level, in a graph of its own.
  void Expect(const Tensor& y, const testing::Matcher<const Array&>& matcher,
              std::source_location where = std::source_location::current()) {
    const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), "");
    Output("y", y);
    for (const Fusion fusion : kAllFusions) {
      EXPECT_THAT(RunOnce({.fusion = fusion})["y"], matcher) << NameOf(fusion);
    }
    Reset();
  }
};
FG_TEST_ON_EVERY_DEVICE(PitfallTest);

TEST_P(PitfallTest, FloatCastPairRemoved) {
  Expect(Cast(Cast(Given({2049.5, 70000}), kF16), kF32), ValuesAre({2050, kInf}));
}

TEST_P(PitfallTest, NarrowingCastRemoved) {
  Expect(Cast(Cast(Given({300}, kI32), kI8), kI32), ValuesAre({44}));
  Expect(Cast(Cast(Given({0.5}), kBool), kF32), ValuesAre({1}));
}

TEST_P(PitfallTest, ConstantLosesDigits) {
  Expect(Given({1}) * (1.0 / 3), ValuesAre({std::bit_cast<float>(0x3eaaaaab)}));
}

TEST_P(PitfallTest, DivisionByReciprocal) {
  Expect(Floor(Given({41, 82}) / 41), ValuesAre({1, 2}));
}

TEST_P(PitfallTest, UnsafeAlgebra) {
  const Tensor x = Given({kInf});
  Expect(Concat({x - x, x * 0, Log(Exp(Given({100})))}, 0), ValuesAre({kNan, kNan, kInf}));
}

TEST_P(PitfallTest, SelectDoneByMultiplying) {
  const Tensor x = Given({0, 2});
  Expect(Where(Greater(x, 0), 1 / x, 0), ValuesAre({0, 0.5}));
}

TEST_P(PitfallTest, RoundingAndPower) {
  Expect(Round(Given({2.5, 3.5})), ValuesAre({2, 4}));
  Expect(Pow(Given({-2}), 3), ValuesAre({-8}));
  Expect(Pow(Given({-2}), Given({3})), ValuesAre({-8}));
}

TEST_P(PitfallTest, NanLostInMax) {
  Expect(Relu(Given({kNan})), ValuesAre({kNan}));
  Expect(Max(Matrix({2, 2}, {kNan, 1, 1, kNan}), {1}), ValuesAre({kNan, kNan}));
}

TEST_P(PitfallTest, IntegerSigns) {
  Expect(Given({-7}, kI32) / 2, ValuesAre({-3}));
  Expect(Mod(Given({-7}, kI32), 2), ValuesAre({1}));
  Expect(Mod(Given({-7, 7}, kI32), Given({2, -2}, kI32)), ValuesAre({1, -1}));
}

TEST_P(PitfallTest, IntegerTrap) {
  for (const DType dtype : {kI32, kI64}) {
    const int64_t least = dtype == kI32 ? INT32_MIN : INT64_MIN;
    const Tensor a = Given({least, 5}, dtype);
    const Tensor b = Given({-1, 0}, dtype);
    Expect(Concat({a / b, Mod(a, b), Fmod(a, b), a / -1, a / 0}, 0),
           ValuesAre({least, 0, 0, 0, 0, 0, least, -5, 0, 0}));
  }
}

TEST_P(PitfallTest, I64ThroughDouble) {
  Expect(Given({(1LL << 53) + 1}, kI64) + 2, ValuesAre({9007199254740995}));
  Expect((1LL << 53) + 1 + Given({2}, kI64), ValuesAre({9007199254740995}));
}

TEST_P(PitfallTest, SoftplusOverflow) { Expect(Softplus(Given({200, -200})), ValuesAre({200, 0})); }

TEST_P(PitfallTest, TanhAndGeluOverflow) {
  Expect(Tanh(Given({60})), ValuesAre({1}));
  Expect(GeluTanh(Given({20, -20})), ValuesNear({20, 0}, {}));
}

TEST_P(PitfallTest, FmaInsideSoftmax) {
  Expect(Softmax(Given({0.1, 0.7}) * 1e15), ValuesAre({0, 1}));
}

TEST_P(PitfallTest, OnePassSoftmax) {
  const Tensor x = Input(Tabulate(kF32, {4096}, [](int64_t i) { return i < 4095 ? -kInf : 0; }));
  Expect(Softmax(x), ArrayIs(Tabulate(kF32, {4096}, [](int64_t i) { return i == 4095; })));
}

TEST_P(PitfallTest, LogOfSoftmax) { Expect(LogSoftmax(Given({0, -200})), ValuesAre({0, -200})); }

TEST_P(PitfallTest, VarianceCancels) {
  Expect(LayerNorm(Given({50000, 50002, 50004})),
         ValuesNear({-1.2247, 0, 1.2247}, {.absolute = 1e-4}));
}

TEST_P(PitfallTest, HalfAccumulator) {
  Expect(LayerNorm(Given({400, -400}, kF16)), ValuesAre({1, -1}));
  Expect(Sum(Input(Filled(kF16, {4096}, 1))), ValuesAre({4096}));
}

TEST_P(PitfallTest, SilentTf32) {
  const Array x = Filled(kF32, {256, 256}, 4097);
  const Array identity = Tabulate(kF32, {256, 256}, [](int64_t i) { return i % 257 == 0; });
  Expect(Matmul(Input(x), Input(identity)), ArrayIs(x));
  // TF32 keeps 11 bits, if the engine uses it.
  Expect(Matmul(Input(x), Input(identity), {.allow_tf32 = true}), ArrayNear(x, {.absolute = 3}));
  Expect(
      Reshape(Conv(Reshape(Input(x), {1, 256, 16, 16}), Reshape(Input(identity), {256, 256, 1, 1})),
              {256, 256}),
      ArrayIs(x));
}

TEST_P(PitfallTest, TailLanes) {
  Expect(Max(Given({-3, -2, -5})), ValuesAre({-2}));
  Expect(Sum(Exp(Given({0, 0, 0}))), ValuesAre({3}));
  Expect(Mod(Given({5, 6, 7}, kI32), Given({4, 4, 4}, kI32)), ValuesAre({1, 2, 3}));
}

TEST_P(PitfallTest, AxisMixUp) {
  const Tensor x = Matrix({2, 2}, {1, 2, 3, 4});
  Expect(x - Sum(x, {1}), ValuesAre({-2, -5, 0, -3}));
}

TEST_P(PitfallTest, ReducedBroadcastAxis) {
  Expect(Sum(BroadcastTo(Given({2}), {5})), ValuesAre({10}));
}

TEST_P(PitfallTest, ZeroSize) {
  Expect(Sum(Matrix({2, 0}, {}), {1}), ValuesAre({0, 0}));
  Expect(Max(Matrix({2, 0}, {}), {1}), ValuesAre({-kInf, -kInf}));
  Expect(Sum(Matrix({2, 0, 1}, {}) * Matrix({0, 3}, {}), {1}) + 1,
         ArrayIs(Filled(kF32, {2, 3}, 1)));
  Expect(Matmul(Matrix({2, 0}, {}), Matrix({0, 3}, {})) + 1, ArrayIs(Filled(kF32, {2, 3}, 1)));
}

TEST_P(PitfallTest, RankZero) { Expect(Sum(Matrix({}, {3})), ArrayIs(Filled(kF32, {}, 3))); }

TEST_P(PitfallTest, ViewReadAsDense) {
  Expect(Reshape(Transpose(Matrix({2, 3}, {1, 2, 3, 4, 5, 6})), {-1}) + 1,
         ValuesAre({2, 5, 3, 6, 4, 7}));
}

TEST_P(PitfallTest, NegativeStepOrIndex) {
  Expect(Slice(Given({1, 2, 3}), 0, {.step = -1}) * 2, ValuesAre({6, 4, 2}));
  Expect(Gather(Given({1, 2, 3}), Given({-1}, kI64)), ValuesAre({3}));
  Expect(Gather(Given({1, 2, 3}), -1), ValuesAre({3}));
}

TEST_P(PitfallTest, MisalignedPointer) {
  Output("y", Input(Filled(kF16, {1024}, 1)) * 2);
  EXPECT_THAT(RunAtEveryLevel({.misalign = Misalign::kAll})["y"], ArrayIs(Filled(kF16, {1024}, 2)));
}

TEST_P(PitfallTest, InPlaceRace) {
  for (const int64_t n : {2, kSlowBuild ? 200 : 1000}) {
    Reset();
    const Tensor x = Input("x", Tabulate(kF32, {n, n}, [](int64_t i) { return i + 1; }));
    builder().Assign(x, x + Transpose(x));
    EXPECT_THAT(
        RunAtEveryLevel()["x"],
        ArrayIs(Tabulate(kF32, {n, n}, [n](int64_t i) { return i + i % n * n + i / n + 2; })));
  }
}

TEST_P(PitfallTest, InPlaceThroughOverlappingBindings) {
  const Tensor x = builder().Input("x", kF32, {2, 2});
  Output("y", x + Transpose(x));
  FG_ASSERT_OK_AND_ASSIGN(buffer, device().Allocate(16));
  for (const Fusion fusion : kFusedAndUnfused) {
    FG_ASSERT_OK_AND_ASSIGN(instance, device().Instantiate(*builder().Build(), {}, {fusion}));
    EXPECT_THAT(instance.Launch({{"x", buffer}, {"y", buffer}}), IsRefusal("overlap"));
  }
}

TEST_P(PitfallTest, IntermediateAlsoAnOutput) {
  Output("y", Relu(Output("t", Given({-3}) + 1)));
  Arrays out = RunAtEveryLevel();
  EXPECT_THAT(out["t"], ValuesAre({-2}));
  EXPECT_THAT(out["y"], ValuesAre({0}));
}

TEST_P(PitfallTest, PatternIgnoresAnAttribute) {
  Expect(Matmul(Transpose(Matrix({2, 2}, {1, 2, 3, 4}), {0, 1}), Matrix({2, 2}, {1, 0, 0, 1})),
         ValuesAre({1, 2, 3, 4}));
}

TEST_P(PitfallTest, ProducerLeaksIntoPadding) {
  const Tensor padded = Pad(Given({0, 0}) + 1, {{1, 1}});
  Expect(Slice(padded, {{0, 2}}) + Slice(padded, {{1, 3}}) + Slice(padded, {{2, 4}}),
         ValuesAre({2, 2}));
  Expect(Conv(Matrix({1, 1, 2}, {0, 0}) + 1, Matrix({1, 1, 3}, {1, 1, 1}), {.padding = {{1, 1}}}),
         ValuesAre({2, 2}));
}

TEST_P(PitfallTest, ThirtyTwoBitIndex) {
  if (kSlowBuild) GTEST_SKIP() << "2^31 elements take too long in this build";
  constexpr int64_t kSize = (int64_t{1} << 31) + 8;
  FG_ASSERT_OK_AND_ASSIGN(y, device().Allocate(1));
  FG_ASSERT_OK_AND_ASSIGN(on_device, device().Allocate(on_gpu() ? kSize : 0));
  // On the host, zeros that are only read take no memory.
  const std::unique_ptr<void, void (*)(void*)> zeros(std::calloc(kSize, 1), std::free);
  const Memory x = on_gpu() ? Memory(on_device) : Memory(zeros.get(), kSize);
  if (on_gpu()) {
    ABSL_ASSERT_OK(device().Write({std::byte{0}}, x));
    for (int64_t done = 1; done < kSize; done *= 2) {
      ABSL_ASSERT_OK(device().Copy(x, x.At(done), std::min(done, kSize - done)));
    }
  }
  ABSL_ASSERT_OK(device().Write({std::byte{7}}, x.At(kSize - 1)));

  Output("y", Max(builder().Input("x", kU8, {kSize}) + 1));
  for (const Fusion fusion : kFusedAndUnfused) {
    FG_ASSERT_OK_AND_ASSIGN(plan, MakePlan(builder().Build().value(), device().target(), {fusion}));
    FG_ASSERT_OK_AND_ASSIGN(executable, device().Compile(plan));
    FG_ASSERT_OK_AND_ASSIGN(instance, executable.Instantiate());
    ABSL_ASSERT_OK(device().Write({std::byte{0}}, y));
    ABSL_ASSERT_OK(instance.Launch({{"x", x}, {"y", y}}));
    EXPECT_THAT(device().Download(y, plan.arguments()[1]).value(), ValuesAre({8})) << plan;
  }
}

// More batches than the 65,535 blocks of a grid's second and third axes.
TEST_P(PitfallTest, GridLimit) {
  const Tensor twos = Input(Filled(kF32, {70000, 2, 2}, 2));
  Expect(Sum(Transpose(twos, {0, 2, 1}) * Input(Filled(kF32, {70000, 2, 2}, 1.5)), {2}),
         ArrayIs(Filled(kF32, {70000, 2}, 6)));
  for (const int64_t n : {1, 2}) {
    const Dims dims = {70000, n, n};
    Expect(Matmul(Input(Filled(kF32, dims, 2)), Input(Filled(kF32, dims, 3))),
           ArrayIs(Filled(kF32, dims, 6 * n)));
  }
  for (const Dims& dims : {Dims{70000, 1, 1, 16}, Dims{1, 70000, 1, 16}}) {
    const Array ones = Filled(kF16, dims, 1);
    Expect(Attention(Input(ones), Input(ones), Input(ones)), ArrayIs(ones));
  }
}

TEST_P(PitfallTest, TooManyKernelArguments) {
  const int count = kSlowBuild ? 600 : 5000;
  Tensor sum = Given({1});
  for (int i = 1; i < count; ++i) sum = sum + Given({1});
  Expect(sum, ValuesAre({count}));
}

TEST_P(PitfallTest, CompileTimeBlowUpInDiamonds) {
  Tensor x = Given({3, -0.1});
  for (int i = 0; i < 100; ++i) x = (x + x) * 0.5;
  Expect(x, ValuesAre({3, -0.1}));
}

TEST_P(PitfallTest, CompileTimeBlowUpInAChain) {
  const int count = kSlowBuild ? 2000 : 20000;
  const Tensor one = Given({1, 1});
  Tensor x = Given({0, 5});
  for (int i = 0; i < count; ++i) x = x + one;
  Expect(x, ValuesAre({count, count + 5}));
}

// Dropout of ones at ratio 0.5.
Array DroppedOnes(int64_t size, uint64_t seed, int stream, uint64_t step) {
  return Tabulate(kF32, {size},
                  [&](int64_t i) { return PhiloxKeeps(seed, stream, step, i, 0.5) ? 2 : 0; });
}

TEST_P(PitfallTest, DropoutFrozenByReplay) {
  Output("y", Dropout(Input(Filled(kF32, {4096}, 1))) * 1);
  ASSERT_THAT(DroppedOnes(4096, 7, 0, 0), Not(ArrayIs(DroppedOnes(4096, 7, 0, 1))));
  for (const Fusion fusion : kFusedAndUnfused) {
    FG_ASSERT_OK_AND_ASSIGN(runner, NewRunner({.fusion = fusion, .random = {.seed = 7}}));
    for (int launch = 0; launch < 4; ++launch) {
      FG_ASSERT_OK_AND_ASSIGN(out, runner.Launch());
      EXPECT_THAT(out["y"], ArrayIs(DroppedOnes(4096, 7, 0, launch % 2))) << "launch " << launch;
      if (launch != 1) continue;
      ABSL_ASSERT_OK(runner.instance().set_random_state({.seed = 7}));
    }
  }
}

TEST_P(PitfallTest, DropoutRedrawnPerUse) {
  Output("rows", BroadcastTo(Output("y", Dropout(Input(Filled(kF32, {64}, 1)))), {8, 64}) * 1);
  Arrays out = RunAtEveryLevel();
  const Array expected = DroppedOnes(64, 0, 0, 0);
  EXPECT_THAT(out["y"], ArrayIs(expected));
  EXPECT_THAT(out["rows"],
              ArrayIs(Tabulate(kF32, {8, 64}, [&](int64_t i) { return expected[i % 64]; })));
}

TEST_P(PitfallTest, DropoutDependsOnPlan) {
  const Tensor x = Input(Filled(kF32, {999}, 1));
  Output("first", Dropout(x));
  Output("second", Dropout(x));
  Arrays out = RunAtEveryLevel({.random = {.seed = 42}});
  EXPECT_THAT(out["first"], ArrayIs(DroppedOnes(999, 42, 0, 0)));
  EXPECT_THAT(out["second"], ArrayIs(DroppedOnes(999, 42, 1, 0)));
  EXPECT_THAT(out["second"], Not(ArrayIs(out["first"])));
}

// Fused, the padding asks for the mask at positions below 0, in one run with the real ones.
TEST_P(PitfallTest, DropoutUnderPadding) {
  const Array dropped = DroppedOnes(64, 0, 0, 0);
  Expect(Pad(Dropout(Input(Filled(kF32, {64}, 1))), {{11, 0}}),
         ArrayIs(Tabulate(kF32, {75}, [&](int64_t i) { return i < 11 ? 0 : dropped[i - 11]; })));
}

// The slice never reaches the draw, which must not let the two share a step.
TEST_P(PitfallTest, XorwowSlicedAway) {
  const Tensor states = Input(SeedXorwowStates(XorwowVariant::kCurand, 1, 4).value());
  const Tensor dropped = Dropout(Given({5}), {.xorwow = XorwowVariant::kCurand, .state = states});
  Expect(Slice(Concat({dropped, Given({7})}, 0), 0, {.start = 1}), ValuesAre({7}));
}

TEST_P(PitfallTest, DropoutEdges) {
  Expect(Dropout(Given({1, 2}), {.ratio = 0}), ValuesAre({1, 2}));
  Expect(Dropout(Given({1, 2}), {.ratio = 1}), ValuesAre({0, 0}));
}

TEST_P(PitfallTest, StalePointerAndKeptOutputOverwritten) {
  const Tensor x = builder().Input("x", kF32, {1});
  Output("y", Abs(x) * 2);
  for (const Fusion fusion : kFusedAndUnfused) {
    FG_ASSERT_OK_AND_ASSIGN(plan, MakePlan(builder().Build().value(), device().target(), {fusion}));
    FG_ASSERT_OK_AND_ASSIGN(instance, device().Compile(plan).value().Instantiate());
    const auto upload = [&](int value) {
      return device().Upload(Filled(kF32, {1}, value)).value();
    };
    const Buffer xs[] = {upload(1), upload(5)};
    const Buffer ys[] = {upload(0), upload(0)};
    ABSL_ASSERT_OK(instance.Launch({{"x", xs[0]}, {"y", ys[0]}}));
    ABSL_ASSERT_OK(instance.Launch({{"x", xs[1]}, {"y", ys[1]}}));
    EXPECT_THAT(device().Download(ys[0], plan.arguments()[1]).value(), ValuesAre({2}));
    EXPECT_THAT(device().Download(ys[1], plan.arguments()[1]).value(), ValuesAre({10}));
  }
}

TEST_P(PitfallTest, WarmUpHasSideEffects) {
  const Tensor state = Input("state", Filled(kF32, {1}, 0));
  builder().Assign(state, state + 1);
  EXPECT_THAT(RunAtEveryLevel()["state"], ValuesAre({1}));
}

TEST_P(PitfallTest, CaptureAndThreads) {
  std::atomic<bool> done = false;
  std::thread synchroniser([&] {
    while (!done) {
      ABSL_EXPECT_OK(device().Synchronize());
      std::this_thread::yield();
    }
  });
  std::vector<std::thread> threads;
  threads.reserve(8);
  for (int id = 0; id < 8; ++id) {
    threads.emplace_back([this, id] {
      const Array x = Tabulate(kF32, {30000}, [](int64_t i) { return i; });
      const Array expected = Tabulate(kF32, x.dims(), [id](int64_t i) { return i + id; });
      GraphBuilder builder;
      builder.Output("y", Abs(builder.Input("x", kF32, x.dims())) + id);
      for (const Fusion fusion : kFusedAndUnfused) {
        FG_ASSERT_OK_AND_ASSIGN(runner,
                                Runner::Create(device(), *builder.Build(), {{"x", x}}, {fusion}));
        for (int launch = 0; launch < 5; ++launch) {
          FG_ASSERT_OK_AND_ASSIGN(out, runner.Launch());
          EXPECT_THAT(out["y"], ArrayIs(expected)) << "thread " << id;
        }
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  done = true;
  synchroniser.join();
}

// Each length is a compilation, which on a GPU is too slow for a thousand of them here.
TEST_P(PitfallTest, GraphsPileUp) {
  for (int length = 1; length <= 1000; length += on_gpu() || kSlowBuild ? 37 : 1) {
    Reset();
    Output("y", Abs(Input(Tabulate(kI32, {length}, [](int64_t i) { return -i; }))) + 1);
    ASSERT_THAT(RunOnce({.fusion = kFusedAndUnfused[length % 2]})["y"],
                ArrayIs(Tabulate(kI32, {length}, [](int64_t i) { return i + 1; })));
  }
}

TEST_P(PitfallTest, CacheKeyIncomplete) {
  const KernelCacheOptions cache = {.directory = testing::TempDir() + "/cache_key_incomplete"};
  FG_ASSERT_OK_AND_ASSIGN(
      caching, on_gpu() ? Device::Cuda(0, {.cache = cache}) : Device::Cpu({.cache = cache}));
  // A device also shares what it works out from constants, for as long as some runner lives.
  std::vector<Runner> runners;
  for (const Fusion fusion : kFusedAndUnfused) {
    for (const auto& [dtype, value] : {std::pair(kI8, -1), {kU8, 255}}) {
      const Array bytes = Filled(dtype, {2}, 0xff);
      Reset();
      Output("given", Cast(Input(bytes), kF32));
      Output("constant", Cast(builder().Constant(bytes), kF32) * 2);
      FG_ASSERT_OK_AND_ASSIGN(runner,
                              Runner::Create(caching, *builder().Build(), inputs(), {fusion}));
      FG_ASSERT_OK_AND_ASSIGN(out, runners.emplace_back(std::move(runner)).Launch());
      EXPECT_THAT(out["given"], ValuesAre({value, value}));
      EXPECT_THAT(out["constant"], ValuesAre({2 * value, 2 * value}));
    }
  }
}

// A death test of this style starts the program afresh, and the child inherits the parent's sums.
TEST_P(PitfallTest, RunToRunDrift) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  constexpr int64_t kSize = kSlowBuild ? 50'000 : 1'000'000;
  Output("y", Sum(Abs(Input(RandomReals(kF32, {kSize}, 1)))));
  const auto sums = [&](Misalign misalign) {
    std::string text;
    for (const Fusion fusion : kFusedAndUnfused) {
      const Array sum = RunOnce({.fusion = fusion, .misalign = misalign})["y"];
      EXPECT_THAT(sum, ValuesNear({kSize / 2.0}, {.relative = 0.01}));
      text += testing::PrintToString(sum);
    }
    return text;
  };
  const std::string own = sums(Misalign::kNone);
  const char* variable = on_gpu() ? "FUSEGRAPH_TEST_GPU_SUMS" : "FUSEGRAPH_TEST_CPU_SUMS";
  setenv(variable, own.c_str(), /*replace=*/0);
  for (int process = 0; process < (kSlowBuild ? 2 : 20); ++process) {
    EXPECT_EXIT(std::_Exit(own == std::getenv(variable) ? 0 : 1), testing::ExitedWithCode(0), "");
  }
  EXPECT_EQ(sums(Misalign::kAll), own);
}

}  // namespace
}  // namespace fusegraph::test

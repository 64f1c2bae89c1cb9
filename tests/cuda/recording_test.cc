// Following addresses through a kernel's parameters, and what happens where that cannot be done.

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "fusegraph/backend/cuda/compile.h"
#include "fusegraph/backend/cuda/libraries/relocations.h"
#include "fusegraph/backend/cuda/runtime/runner.h"
#include "fusegraph/fusegraph.h"
#include "fusegraph/planner/program/program.h"
#include "fusegraph/tests/support/device_fixture.h"

namespace fusegraph::cuda {
namespace {

using Halves = std::vector<uint32_t>;
using Layout = ByRole<uint64_t>;

uint32_t Low(uint64_t address) { return static_cast<uint32_t>(address); }
uint32_t High(uint64_t address) { return address >> 32; }

// Records a library that gives its kernel `parameters`. Then gives them for `wanted`, as they were
// recorded and relocated.
std::optional<Halves> Replay(const std::function<Halves(const Layout&)>& parameters,
                             const Layout& wanted = {}) {
  Placeholders placeholders({100, 1 << 24, 0, 6, 0, int64_t{1} << 33, 256}, {16, 4, 0, 2, 0, 16});
  placeholders.MoveTo(0x7f12'0000'0000);
  std::array<Halves, kLayoutOfSample.size()> calls;
  Samples samples;
  for (size_t i = 0; i < calls.size(); ++i) {
    calls[i] = parameters(placeholders.layouts[kLayoutOfSample[i]]);
    samples[i] = {reinterpret_cast<std::byte*>(calls[i].data()), 4 * calls[i].size()};
  }
  const auto relocations = FindRelocations(samples, placeholders);
  if (!relocations) return std::nullopt;
  ByRole<void*> operands{};
  std::ranges::transform(wanted, operands.begin(), PointerTo);
  Relocate(*relocations, operands, {const_cast<std::byte*>(samples[0].data()), samples[0].size()});
  return calls[0];
}

constexpr Layout kWanted = {0x7e00'ffff'fff0, 0x7d00'0000'0004, 0, 0x7c00'0000'0002, 0,
                            0x7b00'0000'0100, 0x7a00'0000'0200};

TEST(RelocationsTest, FindsAddressesAtAnyOffsetFromAnyOperand) {
  const auto parameters = [](const Layout& at) {
    Halves halves = {7};
    for (const uint64_t address : {at[kInput] + 96, at[kWeights] - 64, at[kBias],
                                   at[kOutput] + (uint64_t{1} << 32), at[kWorkspace] + 128}) {
      halves.insert(halves.end(), {Low(address), High(address), 0x3f800000});
    }
    halves.push_back(Low(at[kWeights]));
    return halves;
  };
  EXPECT_EQ(Replay(parameters, kWanted), parameters(kWanted));
}

TEST(RelocationsTest, PassesOverWhatPaddingHolds) {
  uint32_t calls = 0;
  const auto parameters = [&](const Layout& at) {
    ++calls;
    return Halves{Low(at[kInput]), High(at[kInput]), calls, calls % 2, 5, High(at[kOutput])};
  };
  EXPECT_THAT(Replay(parameters, kWanted),
              testing::Optional(testing::ElementsAre(Low(kWanted[kInput]), High(kWanted[kInput]), 1,
                                                     1, 5, testing::_)));
}

TEST(RelocationsTest, GivesUpOnAnyOtherUseOfAnAddress) {
  uint64_t slot = 0;
  const std::function<uint64_t(const Layout&)> uses[] = {
      [](const Layout& at) { return at[kInput] >> 4; },
      [](const Layout& at) { return at[kOutput] - at[kInput]; },
      [](const Layout& at) { return at[kWeights] % 16 == 0; },
      [](const Layout& at) { return at[kInput] & ~uint64_t{255}; },
      [](const Layout& at) { return std::rotl(at[kInput], 32); },
      [&](const Layout& at) { return at[kWorkspace] + 8 * ++slot; }};
  for (const auto& use : uses) {
    const auto parameters = [&](const Layout& at) {
      const uint64_t value = use(at);
      return Halves{Low(value), High(value)};
    };
    EXPECT_EQ(Replay(parameters), std::nullopt) << &use - uses;
  }
}

// Stands in for a library that launches what no recording holds: it copies its input.
class Copier final : public Routine {
 public:
  static constexpr int64_t kBytes = 64 * 64 * sizeof(float);

  Copier() : Routine({.engine = "a copy", .alignments = {4, 4, 4, 4, 4, 4}}) {}

  absl::StatusOr<Caller> NewCaller() const override {
    return [](const ByRole<void*>& operands, CUstream stream) {
      return Check(Cu().MemcpyAsync(AddressOf(operands[kOutput]), AddressOf(operands[kInput]),
                                    kBytes, stream));
    };
  }
};

using RecordingTest = test::DeviceTest;
INSTANTIATE_TEST_SUITE_P(, RecordingTest, testing::Values(DeviceKind::kCuda),
                         test::DeviceTest::NameOfCase);

TEST_P(RecordingTest, ACallThatCannotBeRecordedGoesStraightToTheStream) {
  const Tensor x = builder().Input("x", DType::kF32, {64, 64});
  Output("y", Matmul(x, x));
  const Plan plan = MakePlan(builder().Build().value(), device().target()).value();
  const planner::Program& program = planner::ProgramOf(plan);
  const auto& call = std::get<planner::LibraryCall>(program.steps.at(0).work);

  Gpu gpu;
  ABSL_ASSERT_OK(Check(Cu().DevicePrimaryCtxRetain(&gpu.context, 0)));
  const ContextScope scope(gpu.context);
  ABSL_ASSERT_OK(Check(Cu().StreamCreate(&gpu.own_stream, CU_STREAM_NON_BLOCKING)));
  const OwnedStream owned(gpu.own_stream);
  const Stream stream(gpu.own_stream);
  FG_ASSERT_OK_AND_ASSIGN(routine, RecordedRoutine::Make(std::make_unique<Copier>(), call));
  const StagedCall staged(std::move(routine), program.buffers, call);
  EXPECT_EQ(staged.terms().engine, "a copy, outside the CUDA Graph");
  const std::unique_ptr<Launcher> launchers[] = {NewLibraryLauncher(staged, call)};
  FG_ASSERT_OK_AND_ASSIGN(launch_plan, CompileProgram(program, /*cache=*/{}));
  FG_ASSERT_OK_AND_ASSIGN(
      runner, cuda::NewRunner(gpu, launch_plan, launchers, /*conditionals=*/nullptr,
                              {nullptr, nullptr}, {.num_steps = 1, .use_cuda_graph = true}));

  const std::function<void(backend::Addresses)> ways[] = {
      [&](backend::Addresses addresses) { ABSL_EXPECT_OK(runner->Launch(addresses, stream)); },
      [&](backend::Addresses addresses) { ABSL_EXPECT_OK(runner->TimeSteps(addresses, 2)); },
      [&](backend::Addresses addresses) {
        const auto launch = [&] { return runner->Launch(addresses, stream); };
        FG_ASSERT_OK_AND_ASSIGN(graph, CaptureGraph(gpu.own_stream, launch));
        FG_ASSERT_OK_AND_ASSIGN(replay, InstantiateGraph(graph.get(), gpu.own_stream));
        ABSL_EXPECT_OK(Check(Cu().GraphLaunch(replay.get(), gpu.own_stream)));
      }};
  for (const auto& way : ways) {
    const Buffer in = device().Upload(test::Filled(DType::kF32, {64, 64}, 3)).value();
    const Buffer out = device().Upload(test::Filled(DType::kF32, {64, 64}, 0)).value();
    way({in.data(), out.data()});
    EXPECT_THAT(device().Download(out, {"y", DType::kF32, {64, 64}}, stream).value().ToDoubles(),
                testing::Each(3));
  }
}

}  // namespace
}  // namespace fusegraph::cuda

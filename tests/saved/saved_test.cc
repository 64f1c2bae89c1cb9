#include "fusegraph/io/saved/saved.h"

#include <filesystem>
#include <string>
#include <vector>

#include "fusegraph/backend/state.h"
#include "fusegraph/core.h"
#include "fusegraph/io/saved/archive.h"
#include "fusegraph/tests/io/scratch_folder.h"
#include "fusegraph/tests/saved/sample.h"
#include "fusegraph/tests/support/arrays.h"
#include "fusegraph/tests/support/device_fixture.h"
#include "fusegraph/tests/support/matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace fusegraph::test {
namespace {

using absl_testing::StatusIs;
using enum DType;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// A folder, for a fixture that is of another kind.
class Folder : public ScratchFolderTest {
 public:
  Folder() { SetUp(); }
  ~Folder() override { TearDown(); }
  using ScratchFolderTest::Contents, ScratchFolderTest::CountFiles, ScratchFolderTest::file,
      ScratchFolderTest::SetContents;

 private:
  void TestBody() override {}
};

class SavedTest : public DeviceTest {
 protected:
  // Its weights are cast, merged and packed, and one of its matmuls is a library's on any device.
  static Graph Layers(const Dim& rows, GraphBuilder& b) {
    const Tensor x = b.Input("x", kF32, {rows, 64});
    const auto weights = [&](uint64_t seed) {
      return b.Constant(RandomReals(kF32, {64, 64}, seed));
    };
    const Tensor half = Cast(x, kF16);
    const Tensor gated =
        Linear(half, Cast(weights(1), kF16)) * Sigmoid(Linear(half, Cast(weights(2), kF16)));
    b.Output("y", Softmax(Linear(Cast(gated, kF32), weights(3)) / 64));
    return b.Build().value();
  }

  static NamedArrays Rows(int64_t count) { return {{"x", RandomReals(kF32, {count, 64}, count)}}; }

  LoadOptions Noting() {
    return {.on_replan = [this](std::string_view why) { notes.emplace_back(why); }};
  }

  void ExpectSample(const absl::StatusOr<Family>& family) {
    ABSL_ASSERT_OK(family);
    for (const auto& [batch, length] : {std::pair(1, 2), {3, 5}, {2, 4}}) {
      const NamedArrays in = SampleInputs(batch, length);
      FG_ASSERT_OK_AND_ASSIGN(exact, device().Run(SampleGraph(), in));
      FG_ASSERT_OK_AND_ASSIGN(out, family->Instantiate().value().Run(in));
      EXPECT_EQ(out.size(), 5);
      for (const auto& [name, array] : exact)
        EXPECT_THAT(out[name], ArrayNear(array, {.absolute = 1e-4})) << name;
    }
  }

  Folder scratch;
  std::vector<std::string> notes;
};
FG_TEST_ON_EVERY_DEVICE(SavedTest);

TEST_P(SavedTest, AnExecutableGivesTheSameBitsAndThePlanThatWasSaved) {
  FG_ASSERT_OK_AND_ASSIGN(plan, MakePlan(Layers(200, builder()), device().target(),
                                         {.disabled = {PlanFeature::kPacking}}));
  FG_ASSERT_OK_AND_ASSIGN(saved, device().Compile(plan));
  ABSL_ASSERT_OK(Save(saved, scratch.file()));
  EXPECT_TRUE(IsSavedExecutable(scratch.file()));
  FG_ASSERT_OK_AND_ASSIGN(loaded, LoadExecutable(device(), scratch.file(), Noting()));
  std::filesystem::remove(scratch.file());
  EXPECT_THAT(notes, IsEmpty());
  EXPECT_EQ(loaded.plan().ToString(), saved.plan().ToString());
  EXPECT_THAT(loaded.Instantiate()->Run(Rows(200)).value()["y"],
              ArrayIs(saved.Instantiate()->Run(Rows(200)).value()["y"]));

  // No constant was computed or packed again.
  const backend::LaunchPlan& launch = backend::Internals::StateOf(loaded).loaded->launch_plan;
  for (const planner::BufferInfo& buffer : launch.buffers) {
    if (buffer.kind != planner::BufferInfo::Kind::kConstant) continue;
    EXPECT_TRUE(std::holds_alternative<Array>(launch.constants[buffer.index].origin));
  }
}

TEST_P(SavedTest, AFamilyLoadsItsPlansAndMakesOthersOverTheSameWeights) {
  FG_ASSERT_OK_AND_ASSIGN(saved, device().CompileFamily(Layers(builder().Dim("rows"), builder())));
  ABSL_ASSERT_OK(saved.Prepare({{"rows", 30}}));
  ABSL_ASSERT_OK(Save(saved, scratch.file()));
  FG_ASSERT_OK_AND_ASSIGN(loaded, LoadFamily(device(), scratch.file(), Noting()));
  for (const int64_t rows : {29, 200}) {
    EXPECT_THAT(loaded.Instantiate()->Run(Rows(rows)).value()["y"],
                ArrayIs(saved.Instantiate()->Run(Rows(rows)).value()["y"]));
  }
  EXPECT_EQ(loaded.statistics().bytes_held, saved.statistics().bytes_held);
  EXPECT_THAT(notes, IsEmpty());
  EXPECT_THAT(LoadExecutable(device(), scratch.file()), IsRefusal("use LoadFamily"));
  EXPECT_THAT(Save(saved.ExecutableFor({{"rows", 29}}).value(), scratch.file()),
              IsRefusal("part of a family"));

  // What was loaded can be saved over its own file.
  ABSL_ASSERT_OK(Save(loaded, scratch.file()));
  EXPECT_EQ(saved::Archive::Open(scratch.file())->catalog()->plans.size(), 2);
}

TEST_P(SavedTest, IsCompiledWithoutTheDevice) {
  ABSL_ASSERT_OK(SaveFor(device().target(), SampleGraph(), scratch.file()));
  ExpectSample(LoadFamily(device(), scratch.file(), Noting()));
  const Graph layers = Layers(200, builder());
  ABSL_ASSERT_OK(SaveFor(device().target(), layers, scratch.file()));
  FG_ASSERT_OK_AND_ASSIGN(loaded, LoadExecutable(device(), scratch.file(), Noting()));
  EXPECT_THAT(loaded.Instantiate()->Run(Rows(200)).value()["y"],
              ArrayIs(device().Run(layers, Rows(200)).value()["y"]));
  EXPECT_THAT(notes, IsEmpty());
}

TEST(SaveForTest, LeavesOutALibraryThatGainsLittle) {
  GraphBuilder b;
  b.Output("y", Linear(b.Input("x", kF16, {1024, 8192}), b.Input("w", kF16, {2304, 8192})));
  b.Output("much_else", Exp(b.Input("z", kF16, {1 << 30})));
  const Graph graph = b.Build().value();
  const Target target = Target::Cuda(90);
  ASSERT_THAT(MakePlan(graph, target)->ToString(), HasSubstr("by a library"));

  const Folder scratch;
  const absl::Status status = SaveFor(target, graph, scratch.file());
  if (absl::IsUnavailable(status)) GTEST_SKIP() << status.message();
  ABSL_ASSERT_OK(status);
  FG_ASSERT_OK_AND_ASSIGN(archive, saved::Archive::Open(scratch.file()));
  FG_ASSERT_OK_AND_ASSIGN(restored,
                          archive.Restore(archive.catalog()->plans.begin()->second, target));
  EXPECT_THAT(restored.plan.ToString(), testing::Not(HasSubstr("by a library")));
}

TEST_P(SavedTest, IsPlannedAgainOnAnotherDeviceAndSaysSoOnce) {
  ABSL_ASSERT_OK(
      SaveFor(Target::Cpu(device().target().processors + 1), SampleGraph(), scratch.file()));
  ExpectSample(LoadFamily(device(), scratch.file(), Noting()));
  EXPECT_THAT(notes, ElementsAre(HasSubstr("is planned again: it was saved for cpu with")));
}

// Files of each format version stay in this folder for good.
TEST_P(SavedTest, OpensEveryFormatVersion) {
  ExpectSample(LoadFamily(device(), "tests/saved/format_1.fgx", Noting()));
  // On what it was saved for, its plans are used unless `kPlanFormat` has changed.
  ExpectSample(
      LoadFamily(Device::Cpu({.threads = 1}).value(), "tests/saved/format_1.fgx", Noting()));
}

class DamagedFileTest : public ScratchFolderTest {
 protected:
  void SetUp() override {
    ScratchFolderTest::SetUp();
    ABSL_ASSERT_OK(SaveFor(one_thread.target(),
                           SampleGraph().Specialize({{"batch", 2}, {"length", 3}}).value(),
                           file()));
    undamaged = Contents();
  }

  absl::StatusOr<NamedArrays> RunFile(std::string_view bytes) {
    SetContents(bytes);
    ABSL_ASSIGN_OR_RETURN(
        const Executable executable,
        LoadExecutable(one_thread, file(),
                       {.on_replan = [this](std::string_view why) { last_note = why; }}));
    return executable.Instantiate()->Run(SampleInputs(2, 3));
  }

  // The file with one section changed, and its checksums right.
  std::string With(int section, const std::string& bytes) const {
    const auto container = saved::Container::Open(file()).value();
    saved::ContainerWriter writer;
    for (int i = 0; i < container->size(); ++i)
      writer.AddView(i == section ? bytes : container->Read(i).value());
    ABSL_EXPECT_OK(writer.Write(file()));
    return Contents();
  }

  const Device one_thread = Device::Cpu({.threads = 1}).value();
  std::string undamaged;
  std::string last_note;
};

TEST_F(DamagedFileTest, IsRefusedIfCutShortOrForeign) {
  for (size_t size = 16; size < undamaged.size(); size += size / 3) {
    EXPECT_THAT(RunFile(undamaged.substr(0, size)),
                StatusIs(absl::StatusCode::kDataLoss, HasSubstr(file().string())))
        << size;
  }
  EXPECT_THAT(RunFile(""), IsRefusal("not a saved executable"));
  EXPECT_THAT(RunFile("\x08\x09 an ONNX model, say"), IsRefusal("not a saved executable"));
  EXPECT_FALSE(IsSavedExecutable(file()));
  EXPECT_THAT(RunFile(std::string(undamaged).replace(16, 1, "\x02")),
              IsRefusal("format version 2"));
  EXPECT_THAT(LoadFamily(one_thread, folder()), StatusIs(testing::Ne(absl::StatusCode::kOk)));
}

TEST_F(DamagedFileTest, NeverGivesAnotherAnswer) {
  FG_ASSERT_OK_AND_ASSIGN(right, RunFile(undamaged));
  int refused = 0;
  for (size_t at = 0; at < undamaged.size(); at += at < 256 ? 3 : 61) {
    std::string bytes = undamaged;
    bytes[at] = static_cast<char>(bytes[at] ^ 1 << at % 8);
    const absl::StatusOr<NamedArrays> out = RunFile(bytes);
    refused += out.ok() ? 0 : 1;
    for (const auto& [name, array] : out.value_or(NamedArrays()))
      EXPECT_THAT(array, ArrayIs(right[name])) << at;
  }
  EXPECT_GT(refused, undamaged.size() / 100);
}

TEST_F(DamagedFileTest, OfAnotherReleaseIsPlannedAgainWithoutItsPlans) {
  FG_ASSERT_OK_AND_ASSIGN(right, RunFile(undamaged));
  saved::Manifest manifest = saved::Archive::Open(file())->manifest();
  manifest.release = "0.0.9";
  With(manifest.catalog, "as that release wrote it");
  FG_ASSERT_OK_AND_ASSIGN(out, RunFile(With(manifest.catalog + 1, ToCbor(manifest))));
  EXPECT_THAT(out["attended"], ArrayIs(right["attended"]));
  EXPECT_THAT(last_note, HasSubstr("release 0.0.9"));
}

TEST_F(DamagedFileTest, OfAnotherLibraryIsPlannedAgain) {
  FG_ASSERT_OK_AND_ASSIGN(right, RunFile(undamaged));
  const int section = saved::Archive::Open(file())->catalog()->plans.begin()->second;
  auto plan = saved::FromCbor<saved::StoredPlan>(
                  saved::Container::Open(file()).value()->Read(section).value())
                  .value();
  for (planner::Step& step : plan.steps) {
    if (auto* call = std::get_if<planner::LibraryCall>(&step.work)) call->engine = "oneDNN 0.1";
  }
  FG_ASSERT_OK_AND_ASSIGN(out, RunFile(With(section, ToCbor(plan))));
  EXPECT_THAT(out["summed"], ArrayIs(right["summed"]));
  EXPECT_THAT(last_note, HasSubstr("saved with oneDNN 0.1"));
}

TEST_F(DamagedFileTest, IsNotLeftByASaveThatFails) {
  GraphBuilder b;
  b.Output("y", b.Input("x", kF32, {b.Dim("m"), b.Dim("n"), b.Dim("k")}));
  EXPECT_THAT(SaveFor(one_thread.target(), b.Build().value(), file()),
              IsRefusal("more than 1024 plans"));
  EXPECT_EQ(Contents(), undamaged);
  EXPECT_EQ(CountFiles(), 1);
}

}  // namespace
}  // namespace fusegraph::test

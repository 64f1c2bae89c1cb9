// `fusegraph compile`, and the commands that take its file.

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "absl/status/status_matchers.h"
#include "fusegraph/io/npy.h"
#include "fusegraph/io/safetensors.h"
#include "fusegraph/tests/cli/process.h"
#include "fusegraph/tests/io/scratch_folder.h"
#include "fusegraph/tests/onnx/model_text.h"
#include "fusegraph/tests/support/arrays.h"
#include "fusegraph/tests/support/device_fixture.h"
#include "fusegraph/tests/support/matchers.h"

namespace fusegraph::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class CompileCommandTest : public ScratchFolderTest {
 protected:
  void SetUp() override {
    ScratchFolderTest::SetUp();
    std::ofstream(folder() / "m.onnx") << ModelBytes(R"(
      (float[batch, 2] x) => (float[1, 1] y) <float[2, 2] w = {1, 2, 3, 4}> {
        product = MatMul(x, w)
        y = ReduceMean <keepdims = 1> (product)
      })");
    ABSL_ASSERT_OK(
        WriteNpy(folder() / "x.npy", MakeArray(DType::kF32, {3, 2}, {1, 0, 0, 1, 1, 2})));
  }

  Outcome Command(const std::vector<std::string>& arguments) const {
    return RunProgram("cli/fusegraph", arguments, folder());
  }

  // The name says nothing of the content.
  Outcome Compile(std::vector<std::string> flags) const {
    flags.insert(flags.begin(), {"compile", "m.onnx", "--output", "saved.bin"});
    return Command(flags);
  }

  Outcome RunSaved() const {
    return Command({"run", "saved.bin", "--device", "cpu", "--input", "x=x.npy", "--outputs", "y"});
  }

  void ExpectTheMean() const {
    FG_ASSERT_OK_AND_ASSIGN(outputs, ReadSafetensors(folder() / "y"));
    EXPECT_THAT(outputs.tensors["y"], ArrayIs(MakeArray(DType::kF32, {1, 1}, {4.5})));
  }
};

TEST_F(CompileCommandTest, WritesAFileThatStandsForTheModel) {
  ASSERT_THAT(Compile({"--device", "cpu", "--dim", "batch=1..8"}), Succeeds());
  std::filesystem::remove(folder() / "m.onnx");
  const Outcome run = RunSaved();
  ASSERT_THAT(run, Succeeds());
  EXPECT_THAT(run.err, Not(HasSubstr("again")));
  ExpectTheMean();
  for (const std::string command : {"bench", "profile"}) {
    const Outcome timed = Command({command, "saved.bin", "--device", "cpu", "--dim", "batch=5"});
    EXPECT_THAT(timed, Succeeds());
    EXPECT_THAT(timed.out, HasSubstr("us"));
  }
}

TEST_F(CompileCommandTest, RefusesASizeOutsideTheSavedBounds) {
  ASSERT_THAT(Compile({"--device", "cpu", "--dim", "batch=1..2"}), Succeeds());
  EXPECT_THAT(RunSaved(), FailsSaying("batch", "3", "2"));
  EXPECT_FALSE(std::filesystem::exists(folder() / "y"));
}

TEST_F(CompileCommandTest, AFileForAnotherDeviceIsPlannedAgainWithANote) {
  ASSERT_THAT(Compile({"--target", "cpu", "--threads", "61", "--dim", "batch=3"}), Succeeds());
  const Outcome run = RunSaved();
  ASSERT_THAT(run, Succeeds());
  EXPECT_THAT(run.err, HasSubstr("again"));
  ExpectTheMean();
}

TEST_F(CompileCommandTest, NamesAFileThatWasCutShort) {
  ASSERT_THAT(Compile({"--device", "cpu", "--dim", "batch=3"}), Succeeds());
  const std::filesystem::path saved = folder() / "saved.bin";
  std::filesystem::resize_file(saved, std::filesystem::file_size(saved) - 1);
  EXPECT_THAT(RunSaved(), FailsSaying("saved.bin", "bytes, but was saved with"));
}

TEST_F(CompileCommandTest, KeepsTheOldFileAndTheModelWhenItFails) {
  ASSERT_THAT(Compile({"--device", "cpu", "--dim", "batch=3"}), Succeeds());
  EXPECT_THAT(Compile({"--device", "cpu", "--dim", "batch=8..1"}), FailsSaying("8", "1"));
  EXPECT_THAT(Compile({"--device", "cpu", "--dim", "bacth=1..8"}), FailsSaying("'bacth'"));
  EXPECT_THAT(Command({"compile", "m.onnx", "--output", "m.onnx", "--device", "cpu"}),
              FailsSaying("m.onnx"));
  EXPECT_THAT(Command({"compile", "m.onnx"}), IsMisuse());
  ASSERT_THAT(RunSaved(), Succeeds());
  ExpectTheMean();
}

}  // namespace
}  // namespace fusegraph::test

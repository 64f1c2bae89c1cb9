// A family at any size gives what the oracle allows of the same program declared at that size. The
// workspace is poisoned and the arguments are guarded, so padding that leaks shows.

#include "tests/shapes/random_program.h"

#include <cstdint>
#include <iostream>
#include <string>

#include "absl/strings/str_cat.h"
#include "fusegraph/backend/device.h"
#include "fusegraph/graph/ir/specialize.h"
#include "fusegraph/tests/support/arrays.h"
#include "fusegraph/tests/support/device_fixture.h"
#include "fusegraph/tests/support/dice.h"
#include "fusegraph/tests/support/environment.h"
#include "fusegraph/tests/support/oracle.h"
#include "fusegraph/tests/support/runner.h"
#include "gtest/gtest.h"

namespace fusegraph::test {
namespace {

constexpr int kHands = 4;
constexpr int kSizesOfEach = 3;

Arrays InputsFor(const Graph& graph, Dice& dice) {
  Arrays inputs;
  for (const Argument& argument : graph.arguments()) {
    if (argument.access == Access::kWrite) continue;
    inputs[argument.name] = RandomIntegers(argument.dtype, argument.dims, dice.Bits(), -2, 3);
  }
  return inputs;
}

// Empty if there is none. Counts the sizes whose results were compared.
std::string FindFaultAt(const Device& device, const RandomProgram& program, const Family& family,
                        const Sizes& sizes, Dice& dice, int& compared) {
  const absl::StatusOr<Graph> exact = program.Declare(sizes);
  const absl::StatusOr<Executable> executable = family.ExecutableFor(sizes);
  if (!exact.ok())
    return executable.ok() ? absl::StrCat("It was not refused, as in: ", exact.status().message())
                           : "";
  if (!executable.ok()) return absl::StrCat("It was refused: ", executable.status().message());

  const Arrays inputs = InputsFor(*exact, dice);
  const RunOptions options{.misalign = dice.Of({Misalign::kNone, Misalign::kEveryOther}),
                           .random = {.seed = dice.Bits()}};
  StrayIndex stray = StrayIndex::kNone;
  const Allowed allowed = AskOracle(*exact, inputs, options.random.seed, 0, &stray);
  absl::StatusOr<Runner> runner = Runner::Create(device, *executable, inputs, options);
  const absl::StatusOr<Arrays> results = runner.ok() ? runner->Launch() : runner.status();
  if (absl::IsOutOfRange(results.status()) && stray != StrayIndex::kNone) return "";
  ++compared;
  const std::string fault = !results.ok() ? results.status().ToString()
                            : stray == StrayIndex::kCertain
                                ? "An index that is out of range went unnoticed."
                                : DescribeViolations(*results, allowed);
  return fault.empty() ? "" : absl::StrCat(fault, "\n", executable->plan().ToString());
}

class RandomProgramTest : public DeviceTest {
 protected:
  void Play(int hand) {
    const int64_t first = IntegerFromEnvironment("FUSEGRAPH_DAG_SEED", 0);
    const int64_t count =
        IntegerFromEnvironment("FUSEGRAPH_DAG_COUNT", on_gpu() || kSlowBuild ? 120 : 1200);
    int compared = 0;
    int failures = 0;
    for (int64_t seed = first + hand; seed < first + count && failures < 3; seed += kHands) {
      std::cout << seed << ' ' << std::flush;
      failures += Check(seed, compared) ? 0 : 1;
    }
    EXPECT_GE(compared, count / kHands);
  }

 private:
  bool Check(uint64_t seed, int& compared) {
    const RandomProgram program(seed);
    Dice dice(~seed);
    FamilyOptions options{.plan = {dice.OneIn(3) ? dice.Of(kAllFusions) : Fusion::kFull}};
    const Graph graph = program.Declare(std::nullopt).value();
    // Few buckets, so that sizes share them and there is much padding.
    absl::StatusOr<Family> family = absl::UnknownError("");
    for (const char* name : RandomProgram::kNames) {
      FamilyOptions with = options;
      with.buckets[name] = dice.OneIn(3) ? Dims{1, 7} : Dims{RandomProgram::kGreatestSize};
      if (auto made = device().CompileFamily(graph, with); made.ok()) {
        family = made;
        options = with;
      }
    }
    if (!family.ok()) family = device().CompileFamily(graph, options);
    for (int i = 0; i < kSizesOfEach; ++i) {
      Sizes sizes;
      for (const NamedDim& dim : graph.named_dims())
        sizes[dim.name] = dice.Between(dim.bounds.min, dim.bounds.max);
      const std::string fault = family.ok()
                                    ? FindFaultAt(device(), program, *family, sizes, dice, compared)
                                    : family.status().ToString();
      if (fault.empty()) continue;
      ADD_FAILURE() << "Seed " << seed << " at " << ir::Describe(sizes) << ":\n"
                    << program.ToString() << fault;
      return false;
    }
    return true;
  }
};
FG_TEST_ON_EVERY_DEVICE(RandomProgramTest);

TEST_P(RandomProgramTest, FirstHand) { Play(0); }
TEST_P(RandomProgramTest, SecondHand) { Play(1); }
TEST_P(RandomProgramTest, ThirdHand) { Play(2); }
TEST_P(RandomProgramTest, FourthHand) { Play(3); }

}  // namespace
}  // namespace fusegraph::test

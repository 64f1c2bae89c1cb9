// Dims that depend on data.

#include <cstdint>
#include <vector>

#include "fusegraph/core.h"
#include "fusegraph/tests/support/arrays.h"
#include "fusegraph/tests/support/device_fixture.h"
#include "fusegraph/tests/support/matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace fusegraph::test {
namespace {

using absl_testing::IsOkAndHolds;
using enum DType;
using testing::ElementsAre;
using testing::HasSubstr;

using DataDimsTest = DeviceTest;
FG_TEST_ON_EVERY_DEVICE(DataDimsTest);

TEST_P(DataDimsTest, TheBoundMayBeANamedDim) {
  const Tensor x = builder().Input("x", kF32, {builder().Dim("rows", {.max = 1000}), 2});
  const Tensor kept = Compress(x, Greater(Gather(x, 0, 1), 0));
  Output("kept", Transpose(kept));
  Output("mean", Mean(kept, {0}));
  FG_ASSERT_OK_AND_ASSIGN(graph, builder().Build());
  EXPECT_THAT(graph.read_back_dims(), testing::IsEmpty());
  FG_ASSERT_OK_AND_ASSIGN(instance, device().CompileFamily(graph).value().Instantiate());
  for (const int rows : {6, 300, 2}) {
    const Array values =
        Tabulate(kF32, {rows, 2}, [](int64_t i) { return i % 2 == 1 ? i : i / 2 % 2; });
    FG_ASSERT_OK_AND_ASSIGN(out, instance.Run({{"x", values}}));
    const int count = rows / 2;
    EXPECT_THAT(out["kept"], ArrayIs(Tabulate(kF32, {2, count}, [&](int64_t i) {
                  return i < count ? 1 : (i - count) * 4 + 3;
                })));
    EXPECT_THAT(out["mean"], ValuesNear({1, rows + 1.0}, {.relative = 1e-6}));
    EXPECT_THAT(instance.DimsOf("kept"), IsOkAndHolds(ElementsAre(2, count)));
  }
}

TEST_P(DataDimsTest, ASizeWithoutABoundIsReadBack) {
  const Tensor durations = builder().Input("durations", kI64, {3});
  const Tensor ends = CumSum(durations, 0);
  const Tensor frames = Range(0, Sum(durations, {0}));
  Output("owners", Sum(Cast(GreaterEqual(Unsqueeze(frames, {1}), ends), kI32), {1}));
  Output("ends", ends);
  FG_ASSERT_OK_AND_ASSIGN(graph, builder().Build());
  EXPECT_EQ(graph.read_back_dims().size(), 1);
  EXPECT_THAT(MakePlan(graph, device().target()).status().message(), HasSubstr("Family"));
  FG_ASSERT_OK_AND_ASSIGN(instance, device().CompileFamily(graph).value().Instantiate());
  const auto run = [&](const std::vector<Scalar>& values) {
    return instance.Run({{"durations", MakeVector(kI64, values)}}).value();
  };
  EXPECT_THAT(run({2, 0, 3})["owners"], ValuesAre({0, 0, 2, 2, 2}));
  EXPECT_THAT(run({0, 0, 0})["owners"], HasShape(kI32, {0}));
  EXPECT_THAT(run({1, 5000, 1})["owners"], HasShape(kI32, {5002}));
  EXPECT_THAT(run({0, 1, 1})["ends"], ValuesAre({0, 1, 2}));
}

TEST_P(DataDimsTest, AFirstElementBroadcastsIfThereIsOne) {
  const Tensor x = builder().Input("x", kI32, {4});
  const Tensor first = Slice(Compress(x, Less(x, 0)), 0, {0, 1});
  Output("y", Compress(x, Greater(x, 0)) + first);
  FG_ASSERT_OK_AND_ASSIGN(instance, device().Instantiate(builder().Build().value()));
  const auto run = [&](const std::vector<Scalar>& values) {
    return instance.Run({{"x", MakeVector(kI32, values)}});
  };
  EXPECT_THAT(run({5, -1, -2, 9}).value()["y"], ValuesAre({4, 8}));
  EXPECT_THAT(run({0, 0, 0, 0}).value()["y"], HasShape(kI32, {0}));
  EXPECT_THAT(run({1, 2, 0, 0}).status().message(), HasSubstr("does not broadcast"));
}

TEST_P(DataDimsTest, SizesThatMustAgreeAreCheckedAtLaunch) {
  const Tensor x = builder().Input("x", kI32, {4});
  Output("y", Compress(x, Greater(x, 0)) + Compress(x, Less(x, 0)));
  FG_ASSERT_OK_AND_ASSIGN(instance, device().Instantiate(builder().Build().value()));
  EXPECT_FALSE(instance.Run({{"x", MakeVector(kI32, {1, 2, 3, 0})}}).ok());
  EXPECT_THAT(instance.Run({{"x", MakeVector(kI32, {5, -1, -2, 9})}}).value()["y"],
              ValuesAre({4, 7}));
}

}  // namespace
}  // namespace fusegraph::test

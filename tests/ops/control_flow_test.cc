#include <cstdint>
#include <utility>
#include <vector>

#include "tests/ops/op_test.h"

namespace fusegraph::test {
namespace {

using testing::HasSubstr;

class ControlFlowTest : public OpTest {
 protected:
  // Halves or triples until it reaches 1.
  LoopResult Collatz(const Tensor& start, int64_t max_iterations = 200) {
    const auto step = [](const Tensor&, const Tensors& carried) {
      const Tensor& n = carried[0];
      const Tensor next = If(
          Equal(Mod(n, 2), 0), [&] { return Tensors{n / 2}; },
          [&] { return Tensors{n * 3 + 1}; })[0];
      return Iteration{{next}, {next}, Greater(next, 1)};
    };
    return Loop(builder(), {start}, step,
                {.condition = Greater(start, 1), .max_iterations = max_iterations});
  }
};
FG_TEST_ON_EVERY_DEVICE(ControlFlowTest);

TEST_P(ControlFlowTest, Branches) {
  const Tensor x = In(kF32, {1, 2, 3});
  for (const bool holds : {true, false}) {
    const Tensors y = If(
        In(kBool, {holds}), [&] { return Tensors{x * 2, x}; },
        [&] { return Tensors{CumSum(x, 0), Slice(x, 0, {1, 2})}; });
    Expect(y[0] + 1, kF32, holds ? std::vector<Scalar>{3, 5, 7} : std::vector<Scalar>{2, 4, 7});
    Expect(y[1], kF32, holds ? std::vector<Scalar>{1, 2, 3} : std::vector<Scalar>{2});
  }
}

TEST_P(ControlFlowTest, OnlyTheBranchThatIsKnownIsDeclared) {
  const Tensor x = In(kF32, {1});
  const auto never = [&] {
    ADD_FAILURE();
    return Tensors{x};
  };
  Expect(If(Less(builder().Full(kI32, {}, 2), 1), never, [&] { return Tensors{-x}; })[0], kF32,
         {-1});
}

TEST_P(ControlFlowTest, Loops) {
  const auto fibonacci = [](const Tensor& i, const Tensors& pair) {
    return Iteration{{pair[1], pair[0] + pair[1]}, {pair[0] * 100 + i}};
  };
  const Tensors start = {In(kI64, {}, {0}), In(kI64, {}, {1})};
  const LoopResult six = Loop(builder(), start, fibonacci, {.count = 6});
  Expect(six.carried[0], kI64, {}, {8});
  Expect(six.stacked[0], kI64, {0, 101, 102, 203, 304, 505});
  Expect(Loop(builder(), start, fibonacci, {.count = 0}).carried[1], kI64, {}, {1});
  Expect(Collatz(In(kI32, {}, {6})).stacked[0], kI32, {3, 10, 5, 16, 8, 4, 2, 1});
  Expect(Collatz(In(kI32, {}, {1})).stacked[0], HasShape(kI32, {0}));
}

TEST_P(ControlFlowTest, ACarriedTensorMayGrow) {
  const auto append_sum = [](const Tensor&, const Tensors& carried) {
    return Iteration{{Concat({carried[0], Unsqueeze(Sum(carried[0], {0}), {0})}, 0)}};
  };
  Expect(Loop(builder(), {In(kI32, {1, 2})}, append_sum, {.count = 3}).carried[0], kI32,
         {1, 2, 3, 6, 12});
}

TEST_P(ControlFlowTest, LoopsNestAndHoldMatmuls) {
  const Tensor shift = Input(
      Tabulate(kF32, {64, 64}, [](int64_t i) { return (i / 64 + 1) % 64 == i % 64 ? 1 : 0; }));
  const auto inner = [&](const Tensor&, const Tensors& x) {
    return Iteration{{Matmul(x[0], shift)}};
  };
  const auto outer = [&](const Tensor&, const Tensors& x) {
    return Iteration{{Loop(builder(), x, inner, {.count = 5}).carried[0] + 1}};
  };
  const Tensor x = Input(Tabulate(kF32, {32, 64}, [](int64_t i) { return i % 64; }));
  Expect(Loop(builder(), {x}, outer, {.count = 3}).carried[0],
         ArrayIs(Tabulate(kF32, {32, 64}, [](int64_t i) { return (i + 49) % 64 + 3; })));
}

TEST_P(ControlFlowTest, EachLaunchTakesItsOwnPath) {
  Output("path", Collatz(Input("n", MakeArray(kI32, {}, {4}))).stacked[0]);
  for (const bool use_cuda_graph : {true, false}) {
    FG_ASSERT_OK_AND_ASSIGN(runner, NewRunner({.use_cuda_graph = use_cuda_graph}));
    for (const auto& [n, length] : {std::pair(27, 111), {1, 0}, {5, 5}}) {
      ABSL_ASSERT_OK(runner.Rebind({{"n", MakeArray(kI32, {}, {n})}}));
      EXPECT_THAT(runner.Launch().value()["path"], HasShape(kI32, {length}));
    }
  }
}

TEST_P(ControlFlowTest, ALoopThatOutgrowsItsRoomFails) {
  Output("path", Collatz(In(kI32, {}, {27}), 110).stacked[0]);
  EXPECT_THAT(device().Run(builder().Build().value(), inputs()).status().message(),
              HasSubstr("raise max_iterations"));
}

TEST_P(ControlFlowTest, ABranchThatIsNotTakenChecksNoIndex) {
  const Tensor x = In(kF32, {1, 2});
  const Tensor at = In(kI64, {}, {5});
  Expect(If(
             Less(at, 2), [&] { return Tensors{Gather(x, at)}; },
             [&] { return Tensors{Sum(x, {0})}; })[0],
         kF32, {}, {3});
}

TEST_P(ControlFlowTest, RefusesWhatCannotRun) {
  const Tensor x = In(kF32, {1});
  Tensor inner;
  If(Greater(x, 0), [&] { return Tensors{x}; }, [&] { return Tensors{Cast(x, kI32)}; });
  EXPECT_THAT(builder().TakeError(), IsRefusal("the branches give f32[1] and i32[1]"));
  Loop(builder(), {x}, [](const Tensor&, const Tensors& carried) { return Iteration{carried}; },
       {});
  EXPECT_THAT(builder().TakeError(), IsRefusal("neither a count nor a go_on"));
  Loop(builder(), {x},
       [&](const Tensor&, const Tensors& carried) { return Iteration{{inner = carried[0] + 1}}; },
       {.count = 2});
  Output("y", inner);
  const absl::StatusOr<Graph> graph = builder().Build();
  EXPECT_THAT(graph.ok() ? MakePlan(*graph, device().target()).status() : graph.status(),
              IsRefusal("loop"));
}

}  // namespace
}  // namespace fusegraph::test

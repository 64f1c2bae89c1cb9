#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "tests/ops/op_test.h"

namespace fusegraph::test {
namespace {

using SelectionTest = OpTest;
FG_TEST_ON_EVERY_DEVICE(SelectionTest);

TEST_P(SelectionTest, SortsStablyWithNanLast) {
  const Tensor x = In(kF32, {2, kNan, -0.0, 2, -kInf, 0.0});
  Expect(Sort(x).indices, kI64, {4, 2, 5, 0, 3, 1});
  Expect(Sort(x).values, kF32, {-kInf, -0.0, 0.0, 2, 2, kNan});
  Expect(Sort(x, {.descending = true}).indices, kI64, {1, 0, 3, 2, 5, 4});
  Expect(Sort(In(kU8, {2, 2}, {200, 1, 3, 255}), {.axis = 0}).values, kU8, {2, 2},
         {3, 1, 200, 255});
  Expect(TopK(x, 3).indices, kI64, {1, 0, 3});
  Expect(TopK(x, 1, {.largest = false}).values, kF32, {-kInf});
  Expect(TopK(x, 0).values, HasShape(kF32, {0}));
}

// The lengths lie on both sides of what one block sorts.
TEST_P(SelectionTest, SortsAsTheStandardLibraryDoes) {
  for (const auto& [dtype, length] :
       {std::pair(kF16, 33), {kI64, 2049}, {kF32, 5000}, {kF64, 70001}}) {
    const Array values = RandomIntegers(dtype, {2, length}, length, -300, 300);
    std::vector<Scalar> order, best;
    for (int row = 0; row < 2; ++row) {
      std::vector<int> places(length);
      std::iota(places.begin(), places.end(), 0);
      std::ranges::stable_sort(places, std::greater(),
                               [&](int i) { return values[row * length + i].ToDouble(); });
      order.insert(order.end(), places.begin(), places.end());
      best.insert(best.end(), places.begin(), places.begin() + 20);
    }
    const Tensor x = Input(values);
    Expect(Sort(x, {.descending = true}).indices, kI64, {2, length}, order);
    Expect(TopK(x, 20).indices, kI64, {2, 20}, best);
  }
}

TEST_P(SelectionTest, ScattersInRowMajorOrder) {
  using enum ScatterMode;
  const Tensor x = In(kF32, {1, 2, 3});
  const Tensor at = In(kI64, {2, 0, -1});
  const Tensor updates = In(kF32, {10, 20, 0.5});
  Expect(ScatterElements(x, at, updates, 0), kF32, {20, 2, 0.5});
  Expect(ScatterElements(x, at, updates, 0, {.mode = kAdd}), kF32, {21, 2, 13.5});
  Expect(ScatterElements(x, at, updates, 0, {.mode = kMul}), kF32, {20, 2, 15});
  Expect(ScatterElements(x, at, updates, 0, {.mode = kMin}), kF32, {1, 2, 0.5});
  Expect(ScatterElements(x, at, updates, 0, {.mode = kMax}), kF32, {20, 2, 10});
  Expect(ScatterElements(x, In(kI32, {3, 1, -4}), updates, 0, {.drop = true}), kF32, {1, 20, 3});
  Expect(ScatterND(In(kI8, {2, 2}, {1, 2, 3, 4}), In(kI64, {1, 1}, {1}), In(kI8, {1, 2}, {7, 8})),
         kI8, {2, 2}, {1, 2, 7, 8});
}

// These sums round differently in any other order.
TEST_P(SelectionTest, SumsSegmentsInOrder) {
  const Array values = RandomReals(kF32, {3000, 5}, 1);
  const Array segments = RandomIntegers(kI32, {3000}, 2, 0, 6);
  std::vector<float> sums(40);
  for (int i = 0; i < 15000; ++i)
    sums[segments[i / 5].ToInt64() * 5 + i % 5] += static_cast<float>(values[i].ToDouble());
  Expect(SegmentSum(Input(values), Input(segments), 8), kF32, {8, 5}, {sums.begin(), sums.end()});
}

TEST_P(SelectionTest, Compacts) {
  const Tensor x = In(kF32, {2, 3}, {0, 5, -0.0, kNan, 0, 7});
  Expect(NonZero(x), kI64, {2, 3}, {0, 1, 1, 1, 0, 2});
  Expect(NonZero(In(kBool, {false, false})), HasShape(kI64, {1, 0}));
  Expect(Compress(x, In(kBool, {false, true}), 1), kF32, {2, 1}, {5, 0});
  const Tensor ids = In(kI32, {4, 1, 4, -2, 1, 4});
  const UniqueResult sorted = Unique(ids);
  Expect(sorted.values, kI32, {-2, 1, 4});
  Expect(sorted.indices, kI64, {3, 1, 0});
  Expect(sorted.inverse, kI64, {2, 1, 2, 0, 1, 2});
  Expect(sorted.counts, kI64, {1, 2, 3});
  Expect(Unique(ids, {.sorted = false}).values, kI32, {4, 1, -2});
  Expect(Unique(Reshape(In(kI32, {1, 2, 0, 9, 1, 2}), {3, 2}), {.axis = 0}).values, kI32, {2, 2},
         {0, 9, 1, 2});
}

TEST_P(SelectionTest, WhatLiesPastTheTrueSizeCountsForNothing) {
  const Tensor x = In(kF32, {-1, -8, 3, -2, 9});
  const Tensor negative = Compress(x, Less(x, 0));
  Expect(Max(negative, {0}), kF32, {}, {-1});
  Expect(Sum(negative + 100, {0}), kF32, {}, {289});
  Expect(Sort(negative).values, kF32, {-8, -2, -1});
  Expect(Flip(negative, {0}), kF32, {-2, -8, -1});
  Expect(Concat({negative, Compress(x, Greater(x, 5))}, 0), kF32, {-1, -8, -2, 9});
  Expect(Matmul(Unsqueeze(negative + 1, {0}), Unsqueeze(negative + 1, {1})), kF32, {1, 1}, {50});
}

TEST_P(SelectionTest, OneHotAndRanges) {
  Expect(OneHot(In(kI64, {1, -1, 3}), 3, {.dtype = kU8}), kU8, {3, 3}, {0, 1, 0, 0, 0, 1, 0, 0, 0});
  Expect(Range(builder().Full(kI32, {}, 7), 0, -3), kI32, {7, 4, 1});
}

TEST_P(SelectionTest, SuppressesOverlappingBoxes) {
  // The second overlaps the first and the third, but is gone before it can suppress the third.
  const Tensor boxes = In(kF32, {1, 4, 4}, {0, 0, 1, 10, 0, 3, 1, 13, 0, 6, 1, 16, 50, 50, 40, 40});
  const Tensor scores = In(kF32, {1, 2, 4}, {0.9, 0.8, 0.7, 0.1, 0.2, 0.9, 0.3, 0.4});
  Expect(NonMaxSuppression(boxes, scores), kI64, {5, 3},
         {0, 0, 0, 0, 0, 2, 0, 0, 3, 0, 1, 1, 0, 1, 3});
  Expect(NonMaxSuppression(boxes, scores, {.score_threshold = 0.35, .max_per_class = 1}), kI64,
         {2, 3}, {0, 0, 0, 0, 1, 1});
}

// In a chain in which each box overlaps only its neighbours, every other one is kept.
TEST_P(SelectionTest, SuppressesAmongManyBoxes) {
  constexpr int kCount = 3001;
  const Tensor boxes = Input(Tabulate(kF32, {1, kCount, 4}, [](int64_t i) {
    return i % 2 == 0 ? i % 4 : i / 4 * 3 + i % 4 / 2 * 10;
  }));
  const Tensor scores = Input(Tabulate(kF32, {1, 1, kCount}, [](int64_t i) { return i; }));
  Expect(NonMaxSuppression(boxes, scores),
         ArrayIs(Tabulate(kI64, {kCount / 2 + 1, 3},
                          [](int64_t i) { return i % 3 == 2 ? kCount - 1 - i / 3 * 2 : 0; })));
}

}  // namespace
}  // namespace fusegraph::test

#include <cstdint>
#include <limits>

#include "tests/ops/op_test.h"

namespace fusegraph::test {
namespace {

using NumbersTest = OpTest;
FG_TEST_ON_EVERY_DEVICE(NumbersTest);

TEST_P(NumbersTest, Bits) {
  const Tensor x = In(kI8, {-128, 5, -1});
  Expect(BitwiseXor(x, 1), kI8, {-127, 4, -2});
  Expect(BitwiseNot(x), kI8, {127, -6, 0});
  Expect(ShiftRight(x, In(kI8, {7, 8, -1})), kI8, {-1, 0, -1});
  Expect(ShiftLeft(In(kU16, {0x8001, 1}), In(kU16, {1, 16})), kU16, {2, 0});
  Expect(Bitcast(In(kF32, {1, -0.0}), kU32), kU32, {0x3f800000, int64_t{0x80000000}});
}

TEST_P(NumbersTest, UnsignedIntegersOf64Bits) {
  constexpr uint64_t kMost = std::numeric_limits<uint64_t>::max();
  const Tensor x = In(kU64, {kMost, 3, kMost / 2 + 1});
  Expect(Greater(x, 3), kBool, {true, false, true});
  Expect(x / 2, kU64, {kMost / 2, 1, kMost / 4 + 1});
  Expect(Mod(x, 10), kU64, {5, 3, 8});
  Expect(Max(x, {0}), kU64, {}, {kMost});
  Expect(ShiftRight(x, 63), kU64, {1, 0, 1});
  Expect(Cast(x, kF64), kF64, {0x1p64, 3, 0x1p63});
  Expect(Cast(In(kF32, {-1, 0x1.8p63, 1e30}), kU64), kU64, {0, uint64_t{3} << 62, kMost});
  Expect(Sort(x).indices, kI64, {1, 2, 0});
}

TEST_P(NumbersTest, Quantizes) {
  const Tensor scale = In(kF32, {}, {0.5});
  const Tensor zero = In(kI8, {}, {-1});
  const Tensor q = Quantize(In(kF32, {0.25, 0.75, -100, 100}), scale, {.zero_point = zero});
  Expect(q, kI8, {-1, 1, -128, 127});
  Expect(Dequantize(q, scale, {.zero_point = zero}), kF32, {0, 1, -63.5, 64});
  Expect(Dequantize(In(kU8, {1, 3}, {1, 2, 3}), In(kF32, {1, 2}, {2, 10}), {.block_size = 2}), kF32,
         {1, 3}, {2, 4, 30});
  Expect(QuantizeDynamically(In(kF32, {-51, 0, 204})).y, kU8, {0, 51, 255});
}

// The sum is odd, and far past what an f32 holds.
TEST_P(NumbersTest, MultipliesIntegersExactly) {
  constexpr int kDepth = 30001;
  Expect(IntegerMatmul(Input(Filled(kU8, {1, kDepth}, 255)), 0,
                       Input(Filled(kI8, {kDepth, 1}, -128)), 127),
         kI32, {1, 1}, {-255 * 255 * kDepth});
}

TEST_P(NumbersTest, Einsums) {
  const Tensor a = In(kF32, {2, 2}, {1, 2, 3, 4});
  const Tensor v = In(kF32, {1, 10});
  Expect(Einsum("ii", {a}), kF32, {}, {5});
  Expect(Einsum("ii->i", {a}), kF32, {1, 4});
  Expect(Einsum("ji", {a}), kF32, {2, 2}, {1, 3, 2, 4});
  Expect(Einsum("...j,j", {a, v}), kF32, {21, 43});
  Expect(Einsum("i, ij, jk -> k", {v, a, a}), kF32, {157, 230});
  Expect(Det(In(kF32, {3, 3}, {0, 2, 0, 4, 0, 0, 1, 1, 0.5})), kF32, {}, {-4});
}

// Each tolerance is five or more standard errors.
TEST_P(NumbersTest, DrawsFromTheRightDistributions) {
  AllowBetweenLevels({.absolute = 1e-4});
  const Tensor like = builder().Full(kF32, {100000}, 0);
  const Tensor uniform = RandomUniform(like);
  const Tensor normal = RandomNormal(like);
  Expect(Mean(uniform, {0}), ValuesNear({0.5}, {.absolute = 0.005}));
  Expect(Mean(uniform * RandomUniform(like), {0}), ValuesNear({0.25}, {.absolute = 0.005}));
  Expect(Any(GreaterEqual(RandomUniform(like, {.dtype = kBF16}), 1), {0}), kBool, {}, {false});
  Expect(Mean(normal, {0}), ValuesNear({0}, {.absolute = 0.016}));
  Expect(Mean(Square(normal), {0}), ValuesNear({1}, {.absolute = 0.025}));
  const Tensor draws = RandomCategorical(Log(In(kF32, {1, 0, 3})), 100000);
  Expect(Mean(OneHot(draws, 3), {0}), ValuesNear({0.25, 0, 0.75}, {.absolute = 0.007}));
}

}  // namespace
}  // namespace fusegraph::test

#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "tests/ops/op_test.h"

namespace fusegraph::test {
namespace {

using Block = std::array<uint32_t, 4>;

// Philox4x32-10, from Salmon et al., "Parallel Random Numbers: As Easy as 1, 2, 3".
Block Philox(Block counter, uint64_t key) {
  auto low_key = static_cast<uint32_t>(key);
  auto high_key = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xd2511f53} * counter[0];
    const uint64_t second = uint64_t{0xcd9e8d57} * counter[2];
    counter = {
        static_cast<uint32_t>(second >> 32) ^ counter[1] ^ low_key, static_cast<uint32_t>(second),
        static_cast<uint32_t>(first >> 32) ^ counter[3] ^ high_key, static_cast<uint32_t>(first)};
    low_key += 0x9e3779b9;
    high_key += 0xbb67ae85;
  }
  return counter;
}

TEST(PhiloxReferenceTest, GivesThePublishedVectors) {
  EXPECT_EQ(Philox({0, 0, 0, 0}, 0), (Block{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(Philox({~0U, ~0U, ~0U, ~0U}, ~uint64_t{0}),
            (Block{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(Philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0a4093822),
            (Block{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

// The contract of docs/numerics.md.
Array PhiloxMask(const Dims& dims, double ratio, RandomState state, uint32_t stream) {
  return Tabulate(kBool, dims, [&](int64_t i) {
    const Block block =
        Philox({static_cast<uint32_t>(i / 8), 4096 * stream, static_cast<uint32_t>(state.step),
                static_cast<uint32_t>(state.step >> 32)},
               state.seed);
    return (block[i % 8 / 2] >> (i % 2 * 16) & 0xffff) >= std::floor(ratio * 65536 + 0.5);
  });
}

Array MaskOf(std::string_view digits) {
  return Tabulate(kBool, {std::ssize(digits)}, [&](int64_t i) { return digits[i] == '1'; });
}

// `x` under a mask of its own dims.
Array Dropped(const Array& x, const Array& mask, double ratio) {
  const DType compute = x.dtype() == kF64 ? kF64 : kF32;
  const double scale = Scalar(1 / (1 - ratio)).As(compute).ToDouble();
  return Tabulate(x.dtype(), x.dims(), [&](int64_t i) {
    return mask[i].ToInt64() != 0 ? Scalar(x[i].ToDouble() * scale).As(compute) : Scalar(0);
  });
}

Array Packed(const Array& mask) {
  return Tabulate(kU8, {(mask.num_elements() + 31) / 32 * 4}, [&](int64_t byte) {
    int64_t bits = 0;
    for (int64_t i = 8 * byte; i < 8 * byte + 8 && i < mask.num_elements(); ++i)
      bits |= mask[i].ToInt64() << (i % 8);
    return bits;
  });
}

class DropoutTest : public OpTest {
 protected:
  Tensor Ones(const Dims& dims) { return Input(Filled(kF32, dims, 1)); }
  Tensor State(RandomState state) { return In(kI64, {state.seed, state.step}); }
};
FG_TEST_ON_EVERY_DEVICE(DropoutTest);

TEST_P(DropoutTest, GivesTheDocumentedMasks) {
  Expect(DropoutForward(Ones({32}), {.state = State({42, 0})}).mask,
         ArrayIs(MaskOf("11000010010001000101011101010100")));
  const Tensor state = State({0x123456789abcdef0, (uint64_t{1} << 32) + 5});
  Expect(DropoutForward(Ones({32}), {.ratio = 0.1, .stream = 3, .state = state}).mask,
         ArrayIs(MaskOf("11011100110100111101111011010111")));
}

// An element is kept at a threshold of exactly its bits, and dropped one above.
TEST_P(DropoutTest, DrawsEveryBitOfThePublishedVector) {
  const Tensor x = Ones({8});
  int64_t i = 0;
  for (const int bits : {0xe8d5, 0x6627, 0xc58d, 0xe169, 0xac4c, 0xbc57, 0xdbd8, 0x9b00}) {
    for (const int above : {0, 1}) {
      const Tensor mask = DropoutForward(x, {.ratio = (bits + above) / 65536.0, .stream = 0}).mask;
      Expect(Gather(mask, i), ValuesAre({above == 0}));
    }
    ++i;
  }
}

TEST_P(DropoutTest, ScalesEveryFloatUnderAnyLayout) {
  const RandomState random{~uint64_t{0}, ~uint64_t{0}};
  const int stream = (1 << 20) - 1;
  const Array mask = PhiloxMask({37, 29}, 0.3, random, stream);
  const DropoutOptions options{.ratio = 0.3, .stream = stream, .state = State(random)};
  for (const DType dtype : {kF16, kBF16, kF32, kF64}) {
    const Array x = RandomReals(dtype, {37, 29}, 1);
    Expect(Dropout(Input(x), options), ArrayIs(Dropped(x, mask, 0.3)));
    Expect(DropoutBackward(Input(x, {.strides = {1, 40}}), options),
           ArrayIs(Dropped(x, mask, 0.3)));
  }
}

TEST_P(DropoutTest, Edges) {
  const Tensor x = In(kF32, {-0.0, -1, kInf, kNan});
  const Tensor none = In(kBool, {0, 0, 0, 0});
  Expect(Dropout(x, {.ratio = 0}), kF32, {-0.0, -1, kInf, kNan});
  Expect(Dropout(x, {.ratio = 1}), kF32, {0, 0, 0, 0});
  Expect(Dropout(x, {.mask = none}), kF32, {0, 0, 0, 0});
  Expect(Dropout(x, {.ratio = 1, .mask = LogicalNot(none)}), kF32, {0, 0, 0, 0});
  Expect(DropoutForward(x, {.ratio = 0, .mask_format = MaskFormat::kBits}).mask, kU8,
         {15, 0, 0, 0});
  Expect(DropoutForward(x, {.ratio = 1}).mask, kBool, {0, 0, 0, 0});
  Expect(DropoutForward(Ones({0}), {.mask_format = MaskFormat::kBits}).mask, HasShape(kU8, {0}));
  Expect(DropoutForward(Ones({}), {.stream = 5}).mask, ArrayIs(PhiloxMask({}, 0.5, {}, 5)));
}

TEST_P(DropoutTest, ANoiseShapeBroadcasts) {
  const Array mask = PhiloxMask({3, 5, 1}, 0.5, {}, 0);
  const DropoutResult result = DropoutForward(Ones({3, 5, 7}), {.noise_shape = {3, 5, 1}});
  Expect(result.mask, ArrayIs(mask));
  Expect(result.y,
         ArrayIs(Tabulate(kF32, {3, 5, 7}, [&](int64_t i) { return 2 * mask[i / 7].ToInt64(); })));
}

TEST_P(DropoutTest, MasksGoOutAndComeBackInBothFormats) {
  for (const Dims& dims : {Dims{3, 15}, Dims{2, 32}}) {
    const Array x = RandomReals(kF16, dims, 1);
    const Array mask = PhiloxMask(dims, 0.25, {}, 0);
    const auto dropped = ArrayIs(Dropped(x, mask, 0.25));
    const Tensor input = Input(x);
    DropoutOptions options{.ratio = 0.25, .stream = 0, .mask_format = MaskFormat::kBits};
    Expect(DropoutForward(input, options).mask, ArrayIs(Packed(mask)));
    options.stream = 1;
    options.mask = Pad(Input(Packed(mask)), {{0, 3}}, {.value = 255});
    Expect(DropoutBackward(input, options), dropped);

    Expect(Dropout(input, {.ratio = 0.25, .mask = Input(mask)}), dropped);
    const auto reserve = [&](int64_t i) {
      return i < mask.num_elements() ? 6 * mask[i].ToInt64() : 1;
    };
    Expect(Dropout(input, {.ratio = 0.25, .mask = Input(Tabulate(kU8, {70}, reserve))}), dropped);
  }
}

TEST_P(DropoutTest, PhiloxStatesEvolveUnlessToldNotTo) {
  const Tensor x = Ones({100});
  const Tensor state = Input("state", MakeVector(kI64, {9, 20}));
  Output("evolving", DropoutForward(x).mask);
  Output("frozen", DropoutForward(x, {.evolve_state = false}).mask);
  const DropoutResult own = DropoutForward(x, {.state = state});
  Output("own", own.mask);
  builder().Assign(state, own.next_state);
  Output("unmoved", DropoutForward(x, {.state = state, .evolve_state = false}).next_state);

  FG_ASSERT_OK_AND_ASSIGN(runner, NewRunner({.random = {7, 3}}));
  for (uint64_t launch = 0; launch < 3; ++launch) {
    FG_ASSERT_OK_AND_ASSIGN(out, runner.Launch());
    EXPECT_THAT(out["evolving"], ArrayIs(PhiloxMask({100}, 0.5, {7, 3 + launch}, 0)));
    EXPECT_THAT(out["frozen"], ArrayIs(PhiloxMask({100}, 0.5, {7, 0}, 1)));
    EXPECT_THAT(out["own"], ArrayIs(PhiloxMask({100}, 0.5, {9, 20 + launch}, 2)));
    EXPECT_THAT(out["unmoved"], ValuesAre({9, 20 + launch}));
  }
}

Array ToArray(const std::vector<XorwowState>& states) {
  std::vector<std::byte> bytes(states.size() * sizeof(XorwowState));
  std::memcpy(bytes.data(), states.data(), bytes.size());
  return Array::FromBytes(kI32, {std::ssize(states), 6}, std::move(bytes)).value();
}

TEST_P(DropoutTest, XorwowStatesTakeTurnsAndAdvance) {
  constexpr int kCount = 13;
  const Array x = RandomReals(kF32, {4, 25}, 1);
  std::vector<XorwowState> states(kCount);
  for (uint64_t j = 0; j < kCount; ++j) states[j] = SeedXorwow(XorwowVariant::kCurand, 5, {j});
  const Tensor state = Input("state", ToArray(states));
  const DropoutOptions options{.ratio = 0.3, .xorwow = XorwowVariant::kCurand, .state = state};
  const DropoutResult result = DropoutForward(Input(x), options);
  Output("y", result.y);
  Output("dx", DropoutBackward(Input(x), options));
  builder().Assign(state, result.next_state);

  FG_ASSERT_OK_AND_ASSIGN(runner, NewRunner());
  for (int launch = 0; launch < 2; ++launch) {
    const Array mask = Tabulate(kBool, x.dims(), [&](int64_t i) {
      return static_cast<float>(states[i % kCount].Next()) * 0x1p-32F + 0x1p-33F > 0.3F;
    });
    FG_ASSERT_OK_AND_ASSIGN(out, runner.Launch());
    EXPECT_THAT(out["y"], ArrayIs(Dropped(x, mask, 0.3)));
    EXPECT_THAT(out["dx"], ArrayIs(out["y"]));
    EXPECT_THAT(out["state"], ArrayIs(ToArray(states)));
  }
}

// Recorded from cuDNN 9.19: seed 1234, ratio 0.3. Each element has a state to itself.
TEST_P(DropoutTest, XorwowGivesCudnnsReserveSpace) {
  FG_ASSERT_OK_AND_ASSIGN(states, SeedXorwowStates(XorwowVariant::kCurand, 1234, 128));
  const DropoutOptions options{.ratio = 0.3,
                               .xorwow = XorwowVariant::kCurand,
                               .state = Input(states),
                               .mask_format = MaskFormat::kBits};
  Expect(DropoutForward(Ones({100}), options).mask, kU8,
         {0xf6, 0x54, 0x17, 0xef, 0xf8, 0xd3, 0x7f, 0xff, 0xf9, 0x74, 0xff, 0x9f, 0x0c, 0, 0, 0});
}

TEST_P(DropoutTest, XorwowComparesInF32AndDropsTies) {
  // With words of zero, a state draws its next counter.
  std::vector<XorwowState> states;
  for (const uint32_t draw : {0U, 1U, 0x80000080U, 0x80000100U, 0xffffffffU}) {
    states.push_back({.counter = draw - 362437});
  }
  const Tensor state = Input(ToArray(states));
  const auto mask = [&](XorwowVariant variant, double ratio) {
    return DropoutForward(Ones({5}), {.ratio = ratio, .xorwow = variant, .state = state}).mask;
  };
  using enum XorwowVariant;
  Expect(mask(kCurand, 0), ArrayIs(MaskOf("11111")));
  Expect(mask(kCurand, 0x1p-33), ArrayIs(MaskOf("01111")));
  Expect(mask(kRocrand, 0x1p-33), ArrayIs(MaskOf("11111")));
  Expect(mask(kRocrand, 0x1p-32), ArrayIs(MaskOf("01111")));
  Expect(mask(kCurand, 0.5), ArrayIs(MaskOf("00011")));
  Expect(mask(kCurand, 1), ArrayIs(MaskOf("00000")));
}

}  // namespace
}  // namespace fusegraph::test

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <optional>
#include <vector>

#include "fusegraph/ops/ops.h"
#include "fusegraph/tests/ops/layer_test.h"
#include "fusegraph/tests/support/naive_layers.h"

namespace fusegraph::test {
namespace {

class Float8Test : public LayerTest {
 protected:
  // By the OCP's specification.
  static double ValueOf(DType dtype, int64_t bits) {
    const int fraction_bits = dtype == kF8E4M3 ? 3 : 2;
    const int bias = dtype == kF8E4M3 ? 7 : 15;
    const auto exponent = static_cast<int>((bits & 0x7f) >> fraction_bits);
    const double fraction = std::ldexp(bits & ((1 << fraction_bits) - 1), -fraction_bits);
    if (dtype == kF8E4M3 ? (bits & 0x7f) == 0x7f : exponent == 31 && fraction > 0) return kNan;
    const double size = exponent == 31  ? kInf
                        : exponent == 0 ? std::ldexp(fraction, 1 - bias)
                                        : std::ldexp(1 + fraction, exponent - bias);
    return bits >= 128 ? -size : size;
  }

  static Array EveryCode(DType dtype) {
    std::vector<std::byte> bytes(256);
    for (int bits = 0; bits < 256; ++bits) bytes[bits] = static_cast<std::byte>(bits);
    return *Array::FromBytes(dtype, {256}, bytes);
  }
};
FG_TEST_ON_EVERY_DEVICE(Float8Test);

TEST_P(Float8Test, EveryCodeHasItsValue) {
  for (const DType dtype : {kF8E4M3, kF8E5M2}) {
    const Array values = Tabulate(kF64, {256}, [&](int64_t i) { return ValueOf(dtype, i); });
    EXPECT_THAT(naive::Cast(EveryCode(dtype), kF64), ArrayIs(values));
    const Tensor codes = Input(EveryCode(dtype));
    Expect(Cast(codes, kF32), kF32, values);
    Expect(Flip(Flip(codes)), dtype, values);
    Expect(Cast(Bitcast(Input(EveryCode(kU8)), dtype), kF16), kF16, values);
    Expect(Where(IsNan(codes), 0, Bitcast(codes, kU8)), kU8,
           Tabulate(kU8, {256}, [&](int64_t i) { return std::isnan(ValueOf(dtype, i)) ? 0 : i; }));
  }
}

TEST_P(Float8Test, CastsRoundToNearestEven) {
  for (const DType dtype : {kF8E4M3, kF8E5M2}) {
    std::vector<Scalar> given;
    std::vector<Scalar> nearest;
    for (int bits = 0; std::isfinite(ValueOf(dtype, bits + 1)); ++bits) {
      const double low = ValueOf(dtype, bits);
      const double high = ValueOf(dtype, bits + 1);
      const auto middle = static_cast<float>((low + high) / 2);
      given.insert(given.end(),
                   {std::nextafter(middle, 0.0f), -middle, std::nextafter(middle, 1e9f)});
      nearest.insert(nearest.end(), {low, bits % 2 == 0 ? -low : -high, high});
    }
    given.insert(given.end(), {61439, 61440, -kInf, kNan});
    if (dtype == kF8E4M3) nearest.insert(nearest.end(), {448, 448, -448, kNan});
    if (dtype == kF8E5M2) nearest.insert(nearest.end(), {57344, kInf, -kInf, kNan});
    const Array expected = MakeVector(kF64, nearest);
    EXPECT_THAT(naive::Cast(MakeVector(dtype, given), kF64), ArrayIs(expected));
    for (const DType from : {kF32, kF64}) {
      const Tensor rounded = Cast(Input(MakeVector(from, given)), dtype);
      Expect(rounded, dtype, expected);
      Expect(Cast(rounded, kF32), kF32, expected);
    }
  }
}

TEST_P(Float8Test, QuantizeSaturates) {
  const Tensor x = Input(MakeVector(kF32, {-kInf, 1e9, 3.1, kNan}));
  const Tensor half = Input(MakeArray(kF32, {}, {0.5}));
  Expect(Quantize(x, half, {.output_dtype = kF8E4M3}), kF8E4M3,
         MakeVector(kF64, {-448, 448, 6, kNan}));
  const Tensor codes = Quantize(x, half, {.output_dtype = kF8E5M2});
  Expect(Dequantize(codes, half), kF32, MakeVector(kF64, {-28672, 28672, 3, kNan}));
}

TEST_P(Float8Test, ContractionsSumInF32) {
  for (const DType dtype : {kF8E4M3, kF8E5M2}) {
    for (const int64_t rows : {3, 150}) {
      const Known x = Whole(dtype, {rows, 272});
      const Known w = Whole(dtype, {272, 40}, Storage::kConstant);
      Expect(Matmul(x.tensor, w.tensor, {.output_dtype = kF32}), kF32,
             naive::Matmul(x.values, w.values));
    }
    const Known a = Whole(dtype, {2, 5, 9});
    const Known b = Whole(dtype, {2, 9, 4});
    Expect(Matmul(a.tensor, b.tensor), dtype, naive::Matmul(a.values, b.values));
  }
  const Known image = Whole(kF8E4M3, {1, 3, 5, 5});
  const Known filters = Whole(kF8E4M3, {4, 3, 2, 2});
  Expect(Conv(image.tensor, filters.tensor, {.output_dtype = kF32}), kF32,
         naive::Conv(image.values, filters.values, {{1, 1}, {1, 1}, {0, 0}, {0, 0}}));
}

TEST_P(Float8Test, LiteralsThatWouldSaturateAreRefused) {
  Output("y", builder().Full(kF8E4M3, {1}, 500));
  EXPECT_THAT(builder().Build(), IsRefusal("f8e4m3 cannot hold the literal 500"));
}

}  // namespace
}  // namespace fusegraph::test

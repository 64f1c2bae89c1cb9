#include <vector>

#include "fusegraph/ops/ops.h"
#include "tests/cuda/tiles_test.h"

namespace fusegraph::test {
namespace {

using enum DType;
using planner::GemmTiles;

class PersistentGemmTest : public TilesTest {
 protected:
  static GemmTiles Tiles(GemmTiles::Pipeline pipeline, int rows, int columns, int multicast = 1) {
    return {.rows = rows,
            .columns = columns,
            .threads = 384,
            .wgmma = true,
            .pipeline = pipeline,
            .multicast = multicast};
  }
  static GemmTiles PingPong(int rows, int columns, int multicast = 1) {
    return Tiles(GemmTiles::Pipeline::kPingPong, rows, columns, multicast);
  }
  static GemmTiles Cooperative(int rows, int columns, int multicast = 1) {
    return Tiles(GemmTiles::Pipeline::kCooperative, rows, columns, multicast);
  }

  static GemmTiles Permuted(GemmTiles tiles) {
    tiles.permutes_columns = true;
    return tiles;
  }

  void ExpectRightWithBothPipelines() {
    ExpectRightWith(std::vector{PingPong(64, 32, 2), Cooperative(256, 64)});
  }

  void ExpectRightConvolution(const Dims& input, const Dims& filters, const ConvOptions& options) {
    const Tensor y = Relu(Conv(Image(kBF16, input), Weights(kBF16, filters), options));
    Output("y", y, ChannelsLast(y.dims()));
    ExpectRightWithBothPipelines();
  }
};
FG_TEST_ON_EVERY_DEVICE(PersistentGemmTest);

TEST_P(PersistentGemmTest, RaggedEdgesAndTwoResults) {
  const Tensor sums =
      Linear(Reals(kF16, {301, 328}), Reals(kF16, {200, 328}), {.bias = Reals(kF16, {200})});
  Output("sums", sums);
  Output("y", Relu(sums) * Reals(kF16, {301, 1}) + Reals(kF16, {301, 200}));
  ExpectRightWith(std::vector{PingPong(64, 256), PingPong(128, 96, 2), Cooperative(128, 160, 2),
                              Cooperative(256, 128)});
}

TEST_P(PersistentGemmTest, PermutedColumns) {
  const Tensor sums =
      Linear(Reals(kF16, {301, 136}), Reals(kF16, {352, 136}), {.bias = Reals(kF16, {352})});
  Output("y", Relu(sums) * Reals(kF16, {301, 1}) + Reals(kF16, {301, 352}));
  ExpectRightWith(std::vector{Permuted(PingPong(64, 256, 2)), Permuted(PingPong(128, 96)),
                              Permuted(Cooperative(256, 64, 2))});
}

// Over several bands of rows, and an odd count of tiles down.
TEST_P(PersistentGemmTest, BlocksTakeManyTiles) {
  Output("y", Linear(Reals(kF16, {4400, 8}), Weights(kF16, {200, 8})));
  ExpectRightWith(std::vector{PingPong(64, 32), PingPong(64, 32, 2), Cooperative(128, 32, 2)});
}

TEST_P(PersistentGemmTest, AnOddWidth) {
  Output("y", Linear(Reals(kBF16, {70, 72}), Weights(kBF16, {101, 72})) + Weights(kBF16, {101}) +
                  Reals(kBF16, {70, 101}));
  ExpectRightWithBothPipelines();
}

TEST_P(PersistentGemmTest, AnOddDepth) {
  Output("y", Matmul(Reals(kF16, {70, 77}), Reals(kF16, {77, 66})));
  ExpectRightWith(std::vector{PingPong(64, 64)});
}

TEST_P(PersistentGemmTest, AnOddDepthThatIsPaddedToWholeSlices) {
  Output("y", Matmul(Reals(kF16, {70, 117}), Reals(kF16, {117, 66})));
  ExpectRightWith(std::vector{PingPong(64, 64)});
}

TEST_P(PersistentGemmTest, FewRowsAndAGate) {
  const Tensor x = Reals(kF16, {5, 136});
  Output("y", Swish(Linear(x, Weights(kF16, {72, 136}))) * Linear(x, Weights(kF16, {72, 136})));
  ExpectRightWith(std::vector{PingPong(64, 64), Cooperative(128, 32)});
}

TEST_P(PersistentGemmTest, AGateInPermutedColumns) {
  const Tensor sums =
      Linear(Reals(kBF16, {301, 136}), Weights(kBF16, {352, 136}), {.bias = Weights(kBF16, {352})});
  const auto half = [&](int i) { return Slice(sums, 1, {.start = i, .step = 2}); };
  Output("y", Swish(half(0)) * half(1) + Reals(kBF16, {301, 176}));
  ExpectRightWith(std::vector{Permuted(PingPong(128, 96)), Permuted(Cooperative(128, 256, 2))});
}

TEST_P(PersistentGemmTest, GatesOfFour) {
  for (const Dims& strides : {Dims{26, 1}, Dims{1, 70}}) {
    Reset();
    const Tensor sums = Linear(Reals(kF16, {70, 136}), Weights(kF16, {104, 136}));
    const auto gate = [&](int i) { return Slice(sums, 1, {.start = i, .step = 4}); };
    Output("y", gate(0) * Sigmoid(gate(1)) + gate(2) * Sigmoid(gate(3)), {strides});
    ExpectRightWith(std::vector{PingPong(64, 64), Cooperative(128, 32)});
  }
}

TEST_P(PersistentGemmTest, BroadcastRows) {
  Output("y", Linear(BroadcastTo(Reals(kF16, {1, 72}), {90, 72}), Weights(kF16, {40, 72})));
  ExpectRightWithBothPipelines();
}

TEST_P(PersistentGemmTest, AResultWithItsChannelsFirst) {
  Output("y", Conv(Image(kF16, {3, 24, 7, 9}), Weights(kF16, {40, 24, 1, 1})));
  ExpectRightWithBothPipelines();
}

TEST_P(PersistentGemmTest, WindowsOfOneAxis) {
  ExpectRightConvolution({3, 64, 101}, {24, 64, 3}, {.strides = {2}, .padding = {{4, 1}}});
}

TEST_P(PersistentGemmTest, WindowsOfTwoAxes) {
  ExpectRightConvolution({3, 128, 11, 14}, {16, 128, 2, 3},
                         {.strides = {1, 3}, .dilations = {2, 1}, .padding = {{0, 3}, {2, 1}}});
}

TEST_P(PersistentGemmTest, WindowsOfThreeAxes) {
  ExpectRightConvolution(
      {2, 64, 5, 6, 7}, {8, 64, 3, 1, 2},
      {.strides = {1, 2, 1}, .dilations = {1, 1, 3}, .padding = {{1, 1}, {0, 0}, {0, 1}}});
}

TEST_P(PersistentGemmTest, WindowsThatAreOverlappingRows) {
  ExpectRightConvolution({1, 80, 300}, {24, 80, 3}, {});
}

TEST_P(PersistentGemmTest, OneTapWithAStride) {
  ExpectRightConvolution({3, 72, 12, 15}, {16, 72, 1, 1}, {.strides = {2}});
}

}  // namespace
}  // namespace fusegraph::test

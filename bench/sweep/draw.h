#ifndef FUSEGRAPH_BENCH_SWEEP_DRAW_H_
#define FUSEGRAPH_BENCH_SWEEP_DRAW_H_

#include <cstdint>
#include <initializer_list>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/builder.h"

namespace fusegraph::bench {

// A case in the making: seeded choices, and the graph and description that they lead to. C++ leaves
// the order of a call's arguments open, so each choice needs a statement or a braced list.
class Draw {
 public:
  // The case is to read and write about `bytes`.
  Draw(uint64_t seed, int64_t bytes);

  // The same with every standard library.
  int Below(int64_t count) { return static_cast<int>(random_() % count); }
  bool OneIn(int count) { return Below(count) == 0; }
  template <typename T>
  T Of(std::initializer_list<T> choices) {
    return choices.begin()[Below(std::ssize(choices))];
  }

  DType FloatType() { return Of({DType::kF16, DType::kBF16, DType::kF32}); }
  DType AnyType() { return OneIn(6) ? DType::kU8 : FloatType(); }

  // Dims with axis 0 grown, or the others shrunk, so that `copies` such tensors fill the bytes.
  Dims Fit(Dims dims, DType dtype, double copies) const;

  // Axis 0 is 1, for `Fit` to grow. The others are short, odd or round.
  Dims AnyDims();
  Dims ImageDims(int64_t channels, int spatial_axes);
  int64_t Channels() { return Of({3, 16, 21, 24, 32, 64, 96, 144, 255, 256, 512, 960}); }
  int SpatialAxes() { return Of({1, 2, 2, 2, 2, 3}); }

  // An input whose elements are left to the caller.
  Tensor Input(DType dtype, const Dims& dims, bool channels_last = false);

  // An input that is channels-last half of the time. The output will then be so too.
  Tensor Image(DType dtype, const Dims& dims);

  // An input of integers below `limit`.
  Tensor Indices(const Dims& dims, int64_t limit);

  Tensor Weights(DType dtype, const Dims& dims);

  void Output(const Tensor& value);

  // Adds to the description.
  void Say(const auto&... words) { absl::StrAppend(&text, text.empty() ? "" : " ", words...); }

  GraphBuilder builder;
  std::string text;
  std::map<std::string, Array> arrays;

 private:
  std::string NextName() { return absl::StrCat("x", inputs_++); }

  std::mt19937_64 random_;
  double bytes_;
  int inputs_ = 0;
  bool channels_last_ = false;
};

}  // namespace fusegraph::bench

#endif  // FUSEGRAPH_BENCH_SWEEP_DRAW_H_

#ifndef FUSEGRAPH_TESTS_SUPPORT_NAIVE_LAYERS_H_
#define FUSEGRAPH_TESTS_SUPPORT_NAIVE_LAYERS_H_

// The layers of networks as plain loops in doubles. They see no graph, so unlike the oracle they
// also judge how an op is composed. Arguments must be valid, and results are f64.

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "fusegraph/graph/array.h"

namespace fusegraph::test::naive {

Array Cast(const Array& x, DType dtype);
Array Reshape(const Array& x, const Dims& dims);
Array Transpose(const Array& x, const std::vector<int>& permutation);

// Element by element; `b` broadcasts to `a`.
Array Map(const Array& x, const std::function<double(double)>& function);
Array Map(const Array& a, const Array& b, const std::function<double(double, double)>& function);
Array Add(const Array& a, const Array& b);
Array Mul(const Array& a, const Array& b);

// [C] as [C, 1...], to broadcast along axis 1 of a tensor of `rank`.
Array AlongChannels(const Array& x, size_t rank);

// Of rank 2 or more.
Array Matmul(const Array& a, const Array& b);

// Each list has an entry for every spatial axis.
struct Window {
  Dims strides;
  Dims dilations;
  Dims before;
  Dims after;
  bool ceil_mode = false;
};

Array Conv(const Array& x, const Array& filters, const Window& window);

enum class Pooling : uint8_t { kMax, kIndices, kAverage, kAverageWithPadding };
Array Pool(Pooling pooling, const Array& x, const Dims& taps, const Window& window);

// Over each run of `count` elements.
Array Standardize(const Array& x, int64_t count, double epsilon);

struct Scoring {
  double scale;
  double softcap = 0;
  std::optional<Array> mask;
  Dims offsets;  // For each sequence; none unless causal.
  Dims lengths;  // For each sequence, or none.
};

Array Attention(const Array& q, const Array& k, const Array& v, const Scoring& scoring);

// `cos` and `sin` are [..., R].
Array Rotate(const Array& x, const Array& cos, const Array& sin, bool interleaved);

}  // namespace fusegraph::test::naive

#endif  // FUSEGRAPH_TESTS_SUPPORT_NAIVE_LAYERS_H_

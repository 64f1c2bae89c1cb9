#ifndef FUSEGRAPH_TESTS_SHAPES_RANDOM_PROGRAM_H_
#define FUSEGRAPH_TESTS_SHAPES_RANDOM_PROGRAM_H_

// Random programs over named dims, which can also be declared with plain integers.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/graph/builder.h"

namespace fusegraph::test {

class RandomProgram {
 public:
  // What a step declares with.
  struct Scope {
    // `dim` is in terms of the program's names.
    Dim operator()(const Dim& dim) const {
      return sizes ? Dim(dim.Evaluate(*sizes).value_or(0)) : dim;
    }
    Shape operator()(Shape shape) const;

    Tensor Input(DType dtype, const Shape& shape);

    // Small numbers, of known dims.
    Tensor Weights(DType dtype, const Dims& dims);

    GraphBuilder builder;
    std::optional<Sizes> sizes;
    std::vector<Tensor> tensors;
    int sources = 0;
  };

  struct Step {
    std::string text;
    std::function<Tensor(Scope&)> declare;
  };

  static constexpr const char* kNames[] = {"a", "b", "c"};
  static constexpr int64_t kGreatestSize = 12;

  explicit RandomProgram(uint64_t seed);

  // With `sizes`, no op ever sees a named dim.
  absl::StatusOr<Graph> Declare(const std::optional<Sizes>& sizes) const;

  std::string ToString() const;

 private:
  Scope Replay(const std::optional<Sizes>& sizes) const;

  int64_t least_size_;
  std::vector<Step> steps_;
};

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_SHAPES_RANDOM_PROGRAM_H_

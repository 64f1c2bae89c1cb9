#ifndef FUSEGRAPH_GRAPH_DIM_H_
#define FUSEGRAPH_GRAPH_DIM_H_

// Sizes that are known only at run time. See docs/shapes.md.

#include <concepts>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/graph/tensor_spec.h"

namespace fusegraph {
namespace ir {
class DimAlgebra;
struct Polynomial;
}  // namespace ir

// Both are included.
struct DimBounds {
  int64_t min = 1;
  int64_t max = int64_t{1} << 24;

  friend bool operator==(const DimBounds&, const DimBounds&) = default;
};

struct NamedDim {
  std::string name;
  DimBounds bounds;

  friend bool operator==(const NamedDim&, const NamedDim&) = default;
};

// A size for each named dim: {{"batch", 3}, {"length", 77}}.
using Sizes = std::map<std::string, int64_t, std::less<>>;

// The size of an axis: an integer, a name from `GraphBuilder::Dim`, or arithmetic on those.
// Immutable, cheap to copy and safe to share between threads.
class Dim {
 public:
  Dim() = default;
  Dim(std::integral auto size) : size_(static_cast<int64_t>(size)) {}

  // The integer, if it is one.
  std::optional<int64_t> known() const {
    return polynomial_ == nullptr ? std::optional(size_) : std::nullopt;
  }

  // It lies between these for all sizes within the named dims' bounds.
  int64_t min() const;
  int64_t max() const;

  // Fails if a name has no size, or on overflow or division by 0.
  absl::StatusOr<int64_t> Evaluate(const Sizes& sizes) const;

  // "768", or "batch * length + 1".
  std::string ToString() const;

  // Division and remainder are floored, as in Python.
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
  friend Dim operator-(const Dim& a) { return a * -1; }
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator/(const Dim& a, const Dim& b);
  friend Dim operator%(const Dim& a, const Dim& b);
  static Dim Min(const Dim& a, const Dim& b);
  static Dim Max(const Dim& a, const Dim& b);

  // Whether they simplify to one expression. Dims that do not may still be equal at run time.
  friend bool operator==(const Dim& a, const Dim& b);

  template <typename Sink>
  friend void AbslStringify(Sink& sink, const Dim& dim) {
    sink.Append(dim.ToString());
  }

 private:
  friend class ir::DimAlgebra;

  int64_t size_ = 0;
  std::shared_ptr<const ir::Polynomial> polynomial_;
};

// One dim for each axis, outermost first: {batch, length, 768}.
class Shape : public std::vector<Dim> {
 public:
  using std::vector<Dim>::vector;
  Shape(const Dims& dims) : std::vector<Dim>(dims.begin(), dims.end()) {}

  // The integers, if all are.
  std::optional<Dims> known() const;

  Dim num_elements() const;

  absl::StatusOr<Dims> Evaluate(const Sizes& sizes) const;

  // "[batch, length, 768]".
  std::string ToString() const;

  template <typename Sink>
  friend void AbslStringify(Sink& sink, const Shape& shape) {
    sink.Append(shape.ToString());
  }
};

std::ostream& operator<<(std::ostream& out, const Dim& dim);
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace fusegraph

#endif  // FUSEGRAPH_GRAPH_DIM_H_

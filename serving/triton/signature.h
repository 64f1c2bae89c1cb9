#ifndef FUSEGRAPH_SERVING_TRITON_SIGNATURE_H_
#define FUSEGRAPH_SERVING_TRITON_SIGNATURE_H_

// A graph's inputs, outputs and named dims, as the server and its clients see them.

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/serving/triton/status.h"

namespace fusegraph::triton {

using Dims = absl::InlinedVector<int64_t, 4>;

// A size for each named dim, in the graph's order.
using Sizes = absl::InlinedVector<int64_t, 4>;

inline constexpr int64_t kVariable = -1;
inline constexpr int kUnnamed = -1;

// The upper bound of a dim that was given none.
inline constexpr int64_t kUnbounded = int64_t{1} << 24;

int64_t NumElements(absl::Span<const int64_t> dims);

// "[2, 3]".
std::string Describe(absl::Span<const int64_t> dims);

struct Argument {
  const char* name;
  bool is_output;
  const char* type_name;  // "FP32".
  TritonDataType type;
  int64_t element_bytes;
  Dims dims;               // Triton has no scalars, so one is a [1].
  std::vector<int> named;  // For each axis, the index of the named dim that it is, or kUnnamed.
  bool may_depend_on_data = false;
};

class Signature {
 public:
  // Refuses what Triton cannot carry.
  static absl::StatusOr<Signature> Of(OwnedGraph graph);

  fgGraph_t graph() const { return graph_.get(); }
  absl::Span<const Argument> arguments() const { return arguments_; }  // By slot.
  absl::Span<const fgNamedDim_t> named_dims() const { return named_dims_; }

  absl::StatusOr<int> FindOutput(std::string_view name) const;
  absl::StatusOr<int> FindDim(std::string_view name) const;

  // Whether some input has that dim as its first.
  bool LeadsAnInput(int dim) const;

  // As the C API takes them.
  absl::InlinedVector<fgSize_t, 4> Named(const Sizes& sizes) const;

  // By slot. Refuses sizes that the graph cannot take.
  absl::StatusOr<std::vector<Dims>> DimsAt(const Sizes& sizes) const;

 private:
  explicit Signature(OwnedGraph graph) : graph_(std::move(graph)) {}

  absl::Status AddArgument(int32_t slot);

  OwnedGraph graph_;
  absl::Span<const fgNamedDim_t> named_dims_;
  std::vector<Argument> arguments_;
};

}  // namespace fusegraph::triton

#endif  // FUSEGRAPH_SERVING_TRITON_SIGNATURE_H_

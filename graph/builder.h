#ifndef FUSEGRAPH_GRAPH_BUILDER_H_
#define FUSEGRAPH_GRAPH_BUILDER_H_

#include <memory>
#include <optional>
#include <source_location>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "fusegraph/graph/array.h"
#include "fusegraph/graph/dim.h"
#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/graph.h"
#include "fusegraph/graph/scalar.h"
#include "fusegraph/graph/source_location.h"
#include "fusegraph/graph/tensor.h"
#include "fusegraph/graph/tensor_spec.h"

namespace fusegraph {
namespace ir {
struct BuilderInternals;
struct Draft;
}  // namespace ir

// How an input or output lies in the caller's memory.
struct LayoutOptions {
  // In elements, of any sign. Empty means dense and row-major.
  Dims strides;
};

// Declares a graph's inputs, constants and results; the functions in ops/ declare what lies
// between. The first error is kept for `Build` to report, so expressions need no checks. A
// builder and its tensors serve one thread at a time.
//
// Names are any bytes, not empty, and unique in a graph. A tensor may have rank 16 and 2^44
// elements, and a graph a million ops; anything beyond is an error.
class GraphBuilder {
 public:
  GraphBuilder();
  GraphBuilder(GraphBuilder&&) = default;
  GraphBuilder& operator=(GraphBuilder&&) = default;

  // Another handle on the builder that `tensor` came from, if any.
  static std::optional<GraphBuilder> Of(const Tensor& tensor);

  // A size that is known only at run time, for use in shapes. Asking again for a name, with the
  // same bounds, gives the same dim. See docs/shapes.md.
  fusegraph::Dim Dim(std::string_view name, const DimBounds& bounds = {},
                     SourceLocation where = std::source_location::current());

  // The size that `dim` has at run time, as a tensor of rank 0.
  Tensor ValueOf(const fusegraph::Dim& dim, DType dtype = DType::kI64,
                 SourceLocation where = std::source_location::current());

  // A tensor that the caller binds by name at each launch. Its elements may overlap.
  Tensor Input(std::string_view name, DType dtype, const Shape& shape,
               const LayoutOptions& layout = {},
               SourceLocation where = std::source_location::current());

  // Elements that are known now. The graph shares them with `array`.
  Tensor Constant(const Array& array, SourceLocation where = std::source_location::current());

  // A tensor with `value`, which `dtype` must be able to hold, in every element. It takes no
  // memory.
  Tensor Full(DType dtype, const Shape& shape, Scalar value,
              SourceLocation where = std::source_location::current());

  // The {seed, step} that the instance holds for this launch, as an i64[2].
  Tensor RandomState(SourceLocation where = std::source_location::current());

  // Has each launch write `value` to the memory bound to `name`, and nothing to gaps between its
  // elements. Returns `value` under that name and layout.
  Tensor Output(std::string_view name, const Operand& value, const LayoutOptions& layout = {});

  // Updates `input` in place. Every read in the graph sees the old value; `value`, of the same
  // dtype and broadcast to its dims, is there after the launch.
  void Assign(const Operand& input, const Operand& value);

  // Returns `value` under a name that plans and errors will use.
  Tensor Name(std::string_view name, const Operand& value);

  // The first error so far.
  absl::Status status() const;

  // The same, but it is forgotten: the graph goes on without that op and those after it.
  absl::Status TakeError();

  // The graph as declared so far; the builder can go on. It needs an `Output` or an `Assign`.
  absl::StatusOr<Graph> Build() const;

 private:
  friend struct ir::BuilderInternals;
  explicit GraphBuilder(std::shared_ptr<ir::Draft> draft) : draft_(std::move(draft)) {}

  std::shared_ptr<ir::Draft> draft_;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_GRAPH_BUILDER_H_

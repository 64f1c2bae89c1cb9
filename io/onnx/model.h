#ifndef FUSEGRAPH_IO_ONNX_MODEL_H_
#define FUSEGRAPH_IO_ONNX_MODEL_H_

// ONNX models: load one once, then import it for any dims. See docs/onnx.md.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/graph/array.h"
#include "fusegraph/graph/builder.h"
#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/graph.h"
#include "fusegraph/graph/tensor.h"
#include "fusegraph/graph/tensor_spec.h"

namespace fusegraph {
namespace onnx_import {
struct Model;
}

// One axis as a model declares it: a size, a symbol such as "batch", or neither.
struct OnnxDim {
  std::optional<int64_t> size;
  std::string symbol;
};

// An input or output as a model declares it.
struct OnnxArgument {
  std::string name;

  // Its name in the result of `ToGraph`, after any prefix. It is `name`, except for an output that
  // is also an input, since a graph's arguments need a name each.
  std::string graph_name;

  DType dtype = DType::kF32;

  // Empty if the model does not even give the rank.
  std::optional<std::vector<OnnxDim>> dims;

  // Whether an input's elements decide a shape or the like (a reshape's target, axes, pads), so
  // that `OnnxOptions::fixed_inputs` should hold them. If it does not, sizes are read back at each
  // launch, and axes and the like are refused.
  bool decides_shape = false;

  // Whether no output depends on an input. Such a one need not be given a shape, and is left out of
  // the graph if it has none.
  bool is_unused = false;

  // "input_ids: i64[batch, 128, ?]".
  std::string ToString() const;
};

// A name or symbol that the model lacks is refused, as is a shape that contradicts `dims`.
struct OnnxOptions {
  // Sizes of symbolic dims. Those left out are taken from the inputs that are given in any way, and
  // any that remain become named dims. One without a symbol is called "input[axis]".
  std::map<std::string, int64_t> dims;

  // Whole shapes of inputs. Naming an optional input here makes it an input of the graph.
  std::map<std::string, Dims> input_dims;

  // Inputs, optional ones included, that become constants and are not bound at launch.
  std::map<std::string, Array> fixed_inputs;

  // kF16 or kBF16 runs the model's f32 contractions and activations in that dtype. Norms, softmax
  // and arithmetic on positions stay in f32, and large constants stay finite.
  std::optional<DType> precision;

  // Gives the model's f32 inputs and outputs the dtype `precision` too. By default they stay f32.
  bool narrow_arguments = false;

  // Lets f32 matmuls, convolutions and attention use TF32 on a GPU.
  bool allow_tf32 = false;

  // Goes before each name that the import declares, to tell apart two imports into one builder.
  std::string prefix;

  // An index that is out of range picks the nearest element. By default it is an error, as ONNX
  // says.
  bool clamp_indices = false;

  // For dims that stay named. By default such a one may be from 0 to 2^24.
  std::map<std::string, DimBounds> dim_bounds;
  // If above 0, each input that the model only extends and gives back, as a decoder does its past
  // keys and values, becomes a cache with so many slots that is updated in place. The output is
  // then left out, and the dim of the past says how many slots are filled.
  int64_t cache_length = 0;
  // As `LoopOptions::max_iterations`.
  int64_t max_iterations = 4096;
};

// A node, as an operator of your own sees it.
struct OnnxNode {
  using Attribute = std::variant<std::monostate, int64_t, double, std::string, Dims,
                                 std::vector<double>, std::vector<std::string>>;

  GraphBuilder& builder;
  std::vector<std::optional<Tensor>> inputs;
  std::map<std::string, Attribute> attributes;  // Those of any other kind hold nothing.
  int num_outputs;
};

// Declares a node's outputs, with any ops. It may be called from several threads at once.
using OnnxOperator = std::function<absl::StatusOr<std::vector<Tensor>>(const OnnxNode& node)>;

// By "domain.Type", or by the type alone in ONNX's own domain. They come before the built-in ones.
using OnnxOperators = std::map<std::string, OnnxOperator, std::less<>>;

// A checked model with its weights in memory. Immutable, cheap to copy and safe to share between
// threads. All its imports share one copy of the weights, and may outlive it.
class OnnxModel {
 public:
  // Reads a model and its external data, which must lie in the model's folder. One error lists
  // every unsupported operator that an output depends on.
  static absl::StatusOr<OnnxModel> Load(const std::filesystem::path& path,
                                        const OnnxOperators& operators = {});

  // The same for the bytes of a model that has no external data.
  static absl::StatusOr<OnnxModel> Parse(std::string_view bytes,
                                         const OnnxOperators& operators = {});

  // The inputs that need a value, in the model's order. Unused ones of a type that fusegraph lacks
  // are left out.
  absl::Span<const OnnxArgument> inputs() const;

  // Initializers that are also listed as inputs. Each is a constant unless it is given.
  absl::Span<const OnnxArgument> optional_inputs() const;

  // In the model's order, each name once.
  absl::Span<const OnnxArgument> outputs() const;

  // The real paths of the files that hold its external data.
  absl::Span<const std::filesystem::path> data_files() const;

  // Declares the model's ops in `builder`, and returns its outputs by name for the caller to use or
  // pass to `GraphBuilder::Output`. `inputs` are tensors of that builder; any other input that
  // needs a value is declared as an input of the graph. An error is the builder's error too.
  absl::StatusOr<std::map<std::string, Tensor>> Import(
      GraphBuilder& builder, const std::map<std::string, Tensor>& inputs = {},
      const OnnxOptions& options = {}) const;

  // The model alone, with each input and output under its `graph_name`.
  absl::StatusOr<Graph> ToGraph(const OnnxOptions& options = {}) const;

 private:
  explicit OnnxModel(std::shared_ptr<const onnx_import::Model> model) : model_(std::move(model)) {}

  std::shared_ptr<const onnx_import::Model> model_;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_IO_ONNX_MODEL_H_

#ifndef FUSEGRAPH_PLANNER_PROGRAM_LIBRARY_CALL_H_
#define FUSEGRAPH_PLANNER_PROGRAM_LIBRARY_CALL_H_

// Contractions of floats on tensors that lie in memory, in the terms that libraries take. No
// operand is empty, no stride is negative, and nothing that is written overlaps what is read.

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "fusegraph/graph/ir/node.h"
#include "fusegraph/planner/program/loop_nest.h"
#include "fusegraph/planner/program/refusals.h"

namespace fusegraph::planner {

// A tensor within a buffer. The offset and strides are in elements; a stride of 0 broadcasts. An
// axis of size 1 has the stride that it would have in a dense tensor of the same axis order.
struct Strided {
  bool operator==(const Strided&) const = default;

  BufferId buffer = -1;
  DType dtype = DType::kF32;
  int64_t offset = 0;
  Dims dims;
  Dims strides;
};

// Each is the function of the op of that name or of its formula, NaN and infinities included.
enum class Activation : uint8_t {
  kNone,
  kRelu,
  kGelu,
  kGeluTanh,
  kSwish,      // With a beta of 1.
  kSilu,       // x * sigmoid(x), which unlike kSwish gives NaN at minus infinity.
  kRelu6,      // min(max(x, 0), 6).
  kHardSwish,  // x * min(max(x * (1 / 6) + 0.5, 0), 1).
};

// out = activation(contraction + bias + residual).
struct Epilogue {
  std::optional<Strided> bias;      // Dense, of the operands' dtype; along N or the channels.
  std::optional<Strided> residual;  // With the dtype and dims of `out`, and strides of its kind.
  Activation activation = Activation::kNone;
};

// How the codes of an `ir::Linear` become weights. The tensors are its operands.
struct Decoding {
  ir::Linear linear;
  DType codes = DType::kU8;
  std::optional<Strided> scales;
  std::optional<Strided> zero_points;
  std::optional<Strided> experts;
};

// a [batch..., M, K] times b [batch..., K, N], with at least one batch axis. The last batch axis is
// the longest; the others have at most `kMaxOuterBatches` elements in all. Each matrix has stride 1
// along one axis (`out` along N), and at least that axis's size along the other.
struct MatmulCall {
  static constexpr int64_t kMaxOuterBatches = 16;

  Strided a;
  Strided b;  // The weights.
  Strided out;
  Epilogue epilogue;
  bool allow_tf32 = false;

  // For the CPU. There is then one batch, and `b` has the codes, in dense rows.
  std::optional<Decoding> decoding;
};

// The dims are those of `ir::Conv`. The three tensors are dense, and all channels-last or all
// row-major.
struct ConvCall {
  Strided x;
  Strided filters;  // The weights.
  Strided out;
  Epilogue epilogue;
  ir::Conv conv;
  bool channels_last = true;
};

// The dims are those of `ir::Attention`. The four main tensors have stride 1 along their last axis.
// On a GPU their offsets and other strides are multiples of 16 bytes. The rest have any strides.
struct AttentionCall {
  Strided queries;
  Strided keys;
  Strided values;
  Strided out;
  std::optional<Strided> mask;
  std::optional<Strided> length;

  // For causal attention: a tensor, or else one known number.
  std::optional<Strided> offset;
  int64_t known_offset = 0;

  ir::Attention attention;
  std::vector<Strided> mod_operands;  // Of `attention.score_mod`.
  std::optional<Strided> spans;
  std::optional<Strided> table;

  int64_t slots() const { return attention.slots(keys.dims); }
};

struct LibraryCall {
  // Null for attention.
  Strided* weights();
  const Epilogue* epilogue() const;

  // Whether it adds a bias and stores 16 bits, where it matters which comes first.
  bool RoundsBiasToHalf() const;

  std::variant<MatmulCall, ConvCall, AttentionCall> call;
  ContractionId contraction;

  // Which of the library's usable algorithms to take, in the order of its own heuristics. A number
  // past the last is refused with kOutOfRange.
  int algorithm = 0;

  // `Device::Compile` fills in these two.
  std::string engine;
  std::optional<BufferId> scratch;
};

// Visits every tensor of a call.
void ForEachTensor(Decoding& decoding, absl::FunctionRef<void(Strided&, bool written)> visit);
void ForEachTensor(AttentionCall& call, absl::FunctionRef<void(Strided&, bool written)> visit);
void ForEachTensor(LibraryCall& call, absl::FunctionRef<void(Strided&, bool written)> visit);

// For people: "matmul 128 x 768 x 3072 in f16, bias, relu".
std::string Describe(const Decoding& decoding);
std::string Describe(const AttentionCall& call);
std::string Describe(const LibraryCall& call);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_PROGRAM_LIBRARY_CALL_H_

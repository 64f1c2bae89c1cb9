#include "fusegraph/examples/gpt2/network.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"

namespace gpt2 {
namespace {

using fg::DType;
using fg::Tensor;

// Modules go by their names in the checkpoint. Activations are [tokens, width].
class Network {
 public:
  Network(fg::GraphBuilder& b, const Checkpoint& checkpoint, const NetworkOptions& options)
      : b_(b),
        checkpoint_(checkpoint),
        options_(options),
        heads_(checkpoint.config.heads),
        head_width_(checkpoint.config.width / heads_),
        token_(b.Input("token", DType::kI32, {1})),
        position_(b.Input("position", DType::kI32, {})) {}

  const Tensor& token() const { return token_; }

  void Read(const Tensor& tokens) {
    const Tensor embedding = Weight("wte.weight");
    const Tensor positions = position_ + fg::GenIndex(tokens, 0);
    Tensor x = fg::Gather(embedding, tokens) + fg::Gather(Weight("wpe.weight"), positions);

    for (int64_t layer = 0; layer < checkpoint_.config.layers; ++layer) {
      const std::string block = absl::StrCat("h.", layer);
      x = x + SelfAttention(block + ".attn", Norm(block + ".ln_1", x));
      x = x + Mlp(block + ".mlp", Norm(block + ".ln_2", x));
    }

    const Tensor last = Norm("ln_f", fg::Slice(x, 0, {.start = -1}));
    const Tensor logits = fg::Linear(last, embedding, {.output_dtype = DType::kF32});
    b_.Output("logits", fg::Squeeze(logits, {0}));
    b_.Assign(token_, fg::ArgMax(logits, {-1}, {.output_dtype = DType::kI32}));
    b_.Assign(position_, position_ + b_.ValueOf(tokens.shape()[0], DType::kI32));
  }

 private:
  Tensor SelfAttention(const std::string& name, const Tensor& x) {
    const Tensor all = fg::Reshape(Dense(name + ".c_attn", x), {1, -1, 3 * heads_, head_width_});
    const std::vector<Tensor> qkv = fg::SplitEvenly(fg::SwapAxes(all, 1, 2), 1, 3);

    const Tensor keys = Remember(name + ".keys", qkv[1]);
    const Tensor values = Remember(name + ".values", qkv[2]);
    const Tensor y =
        fg::Attention(qkv[0], keys, values, {.causal = true, .query_offset = position_});
    return Dense(name + ".c_proj", fg::Reshape(fg::SwapAxes(y, 1, 2), x.shape()));
  }

  // Adds `entries` to a cache and returns all of it. A launch writes only the new slots.
  Tensor Remember(const std::string& name, const Tensor& entries) {
    const Tensor cache =
        b_.Input(name, options_.dtype, {1, heads_, options_.capacity, head_width_});
    Tensor updated = fg::UpdateCache(cache, entries, position_);
    b_.Assign(cache, updated);
    return updated;
  }

  Tensor Mlp(const std::string& name, const Tensor& x) {
    return Dense(name + ".c_proj", fg::GeluTanh(Dense(name + ".c_fc", x)));
  }

  // GPT-2 keeps its matrices as [inputs, outputs]. Like any view, the transpose moves no data.
  Tensor Dense(const std::string& name, const Tensor& x) {
    const Tensor matrix = fg::Transpose(Weight(name + ".weight"));
    return b_.Name(name, fg::Linear(x, matrix, {.bias = Weight(name + ".bias")}));
  }

  Tensor Norm(const std::string& name, const Tensor& x) {
    return fg::LayerNorm(x, {-1},
                         {.scale = Weight(name + ".weight"),
                          .bias = Weight(name + ".bias"),
                          .epsilon = checkpoint_.config.epsilon});
  }

  // The cast happens once, when compiling, and every graph that makes it shares the result.
  Tensor Weight(const std::string& name) {
    return fg::Cast(b_.Constant(checkpoint_.weights.at(name)), options_.dtype);
  }

  fg::GraphBuilder& b_;
  const Checkpoint& checkpoint_;
  NetworkOptions options_;
  int64_t heads_;
  int64_t head_width_;
  Tensor token_;
  Tensor position_;
};

}  // namespace

absl::StatusOr<fg::Graph> PrefillGraph(const Checkpoint& checkpoint,
                                       const NetworkOptions& options) {
  fg::GraphBuilder b;
  Network network(b, checkpoint, options);
  network.Read(b.Input("prompt", DType::kI32, {b.Dim("length", {.max = options.capacity})}));
  return b.Build();
}

absl::StatusOr<fg::Graph> DecodeGraph(const Checkpoint& checkpoint, const NetworkOptions& options) {
  fg::GraphBuilder b;
  Network network(b, checkpoint, options);
  network.Read(network.token());
  return b.Build();
}

}  // namespace gpt2

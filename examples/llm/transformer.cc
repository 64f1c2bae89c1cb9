#include "fusegraph/examples/llm/transformer.h"

#include <map>

#include "absl/strings/str_cat.h"

namespace llm {

using fg::DType;
using fg::Tensor;
using fg::WeightFormat;

namespace {

Tensor SwiGlu(const Tensor& both) {
  const std::vector<Tensor> halves = SplitEvenly(both, -1, 2);
  return Swish(halves[0]) * halves[1];
}

}  // namespace

Tensor Transformer::Read(const Batch& batch) {
  batch_ = batch;
  Locate();
  Tensor x = Gather(Table("model.embed_tokens"), batch.tokens);
  for (size_t i = 0; i < config_.layers.size(); ++i) {
    const std::string name = absl::StrCat("model.layers.", i, ".");
    x = x +
        SelfAttention(name + "self_attn.", config_.layers[i], Norm(name + "input_layernorm", x));
    x = x + Mlp(name + "mlp.", Norm(name + "post_attention_layernorm", x));
  }
  return x;
}

Tensor Transformer::Logits(const Tensor& states) {
  const Tensor head = Table(config_.ties_embeddings ? "model.embed_tokens" : "lm_head");
  return Linear(Norm("model.norm", states), head, {.output_dtype = DType::kF32});
}

// Each token's place in its sequence gives its slot in the pools and its angles.
void Transformer::Locate() {
  Tensor sequences = GenIndex(batch_.tokens, 0);
  Tensor positions = batch_.lengths - 1;
  if (batch_.counts) {
    const Tensor index = sequences;
    const Tensor ends = CumSum(*batch_.counts, 0, {.output_dtype = DType::kI32});
    sequences = Sum(GreaterEqual(Unsqueeze(index, {1}), ends), {1}, {.output_dtype = DType::kI32});
    positions = index + Gather(batch_.lengths - ends, sequences);
  }
  const Tensor pages =
      GatherND(batch_.block_table, fg::Stack({sequences, positions / kPageSize}, 1));
  slots_ = pages * kPageSize + Mod(positions, kPageSize);

  const Tensor frequencies =
      b_.Constant(*fg::Array::From<float>({std::ssize(config_.frequencies)}, config_.frequencies));
  const Tensor angles = Cast(Unsqueeze(positions, {1, 2}), DType::kF32) * frequencies;
  cos_ = Cast(Cos(angles), options_.dtype);
  sin_ = Cast(Sin(angles), options_.dtype);
}

Tensor Transformer::SelfAttention(const std::string& name, const Layer& layer, const Tensor& x) {
  const fg::Dim count = x.shape()[0];
  const Tensor all = Dense({name + "q_proj", name + "k_proj", name + "v_proj"}, x);
  const std::vector<Tensor> qkv = Split(Reshape(all, {count, -1, config_.head_width}), 1,
                                        {config_.heads, config_.groups, config_.groups});
  const auto placed = [&](const std::string& norm, Tensor heads) {
    if (weights_.contains(norm + ".weight")) heads = Norm(norm, heads);
    return layer.rotates ? RotaryEmbedding(heads, cos_, sin_) : heads;
  };
  const Tensor keys = Remember(name + "keys", placed(name + "k_norm", qkv[1]));
  const Tensor values = Remember(name + "values", qkv[2]);
  const Tensor y =
      PagedAttention(placed(name + "q_norm", qkv[0]), keys, values, batch_.block_table,
                     batch_.lengths, {.query_lengths = batch_.counts, .window = layer.window});
  return Dense({name + "o_proj"}, Reshape(y, {count, -1}));
}

Tensor Transformer::Remember(const std::string& name, const Tensor& entries) {
  const Tensor pool = b_.Input(name, options_.float8_cache ? DType::kF8E4M3 : options_.dtype,
                               {options_.pages, config_.groups, kPageSize, config_.head_width});
  Tensor updated = UpdatePages(pool, entries, slots_);
  b_.Assign(pool, updated);
  return updated;
}

Tensor Transformer::Mlp(const std::string& name, const Tensor& x) {
  if (weights_.contains(name + "gate.weight")) return Experts(name, x);
  return Dense({name + "down_proj"}, SwiGlu(Dense({name + "gate_proj", name + "up_proj"}, x)));
}

Tensor Transformer::Experts(const std::string& name, const Tensor& x) {
  std::vector<Tensor> ups;
  std::vector<Tensor> downs;
  for (int64_t i = 0; i < config_.experts; ++i) {
    const std::string expert = absl::StrCat(name, "experts.", i, ".");
    ups.push_back(Joined({expert + "gate_proj", expert + "up_proj"}, ".weight"));
    downs.push_back(Parameter(expert + "down_proj.weight"));
  }
  const auto [experts, shares] =
      RouteToExperts(Linear(x, Stored(Parameter(name + "gate.weight"), std::nullopt)),
                     config_.experts_per_token, {config_.renormalize_experts});
  const Tensor h =
      SwiGlu(GroupedLinear(Unsqueeze(x, {1}), Stored(Stack(ups, 0), options_.weights), experts));
  return Sum(
      GroupedLinear(h, Stored(Stack(downs, 0), options_.weights), experts) * Unsqueeze(shares, {2}),
      {1});
}

Tensor Transformer::Dense(const std::vector<std::string>& names, const Tensor& x) {
  std::optional<Tensor> bias;
  if (weights_.contains(names[0] + ".bias")) bias = Cast(Joined(names, ".bias"), options_.dtype);
  return b_.Name(names[0],
                 Linear(x, Stored(Joined(names, ".weight"), options_.weights), {.bias = bias}));
}

Tensor Transformer::Norm(const std::string& name, const Tensor& x) {
  return RmsNorm(
      x, {-1},
      {.scale = Cast(Parameter(name + ".weight"), options_.dtype), .epsilon = config_.epsilon});
}

// The tables of tokens lose too much in anything less than int8.
Tensor Transformer::Table(const std::string& name) {
  return Stored(Parameter(name + ".weight"),
                options_.weights ? std::optional(WeightFormat::kInt8) : std::nullopt);
}

// Compiling keeps the codes and scales alone, and matmuls decode them as they read.
Tensor Transformer::Stored(const Tensor& matrix, std::optional<WeightFormat> format) const {
  if (!format) return Cast(matrix, options_.dtype);
  const DType half = options_.dtype == DType::kF16 ? DType::kF16 : DType::kBF16;
  const auto [codes, scales] = QuantizeWeights(matrix, {.format = *format, .scale_dtype = half});
  return DequantizeWeights(codes, scales, {options_.dtype});
}

Tensor Transformer::Joined(const std::vector<std::string>& names, const std::string& suffix) {
  std::vector<Tensor> parts;
  parts.reserve(names.size());
  for (const std::string& name : names) parts.push_back(Parameter(name + suffix));
  return Concat(parts, 0);
}

Tensor Transformer::Parameter(const std::string& name) {
  if (weights_.contains(name)) return b_.Constant(weights_.at(name));
  if (missing_.empty()) missing_ = name;
  return {};
}

absl::StatusOr<fg::Graph> Transformer::Build() {
  if (missing_.empty()) return b_.Build();
  return absl::InvalidArgumentError(absl::StrCat("the checkpoint has no tensor ", missing_));
}

absl::StatusOr<ModelOptions> ParseModelOptions(std::string_view dtype, std::string_view weights) {
  const std::map<std::string_view, DType> dtypes = {
      {"f32", DType::kF32}, {"f16", DType::kF16}, {"bf16", DType::kBF16}};
  const std::map<std::string_view, std::optional<WeightFormat>> formats = {
      {"float", std::nullopt},
      {"int8", WeightFormat::kInt8},
      {"int4", WeightFormat::kInt4},
      {"fp8", WeightFormat::kFp8}};
  if (!dtypes.contains(dtype))
    return absl::InvalidArgumentError("--dtype must be f32, f16 or bf16");
  if (!formats.contains(weights))
    return absl::InvalidArgumentError("--weights must be float, int8, int4 or fp8");
  return ModelOptions{dtypes.at(dtype), formats.at(weights)};
}

}  // namespace llm

#include "fusegraph/bench/llm/llama.h"

#include <algorithm>
#include <bit>
#include <map>
#include <memory>
#include <numeric>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::bench {
namespace {

using enum DType;

constexpr int64_t kPageSize = 16;

// From so many rows on, a matmul with fp8 weights is bound by arithmetic, and takes fp8 rows too.
constexpr int64_t kLeastFloat8Rows = 128;

const std::map<std::string_view, LlamaSize>& LlamaSizes() {
  // The last has the experts of Qwen3-30B-A3B, in a sixth of its layers.
  static const auto& sizes =
      *new std::map<std::string_view, LlamaSize>{{"tiny", {2, 64, 4, 2, 128, 256}},
                                                 {"1b", {16, 2048, 32, 8, 8192}},
                                                 {"8b", {32, 4096, 32, 8, 14336}},
                                                 {"moe", {8, 2048, 16, 4, 768, 128256, 128, 8}}};
  return sizes;
}

// Arrays of bf16 within 0.035 of 0. They overlap in host memory, each from a place of its own, and
// so a device holds each apart.
class RandomArrays {
 public:
  Array Next(const Dims& dims) {
    const int64_t count = ir::NumElements(dims);
    start_ += kStagger;
    if (numbers_ == nullptr || start_ + count > std::ssize(*numbers_)) Draw(count + kSlack);
    const auto* first = reinterpret_cast<const std::byte*>(numbers_->data() + start_);
    return ir::ArrayInternals::Borrow(kBF16, dims, {first, static_cast<size_t>(2 * count)},
                                      numbers_);
  }

 private:
  static constexpr int64_t kStagger = 64;
  static constexpr int64_t kSlack = 1 << 16;

  void Draw(int64_t count) {
    numbers_ = std::make_shared<std::vector<uint16_t>>(count);
    start_ = 0;
    for (uint16_t& number : *numbers_) {
      state_ = state_ * 6364136223846793005 + 1442695040888963407;
      const float value =
          0.035F * 0x1p-31F * static_cast<float>(static_cast<int32_t>(state_ >> 32));
      number = (std::bit_cast<uint32_t>(value) + 0x8000) >> 16;
    }
  }

  std::shared_ptr<std::vector<uint16_t>> numbers_;
  int64_t start_ = 0;
  uint64_t state_ = 0;
};

class LlamaWriter {
 public:
  explicit LlamaWriter(const LlamaCase& step)
      : step_(step), size_(step.size), head_(size_.hidden / size_.heads) {}

  absl::StatusOr<LlamaStep> Write() && {
    std::vector<int64_t> ids(step_.batch * step_.fresh);
    std::ranges::generate(ids, [&] { return draw_() % size_.vocabulary; });
    Tensor x = Gather(Weight({size_.vocabulary, size_.hidden}),
                      Input(*Array::From<int64_t>({step_.batch, step_.fresh}, ids)));
    cos_ = Input(random_.Next({step_.fresh, head_ / 2}));
    sin_ = Input(random_.Next({step_.fresh, head_ / 2}));
    if (step_.paged) DealOutPages();
    for (int layer = 0; layer < size_.layers; ++layer) {
      x = x + SelfAttention(Norm(x));
      x = x + (size_.experts > 0 ? Experts(Norm(x))
                                 : Project(Gated(Project(Norm(x), 2 * size_.inner)), size_.hidden));
    }
    b_.Output("chosen", ArgMax(Project(RmsNorm(Gather(x, -1, 1)), size_.vocabulary), {-1}));
    ABSL_ASSIGN_OR_RETURN(Graph graph, b_.Build());
    return LlamaStep{std::move(graph), std::move(inputs_)};
  }

 private:
  Tensor Input(const Array& array) {
    const std::string name = absl::StrCat("x", inputs_.size());
    inputs_[name] = array;
    return b_.Input(name, array.dtype(), array.dims());
  }

  Tensor Weight(const Dims& dims) {
    return step_.weights_are_inputs ? Input(random_.Next(dims)) : b_.Constant(random_.Next(dims));
  }

  Tensor Norm(const Tensor& x) {
    return RmsNorm(x, {-1}, {.scale = b_.Constant(random_.Next({size_.hidden})) + 1});
  }

  Tensor AsStored(const Tensor& weights) const {
    if (!step_.quantization) return weights;
    const auto [codes, scales] = QuantizeWeights(weights, *step_.quantization);
    return DequantizeWeights(codes, scales);
  }

  Tensor Project(const Tensor& x, int64_t columns) {
    const int64_t depth = x.dims().back();
    const Tensor weights = Weight({columns, depth});
    const bool in_float8 = step_.quantization && step_.quantization->format == WeightFormat::kFp8;
    if (!in_float8 || x.num_elements() / depth < kLeastFloat8Rows)
      return Linear(x, AsStored(weights));
    const auto [codes, scales] = QuantizeWeights(weights, *step_.quantization);
    return QuantizedLinear(x, codes, scales, {.fast_accumulation = true});
  }

  static Tensor Gated(const Tensor& both) {
    const std::vector<Tensor> halves = SplitEvenly(both, -1, 2);
    return Swish(halves[0]) * halves[1];
  }

  Tensor Experts(const Tensor& x) {
    const auto [experts, weights] =
        RouteToExperts(Linear(x, Weight({size_.experts, size_.hidden})), size_.experts_per_token);
    const Tensor up = AsStored(Weight({size_.experts, 2 * size_.inner, size_.hidden}));
    const Tensor down = AsStored(Weight({size_.experts, size_.hidden, size_.inner}));
    const Tensor h = Gated(GroupedLinear(Unsqueeze(x, {-2}), up, experts));
    return Sum(GroupedLinear(h, down, experts) * Unsqueeze(weights, {-1}), {-2});
  }

  Tensor SelfAttention(const Tensor& x) {
    const Tensor all = Project(x, (size_.heads + 2 * size_.groups) * head_);
    const std::vector<Tensor> qkv =
        Split(SwapAxes(Reshape(all, {step_.batch, step_.fresh, -1, head_}), 1, 2), 1,
              {size_.heads, size_.groups, size_.groups});
    const Tensor queries = RotaryEmbedding(qkv[0], cos_, sin_);
    const Tensor keys = Remember(RotaryEmbedding(qkv[1], cos_, sin_));
    const Tensor values = Remember(qkv[2]);
    const Tensor y = step_.paged
                         ? PagedAttention(ByToken(queries), keys, values, table_, lengths_)
                         : SwapAxes(Attention(queries, Cast(keys, kBF16), Cast(values, kBF16),
                                              {.causal = true, .query_offset = step_.cached}),
                                    1, 2);
    return Project(Reshape(y, x.dims()), size_.hidden);
  }

  Tensor ByToken(const Tensor& heads) const {
    return Reshape(SwapAxes(heads, 1, 2), {step_.batch * step_.fresh, -1, head_});
  }

  Tensor Remember(const Tensor& entries) {
    Dims dims = {step_.batch, size_.groups, step_.cached + step_.fresh, head_};
    if (step_.paged) dims = {table_.num_elements(), size_.groups, kPageSize, head_};
    Array contents = random_.Next(dims);
    if (step_.float8_cache) {
      std::vector<std::byte> bytes(contents.bytes().begin(),
                                   contents.bytes().begin() + contents.num_elements());
      for (std::byte& byte : bytes) byte &= std::byte{0x9f};  // Small, and no NaN.
      contents = *Array::FromBytes(kF8E4M3, dims, std::move(bytes));
    }
    const Tensor cache = Input(contents);
    const Tensor updated = step_.paged
                               ? UpdatePages(cache, ByToken(entries), slots_)
                               : UpdateCache(cache, Cast(entries, cache.dtype()), step_.cached);
    b_.Assign(cache, updated);
    return updated;
  }

  // In a random order, as after long service.
  void DealOutPages() {
    const int64_t length = step_.cached + step_.fresh;
    const int64_t pages = ir::CeilDiv(length, kPageSize);
    std::vector<int32_t> table(step_.batch * pages);
    std::iota(table.begin(), table.end(), 0);
    std::ranges::shuffle(table, draw_);
    std::vector<int64_t> slots;
    for (int64_t sequence = 0; sequence < step_.batch; ++sequence) {
      for (int64_t at = step_.cached; at < length; ++at)
        slots.push_back(table[sequence * pages + at / kPageSize] * kPageSize + at % kPageSize);
    }
    table_ = Input(*Array::From<int32_t>({step_.batch, pages}, table));
    slots_ = Input(*Array::From<int64_t>({std::ssize(slots)}, slots));
    lengths_ = Input(*Array::From<int64_t>({step_.batch}, std::vector(step_.batch, length)));
  }

  const LlamaCase& step_;
  const LlamaSize& size_;
  const int64_t head_;
  GraphBuilder b_;
  NamedArrays inputs_;
  RandomArrays random_;
  std::mt19937 draw_;  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  Tensor cos_;
  Tensor sin_;
  Tensor table_;
  Tensor slots_;
  Tensor lengths_;
};

}  // namespace

absl::StatusOr<LlamaCase> LlamaCase::Parse(std::string_view name) {
  const std::vector<std::string_view> parts = absl::StrSplit(name, ':');
  LlamaCase step = {};
  if (parts.size() < 4 || !LlamaSizes().contains(parts[0]) ||
      !absl::SimpleAtoi(parts[1], &step.batch) || !absl::SimpleAtoi(parts[2], &step.cached) ||
      !absl::SimpleAtoi(parts[3], &step.fresh) ||
      std::min({step.batch, step.cached + 1, step.fresh}) < 1) {
    return absl::InvalidArgumentError(
        "a case is SIZE:BATCH:CACHED:NEW, and a size tiny, 1b, 8b or moe");
  }
  step.size = LlamaSizes().at(parts[0]);
  const std::map<std::string_view, QuantizeWeightsOptions> formats = {
      {"int8", {WeightFormat::kInt8}},
      {"int4", {WeightFormat::kInt4}},
      {"int4g128", {WeightFormat::kInt4, 128}},
      {"fp8", {WeightFormat::kFp8}}};
  const std::map<std::string_view, bool*> flags = {
      {"paged", &step.paged}, {"kv8", &step.float8_cache}, {"inputs", &step.weights_are_inputs}};
  for (const std::string_view option : absl::MakeSpan(parts).subspan(4)) {
    if (flags.contains(option)) {
      *flags.at(option) = true;
    } else if (formats.contains(option)) {
      step.quantization = formats.at(option);
    } else {
      return absl::InvalidArgumentError(absl::StrCat(
          "'", option, "' is none of int8, int4, int4g128, fp8, paged, kv8 and inputs"));
    }
  }
  return step;
}

absl::StatusOr<LlamaStep> DeclareLlamaStep(const LlamaCase& step) {
  return LlamaWriter(step).Write();
}

}  // namespace fusegraph::bench

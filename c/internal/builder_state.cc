#include "fusegraph/c/internal/builder_state.h"

#include <atomic>
#include <utility>

namespace fg = fusegraph;

namespace {

// Tokens lie far below any size or slice bound. Each builder has a range of its own, so that one of
// another is known for that.
constexpr int64_t kFirstToken = -(int64_t{3} << 61);
constexpr int64_t kTokensPerBuilder = int64_t{1} << 32;
constexpr int64_t kTokenRanges = int64_t{1} << 28;

int64_t NextTokenRange() {
  static std::atomic<int64_t> builders = 0;
  return kFirstToken + builders++ % kTokenRanges * kTokensPerBuilder;
}

absl::Span<const int64_t> Groups(fgInts_t ints, size_t size, std::string_view name) {
  if (ints.count % size != 0) {
    fg::c::Refuse(name, " takes ", size, " numbers for each axis, but has ", ints.count, " in all");
  }
  return fg::c::SpanOf(ints.data, ints.count, name);
}

}  // namespace

fgBuilder::fgBuilder() : first_token_(NextTokenRange()) {}

fgTensor_t fgBuilder::KeepOperand(const fg::Operand& operand) {
  own_.insert(&tensors_.emplace_back(fgTensor{operand}));
  return &tensors_.back();
}

fgTensors_t fgBuilder::Keep(const std::vector<fg::Tensor>& tensors) {
  std::vector<fgTensor_t>& list = lists_.emplace_back();
  for (const fg::Tensor& tensor : tensors) list.push_back(Keep(tensor));
  return {list.data(), list.size()};
}

int64_t fgBuilder::Keep(const fg::Dim& dim) {
  if (dim.known()) return *dim.known();
  dims_.push_back(dim);
  return first_token_ + std::ssize(dims_) - 1;
}

fgInts_t fgBuilder::Keep(const fg::Shape& shape) {
  fg::Dims& dims = shapes_.emplace_back();
  for (const fg::Dim& dim : shape) dims.push_back(Keep(dim));
  return {dims.data(), dims.size()};
}

const fg::Operand& fgBuilder::Operand(fgTensor_t tensor, std::string_view name) const {
  if (!own_.contains(fg::c::NotNull(tensor, name))) {
    fg::c::Refuse(name, " is not a tensor of this builder");
  }
  return tensor->operand;
}

const fg::Tensor& fgBuilder::Tensor(fgTensor_t tensor, std::string_view name) const {
  const fg::Tensor* held = Operand(tensor, name).tensor();
  if (held == nullptr) fg::c::Refuse(name, " must be a tensor, not a literal");
  return *held;
}

std::vector<fg::Operand> fgBuilder::Operands(fgTensors_t tensors, std::string_view name) const {
  std::vector<fg::Operand> all;
  for (fgTensor_t tensor : fg::c::SpanOf(tensors.data, tensors.count, name)) {
    all.push_back(Operand(tensor, absl::StrCat("one of ", name)));
  }
  return all;
}

std::vector<fg::Tensor> fgBuilder::Tensors(fgTensors_t tensors, std::string_view name) const {
  std::vector<fg::Tensor> all;
  for (fgTensor_t tensor : fg::c::SpanOf(tensors.data, tensors.count, name)) {
    all.push_back(Tensor(tensor, absl::StrCat("one of ", name)));
  }
  return all;
}

fg::Dim fgBuilder::Dim(int64_t dim, std::string_view name) const {
  if (dim < kFirstToken || dim >= kFirstToken + kTokenRanges * kTokensPerBuilder) return dim;
  if (dim < first_token_ || dim - first_token_ >= std::ssize(dims_)) {
    fg::c::Refuse(name, " has a dim that is not of this builder");
  }
  return dims_[dim - first_token_];
}

fg::Shape fgBuilder::Shape(fgInts_t shape, std::string_view name) const {
  fg::Shape dims;
  for (const int64_t dim : Groups(shape, 1, name)) dims.push_back(Dim(dim, name));
  return dims;
}

std::vector<fg::SliceRange> fgBuilder::Ranges(fgInts_t triples, std::string_view name) const {
  const auto bound = [&](int64_t given) {
    return given == FG_NONE ? std::nullopt : std::optional(Dim(given, name));
  };
  std::vector<fg::SliceRange> ranges;
  for (auto rest = Groups(triples, 3, name); !rest.empty(); rest.remove_prefix(3)) {
    ranges.push_back({bound(rest[0]), bound(rest[1]), rest[2]});
  }
  return ranges;
}

decltype(fg::AttentionOptions::score_mod) fgBuilder::ScoreMod(fgScoreMod_t mod,
                                                              std::string_view name) {
  if (mod.function == nullptr) return nullptr;
  return [this, mod, name](const fg::Tensor& scores, const fg::ScoreIndices& at) {
    const fgScoreIndices_t indices{Keep(at.batch), Keep(at.head), Keep(at.query), Keep(at.key)};
    fgTensor_t result = nullptr;
    const fgStatus_t status = mod.function(mod.context, this, Keep(scores), &indices, &result);
    if (status != FG_STATUS_SUCCESS) {
      fg::c::Refuse(name, " gave ", fgGetErrorString(status), ". ", fgGetLastErrorMessage());
    }
    return Tensor(result, absl::StrCat("the result of ", name));
  };
}

int fgBuilder::Int(int64_t number, std::string_view name) {
  if (!std::in_range<int>(number)) fg::c::Refuse(name, " cannot be ", number);
  return static_cast<int>(number);
}

std::vector<int> fgBuilder::Ints(fgInts_t numbers, std::string_view name) {
  std::vector<int> all;
  for (const int64_t number : Groups(numbers, 1, name)) all.push_back(Int(number, name));
  return all;
}

fg::Axes fgBuilder::Axes(fgInts_t axes, std::string_view name) {
  return axes.data == nullptr && axes.count == SIZE_MAX ? fg::Axes::All() : Ints(axes, name);
}

std::vector<fg::Padding> fgBuilder::Padding(fgInts_t pairs, std::string_view name) {
  std::vector<fg::Padding> padding;
  for (auto rest = Groups(pairs, 2, name); !rest.empty(); rest.remove_prefix(2)) {
    padding.push_back({rest[0], rest[1]});
  }
  return padding;
}

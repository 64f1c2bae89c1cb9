#include "fusegraph/tests/support/tensor_pool.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/views.h"

namespace fusegraph::test {
namespace {

// Round the sizes of vectors, warps, tiles and blocks.
constexpr int64_t kSmallExtents[] = {1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 16, 17};
constexpr int64_t kLargeExtents[] = {24,  31,  32,  33,   64,   65,   100,  128, 130,
                                     255, 256, 520, 1023, 1024, 2050, 4097, 9000};

// They saturate or wrap in dtypes that cannot hold them.
constexpr Scalar kExtremes[] = {kNan, kInf,  -kInf,     -0.0,      1e-40,     3e38,
                                -128, 65504, INT32_MIN, INT32_MAX, INT64_MIN, (1LL << 53) + 1};

bool BroadcastsTo(const Dims& from, const Dims& to) { return ir::BroadcastDims(from, to) == to; }

}  // namespace

TensorPool::TensorPool(uint64_t seed, int64_t max_elements, bool strided)
    : dice_(seed),
      max_elements_(max_elements),
      strided_(strided),
      favourite_dtype_(dice_.OneIn(3) ? DType::kF32 : dice_.Of(OracleDTypes())),
      has_fractions_(dice_.OneIn(3)),
      has_extremes_(dice_.OneIn(6)),
      constant_odds_(dice_.OneIn(5) ? 2 : 10) {
  for (int i = 0; i < 3; ++i) {
    const int64_t small = dice_.Of(kSmallExtents);
    const int64_t large = dice_.Of(kLargeExtents);
    favourite_extents_.push_back(dice_.OneIn(2) && large <= max_elements ? large : small);
  }
  if (dice_.OneIn(25)) favourite_extents_.push_back(0);
}

void TensorPool::BeginStep(uint64_t seed) {
  step_seed_ = seed;
  dice_ = Dice(seed);
}

void TensorPool::Add(const Tensor& tensor) {
  if (!tensor.valid() || tensor.rank() > 6) return;
  // An empty tensor can be reduced to a huge one.
  int64_t size = 1;
  for (const int64_t dim : tensor.dims()) size *= std::max<int64_t>(dim, 1);
  if (size > 4 * max_elements_ + 16) return;
  const bool named = Dice(++step_seed_).OneIn(4);
  entries_.push_back(
      {named ? builder_.Name(absl::StrCat("t", entries_.size()), tensor) : tensor, step_seed_});
}

std::optional<Tensor> TensorPool::Find(absl::FunctionRef<bool(const Tensor&)> suits) {
  const uint64_t salt = dice_.Bits();
  Entry* best = nullptr;
  double best_score = -1;
  for (size_t i = 0; i < entries_.size(); ++i) {
    Entry& entry = entries_[i];
    const double score =
        Dice(salt ^ entry.key).Fraction() * (entry.used ? 1 : 2) / std::sqrt(entries_.size() - i);
    if (score > best_score && suits(entry.tensor)) {
      best = &entry;
      best_score = score;
    }
  }
  if (best == nullptr) return std::nullopt;
  best->used = true;
  return best->tensor;
}

Tensor TensorPool::Pick() {
  Dice spare(dice_.Bits());
  const bool fresh = dice_.OneIn(12);
  if (auto old = Find([&](const Tensor&) { return !fresh; })) return *old;
  // Leaves the step's later choices as they would have been with an old tensor.
  std::swap(dice_, spare);
  const DType dtype = SomeDType();
  Tensor source = NewSource(dtype, SomeDims());
  dice_ = spare;
  return source;
}

Tensor TensorPool::Fitting(DType dtype, const Dims& dims) {
  if (!dice_.OneIn(3)) {
    const bool may_reshape = dice_.OneIn(2);
    const std::optional<Tensor> old = Find([&](const Tensor& tensor) {
      return BroadcastsTo(tensor.dims(), dims) ||
             (may_reshape && tensor.num_elements() == ir::NumElements(dims));
    });
    if (old) {
      const Tensor flipped = Transpose(*old);
      if (flipped.dims() == dims && dice_.OneIn(2)) return Cast(flipped, dtype);
      return Cast(BroadcastsTo(old->dims(), dims) ? *old : Reshape(*old, dims), dtype);
    }
  }
  Dims smaller = dims;
  if (dice_.OneIn(2)) {
    smaller.erase(smaller.begin(), smaller.begin() + dice_.Below(std::ssize(dims) + 1));
    for (int64_t& dim : smaller) dim = dice_.OneIn(3) ? 1 : dim;
  }
  return NewSource(dtype, smaller);
}

Tensor TensorPool::Shaped(DType dtype, const Dims& dims) {
  return BroadcastTo(Fitting(dtype, dims), dims);
}

Tensor TensorPool::NewSource(DType dtype, const Dims& dims) {
  Tensor source;
  if (dice_.OneIn(20)) {
    source = builder_.Full(dtype, dims, Scalar(dice_.Between(-1, 2)).As(dtype));
  } else if (dice_.OneIn(constant_odds_)) {
    source = NewConstant(dtype, dims);
  } else {
    const Dims strides = SomeStrides(dims, /*may_overlap=*/true);
    source = NewInput(SomeValues(dtype, dims, strides), strides);
    if (ir::HasDistinctElements(dims, strides)) writable_.insert(source.name());
  }
  return source;
}

Tensor TensorPool::NewConstant(DType dtype, const Dims& dims) {
  Tensor constant = builder_.Constant(SomeValues(dtype, dims, RowMajorStrides(dims)));
  entries_.push_back({constant, ++step_seed_, /*used=*/true});
  return constant;
}

Tensor TensorPool::NewIndices(const Dims& dims, int low, int high) {
  const DType dtype =
      dice_.Of({DType::kI32, DType::kI64, DType::kI64, DType::kI8, DType::kU8, DType::kU32});
  const Array values = Tabulate(dtype, dims, [&](int64_t) -> Scalar {
    return has_extremes_ && dice_.OneIn(8) ? dice_.Of(kExtremes) : dice_.Between(low, high);
  });
  if (dice_.OneIn(5)) return builder_.Constant(values);
  return NewInput(values, SomeStrides(dims, /*may_overlap=*/false));
}

Tensor TensorPool::NewWritable(const Array& values) {
  return NewInput(values, SomeStrides(values.dims(), /*may_overlap=*/false));
}

Tensor TensorPool::NewWritable(DType dtype, const Dims& dims) {
  return NewWritable(SomeValues(dtype, dims, RowMajorStrides(dims)));
}

Tensor TensorPool::PickWritable() {
  const std::optional<Tensor> old =
      Find([&](const Tensor& tensor) { return writable_.contains(tensor.name()); });
  if (old && !dice_.OneIn(4)) {
    writable_.erase(old->name());
    return *old;
  }
  const DType dtype = SomeDType();
  return NewWritable(dtype, SomeDims());
}

Tensor TensorPool::NewInput(const Array& values, const Dims& strides) {
  const std::string name = absl::StrCat("x", inputs_.size());
  inputs_[name] = values;
  Tensor input = builder_.Input(name, values.dtype(), values.dims(), {.strides = strides});
  entries_.push_back({input, ++step_seed_, /*used=*/true});
  return input;
}

DType TensorPool::SomeDType() {
  const DType any = dice_.Of(OracleDTypes());
  return dice_.OneIn(4) ? any : favourite_dtype_;
}

int64_t TensorPool::SomeExtent() { return dice_.OneIn(8) ? 1 : dice_.Of(favourite_extents_); }

Dims TensorPool::SomeDims() {
  Dims dims(dice_.Of({0, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5}));
  int64_t room = max_elements_;
  for (const int axis : dice_.Permutation(std::ssize(dims))) {
    dims[axis] = std::min(SomeExtent(), room);
    room /= std::max<int64_t>(dims[axis], 1);
  }
  return dims;
}

Dims TensorPool::SomeStrides(const Dims& dims, bool may_overlap) {
  Dice dice(dice_.Bits());
  if (!strided_ || dice.OneIn(2)) return RowMajorStrides(dims);
  std::vector<int> inner_first = dice.Permutation(std::ssize(dims));
  if (dice.OneIn(2)) std::ranges::sort(inner_first, std::greater());
  Dims strides(dims.size());
  int64_t stride = dice.OneIn(6) ? dice.Between(2, 3) : 1;
  for (const int axis : inner_first) {
    if (may_overlap && dice.OneIn(8)) {
      strides[axis] = dice.Between(0, 1);
      continue;
    }
    strides[axis] = dice.OneIn(6) ? -stride : stride;
    stride = stride * std::max<int64_t>(dims[axis], 1) + (dice.OneIn(3) ? dice.Of({1, 3, 8}) : 0);
  }
  return strides;
}

// Mostly small whole numbers, whose sums are exact. A value follows from its address, so that
// elements which overlap agree.
Array TensorPool::SomeValues(DType dtype, const Dims& dims, const Dims& strides) {
  const uint64_t salt = dice_.Bits();
  return Tabulate(dtype, dims, [&](int64_t position) -> Scalar {
    const Dims at = CoordinatesOf(position, dims);
    Dice dice(salt + std::inner_product(at.begin(), at.end(), strides.begin(), int64_t{0}));
    if (dtype == DType::kBool) return dice.OneIn(2);
    if (has_extremes_ && dice.OneIn(16)) return dice.Of(kExtremes);
    if (has_fractions_ && IsFloat(dtype)) return 6 * dice.Fraction() - 3;
    return dice.Between(-5, 7);
  });
}

void TensorPool::Output(const Tensor& tensor) {
  builder_.Output(absl::StrCat("y", outputs_++), tensor,
                  {.strides = SomeStrides(tensor.dims(), /*may_overlap=*/false)});
}

void TensorPool::OutputUnused() {
  for (const Entry& entry : entries_) {
    dice_ = Dice(entry.key);
    if (!entry.used) Output(entry.tensor);
  }
  if (!builder_.Build().ok()) Output(Pick());
}

}  // namespace fusegraph::test

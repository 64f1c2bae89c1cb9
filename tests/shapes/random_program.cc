#include "tests/shapes/random_program.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/ops/ops.h"
#include "fusegraph/tests/support/arrays.h"
#include "fusegraph/tests/support/dice.h"

namespace fusegraph::test {
namespace {

using absl::StrCat;
using Scope = RandomProgram::Scope;
using Step = RandomProgram::Step;

constexpr int64_t kMostElements = 20'000;

// Makes steps on one tensor. One that an op refuses is simply dropped.
class StepMaker {
 public:
  StepMaker(Dice& dice, const Scope& scope, const Shape& names)
      : dice_(dice),
        names_(names),
        id_(dice.OneIn(4) ? dice.Below(std::ssize(scope.tensors)) : std::ssize(scope.tensors) - 1),
        shape_(scope.tensors[id_].shape()),
        dtype_(scope.tensors[id_].dtype()),
        rank_(static_cast<int>(shape_.size())),
        axis_(dice.Below(std::max(rank_, 1))) {}

  Step Make() {
    if (rank_ == 0) return Stretch();
    return (this->*dice_.Of({&StepMaker::Pointwise, &StepMaker::Reduction, &StepMaker::Norm,
                             &StepMaker::Regroup, &StepMaker::Regroup, &StepMaker::Permute,
                             &StepMaker::Cut, &StepMaker::Join, &StepMaker::Margins,
                             &StepMaker::Stretch, &StepMaker::Lookup, &StepMaker::Patch,
                             &StepMaker::Product, &StepMaker::Window, &StepMaker::Attend,
                             &StepMaker::Drop}))();
  }

 private:
  Step On(const std::string& text, std::function<Tensor(const Tensor&, Scope&)> declare) const {
    return {StrCat(text, " of ", id_, ", axis ", axis_),
            [id = id_, declare = std::move(declare)](Scope& s) {
              return declare(Tensor(s.tensors[id]), s);
            }};
  }

  Dim AnyDim() { return dice_.OneIn(2) ? dice_.Of(names_) : Dim(dice_.Between(1, 4)); }

  Step Pointwise() {
    Shape other = shape_;
    for (Dim& dim : other) dim = dice_.OneIn(3) ? 1 : dim;
    const int kind = dice_.Below(4);
    return On(StrCat("pointwise ", kind, " with ", other),
              [=, dtype = dtype_, axis = axis_](const Tensor& x, Scope& s) {
                if (kind == 0) return x + Cast(GenIndex(x, axis), dtype);
                if (kind == 1) return x * s.builder.ValueOf(x.shape()[axis], dtype);
                return kind == 2 ? x + s.Input(dtype, other) : Maximum(s.Input(dtype, other), x);
              });
  }

  Step Reduction() {
    std::vector<int> axes = {axis_};
    if (rank_ > 1 && dice_.OneIn(3)) axes.push_back((axis_ + 1 + dice_.Below(rank_ - 1)) % rank_);
    const int kind = dice_.Below(7);
    const bool flag = dice_.OneIn(2);
    return On(StrCat("reduction ", kind, " along ", absl::StrJoin(axes, ",")),
              [=, dtype = dtype_](const Tensor& x, Scope&) {
                if (kind == 4)
                  return Cast(ArgMax(x, axes, {.keep_dims = true, .last = flag}), dtype);
                if (kind > 4) return CumSum(x, axes[0], {.exclusive = flag, .reverse = kind == 6});
                return std::array{Sum, Mean, Min, AbsMax}[kind](x, axes, {.keep_dims = flag});
              });
  }

  Step Norm() {
    const bool is_softmax = dice_.OneIn(2);
    return On(is_softmax ? "softmax" : "norm", [=, axis = axis_](const Tensor& x, Scope&) {
      return is_softmax ? Softmax(x, {axis}) : RmsNorm(x, {axis}, {.epsilon = 0.5});
    });
  }

  Step Regroup() {
    Shape to = shape_;
    const int next = std::min(axis_ + 1, rank_ - 1);
    const int kind = dice_.Below(5);
    if (kind == 0) std::swap(to[axis_], to[next]);
    if (kind == 1) to = {shape_.num_elements()};
    if (kind == 2 && next > axis_) {
      to[axis_] = to[axis_] * to[next];
      to.erase(to.begin() + next);
    }
    if (kind > 2) {
      const Dim factor = dice_.OneIn(2) ? dice_.Of(names_) : 2;
      to[axis_] = -1;
      to.insert(to.begin() + axis_ + (kind == 3), factor);
    }
    return On(StrCat("reshape to ", to),
              [=](const Tensor& x, Scope& s) { return Reshape(x, s(to)); });
  }

  Step Permute() {
    const std::vector<int> order = dice_.Permutation(rank_);
    return On("transpose", [=](const Tensor& x, Scope&) { return Transpose(x, order); });
  }

  Step Cut() {
    const auto bound = [&]() -> std::optional<Dim> {
      const Dim name = dice_.Of(names_);
      return dice_.Of<std::optional<Dim>>(
          {std::nullopt, std::nullopt, dice_.Between(-3, 3), name, -name, name / 2, name - 2});
    };
    const SliceRange range{bound(), bound(), dice_.Of({1, 1, 1, 2, 3, -1, -2})};
    const auto text = [](const std::optional<Dim>& dim) { return dim ? dim->ToString() : ""; };
    return On(StrCat("slice ", text(range.start), ":", text(range.stop), ":", range.step),
              [=, axis = axis_](const Tensor& x, Scope& s) {
                SliceRange own = range;
                for (std::optional<Dim>* end : {&own.start, &own.stop})
                  *end = *end ? std::optional(s(**end)) : std::nullopt;
                return Slice(x, axis, own);
              });
  }

  Step Join() {
    Shape other = shape_;
    other[axis_] = AnyDim();
    const int kind = dice_.Below(3);
    return On(StrCat("concat ", kind, " with ", other),
              [=, dtype = dtype_, axis = axis_](const Tensor& x, Scope& s) {
                const Tensor y = s.Input(dtype, other);
                return kind == 0   ? Concat({x, y}, axis)
                       : kind == 1 ? Concat({y, x}, axis)
                                   : Concat({x, y, x}, axis);
              });
  }

  Step Margins() {
    const auto amount = [&] {
      return dice_.Of<Dim>({0, 1, 2, -1, -shape_[axis_] % 4, dice_.Of(names_) - 3});
    };
    Shape before(rank_);
    Shape after(rank_);
    before[axis_] = amount();
    after[axis_] = amount();
    const auto mode = static_cast<PadMode>(dice_.OneIn(2) ? 0 : dice_.Below(4));
    // A margin that may be empty is not refused along with an axis that is.
    if (mode != PadMode::kConstant && !(before.known() && after.known())) return Permute();
    return On(StrCat("pad ", before, after, " in mode ", mode),
              [=](const Tensor& x, Scope& s) { return PadBy(x, s(before), s(after), {mode, 3}); });
  }

  Step Stretch() {
    const Dim dim = AnyDim();
    const bool tiles = rank_ > 0 && dice_.OneIn(2);
    return On(StrCat(tiles ? "tile by " : "broadcast by ", dim),
              [=, axis = axis_](const Tensor& x, Scope& s) {
                Shape shape = tiles ? Shape(x.rank(), 1) : x.shape();
                if (tiles) shape[axis] = s(dim);
                if (!tiles) shape.insert(shape.begin() + axis, s(dim));
                return tiles ? Tile(x, shape) : BroadcastTo(Unsqueeze(x, {axis}), shape);
              });
  }

  Step Lookup() {
    const int kind = dice_.Below(4);
    const Dim count = AnyDim();
    const int index = static_cast<int>(dice_.Between(-2, 1));
    Shape positions = shape_;
    positions[axis_] = count;
    return On(StrCat("gather ", kind, " of ", count), [=, axis = axis_](const Tensor& x, Scope& s) {
      if (kind == 0) return Gather(x, index, axis);
      if (kind == 1)
        return GatherElements(x, s.Input(DType::kI32, positions), axis, {.clamp = true});
      return Gather(x, s.Input(DType::kI64, {count}), axis, {.clamp = kind == 2});
    });
  }

  Step Patch() {
    Shape patch = shape_;
    patch[axis_] = dice_.OneIn(2) ? Dim::Min(AnyDim(), shape_[axis_]) : shape_[axis_] / 2;
    const bool is_known = dice_.OneIn(3);
    return On(StrCat("update with ", patch),
              [=, dtype = dtype_, axis = axis_](const Tensor& x, Scope& s) {
                std::vector<Operand> starts(x.rank(), 0);
                starts[axis] = is_known ? Operand(1) : s.Input(DType::kI32, {});
                return UpdateSlice(x, s.Input(dtype, patch), starts, {.drop = true});
              });
  }

  Step Product() {
    const Dim columns = dice_.OneIn(2) ? AnyDim() : 8;
    Shape other = {shape_.back(), columns};
    if (rank_ > 2 && dice_.OneIn(2)) other.insert(other.begin(), shape_[rank_ - 3]);
    return On(StrCat("matmul by ", other), [=, dtype = dtype_](const Tensor& x, Scope& s) {
      return Matmul(x, other.known() ? s.Weights(dtype, *other.known()) : s.Input(dtype, other));
    });
  }

  Step Window() {
    if (rank_ < 2 || rank_ > 3) return Regroup();
    const int kind = dice_.Below(5);
    const int64_t taps = dice_.Between(1, 3);
    const PoolOptions options{.strides = {dice_.Between(1, 2)},
                              .padding = {{dice_.Below(taps), dice_.Below(taps)}},
                              .ceil_mode = dice_.OneIn(2),
                              .count_padding = dice_.OneIn(2)};
    const int64_t channels = dice_.Of({1, 8});
    return On(StrCat("window ", kind, " of ", taps),
              [=, dtype = dtype_, rank = rank_](const Tensor& x, Scope& s) {
                const Tensor image = Unsqueeze(x, {1});
                if (kind == 0) return MaxPool(image, {taps}, options);
                if (kind == 1) return AveragePool(image, {taps}, options);
                if (kind == 2) return Cast(MaxPoolIndices(image, {taps}, options), dtype);
                Dims filters(rank + 1, taps);
                filters[0] = channels;
                filters[1] = 1;
                const ConvOptions steps{.strides = options.strides, .padding = options.padding};
                Tensor y = Relu(Conv(image, s.Weights(dtype, filters), steps));
                filters[1] = channels;
                return kind == 3 ? y : Conv(y, s.Weights(dtype, filters), steps);
              });
  }

  Step Attend() {
    if (rank_ != 2) return Product();
    const Dim keys = dice_.OneIn(2) ? shape_[1] : dice_.Of(names_);
    const int kind = dice_.Below(5);
    return On(StrCat("attention ", kind, " to ", keys),
              [=, dtype = dtype_, shape = shape_](const Tensor& x, Scope& s) {
                const Tensor q = Unsqueeze(Tanh(x), {1, 3}) * s.Weights(dtype, {2, 1, 8});
                const Tensor k = s.Input(dtype, {shape[0], 2, keys, 8});
                const Tensor v = s.Input(dtype, {shape[0], 2, keys, 8});
                const Tensor mask = s.Input(dtype, {shape[0], 1, 1, keys});
                if (kind == 0) return Attention(q, k, v, {.mask = mask});
                if (kind == 1) return Attention(q, k, v, {.causal = true, .query_offset = 1});
                if (kind == 2)
                  return Attention(q, k, v, {.key_length = s.Input(DType::kI32, {shape[0]})});
                const Tensor scores = Matmul(q, SwapAxes(k, 2, 3)) * 0.25;
                return Matmul(Softmax(kind == 3 ? scores + mask : scores), v);
              });
  }

  Step Drop() {
    const int kind = dice_.Below(3);
    return On(StrCat("dropout ", kind), [=, dtype = dtype_](const Tensor& x, Scope& s) {
      if (kind == 0) return Cast(DropoutForward(x, {.mask_format = MaskFormat::kBits}).mask, dtype);
      if (kind == 1) return Dropout(x, {.ratio = 0.5});
      return Dropout(
          x,
          {.ratio = 0.5, .xorwow = XorwowVariant::kCurand, .state = s.Input(DType::kI32, {4, 6})});
    });
  }

  Dice& dice_;
  const Shape& names_;
  const int64_t id_;
  const Shape shape_;
  const DType dtype_;
  const int rank_;
  const int axis_;
};

}  // namespace

Shape Scope::operator()(Shape shape) const {
  for (Dim& dim : shape) dim = (*this)(dim);
  return shape;
}

Tensor Scope::Input(DType dtype, const Shape& shape) {
  return builder.Input(StrCat("x", sources++), dtype, (*this)(shape));
}

Tensor Scope::Weights(DType dtype, const Dims& dims) {
  return builder.Constant(RandomIntegers(dtype, dims, sources++, -2, 2));
}

RandomProgram::RandomProgram(uint64_t seed) {
  Dice dice(seed);
  least_size_ = dice.OneIn(4) ? 0 : 1;
  Shape names;
  for (Scope scope = Replay(std::nullopt); const char* name : kNames) {
    names.push_back(scope.builder.Dim(name, {least_size_, kGreatestSize}));
  }
  Shape first = {names[0]};
  for (int more = dice.Below(3); more > 0; --more)
    first.push_back(dice.OneIn(2) ? dice.Of(names) : dice.Of({2, 3, 8}));
  const DType dtype = dice.Of({DType::kF32, DType::kF32, DType::kF16, DType::kI32});
  steps_.push_back(
      {StrCat("input ", dtype, first), [=](Scope& s) { return s.Input(dtype, first); }});

  for (const size_t count = dice.Between(2, 7); steps_.size() < count;) {
    steps_.push_back(StepMaker(dice, Replay(std::nullopt), names).Make());
    const Tensor made = Replay(std::nullopt).tensors.back();
    if (!made.valid() || made.rank() > 5 || made.shape().num_elements().max() > kMostElements)
      steps_.pop_back();
  }
}

Scope RandomProgram::Replay(const std::optional<Sizes>& sizes) const {
  Scope scope{.sizes = sizes};
  for (const char* name : kNames) {
    if (!sizes) scope.builder.Dim(name, {least_size_, kGreatestSize});
  }
  for (const Step& step : steps_) {
    scope.tensors.push_back(scope.builder.status().ok() ? step.declare(scope) : Tensor());
  }
  return scope;
}

absl::StatusOr<Graph> RandomProgram::Declare(const std::optional<Sizes>& sizes) const {
  Scope scope = Replay(sizes);
  for (size_t i = scope.tensors.size(); i > 1; i -= std::min<size_t>(i, 3)) {
    scope.builder.Output(StrCat("y", i - 1), scope.tensors[i - 1]);
  }
  return scope.builder.Build();
}

std::string RandomProgram::ToString() const {
  const Scope scope = Replay(std::nullopt);
  std::string text;
  for (size_t i = 0; i < steps_.size(); ++i)
    absl::StrAppend(&text, i, ": ", steps_[i].text, " gives ", scope.tensors[i].shape(), "\n");
  return text;
}

}  // namespace fusegraph::test

#ifndef FUSEGRAPH_TESTS_SUPPORT_TENSOR_POOL_H_
#define FUSEGRAPH_TESTS_SUPPORT_TENSOR_POOL_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "fusegraph/graph/builder.h"
#include "fusegraph/tests/support/arrays.h"
#include "fusegraph/tests/support/dice.h"

namespace fusegraph::test {

// All but u64, since the oracle's integers are i64s. The ops' own tests cover that.
inline const std::vector<DType>& OracleDTypes() {
  static const auto& dtypes = *[] {
    auto* all = new std::vector(AllDTypes().begin(), AllDTypes().end());
    std::erase(*all, DType::kU64);
    return all;
  }();
  return dtypes;
}

// A random graph under construction: it supplies the operands of each step, old ones or new.
class TensorPool {
 public:
  TensorPool(uint64_t seed, int64_t max_elements, bool strided);

  // Every choice until the next step follows from `seed`.
  void BeginStep(uint64_t seed);
  Dice& dice() { return dice_; }

  GraphBuilder& builder() { return builder_; }
  const Arrays& inputs() const { return inputs_; }
  int64_t max_elements() const { return max_elements_; }

  // Offers a step's result to later steps, now and then under a name that a plan can cut at. One
  // that is too large is left as dead code.
  void Add(const Tensor& tensor);

  // Any tensor, but recent ones more often.
  Tensor Pick();

  // A tensor of `dtype` that broadcasts to `dims`, and one that has them.
  Tensor Fitting(DType dtype, const Dims& dims);
  Tensor Shaped(DType dtype, const Dims& dims);

  // An input, or now and then a constant.
  Tensor NewSource(DType dtype, const Dims& dims);

  // Later steps may use it too, as they may an input.
  Tensor NewConstant(DType dtype, const Dims& dims);

  // Whole numbers in [low, high].
  Tensor NewIndices(const Dims& dims, int low, int high);

  // An input that may be assigned to. It is handed out only once.
  Tensor NewWritable(const Array& values);
  Tensor NewWritable(DType dtype, const Dims& dims);
  Tensor PickWritable();

  // Mostly the graph's favourites, so that tensors tend to fit together.
  DType SomeDType();
  int64_t SomeExtent();
  Dims SomeDims();

  void Output(const Tensor& tensor);

  // Makes outputs of the results that no step used.
  void OutputUnused();

 private:
  struct Entry {
    Tensor tensor;
    uint64_t key;  // Ranks it for each pick, whichever other steps the recipe has.
    bool used = false;
  };

  std::optional<Tensor> Find(absl::FunctionRef<bool(const Tensor&)> suits);
  Dims SomeStrides(const Dims& dims, bool may_overlap);
  Array SomeValues(DType dtype, const Dims& dims, const Dims& strides);
  Tensor NewInput(const Array& values, const Dims& strides);

  Dice dice_;
  int64_t max_elements_;
  bool strided_;
  DType favourite_dtype_;
  Dims favourite_extents_;
  bool has_fractions_;
  bool has_extremes_;
  int constant_odds_;

  GraphBuilder builder_;
  Arrays inputs_;
  std::vector<Entry> entries_;
  std::set<std::string> writable_;  // Names of inputs that `PickWritable` may still give.
  uint64_t step_seed_ = 0;
  int outputs_ = 0;
};

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_SUPPORT_TENSOR_POOL_H_

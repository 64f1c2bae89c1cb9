#ifndef FUSEGRAPH_C_INTERNAL_BUILDER_STATE_H_
#define FUSEGRAPH_C_INTERNAL_BUILDER_STATE_H_

// What a builder's handles point to, and how ops' arguments and results cross the boundary.

#include <concepts>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "fusegraph/c/builder.h"
#include "fusegraph/c/internal/boundary.h"
#include "fusegraph/core.h"

struct fgTensor {
  fusegraph::Operand operand;
};

// Its methods that take a `name` turn a C argument into that of an op, and name it if they refuse.
struct fgBuilder : fusegraph::c::Handle<fgBuilder> {
 public:
  static constexpr char kType[] = "fgBuilder_t";

  fgBuilder();

  fusegraph::GraphBuilder& graph() { return graph_; }

  // Throws the error of the op that was just declared, if it failed.
  void CheckOp() { fusegraph::c::Check(graph_.TakeError()); }

  // Each gives what stands for its argument in C.
  fgTensor_t Keep(const fusegraph::Tensor& tensor) { return KeepOperand({tensor, {}}); }
  fgTensor_t Keep(fusegraph::Scalar literal) { return KeepOperand({literal, {}}); }
  fgTensors_t Keep(const std::vector<fusegraph::Tensor>& tensors);
  int64_t Keep(const fusegraph::Dim& dim);
  fgInts_t Keep(const fusegraph::Shape& shape);
  static int64_t Keep(std::optional<int> number) { return number ? *number : FG_NONE; }

  const fusegraph::Operand& Operand(fgTensor_t tensor, std::string_view name) const;
  const fusegraph::Tensor& Tensor(fgTensor_t tensor, std::string_view name) const;
  std::vector<fusegraph::Operand> Operands(fgTensors_t tensors, std::string_view name) const;
  std::vector<fusegraph::Tensor> Tensors(fgTensors_t tensors, std::string_view name) const;
  fusegraph::Dim Dim(int64_t dim, std::string_view name) const;
  fusegraph::Shape Shape(fgInts_t shape, std::string_view name) const;
  std::vector<fusegraph::SliceRange> Ranges(fgInts_t triples, std::string_view name) const;
  decltype(fusegraph::AttentionOptions::score_mod) ScoreMod(fgScoreMod_t mod,
                                                            std::string_view name);

  static int Int(int64_t number, std::string_view name);
  static std::vector<int> Ints(fgInts_t numbers, std::string_view name);
  static fusegraph::Axes Axes(fgInts_t axes, std::string_view name);
  static std::vector<fusegraph::Padding> Padding(fgInts_t pairs, std::string_view name);

 private:
  fgTensor_t KeepOperand(const fusegraph::Operand& operand);

  fusegraph::GraphBuilder graph_;
  const int64_t first_token_;
  std::vector<fusegraph::Dim> dims_;  // By token.
  std::deque<fgTensor> tensors_;
  absl::flat_hash_set<const fgTensor*> own_;
  std::deque<std::vector<fgTensor_t>> lists_;
  std::deque<fusegraph::Dims> shapes_;
};

namespace fusegraph::c {

// Gives `*result` what stands for the result of `declare`.
template <typename Result>
fgStatus_t Build(const char* name, fgBuilder_t builder, Result* result, const auto& declare) {
  return Guard(name, [&] {
    fgBuilder& b = Open(builder, "builder");
    NotNull(result, "the pointer to the result");
    const auto declared = declare(b);
    b.CheckOp();
    if constexpr (std::same_as<decltype(declared), const Result> && std::is_class_v<Result>) {
      std::memcpy(result, &declared, declared.size);
    } else {
      *result = b.Keep(declared);
    }
  });
}

}  // namespace fusegraph::c

#endif  // FUSEGRAPH_C_INTERNAL_BUILDER_STATE_H_

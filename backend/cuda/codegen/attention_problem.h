#ifndef FUSEGRAPH_BACKEND_CUDA_CODEGEN_ATTENTION_PROBLEM_H_
#define FUSEGRAPH_BACKEND_CUDA_CODEGEN_ATTENTION_PROBLEM_H_

#include <optional>
#include <string>
#include <string_view>

#include "fusegraph/backend/cuda/codegen/phase_values.h"
#include "fusegraph/backend/cuda/codegen/problem_writer.h"
#include "fusegraph/planner/program/library_call.h"

namespace fusegraph::cuda {

// The `Problem` of any kernel for attention. It starts with the sizes, and with all options but the
// scale.
class AttentionProblem : public ProblemWriter {
 public:
  AttentionProblem(const planner::AttentionCall& call, PhaseContext& context);

  // Each defines the type `name`, of which up to `width` elements move at once, and returns its
  // initialiser.
  std::string Input(std::string_view name, const std::optional<planner::Strided>& tensor,
                    int width = 1);
  std::string Output(std::string_view name, const planner::Strided& tensor, int width);
  std::string Mask(int width);

  // Whether the scale may wait until scores are subtracted, where no mask comes between.
  bool may_scale_late() const;

  int64_t known_offset() const;

 private:
  std::string DefineTensor(std::string_view name, std::string_view qualifier,
                           const planner::Strided& tensor, int width);

  const planner::AttentionCall& call_;
  PhaseContext& context_;
};

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_CODEGEN_ATTENTION_PROBLEM_H_

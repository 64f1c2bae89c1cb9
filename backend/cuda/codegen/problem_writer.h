#ifndef FUSEGRAPH_BACKEND_CUDA_CODEGEN_PROBLEM_WRITER_H_
#define FUSEGRAPH_BACKEND_CUDA_CODEGEN_PROBLEM_WRITER_H_

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cuda/codegen/source_writer.h"
#include "fusegraph/graph/dtype.h"

namespace fusegraph::cuda {

// Writes `struct Problem`, from which a tensor-core kernel's template takes its constants.
class ProblemWriter {
 public:
  // Where a wgmma finds its operands.
  enum class Operands : uint8_t {
    kShared,     // Both in shared memory, with the depth along their rows.
    kRegisters,  // The left in four words, and the right transposed.
  };

  // The operands' dtype becomes `Element` and, if it has 16 bits, `Half`. It widens to `Sum`.
  explicit ProblemWriter(DType dtype);

  void Define(std::string_view name, const auto& value) {
    out_.Line("  static constexpr auto ", name, " = ", value, ";");
  }
  void Define(std::string_view name, bool value) { Define(name, value ? "true" : "false"); }

  // A function, since infinities and NaN have no constant expression.
  void DefineFloat(std::string_view name, double value);

  void DefineType(std::string_view name, std::string_view type);

  // name(sums, left, right, accumulates), for 64 rows and a depth of 32 bytes.
  void DefineWgmma(std::string_view name, int64_t columns, Operands operands = Operands::kShared);

  std::string Finish() &&;

 private:
  const DType dtype_;
  SourceWriter out_;
};

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_CODEGEN_PROBLEM_WRITER_H_

#include "fusegraph/backend/cuda/codegen/problem_writer.h"

#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "fusegraph/backend/cuda/codegen/spelling.h"
#include "fusegraph/graph/ir/element.h"

namespace fusegraph::cuda {

ProblemWriter::ProblemWriter(DType dtype) : dtype_(dtype) {
  out_.Line();
  out_.Line("struct Problem {");
  DefineType("Element", MemoryTypeOf(dtype));
  DefineType("Sum", RegisterTypeOf(dtype));
  if (ir::IsHalf(dtype)) DefineType("Half", MemoryTypeOf(dtype));
}

void ProblemWriter::DefineFloat(std::string_view name, double value) {
  out_.Line("  static f32 ", name, "() { return ", SpellLiteral(DType::kF32, value), "; }");
}

void ProblemWriter::DefineType(std::string_view name, std::string_view type) {
  out_.Line("  using ", name, " = ", type, ";");
}

void ProblemWriter::DefineWgmma(std::string_view name, int64_t columns, Operands operands) {
  const int64_t count = columns / 2;
  std::vector<std::string> sums;
  sums.reserve(count);
  for (int64_t i = 0; i < count; ++i)
    sums.push_back(absl::Substitute(R"("+$0"(d[$1]))", dtype_ == DType::kI8 ? "r" : "f", i));
  int64_t next = 0;
  const auto places = [&](int64_t n) {
    std::vector<std::string> names(n);
    for (std::string& place : names) place = absl::StrCat("%", next++);
    return absl::StrJoin(names, ", ");
  };
  const bool shared = operands == Operands::kShared;
  // Only floats can be negated, and only those of 16 bits transposed.
  std::string types = "k32.s32.s8.s8";
  std::string options;
  if (ir::IsHalf(dtype_)) {
    types = absl::Substitute("k16.f32.$0.$0", MemoryTypeOf(dtype_));
    options = shared ? ", 1, 1, 0, 0" : ", 1, 1, 1";
  } else if (ir::IsFloat8(dtype_)) {
    types = absl::Substitute("k32.f32.$0.$0", dtype_ == DType::kF8E4M3 ? "e4m3" : "e5m2");
    options = ", 1, 1";
  }
  const std::string d = places(count);
  const std::string a = shared ? places(1) : absl::StrCat("{", places(4), "}");
  const std::string b = places(1);
  out_.Line("  static void ", name, "(Sum (&d)[", count, "], ", shared ? "u64" : "const u32*",
            " a, u64 b, bool accumulates) {");
  out_.Line(absl::Substitute(
      R"(    asm volatile("{.reg .pred p; setp.ne.b32 p, $0, 0;"
        "wgmma.mma_async.sync.aligned.m64n$1$2 {$3}, $4, $5, p$6;}")",
      places(1), columns, types, d, a, b, options));
  out_.Line("        : ", absl::StrJoin(sums, ", "));
  out_.Line("        : ", shared ? R"("l"(a))" : R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))",
            R"(, "l"(b), "r"((u32)accumulates));)");
  out_.Line("  }");
}

std::string ProblemWriter::Finish() && {
  out_.Line("};");
  return std::move(out_).Take();
}

}  // namespace fusegraph::cuda

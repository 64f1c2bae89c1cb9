#include "fusegraph/graph/ir/scalar_op.h"
#include "fusegraph/graph/ir/user_code.h"

#include <array>
#include <iterator>
#include <limits>

namespace fusegraph::ir {
namespace {

bool Any(DType) { return true; }
bool F32(DType dtype) { return dtype == DType::kF32; }
bool Floats(DType dtype) { return dtype == DType::kF32 || dtype == DType::kF64; }
bool Integers(DType dtype) {
  return dtype == DType::kI32 || dtype == DType::kI64 || dtype == DType::kU64;
}
bool Numbers(DType dtype) { return Floats(dtype) || Integers(dtype); }
bool Bits(DType dtype) { return dtype == DType::kBool || Integers(dtype); }

// In the order of the enum.
constexpr ScalarOpInfo kTable[] = {
    {"cast", 1, 1, Any},
    {"bitcast", 1, 0, Numbers},
    {"select", 3, 1, Any},
    {"neg", 1, 1, Numbers},
    {"abs", 1, 1, Numbers},
    {"add", 2, 1, Numbers},
    {"sub", 2, 1, Numbers},
    {"mul", 2, 1, Numbers},
    {"div", 2, 10, Numbers},
    {"rem", 2, 40, Numbers},
    {"pow", 2, 70, Numbers},
    {"min", 2, 1, Numbers},
    {"max", 2, 1, Numbers},
    {"min_number", 2, 1, Floats},
    {"max_number", 2, 1, Floats},
    {"floor", 1, 4, Floats},
    {"ceil", 1, 4, Floats},
    {"round", 1, 4, Floats},
    {"sqrt", 1, 10, Floats},
    {"exp", 1, 8, Floats},
    {"expm1", 1, 24, Floats},
    {"log", 1, 24, Floats},
    {"log1p", 1, 28, Floats},
    {"sin", 1, 28, Floats},
    {"cos", 1, 28, Floats},
    {"tan", 1, 32, Floats},
    {"atan2", 2, 48, Floats},
    {"tanh", 1, 16, Floats},
    {"erf", 1, 24, Floats},
    {"sigmoid", 1, 18, Floats},
    {"normal_cdf", 1, 50, Floats},
    {"fast_exp", 1, 3, F32},
    {"fast_tanh", 1, 8, F32},
    {"fast_sigmoid", 1, 6, F32},
    {"fast_normal_cdf", 1, 13, F32},
    {"equal", 2, 1, Numbers},
    {"not_equal", 2, 1, Numbers},
    {"less", 2, 1, Numbers},
    {"less_equal", 2, 1, Numbers},
    {"bit_and", 2, 1, Bits},
    {"bit_or", 2, 1, Bits},
    {"bit_xor", 2, 1, Bits},
    {"shift_left", 2, 1, Integers},
    {"shift_right", 2, 1, Integers},
};
static_assert(std::size(kTable) == static_cast<size_t>(ScalarOp::kFirstOfUser));

}  // namespace

const ScalarOpInfo& InfoOf(ScalarOp op) {
  const UserFunction* function = UserFunctionOf(op);
  return function != nullptr ? function->info : kTable[static_cast<size_t>(op)];
}

absl::Span<const ScalarOp> AllScalarOps() {
  static constexpr auto kAll = [] {
    std::array<ScalarOp, std::size(kTable)> all{};
    for (size_t i = 0; i < all.size(); ++i) all[i] = static_cast<ScalarOp>(i);
    return all;
  }();
  return kAll;
}

Scalar IdentityOf(ScalarOp combiner, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  // Infinities saturate to an integer dtype's limits.
  if (combiner == ScalarOp::kMin) return Scalar(kInfinity).As(dtype);
  if (combiner == ScalarOp::kMax) return Scalar(-kInfinity).As(dtype);
  return Scalar(combiner == ScalarOp::kMul ? 1 : 0).As(dtype);
}

}  // namespace fusegraph::ir

#ifndef FUSEGRAPH_GRAPH_IR_USER_CODE_H_
#define FUSEGRAPH_GRAPH_IR_USER_CODE_H_

// The scalar functions and the kernels that users have registered. They last as long as the
// process, so graphs refer to them by number or by name. Thread-safe.

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "fusegraph/graph/custom.h"
#include "fusegraph/graph/ir/scalar_op.h"

namespace fusegraph::ir {

struct UserFunction {
  std::string name;
  ScalarFunction code;
  ScalarOp op;
  ScalarOpInfo info;
};

// What the name of an opaque call begins with, if it is a user's kernel.
inline constexpr std::string_view kUserKernelPrefix = "user:";

// Each gives null if there is none.
const UserFunction* FindUserFunction(std::string_view name);
const UserFunction* UserFunctionOf(ScalarOp op);
const CustomKernel* UserKernelOf(std::string_view call_name);

}  // namespace fusegraph::ir

#endif  // FUSEGRAPH_GRAPH_IR_USER_CODE_H_

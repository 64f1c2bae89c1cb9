#include <algorithm>
#include <cstdint>

#include "absl/strings/substitute.h"
#include "fusegraph/graph/custom.h"
#include "tests/ops/op_test.h"

namespace fusegraph::test {
namespace {

class CustomTest : public OpTest {
 protected:
  static void SetUpTestSuite() {
    ABSL_ASSERT_OK(RegisterFunction(
        "gap", ScalarFunction::Of([](float x, float y) { return x > y ? x - y : y - x; },
                                  "return x > y ? x - y : y - x;")));
    ABSL_ASSERT_OK(RegisterKernel(
        "reverse", {.host = Reverse, .cuda = [](const KernelCall& call) {
                      const int64_t count = call.results[0].num_elements();
                      return CudaLaunch{absl::Substitute(
                          R"(extern "C" __global__ void reverse(const float* x, float* y) {
        for (int i = threadIdx.x; i < $0; i += blockDim.x) y[i] = x[$0 - 1 - i];
      })",
                          count)};
                    }}));
  }

  static absl::Status Reverse(const KernelCall& call, absl::Span<const void* const> operands,
                              absl::Span<void* const> results) {
    if (!call.attributes.empty()) return absl::AbortedError(call.attributes);
    const auto* x = static_cast<const float*>(operands[0]);
    std::reverse_copy(x, x + call.results[0].num_elements(), static_cast<float*>(results[0]));
    return absl::OkStatus();
  }
};
FG_TEST_ON_EVERY_DEVICE(CustomTest);

TEST_P(CustomTest, AFunctionFuses) {
  const Tensor x = In(kF16, {2, 2}, {1, 5, -2, 0});
  Expect(Sum(CallFunction("gap", {x * 2, 3}), {1}), kF16, {8, 10});
  EXPECT_EQ(MakePlan(builder().Build().value(), device().target()).value().num_kernels(), 1);
}

TEST_P(CustomTest, AKernelGetsDenseOperands) {
  const Tensor x = Transpose(In(kF32, {2, 2}, {1, 2, 3, 4}));
  Expect(CallKernel("reverse", {x}, {{kF32, {4}}})[0] + 1, kF32, {5, 3, 4, 2});
}

TEST_P(CustomTest, Faults) {
  EXPECT_FALSE(RegisterKernel("reverse", {.host = Reverse}).ok());
  EXPECT_FALSE(RegisterKernel("no name(", {.host = Reverse}).ok());
  const Tensor x = In(kF32, {1});
  CallFunction("unknown", {x});
  EXPECT_THAT(builder().TakeError().message(), testing::HasSubstr("unknown"));
  Output("y", CallKernel("reverse", {x}, {{kF32, {1}}}, "it gave up")[0]);
  EXPECT_THAT(Device::Cpu()->Run(builder().Build().value(), inputs()).status().message(),
              testing::HasSubstr("it gave up"));
}

}  // namespace
}  // namespace fusegraph::test

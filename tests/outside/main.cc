// A user's program: runs a fused graph with a matmul in it, and holds the result to plain loops.
// It includes only what //:core has, so that every kind of outside build can use it.

#include <algorithm>
#include <iostream>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "fusegraph/backend/device.h"
#include "fusegraph/graph/builder.h"
#include "fusegraph/ops/ops.h"

namespace {

namespace fg = fusegraph;

constexpr int kSize = 48;

absl::Status Run() {
  fg::GraphBuilder b;
  const fg::Tensor x = b.Input("x", fg::DType::kF32, {kSize, kSize});
  b.Output("y", fg::Matmul(fg::Relu(x * 2 - 3) + 1, x));
  ABSL_ASSIGN_OR_RETURN(const fg::Graph graph, b.Build());
  ABSL_ASSIGN_OR_RETURN(const fg::Device device, fg::Device::Default());
  ABSL_ASSIGN_OR_RETURN(fg::Instance instance, device.Instantiate(graph));
  const fg::Plan& plan = instance.executable().plan();
  std::cout << device.description() << "\n" << plan << "\n";
  if (plan.num_kernels() > 2) return absl::InternalError("the pointwise ops were not fused");

  std::vector<float> values(kSize * kSize);
  for (int i = 0; i < kSize * kSize; ++i) values[i] = i % 7;
  ABSL_ASSIGN_OR_RETURN(const fg::Array array, fg::Array::From<float>(x.dims(), values));
  ABSL_ASSIGN_OR_RETURN(const fg::Buffer in, device.Upload(array));
  ABSL_ASSIGN_OR_RETURN(const fg::Buffer out, device.Allocate(in.size_bytes()));
  if (!absl::IsInvalidArgument(instance.Launch({{"x", in}}))) {
    return absl::InternalError("a missing binding was not refused");
  }
  ABSL_RETURN_IF_ERROR(instance.Launch({{"x", in}, {"y", out}}));
  ABSL_ASSIGN_OR_RETURN(const fg::Array y, device.Download(out, graph.arguments().back()));

  std::vector<double> expected(kSize * kSize);
  for (int i = 0; i < kSize * kSize; ++i) {
    for (int k = 0; k < kSize; ++k) {
      const float left = std::max(values[i / kSize * kSize + k] * 2 - 3, 0.0f) + 1;
      expected[i] += left * values[k * kSize + i % kSize];
    }
  }
  return y.ToDoubles() == expected ? absl::OkStatus() : absl::InternalError("the result is wrong");
}

}  // namespace

int main() {
  const absl::Status status = Run();
  std::cout << status << "\n";
  return status.ok() ? 0 : 1;
}

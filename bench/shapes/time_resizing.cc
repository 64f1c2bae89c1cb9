// The host's time for a launch of a small graph, at one size and at a new size each time.

#include <chrono>
#include <cstdint>
#include <iostream>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "fusegraph/core.h"

namespace fusegraph::bench {
namespace {

constexpr int64_t kWidth = 64;
constexpr int kRounds = 200;

// Few enough that a GPU's queue never fills, which would make the host wait.
constexpr int kLaunchesInARound = 16;

absl::StatusOr<Graph> SmallGraph() {
  GraphBuilder b;
  const Tensor x =
      b.Input("x", DType::kF16, {b.Dim("batch", {.max = 8}), b.Dim("length", {.max = 16}), kWidth});
  const std::vector<Scalar> ones(kWidth * kWidth, 1);
  ABSL_ASSIGN_OR_RETURN(const Array weights,
                        Array::FromScalars(DType::kF16, {kWidth, kWidth}, ones));
  b.Output("y", LayerNorm(x + Gelu(Linear(x, b.Constant(weights))), {-1}));
  return b.Build();
}

absl::Status Measure() {
  ABSL_ASSIGN_OR_RETURN(const Device device, Device::Default());
  ABSL_ASSIGN_OR_RETURN(const Graph graph, SmallGraph());
  ABSL_ASSIGN_OR_RETURN(
      const Family family,
      device.CompileFamily(graph, {.buckets = {{"batch", {8}}, {"length", {16}}}}));
  ABSL_ASSIGN_OR_RETURN(FamilyInstance instance, family.Instantiate());
  const std::vector<std::byte> zeros(
      family.SpecOf("x", {{"batch", 8}, {"length", 16}})->size_bytes());
  ABSL_ASSIGN_OR_RETURN(const Buffer x, device.Allocate(std::ssize(zeros)));
  ABSL_ASSIGN_OR_RETURN(const Buffer y, device.Allocate(std::ssize(zeros)));
  ABSL_RETURN_IF_ERROR(device.Write(zeros, x));

  // Both kinds of round run the same sizes, since the CPU's launch is also its work.
  const Sizes sizes[] = {{{"batch", 2}, {"length", 7}}, {{"batch", 3}, {"length", 5}}};
  std::chrono::duration<double, std::micro> spent[2] = {};
  for (int round = -4; round < 2 * kRounds; ++round) {
    const int changes = round & 1;
    ABSL_RETURN_IF_ERROR(instance.Launch(sizes[(round >> 1) & 1], {{"x", x}, {"y", y}}));
    const auto start = std::chrono::steady_clock::now();
    for (int i = 1; i <= kLaunchesInARound; ++i) {
      ABSL_RETURN_IF_ERROR(
          instance.Launch(sizes[((round >> 1) + i * changes) & 1], {{"x", x}, {"y", y}}));
    }
    if (round >= 0)
      spent[changes] +=
          (std::chrono::steady_clock::now() - start) / (1.0 * kRounds * kLaunchesInARound);
    ABSL_RETURN_IF_ERROR(instance.Wait());
  }
  absl::PrintF(
      "On %s, %d kernels: a launch takes the host %.1f us, and %.1f us with a change of size.\n",
      device.target().name(), family.ExecutableFor(sizes[0])->plan().num_kernels(),
      spent[0].count(), spent[1].count());
  return absl::OkStatus();
}

}  // namespace
}  // namespace fusegraph::bench

int main() {
  const absl::Status status = fusegraph::bench::Measure();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}

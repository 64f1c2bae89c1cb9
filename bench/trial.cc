#include "fusegraph/bench/trial.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace fusegraph::bench {
namespace {

// Large buffers repeat a block of this many elements: a prime, so that no rows coincide.
constexpr int64_t kBlockElements = 65521;

// Outputs are compared at their start, middle and end.
constexpr int64_t kSampleElements = 16384;

absl::StatusOr<Buffer> SeededBuffer(const Device& device, DType dtype, int64_t size_bytes,
                                    unsigned seed) {
  std::mt19937 generator(seed);
  std::normal_distribution<float> normal;
  std::vector<Scalar> values(std::min(kBlockElements, size_bytes / SizeOf(dtype)));
  for (Scalar& value : values)
    value = IsFloat(dtype) ? Scalar(normal(generator)) : Scalar(generator());
  ABSL_ASSIGN_OR_RETURN(const Array block, Array::FromScalars(dtype, {std::ssize(values)}, values));
  ABSL_ASSIGN_OR_RETURN(Buffer buffer, device.Allocate(size_bytes));
  ABSL_RETURN_IF_ERROR(device.Write(block.bytes(), buffer));
  for (int64_t done = std::ssize(block.bytes()); done < size_bytes; done *= 2) {
    ABSL_RETURN_IF_ERROR(
        device.Copy(buffer, Memory(buffer).At(done), std::min(done, size_bytes - done)));
  }
  ABSL_RETURN_IF_ERROR(device.Synchronize());
  return buffer;
}

absl::StatusOr<std::vector<double>> Sample(const Device& device, const Buffer& buffer,
                                           DType dtype) {
  const int64_t elements = buffer.size_bytes() / SizeOf(dtype);
  const int64_t count = std::min(elements, kSampleElements);
  std::vector<double> sample;
  for (const int64_t first : {int64_t{0}, (elements - count) / 2, elements - count}) {
    ABSL_ASSIGN_OR_RETURN(
        const Array part,
        device.Download(Memory(buffer).At(first * SizeOf(dtype)), {"sample", dtype, {count}}));
    for (const double value : part.ToDoubles()) sample.push_back(value);
  }
  return sample;
}

// Reductions may be reordered, which can move a result by a rounding.
absl::Status CheckClose(const Argument& output, absl::Span<const double> got,
                        absl::Span<const double> want) {
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    error += (got[i] - want[i]) * (got[i] - want[i]);
    norm += want[i] * want[i];
  }
  const double relative = error == 0 ? 0 : std::sqrt(error / norm);
  if (relative <= (SizeOf(output.dtype) == 2 ? 4e-3 : 1e-4)) return absl::OkStatus();
  return absl::InternalError(
      absl::StrCat("'", output.name, "' differs from the unfused result by ", relative));
}

}  // namespace

absl::StatusOr<Buffer> RandomBuffer(const Device& device, DType dtype, int64_t size_bytes) {
  return SeededBuffer(device, dtype, size_bytes, 0);
}

Trial::Trial(Instance instance, std::vector<Buffer> buffers)
    : instance_(std::move(instance)), buffers_(std::move(buffers)) {
  for (int slot = 0; slot < std::ssize(buffers_); ++slot)
    bindings_.push_back({Slot{slot}, buffers_[slot]});
}

absl::StatusOr<Trial> Trial::Unchecked(const Device& device, const Graph& graph, Fusion fusion) {
  ABSL_ASSIGN_OR_RETURN(const Plan plan, MakePlan(graph, device.target(), {.fusion = fusion}));
  ABSL_ASSIGN_OR_RETURN(const Executable executable, device.Compile(plan));
  ABSL_ASSIGN_OR_RETURN(Instance instance, executable.Instantiate());
  std::vector<Buffer> buffers;
  for (const Argument& argument : graph.arguments()) {
    // Outputs start differently under each plan, so that what is never written shows.
    const size_t seed =
        buffers.size() * 4 + (argument.access == Access::kWrite ? static_cast<int>(fusion) : 0);
    ABSL_ASSIGN_OR_RETURN(buffers.emplace_back(),
                          SeededBuffer(device, argument.dtype, argument.size_bytes(), seed));
  }
  Trial trial(std::move(instance), std::move(buffers));
  ABSL_RETURN_IF_ERROR(trial.Launch());
  return trial;
}

absl::StatusOr<Trial> Trial::Create(const Device& device, const Graph& graph, Fusion fusion) {
  ABSL_ASSIGN_OR_RETURN(Trial trial, Unchecked(device, graph, fusion));
  if (fusion == Fusion::kNone) return trial;
  ABSL_ASSIGN_OR_RETURN(const Trial unfused, Unchecked(device, graph, Fusion::kNone));
  for (size_t slot = 0; slot < graph.arguments().size(); ++slot) {
    const Argument& argument = graph.arguments()[slot];
    if (argument.access == Access::kRead) continue;
    ABSL_ASSIGN_OR_RETURN(const auto got, Sample(device, trial.buffers_[slot], argument.dtype));
    ABSL_ASSIGN_OR_RETURN(const auto want, Sample(device, unfused.buffers_[slot], argument.dtype));
    ABSL_RETURN_IF_ERROR(CheckClose(argument, got, want));
  }
  return trial;
}

int64_t Trial::essential_bytes() const {
  int64_t bytes = 0;
  for (const Argument& argument : plan().arguments()) {
    bytes += argument.size_bytes() * (argument.access == Access::kReadWrite ? 2 : 1);
  }
  return bytes;
}

}  // namespace fusegraph::bench

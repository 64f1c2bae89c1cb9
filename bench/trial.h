#ifndef FUSEGRAPH_BENCH_TRIAL_H_
#define FUSEGRAPH_BENCH_TRIAL_H_

#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/fusegraph.h"

namespace fusegraph::bench {

// A buffer of normally distributed elements; zeros would hide faults, and can run faster.
absl::StatusOr<Buffer> RandomBuffer(const Device& device, DType dtype, int64_t size_bytes);

// An instance with random inputs, ready to be timed.
class Trial {
 public:
  // Refuses a plan whose outputs differ from those of the unfused plan.
  static absl::StatusOr<Trial> Create(const Device& device, const Graph& graph, Fusion fusion);

  absl::Status Launch() { return instance_.Launch(bindings_); }

  const Plan& plan() const { return instance_.executable().plan(); }

  // The bytes of all arguments: what any plan must read or write.
  int64_t essential_bytes() const;

 private:
  Trial(Instance instance, std::vector<Buffer> buffers);

  static absl::StatusOr<Trial> Unchecked(const Device& device, const Graph& graph, Fusion fusion);

  Instance instance_;
  std::vector<Buffer> buffers_;
  std::vector<Binding> bindings_;
};

}  // namespace fusegraph::bench

#endif  // FUSEGRAPH_BENCH_TRIAL_H_

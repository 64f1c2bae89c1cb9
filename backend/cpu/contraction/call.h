#ifndef FUSEGRAPH_BACKEND_CPU_CONTRACTION_CALL_H_
#define FUSEGRAPH_BACKEND_CPU_CONTRACTION_CALL_H_

// Library calls on the CPU.

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/functional/any_invocable.h"
#include "fusegraph/backend/runtime/backend.h"
#include "fusegraph/base/thread_pool.h"

namespace fusegraph::cpu {

// Does one step, for one thread at a time.
using BoundCall = absl::AnyInvocable<absl::Status(backend::Addresses)>;

// What every `PreparedCall` of this back end is.
class Call : public backend::PreparedCall {
 public:
  const Terms& terms() const final { return terms_; }

  // `step` is on the call's terms, and both outlive the result.
  virtual absl::StatusOr<BoundCall> Bind(const planner::LibraryCall& step) const = 0;

 protected:
  // Sets aside so much more scratch memory, and gives its offset.
  int64_t Reserve(int64_t bytes);

  Terms& mutable_terms() { return terms_; }

 private:
  Terms terms_;
};

using CallOr = absl::StatusOr<std::shared_ptr<const Call>>;

// Chooses who does `call`. `pool` outlives the result. Where both our own
// code and oneDNN can, they are algorithms 0 and 1.
CallOr PrepareCall(const planner::LibraryCall& call, absl::Span<const planner::BufferInfo> buffers,
                   base::ThreadPool& pool);

// The threads that so many multiply-adds are worth.
int ThreadsFor(double multiply_adds, const base::ThreadPool& pool);

// On the pool, or else all on the caller as thread 0.
void RunTasks(base::ThreadPool& pool, bool parallel, int64_t count, base::ThreadPool::Task task);

// What a matmul and a convolution have in common.
struct ContractionTensors {
  const planner::Strided& source;
  const planner::Strided& weights;
  const planner::Strided& out;
  const planner::Epilogue& epilogue;
};

ContractionTensors TensorsOf(const planner::LibraryCall& contraction);

inline std::byte* AddressOf(const planner::Strided& tensor, backend::Addresses addresses) {
  return static_cast<std::byte*>(addresses[tensor.buffer]) + tensor.offset * SizeOf(tensor.dtype);
}

inline std::byte* ScratchOf(const planner::LibraryCall& step, backend::Addresses addresses) {
  return step.scratch ? static_cast<std::byte*>(addresses[*step.scratch]) : nullptr;
}

// The address of a batch's matrix, by its row-major number.
std::byte* MatrixOf(const planner::Strided& tensor, int64_t number, backend::Addresses addresses);

}  // namespace fusegraph::cpu

#endif  // FUSEGRAPH_BACKEND_CPU_CONTRACTION_CALL_H_

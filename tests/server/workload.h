#ifndef FUSEGRAPH_TESTS_SERVER_WORKLOAD_H_
#define FUSEGRAPH_TESTS_SERVER_WORKLOAD_H_

// What the servers of these tests serve: y = relu(x Wᵀ) + x wᵀ for x of so many rows. W is a
// constant that needs setting up and that all workloads share, and w is an input. The numbers are
// small and whole, so every engine gives the same exact result.

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "fusegraph/backend/device.h"
#include "fusegraph/graph/builder.h"
#include "fusegraph/planner/plan.h"

namespace fusegraph::test {

// Who does the products. On the CPU both libraries are oneDNN, and there are no tensor cores.
enum class Engine : uint8_t { kLoops, kMatmulLibrary, kConvLibrary, kTensorCores };

inline constexpr Engine kEngines[] = {Engine::kLoops, Engine::kMatmulLibrary, Engine::kConvLibrary,
                                      Engine::kTensorCores};

// "loops", "matmul", "conv" or "tensor-cores".
std::string_view NameOfEngine(Engine engine);

struct Workload {
  // Declares the arguments "x", "w" and "y", and gives the last.
  Tensor Declare(GraphBuilder& builder) const;
  PlanOptions options() const;

  absl::StatusOr<Executable> Compile(const Device& device) const;

  // Compiles, instantiates and serves one request.
  absl::Status ServeOnce(const Device& device) const;

  Engine engine = Engine::kLoops;
  int64_t rows = 8;
};

// The memory for one launch. Neighbouring seeds give different results.
struct Request {
  static absl::StatusOr<Request> New(const Device& device, const Workload& workload, int seed = 0);

  absl::Status Launch(Instance& instance, Stream stream = {}) const;

  // kDataLoss if `y` is wrong once the device's own stream is done.
  absl::Status Check() const;

  absl::Status LaunchAndCheck(Instance& instance) const;

  Device device;
  Array expected;
  Buffer x, w, y;
};

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_SERVER_WORKLOAD_H_

#ifndef FUSEGRAPH_GRAPH_CUSTOM_H_
#define FUSEGRAPH_GRAPH_CUSTOM_H_

// Code of your own, as a part of graphs. See docs/custom.md.
//
// A name is registered once, for the life of the process and from any thread. It is an identifier,
// as in C++. A saved executable finds the code by that name.

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/tensor_spec.h"

namespace fusegraph {

// A pure function of one to three numbers, which fuses as a built-in op does. It may be given any
// values, such as those of padding, and be called more than once for an element.
struct ScalarFunction {
  // Elements come in runs of this many. An operand's runs are `advance` bytes apart.
  static constexpr int kRun = 32;
  struct Runs {
    const std::byte* data = nullptr;
    ptrdiff_t advance = 0;
  };
  using Loop = void (*)(const Runs* operands, std::byte* out, int count);

  // For a lambda that captures nothing, from floats, doubles, int32_ts or int64_ts to the same.
  // `cuda` is the body of that function in CUDA C++, with the parameters x, y and z.
  template <typename Host>
  static ScalarFunction Of(Host host, std::string cuda) {
    return Deduced<Host>(+host, std::move(cuda));
  }

  DType dtype;
  int arity;
  Loop host;
  std::string cuda;
  int cost = 16;  // In instructions, which decides whether results are stored or computed again.

 private:
  template <typename Host, Element T, std::same_as<T>... Parameters>
  static ScalarFunction Deduced(T (*)(Parameters...), std::string cuda) {
    using Positions = std::index_sequence_for<Parameters...>;
    const Loop loop = [](const Runs* operands, std::byte* out, int count) {
      for (int run = 0; run * kRun < count; ++run, out += kRun * sizeof(T)) {
        Compute<Host, T>(operands, run, out, Positions());
      }
    };
    return {*DTypeOf<T>(), sizeof...(Parameters), loop, std::move(cuda)};
  }

  template <typename Host, typename T, size_t... kAt>
  static void Compute(const Runs* operands, int run, std::byte* out, std::index_sequence<kAt...>) {
    T in[sizeof...(kAt)][kRun];
    (std::memcpy(in[kAt], operands[kAt].data + run * operands[kAt].advance, sizeof in[kAt]), ...);
    for (int i = 0; i < kRun; ++i) in[0][i] = Host()(in[kAt][i]...);
    std::memcpy(out, in[0], sizeof in[0]);
  }
};

// For `CallFunction`.
absl::Status RegisterFunction(std::string_view name, ScalarFunction function);

// One use of a kernel. All tensors are dense and row-major, and none is empty.
struct KernelCall {
  std::vector<TensorSpec> operands;
  std::vector<TensorSpec> results;
  std::string attributes;
};

struct CudaLaunch {
  // Has an `extern "C" __global__` function of the kernel's name, which takes a pointer to each
  // operand and then to each result. NVRTC compiles it, without any header.
  std::string source;
  int64_t blocks = 1;
  int threads = 256;
  int64_t shared_bytes = 0;
};

// A step of its own, whose results follow from its operands alone. It runs on the devices that it
// has a function for. Both may be called from several threads at once.
struct CustomKernel {
  // An error fails the launch.
  std::function<absl::Status(const KernelCall& call, absl::Span<const void* const> operands,
                             absl::Span<void* const> results)>
      host;
  // Is called when a plan is compiled.
  std::function<CudaLaunch(const KernelCall& call)> cuda;
};

// For `CallKernel`.
absl::Status RegisterKernel(std::string_view name, CustomKernel kernel);

}  // namespace fusegraph

#endif  // FUSEGRAPH_GRAPH_CUSTOM_H_

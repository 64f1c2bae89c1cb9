// The C++ side of call_cost.py: launch_cost DEVICE CALLS prints the seconds that a launch takes on
// the host. Its output alternates between two buffers, as a caching allocator's would.

#include <array>
#include <chrono>
#include <cstdio>
#include <string>
#include <string_view>

#include "fusegraph/core.h"

namespace fg = fusegraph;

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const bool on_cpu = std::string_view(argv[1]) == "cpu";
  const int calls = std::stoi(argv[2]);
  fg::GraphBuilder b;
  b.Output("y",
           fg::Relu(b.Input("a", fg::DType::kF32, {256}) + b.Input("b", fg::DType::kF32, {256})));
  const fg::Device device = (on_cpu ? fg::Device::Cpu() : fg::Device::Cuda()).value();
  fg::Instance instance = device.Instantiate(b.Build().value()).value();
  const fg::Array zeros = fg::Array::From<float>({256}, std::array<float, 256>()).value();
  std::array<fg::Buffer, 4> buffers;
  for (fg::Buffer& buffer : buffers) buffer = device.Upload(zeros).value();

  std::chrono::duration<double> elapsed{};
  for (int round = 0; round < 2; ++round) {  // The first warms up.
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) {
      const fg::Binding bindings[] = {
          {"a", buffers[0]}, {"b", buffers[1]}, {"y", buffers[2 + call % 2]}};
      if (!instance.Launch(bindings, fg::Stream(nullptr)).ok()) return 1;
    }
    elapsed = std::chrono::steady_clock::now() - start;
    if (!instance.Wait(fg::Stream(nullptr)).ok()) return 1;
  }
  std::printf("%g\n", elapsed.count() / calls);
}

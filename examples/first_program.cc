// The README's program.

#include <cstdio>

#include "fusegraph/fusegraph.h"

namespace fg = fusegraph;

int main() {
  fg::GraphBuilder b;
  const fg::Tensor x = b.Input("x", fg::DType::kF32, {3});
  b.Output("y", fg::Softmax(fg::Gelu(x) * 2 + 1));
  const fg::Graph graph = b.Build().value();

  const fg::Device device = fg::Device::Default().value();    // A GPU, or else the CPU.
  fg::Instance instance = device.Instantiate(graph).value();  // One kernel.
  const fg::Buffer in = device.Upload(fg::Array::From<float>({3}, {0, 1, 2}).value()).value();
  const fg::Buffer out = device.Allocate(in.size_bytes()).value();
  if (!instance.Launch({{"x", in}, {"y", out}}).ok()) return 1;

  const fg::Array y = device.Download(out, graph.arguments()[1]).value();
  for (const double value : y.ToDoubles()) std::printf("%.2f\n", value);
}

// The README's program.

#include <iostream>

#include "fusegraph/fusegraph.h"

namespace fg = fusegraph;

int main() {
  fg::GraphBuilder b;
  const fg::Tensor x = b.Input("x", fg::DType::kF32, {2, 3});
  b.Output("y", fg::Softmax(fg::Gelu(x) * 2 + 1));
  const fg::Graph graph = b.Build().value();

  const fg::Device device = fg::Device::Default().value();
  fg::Instance instance = device.Instantiate(graph).value();  // One kernel.
  const fg::Buffer in =
      device.Upload(fg::Array::From<float>({2, 3}, {1, 2, 3, 0, 0, 0}).value()).value();
  const fg::Buffer out = device.Allocate(in.size_bytes()).value();
  if (!instance.Launch({{"x", in}, {"y", out}}).ok()) return 1;

  const fg::Array y = device.Download(out, graph.arguments()[1]).value();
  for (const double value : y.ToDoubles()) std::cout << value << "\n";
}

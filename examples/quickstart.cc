// The tail of a transformer block, dropout(gelu(x + bias)) + residual, fused and unfused.
//
//   quickstart [--x=X.npy --bias=BIAS.npy --residual=RESIDUAL.npy] [--output=Y.npy]

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include "absl/flags/commandlineflag.h"
#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "fusegraph/fusegraph.h"

ABSL_FLAG(std::string, x, "", "a .npy file of floats; by default random [8, 1024, 4096]");
ABSL_FLAG(std::string, bias, "", "a .npy file that broadcasts to x; by default random");
ABSL_FLAG(std::string, residual, "", "a .npy file that broadcasts to x; by default random");
ABSL_FLAG(std::string, output, "", "a .npy file to write the result to");
ABSL_FLAG(double, ratio, 0.1, "the share of elements to drop");
ABSL_FLAG(bool, cpu, false, "run on the CPU even if there is a GPU");

namespace {

namespace fg = fusegraph;

struct Data {
  fg::Array x;
  fg::Array bias;
  fg::Array residual;
};

absl::StatusOr<fg::Graph> DeclareBlock(const Data& data) {
  fg::GraphBuilder b;
  const fg::Tensor x = b.Input("x", data.x.dtype(), data.x.dims());
  const fg::Tensor bias = b.Input("bias", data.bias.dtype(), data.bias.dims());
  const fg::Tensor residual = b.Input("residual", data.residual.dtype(), data.residual.dims());
  b.Output("y", fg::Dropout(fg::Gelu(x + bias), {.ratio = absl::GetFlag(FLAGS_ratio)}) + residual);
  return b.Build();
}

struct Outcome {
  fg::Array y;
  double microseconds;
};

absl::StatusOr<Outcome> RunBlock(const fg::Device& device, const fg::Graph& graph, const Data& data,
                                 fg::Fusion fusion) {
  ABSL_ASSIGN_OR_RETURN(const fg::Plan plan,
                        fg::MakePlan(graph, device.target(), {.fusion = fusion}));
  std::cout << plan << "\n";
  ABSL_ASSIGN_OR_RETURN(const fg::Executable executable, device.Compile(plan));
  ABSL_ASSIGN_OR_RETURN(fg::Instance instance, executable.Instantiate({.seed = 42}));

  const fg::Argument& result = graph.arguments().back();
  ABSL_ASSIGN_OR_RETURN(const fg::Buffer x, device.Upload(data.x));
  ABSL_ASSIGN_OR_RETURN(const fg::Buffer bias, device.Upload(data.bias));
  ABSL_ASSIGN_OR_RETURN(const fg::Buffer residual, device.Upload(data.residual));
  ABSL_ASSIGN_OR_RETURN(const fg::Buffer y, device.Allocate(result.size_bytes()));
  const fg::Binding bindings[] = {{"x", x}, {"bias", bias}, {"residual", residual}, {"y", y}};
  ABSL_RETURN_IF_ERROR(instance.Launch(bindings));
  ABSL_ASSIGN_OR_RETURN(const fg::Array first, device.Download(y, result));

  std::vector<double> times(11);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    ABSL_RETURN_IF_ERROR(instance.Launch(bindings));
    ABSL_RETURN_IF_ERROR(device.Synchronize());
    time =
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  return Outcome{first, times[times.size() / 2]};
}

absl::StatusOr<fg::Array> ReadOrGenerate(const absl::Flag<std::string>& flag, fg::DType dtype,
                                         const fg::Dims& dims) {
  if (const std::string path = absl::GetFlag(flag); !path.empty()) return fg::ReadNpy(path);
  std::cout << "No --" << absl::GetFlagReflectionHandle(flag).Name() << ": using random data.\n";
  static std::mt19937 generator;
  std::normal_distribution<double> normal;
  std::vector<fg::Scalar> values(65521);
  std::ranges::generate(values, [&] { return normal(generator); });
  ABSL_ASSIGN_OR_RETURN(const fg::Array block,
                        fg::Array::FromScalars(dtype, {std::ssize(values)}, values));

  std::vector<std::byte> bytes(fg::TensorSpec{.dims = dims}.num_elements() * fg::SizeOf(dtype));
  for (size_t done = 0; done < bytes.size(); done += block.bytes().size()) {
    std::ranges::copy(block.bytes().subspan(0, bytes.size() - done), &bytes[done]);
  }
  return fg::Array::FromBytes(dtype, dims, std::move(bytes));
}

// Fusion changes no bit of a pointwise graph, except perhaps in how a NaN is spelled.
bool Identical(const fg::Array& a, const fg::Array& b) {
  if (a.bytes() == b.bytes()) return true;
  for (int64_t i = 0; i < a.num_elements(); ++i) {
    if (a[i] != b[i] && !(std::isnan(a[i].ToDouble()) && std::isnan(b[i].ToDouble()))) return false;
  }
  return true;
}

absl::Status Run() {
  ABSL_ASSIGN_OR_RETURN(const fg::Device device,
                        absl::GetFlag(FLAGS_cpu) ? fg::Device::Cpu() : fg::Device::Default());
  std::cout << "Running on " << device.description() << "\n";

  Data data;
  const fg::DType usual =
      device.kind() == fg::DeviceKind::kCuda ? fg::DType::kBF16 : fg::DType::kF32;
  ABSL_ASSIGN_OR_RETURN(data.x, ReadOrGenerate(FLAGS_x, usual, {8, 1024, 4096}));
  const fg::Dims& dims = data.x.dims();
  ABSL_ASSIGN_OR_RETURN(data.bias, ReadOrGenerate(FLAGS_bias, data.x.dtype(),
                                                  dims.empty() ? dims : fg::Dims{dims.back()}));
  ABSL_ASSIGN_OR_RETURN(data.residual, ReadOrGenerate(FLAGS_residual, data.x.dtype(), dims));
  std::cout << "\n";

  ABSL_ASSIGN_OR_RETURN(const fg::Graph graph, DeclareBlock(data));
  ABSL_ASSIGN_OR_RETURN(const Outcome unfused, RunBlock(device, graph, data, fg::Fusion::kNone));
  ABSL_ASSIGN_OR_RETURN(const Outcome fused, RunBlock(device, graph, data, fg::Fusion::kFull));
  if (!Identical(fused.y, unfused.y))
    return absl::InternalError("the fused and unfused results differ");
  std::cout << absl::StreamFormat(
      "Fused and unfused agree bit for bit on all %d elements.\nunfused %10.1f us\nfused   %10.1f "
      "us, %.1f times as fast\n",
      fused.y.num_elements(), unfused.microseconds, fused.microseconds,
      unfused.microseconds / fused.microseconds);

  const std::string output = absl::GetFlag(FLAGS_output);
  return output.empty() ? absl::OkStatus() : fg::WriteNpy(output, fused.y, {.bf16_as_f32 = true});
}

}  // namespace

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("runs dropout(gelu(x + bias)) + residual, fused and unfused");
  const std::vector<char*> rest = absl::ParseCommandLine(argc, argv);
  const absl::Status status =
      rest.size() > 1 ? absl::InvalidArgumentError("name files with --x, --bias and --residual")
                      : Run();
  if (!status.ok()) std::cerr << "quickstart: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}

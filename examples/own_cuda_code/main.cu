// A fused graph between two of a program's own kernels. The stream and all the memory, workspace
// included, are the program's: nothing is copied, and the host waits only once, at the end.
//
//   MakeScores ──scores──▶ softmax(scores - column means) ──weights──▶ ExpectColumns
//
// CMakeLists.txt builds it. Without a GPU it exits with 77, which test runners read as a skip.

#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>
#include <iostream>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "fusegraph/fusegraph.h"

namespace {

namespace fg = fusegraph;

constexpr int kSteps = 8;
constexpr int kRows = 2048;
constexpr int kColumns = 1000;
constexpr int kWarp = 32;

// The program's own CUDA code.

__host__ __device__ float Score(int step, int row, int column) {
  const uint32_t index = (step * kRows + row) * kColumns + column;
  return static_cast<float>(index * index * 2654435761u >> 20) / 512;
}

__global__ void MakeScores(int step, float* scores, int64_t row_stride) {
  for (int column = threadIdx.x; column < kColumns; column += blockDim.x) {
    scores[blockIdx.x * row_stride + column] = Score(step, blockIdx.x, column);
  }
}

// The mean column of each row, under that row's weights. A block is one warp.
__global__ void ExpectColumns(const float* weights, float* expectations) {
  float sum = 0;
  for (int column = threadIdx.x; column < kColumns; column += kWarp) {
    sum += column * weights[blockIdx.x * kColumns + column];
  }
  for (int lanes = kWarp / 2; lanes > 0; lanes /= 2) sum += __shfl_down_sync(~0u, sum, lanes);
  if (threadIdx.x == 0) expectations[blockIdx.x] = sum;
}

absl::Status Check(cudaError_t error) {
  return error == cudaSuccess ? absl::OkStatus() : absl::InternalError(cudaGetErrorString(error));
}

struct CudaDeleter {
  void operator()(float* memory) const { cudaFree(memory); }
  void operator()(cudaStream_t stream) const { cudaStreamDestroy(stream); }
};
using DeviceMemory = std::unique_ptr<float, CudaDeleter>;

absl::StatusOr<DeviceMemory> CudaAllocate(int64_t bytes) {
  float* memory = nullptr;
  ABSL_RETURN_IF_ERROR(Check(cudaMalloc(&memory, bytes)));
  return DeviceMemory(memory);
}

// Where fusegraph comes in.

absl::StatusOr<fg::Executable> CompileWeights(const fg::Device& device, int64_t row_stride) {
  fg::GraphBuilder b;
  const fg::Tensor scores =
      b.Input("scores", fg::DType::kF32, {kRows, kColumns}, {.strides = {row_stride, 1}});
  b.Output("weights", fg::Softmax(scores - fg::Mean(scores, {0})));
  ABSL_ASSIGN_OR_RETURN(const fg::Graph graph, b.Build());
  ABSL_ASSIGN_OR_RETURN(const fg::Plan plan, fg::MakePlan(graph, device.target()));
  return device.Compile(plan);
}

// Returns what `ExpectColumns` gave at each step.
absl::StatusOr<std::vector<float>> RunSteps() {
  cudaStream_t stream = nullptr;
  ABSL_RETURN_IF_ERROR(Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking)));
  const std::unique_ptr<CUstream_st, CudaDeleter> stream_owner(stream);

  // The scores' rows are padded. The graph is told so, and reads them as they lie.
  constexpr int64_t kRowStride = 1024;
  constexpr int64_t kScoreBytes = kRows * kRowStride * sizeof(float);
  constexpr int64_t kWeightBytes = kRows * kColumns * sizeof(float);
  constexpr int64_t kResultBytes = kSteps * kRows * sizeof(float);
  ABSL_ASSIGN_OR_RETURN(const DeviceMemory scores, CudaAllocate(kScoreBytes));
  ABSL_ASSIGN_OR_RETURN(const DeviceMemory weights, CudaAllocate(kWeightBytes));
  ABSL_ASSIGN_OR_RETURN(const DeviceMemory results, CudaAllocate(kResultBytes));

  // A device uses the same context as the CUDA runtime, so their pointers and streams mix.
  int ordinal = 0;
  ABSL_RETURN_IF_ERROR(Check(cudaGetDevice(&ordinal)));
  ABSL_ASSIGN_OR_RETURN(const fg::Device device, fg::Device::Cuda(ordinal));
  ABSL_ASSIGN_OR_RETURN(const fg::Executable executable, CompileWeights(device, kRowStride));
  std::cout << "Running on " << device.description() << "\n" << executable.plan() << "\n";

  // The column means pass from one of the graph's kernels to the next through the workspace.
  ABSL_ASSIGN_OR_RETURN(const DeviceMemory scratch, CudaAllocate(executable.workspace_bytes()));
  fg::InstanceOptions options;
  ABSL_ASSIGN_OR_RETURN(options.workspace,
                        device.Wrap(scratch.get(), executable.workspace_bytes()));
  ABSL_ASSIGN_OR_RETURN(fg::Instance instance, executable.Instantiate(options));

  const fg::Binding bindings[] = {{"scores", fg::Memory(scores.get(), kScoreBytes)},
                                  {"weights", fg::Memory(weights.get(), kWeightBytes)}};
  for (int step = 0; step < kSteps; ++step) {
    MakeScores<<<kRows, 256, 0, stream>>>(step, scores.get(), kRowStride);
    ABSL_RETURN_IF_ERROR(instance.Launch(bindings, fg::Stream(stream)));
    ExpectColumns<<<kRows, kWarp, 0, stream>>>(weights.get(), results.get() + step * kRows);
    ABSL_RETURN_IF_ERROR(Check(cudaGetLastError()));
  }

  std::vector<float> on_host(kSteps * kRows);
  ABSL_RETURN_IF_ERROR(Check(cudaMemcpyAsync(on_host.data(), results.get(), kResultBytes,
                                             cudaMemcpyDeviceToHost, stream)));
  ABSL_RETURN_IF_ERROR(Check(cudaStreamSynchronize(stream)));
  return on_host;
}

// Counts the results that plain loops in double precision disagree with.
int CountWrong(const std::vector<float>& results) {
  int wrong = 0;
  for (int step = 0; step < kSteps; ++step) {
    std::vector<double> means(kColumns);
    for (int row = 0; row < kRows; ++row) {
      for (int column = 0; column < kColumns; ++column) {
        means[column] += Score(step, row, column) / double{kRows};
      }
    }
    for (int row = 0; row < kRows; ++row) {
      double total = 0;
      double moment = 0;
      for (int column = 0; column < kColumns; ++column) {
        const double weight = std::exp(Score(step, row, column) - means[column]);
        total += weight;
        moment += column * weight;
      }
      wrong += !(std::abs(results[step * kRows + row] - moment / total) < 0.01);
    }
  }
  return wrong;
}

}  // namespace

int main() {
  int gpus = 0;
  if (const absl::Status status = Check(cudaGetDeviceCount(&gpus)); !status.ok()) {
    std::cerr << "own_cuda_code: no GPU: " << status.message() << "\n";
    return 77;
  }
  const absl::StatusOr<std::vector<float>> results = RunSteps();
  if (!results.ok()) {
    std::cerr << "own_cuda_code: " << results.status().message() << "\n";
    return 1;
  }
  const int wrong = CountWrong(*results);
  std::cout << wrong << " of " << results->size() << " results differ from the host's.\n";
  return wrong == 0 ? 0 : 1;
}

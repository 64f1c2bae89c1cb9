// Our side of bert_requests.py: an encoder over requests of many sizes, as one family and as a
// static plan for each. It answers each line of standard input with one of JSON:
//
//   family N    runs the first N requests on the family
//   static N    runs them on static plans
//
// The first time, either also compiles what it lacks.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "fusegraph/base/parallel.h"
#include "fusegraph/fusegraph.h"

ABSL_FLAG(std::string, model, "", "an ONNX model whose inputs are i64[batch, length]");
ABSL_FLAG(std::string, requests, "", "a file with a batch and a length on each line");
ABSL_FLAG(int, cpu_threads, 0, "if not 0, runs on the CPU");

namespace fusegraph::bench {
namespace {

using Clock = std::chrono::steady_clock;

class Encoder {
 public:
  static absl::StatusOr<Encoder> Create(const Device& device, const OnnxModel& model,
                                        std::vector<Sizes> requests) {
    OnnxOptions options;
    Sizes largest;
    for (const Sizes& request : requests) {
      for (const auto& [name, size] : request) {
        options.dim_bounds[name] = {1, largest[name] = std::max(largest[name], size)};
      }
    }
    ABSL_ASSIGN_OR_RETURN(const Graph graph, model.ToGraph(options));
    ABSL_ASSIGN_OR_RETURN(const Family family, device.CompileFamily(graph));
    ABSL_ASSIGN_OR_RETURN(FamilyInstance instance, family.Instantiate());
    Encoder encoder(device, model, std::move(requests), std::move(instance));
    for (const Argument& argument : graph.arguments()) {
      // Ones are tokens, and a mask that hides none.
      ABSL_ASSIGN_OR_RETURN(const TensorSpec spec, graph.SpecOf(argument.name, largest));
      ABSL_ASSIGN_OR_RETURN(
          const Array ones,
          Array::FromScalars(spec.dtype, spec.dims, std::vector<Scalar>(spec.num_elements(), 1)));
      ABSL_ASSIGN_OR_RETURN(const Buffer buffer, device.Upload(ones));
      encoder.buffers_.push_back(buffer);
      encoder.bindings_.push_back(
          {family.FindSlot(argument.name).value(), {buffer.data(), buffer.size_bytes()}});
    }
    return encoder;
  }

  absl::StatusOr<std::string> Answer(const std::string& side, size_t count) {
    const auto requests = absl::MakeSpan(requests_).subspan(0, count);
    const bool is_family = side == "family";
    const Clock::time_point start = Clock::now();
    ABSL_RETURN_IF_ERROR(is_family ? PrepareFamily(requests) : PrepareStatic(requests));
    const Clock::time_point prepared = Clock::now();
    for (const Sizes& sizes : requests) {
      ABSL_RETURN_IF_ERROR(is_family ? family_.Launch(sizes, bindings_)
                                     : exact_.at(sizes).Launch(bindings_));
    }
    ABSL_RETURN_IF_ERROR(device_.Synchronize());
    const std::chrono::duration<double> running = Clock::now() - prepared;
    const Family::Statistics statistics = family_.family().statistics();
    return absl::StrFormat(
        R"({"seconds": %g, "preparing": %g, "plans": %d, "bytes_held": %d, "device": "%s"})",
        running.count(), std::chrono::duration<double>(prepared - start).count(),
        statistics.plans_made, statistics.bytes_held, device_.description());
  }

 private:
  Encoder(Device device, OnnxModel model, std::vector<Sizes> requests, FamilyInstance family)
      : device_(std::move(device)),
        model_(std::move(model)),
        requests_(std::move(requests)),
        family_(std::move(family)) {}

  absl::Status PrepareFamily(absl::Span<const Sizes> requests) {
    std::vector<absl::Status> statuses(requests.size());
    base::RunInParallel(requests.size(),
                        [&](size_t i) { statuses[i] = family_.family().Prepare(requests[i]); });
    for (size_t i = 0; i < requests.size(); ++i) {
      ABSL_RETURN_IF_ERROR(statuses[i]);
      ABSL_RETURN_IF_ERROR(family_.Prepare(requests[i]));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Executable> CompileStatic(const Sizes& sizes) const {
    ABSL_ASSIGN_OR_RETURN(const Graph graph,
                          model_.ToGraph({.dims = {sizes.begin(), sizes.end()}}));
    ABSL_ASSIGN_OR_RETURN(const Plan plan, MakePlan(graph, device_.target()));
    return device_.Compile(plan);
  }

  // Like the family's, they share one workspace.
  absl::Status PrepareStatic(absl::Span<const Sizes> requests) {
    if (std::ranges::all_of(requests, [&](const Sizes& sizes) { return exact_.contains(sizes); }))
      return absl::OkStatus();
    std::vector<absl::StatusOr<Executable>> executables(requests.size());
    base::RunInParallel(requests.size(),
                        [&](size_t i) { executables[i] = CompileStatic(requests[i]); });
    int64_t bytes = 0;
    for (const absl::StatusOr<Executable>& executable : executables) {
      ABSL_RETURN_IF_ERROR(executable.status());
      bytes = std::max(bytes, executable->workspace_bytes());
    }
    ABSL_ASSIGN_OR_RETURN(const Buffer workspace, device_.Allocate(bytes));
    for (size_t i = 0; i < requests.size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(Instance instance,
                            executables[i]->Instantiate({.workspace = workspace}));
      exact_.insert_or_assign(requests[i], std::move(instance));
    }
    return absl::OkStatus();
  }

  Device device_;
  OnnxModel model_;
  std::vector<Sizes> requests_;
  std::vector<Buffer> buffers_;
  std::vector<Binding> bindings_;
  FamilyInstance family_;
  std::map<Sizes, Instance> exact_;
};

absl::Status Serve() {
  std::vector<Sizes> requests;
  std::ifstream file(absl::GetFlag(FLAGS_requests));
  for (int64_t batch = 0, length = 0; file >> batch >> length;)
    requests.push_back({{"batch", batch}, {"length", length}});
  const int threads = absl::GetFlag(FLAGS_cpu_threads);
  ABSL_ASSIGN_OR_RETURN(const Device device,
                        threads > 0 ? Device::Cpu({.threads = threads}) : Device::Cuda());
  ABSL_ASSIGN_OR_RETURN(const OnnxModel model, OnnxModel::Load(absl::GetFlag(FLAGS_model)));
  ABSL_ASSIGN_OR_RETURN(Encoder encoder, Encoder::Create(device, model, std::move(requests)));
  std::string side;
  for (size_t count = 0; std::cin >> side >> count;) {
    ABSL_ASSIGN_OR_RETURN(const std::string answer, encoder.Answer(side, count));
    std::cout << answer << '\n' << std::flush;
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace fusegraph::bench

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const absl::Status status = fusegraph::bench::Serve();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}

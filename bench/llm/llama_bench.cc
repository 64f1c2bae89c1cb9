// Times decoding steps and prefills of Llama's shapes. See docs/language-models.md.
//
//   llama_bench 8b:1:128:1 8b:1:128:1:int4 1b:1:0:2048:fp8 8b:32:1024:1:paged

#include <algorithm>
#include <chrono>
#include <iostream>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "fusegraph/bench/llm/llama.h"

ABSL_FLAG(bool, plan, false, "print each case's plan as well");

namespace fusegraph::bench {
namespace {

using Clock = std::chrono::steady_clock;

// The median wall time of a launch and the wait for it, taken as the peer's is.
absl::StatusOr<double> MedianMicroseconds(Instance& instance, absl::Span<const Binding> bindings) {
  const auto step = [&]() -> absl::Status {
    ABSL_RETURN_IF_ERROR(instance.Launch(bindings));
    return instance.Wait();
  };
  ABSL_RETURN_IF_ERROR(step());
  // A card that has just worked is slower.
  std::this_thread::sleep_for(std::chrono::milliseconds(700));
  std::vector<double> times;
  for (const auto end = Clock::now() + std::chrono::milliseconds(150);
       times.size() < 8 || Clock::now() < end;) {
    const auto start = Clock::now();
    ABSL_RETURN_IF_ERROR(step());
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  times.erase(times.begin(), times.begin() + std::ssize(times) / 4);
  std::ranges::sort(times);
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}

absl::Status Measure(const Device& device, std::string_view name) {
  ABSL_ASSIGN_OR_RETURN(const LlamaCase wanted, LlamaCase::Parse(name));
  ABSL_ASSIGN_OR_RETURN(const LlamaStep step, DeclareLlamaStep(wanted));
  ABSL_ASSIGN_OR_RETURN(Instance instance, device.Instantiate(step.graph));
  std::map<std::string, Buffer> buffers;
  for (const auto& [argument, array] : step.inputs) {
    ABSL_ASSIGN_OR_RETURN(buffers[argument], device.Upload(array));
  }
  ABSL_ASSIGN_OR_RETURN(buffers["chosen"], device.Allocate(wanted.batch * SizeOf(DType::kI64)));
  std::vector<Binding> bindings;
  for (const auto& [argument, buffer] : buffers) {
    ABSL_ASSIGN_OR_RETURN(const Slot slot, instance.executable().FindSlot(argument));
    bindings.push_back({slot, buffer});
  }

  ABSL_ASSIGN_OR_RETURN(const double microseconds, MedianMicroseconds(instance, bindings));
  const Plan& plan = instance.executable().plan();
  if (absl::GetFlag(FLAGS_plan)) std::cerr << plan << "\n";
  std::cout << absl::StrFormat(R"({"case": "%s", "us": %.1f, "kernels": %d, "device": "%s"})", name,
                               microseconds, plan.num_kernels(), device.description())
            << "\n"
            << std::flush;
  return absl::OkStatus();
}

}  // namespace
}  // namespace fusegraph::bench

int main(int argc, char** argv) {
  const std::vector<char*> words = absl::ParseCommandLine(argc, argv);
  const absl::StatusOr<fusegraph::Device> device = fusegraph::Device::Default();
  bool failed = false;
  for (const char* name : absl::MakeSpan(words).subspan(1)) {
    const absl::Status status =
        device.ok() ? fusegraph::bench::Measure(*device, name) : device.status();
    if (!status.ok()) std::cerr << name << ": " << status.message() << "\n";
    failed |= !status.ok();
  }
  return failed ? 1 : 0;
}

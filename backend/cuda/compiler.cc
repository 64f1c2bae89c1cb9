#include "fusegraph/backend/cuda/compiler.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <atomic>
#include <iterator>
#include <thread>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "cuda.h"

namespace fusegraph::cuda {
namespace {

#define FUSEGRAPH_NVRTC_FUNCTIONS(X) \
  X(nvrtcCreateProgram)              \
  X(nvrtcCompileProgram)             \
  X(nvrtcDestroyProgram)             \
  X(nvrtcGetCUBIN)                   \
  X(nvrtcGetCUBINSize)               \
  X(nvrtcGetErrorString)             \
  X(nvrtcGetProgramLog)              \
  X(nvrtcGetProgramLogSize)

struct Nvrtc {
#define FUSEGRAPH_DECLARE(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
  FUSEGRAPH_NVRTC_FUNCTIONS(FUSEGRAPH_DECLARE)           // NOLINT(readability-identifier-naming)
#undef FUSEGRAPH_DECLARE
};

absl::StatusOr<Nvrtc> Load() {
  // The toolkit of the build if this machine has it; else whichever the loader finds.
  const std::string file = absl::StrCat("libnvrtc.so.", CUDA_VERSION / 1000);
  void* library = dlopen(absl::StrCat(FUSEGRAPH_CUDA_LIBRARY_DIR "/", file).c_str(), RTLD_NOW);
  if (library == nullptr) library = dlopen(file.c_str(), RTLD_NOW);
  if (library == nullptr) return absl::UnavailableError(dlerror());
  Nvrtc nvrtc{};
#define FUSEGRAPH_LOAD(name)                                                  \
  nvrtc.name = reinterpret_cast<decltype(nvrtc.name)>(dlsym(library, #name)); \
  if (nvrtc.name == nullptr) return absl::UnavailableError(dlerror());
  FUSEGRAPH_NVRTC_FUNCTIONS(FUSEGRAPH_LOAD)
#undef FUSEGRAPH_LOAD
  return nvrtc;
}

const absl::StatusOr<Nvrtc>& GetNvrtc() {
  static const absl::NoDestructor<absl::StatusOr<Nvrtc>> kNvrtc(Load());
  return *kNvrtc;
}

absl::StatusOr<std::string> Compile(const Nvrtc& nvrtc, const std::string& source,
                                    int compute_capability) {
  const auto check = [&](nvrtcResult result) {
    return result == NVRTC_SUCCESS
               ? absl::OkStatus()
               : absl::InternalError(absl::StrCat("NVRTC: ", nvrtc.nvrtcGetErrorString(result)));
  };
  nvrtcProgram program = nullptr;
  ABSL_RETURN_IF_ERROR(
      check(nvrtc.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr)));
  const absl::Cleanup destroy = [&] { nvrtc.nvrtcDestroyProgram(&program); };

  // Only sm_90a has wgmma.
  const std::string architecture = absl::StrCat("--gpu-architecture=sm_", compute_capability,
                                                compute_capability == 90 ? "a" : "");
  const char* options[] = {architecture.c_str(), "--std=c++17",
                           "--device-as-default-execution-space", "--minimal", "--disable-warnings",
                           // A fused multiply-add would make results depend on what was fused.
                           "--fmad=false"};
  size_t size = 0;
  if (const absl::Status status =
          check(nvrtc.nvrtcCompileProgram(program, std::size(options), options));
      !status.ok()) {
    nvrtc.nvrtcGetProgramLogSize(program, &size);
    std::string log(size, '\0');
    nvrtc.nvrtcGetProgramLog(program, log.data());
    return absl::InternalError(absl::StrCat(status.message(), "\n", log.c_str()));
  }
  ABSL_RETURN_IF_ERROR(check(nvrtc.nvrtcGetCUBINSize(program, &size)));
  std::string cubin(size, '\0');
  ABSL_RETURN_IF_ERROR(check(nvrtc.nvrtcGetCUBIN(program, cubin.data())));
  return cubin;
}

}  // namespace

absl::Status LoadCompiler() { return GetNvrtc().status(); }

absl::StatusOr<std::vector<std::string>> CompileAll(absl::Span<const std::string* const> sources,
                                                    int compute_capability) {
  ABSL_RETURN_IF_ERROR(LoadCompiler());
  std::vector<absl::StatusOr<std::string>> results(sources.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < sources.size(); i = next++) {
      results[i] = Compile(*GetNvrtc(), *sources[i], compute_capability);
    }
  };
  {
    std::vector<std::jthread> helpers;
    while (helpers.size() + 1 <
           std::min<size_t>(sources.size(), std::thread::hardware_concurrency())) {
      helpers.emplace_back(work);
    }
    work();
  }
  std::vector<std::string> cubins;
  for (absl::StatusOr<std::string>& result : results) {
    ABSL_ASSIGN_OR_RETURN(cubins.emplace_back(), std::move(result));
  }
  return cubins;
}

}  // namespace fusegraph::cuda

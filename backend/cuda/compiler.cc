#include "fusegraph/backend/cuda/compiler.h"

#include <nvrtc.h>

#include <filesystem>
#include <optional>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/log/log.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cuda.h"
#include "fusegraph/backend/cuda/shared_library.h"
#include "fusegraph/backend/side_by_side.h"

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
  X(nvrtcGetProgramLogSize)          \
  X(nvrtcVersion)

struct Nvrtc {
  FUSEGRAPH_NVRTC_FUNCTIONS(FUSEGRAPH_DECLARE_FUNCTION)  // NOLINT(readability-identifier-naming)
  std::string release;
};

// NVRTC does not report its patch level, so the size of its file stands for that.
std::string ReleaseOf(const Nvrtc& nvrtc) {
  int major = 0;
  int minor = 0;
  nvrtc.nvrtcVersion(&major, &minor);
  Dl_info library{.dli_fname = ""};
  dladdr(reinterpret_cast<void*>(nvrtc.nvrtcVersion), &library);
  std::error_code ignored;
  return absl::StrCat("NVRTC ", major, ".", minor, "+",
                      std::filesystem::file_size(library.dli_fname, ignored));
}

absl::StatusOr<Nvrtc> Load() {
  ABSL_ASSIGN_OR_RETURN(void* library,
                        OpenLibrary(absl::StrCat("libnvrtc.so.", CUDA_VERSION / 1000)));
  Nvrtc api{};
  FUSEGRAPH_NVRTC_FUNCTIONS(FUSEGRAPH_LOAD_FUNCTION)
  api.release = ReleaseOf(api);
  return api;
}

const absl::StatusOr<Nvrtc>& GetNvrtc() {
  static const absl::NoDestructor<absl::StatusOr<Nvrtc>> kNvrtc(Load());
  return *kNvrtc;
}

absl::StatusOr<std::string> Compile(const Nvrtc& nvrtc, const std::string& source,
                                    const std::vector<const char*>& options) {
  const auto check = [&](nvrtcResult result) {
    return result == NVRTC_SUCCESS
               ? absl::OkStatus()
               : absl::InternalError(absl::StrCat("NVRTC: ", nvrtc.nvrtcGetErrorString(result)));
  };
  nvrtcProgram program = nullptr;
  ABSL_RETURN_IF_ERROR(
      check(nvrtc.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr)));
  const absl::Cleanup destroy = [&] { nvrtc.nvrtcDestroyProgram(&program); };

  size_t size = 0;
  if (const absl::Status status = check(
          nvrtc.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data()));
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
                                                    int compute_capability,
                                                    const backend::DiskCache& cache) {
  ABSL_RETURN_IF_ERROR(LoadCompiler());
  const Nvrtc& nvrtc = *GetNvrtc();
  // Only sm_90a has wgmma.
  const std::string architecture = absl::StrCat("--gpu-architecture=sm_", compute_capability,
                                                compute_capability == 90 ? "a" : "");
  const std::vector options = {architecture.c_str(), "--std=c++17",
                               "--device-as-default-execution-space", "--minimal",
                               "--disable-warnings",
                               // A fused multiply-add would make results depend on what was fused.
                               "--fmad=false"};
  const std::string setting = absl::StrCat(nvrtc.release, " ", absl::StrJoin(options, " "), "\n");

  std::vector<absl::StatusOr<std::string>> results(sources.size());
  std::vector<size_t> missing;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (std::optional<std::string> cubin = cache.Find(setting + *sources[i])) {
      results[i] = *std::move(cubin);
    } else {
      missing.push_back(i);
    }
  }
  VLOG(1) << "compiling " << missing.size() << " kernels; " << sources.size() - missing.size()
          << " more were in the cache";
  backend::RunSideBySide(missing.size(), [&](size_t job) {
    const size_t i = missing[job];
    results[i] = Compile(nvrtc, *sources[i], options);
    if (!results[i].ok()) return;
    if (const absl::Status stored = cache.Store(setting + *sources[i], *results[i]); !stored.ok()) {
      LOG_FIRST_N(WARNING, 1) << "compiled kernels are not being kept: " << stored.message();
    }
  });
  std::vector<std::string> cubins;
  for (absl::StatusOr<std::string>& result : results) {
    ABSL_ASSIGN_OR_RETURN(cubins.emplace_back(), std::move(result));
  }
  return cubins;
}

}  // namespace fusegraph::cuda

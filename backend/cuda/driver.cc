#include "fusegraph/backend/cuda/driver.h"

#include <dlfcn.h>

#include <string>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"

namespace fusegraph::cuda {
namespace {

struct Library {
  Library() : status(Load()) {}

  absl::Status Load() {
    void* handle = dlopen("libcuda.so.1", RTLD_NOW);
    if (handle == nullptr) return absl::UnavailableError("no CUDA driver is installed");
    lookup = reinterpret_cast<PFN_cuGetProcAddress_v12000>(dlsym(handle, "cuGetProcAddress_v2"));
#define FUSEGRAPH_LOAD(name, version)                                               \
  driver.name = reinterpret_cast<decltype(driver.name)>(Find("cu" #name, version)); \
  if (driver.name == nullptr)                                                       \
    return absl::UnavailableError("the CUDA driver is too old: it lacks cu" #name);
    FUSEGRAPH_DRIVER_FUNCTIONS(FUSEGRAPH_LOAD)
#undef FUSEGRAPH_LOAD
    const CUresult result = driver.Init(0);
    return result == CUDA_SUCCESS ? absl::OkStatus() : absl::UnavailableError(Describe(result));
  }

  void* Find(const char* name, int version) const {
    void* function = nullptr;
    if (lookup != nullptr)
      lookup(name, &function, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
    return function;
  }

  std::string Describe(CUresult result) const {
    const char* name = nullptr;
    const char* text = nullptr;
    driver.GetErrorName(result, &name);
    driver.GetErrorString(result, &text);
    return name == nullptr ? absl::StrCat("CUDA error ", result) : absl::StrCat(name, ": ", text);
  }

  PFN_cuGetProcAddress_v12000 lookup = nullptr;
  Driver driver{};
  absl::Status status;
};

const Library& GetLibrary() {
  static const absl::NoDestructor<Library> kLibrary;
  return *kLibrary;
}

}  // namespace

absl::Status LoadDriver() { return GetLibrary().status; }

const Driver& Cu() { return GetLibrary().driver; }

void* FindDriverFunction(const char* name, int version) { return GetLibrary().Find(name, version); }

absl::Status Check(CUresult result, std::source_location where) {
  if (result == CUDA_SUCCESS) return absl::OkStatus();
  return {
      result == CUDA_ERROR_OUT_OF_MEMORY ? absl::StatusCode::kResourceExhausted
                                         : absl::StatusCode::kInternal,
      absl::StrCat(GetLibrary().Describe(result), " (", where.file_name(), ":", where.line(), ")")};
}

// A failure here shows in the call that the scope was made for.
ContextScope::ContextScope(CUcontext context) {
  CUcontext current = nullptr;
  Cu().CtxGetCurrent(&current);
  pushed_ = current != context && Cu().CtxPushCurrent(context) == CUDA_SUCCESS;
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (pushed_) Cu().CtxPopCurrent(&popped);
}

}  // namespace fusegraph::cuda

load("//bazel:defs.bzl", "fg_library")

# device/persistent_gemm.cuh becomes kPersistentGemmSource, and so on.
genrule(
    name = "embed_device_library",
    srcs = glob(["device/*.cuh"]),
    outs = ["device_library.cc"],
    cmd = """{
      echo '#include "fusegraph/backend/cuda/codegen/device_library.h"'
      for file in $(SRCS); do
        name=$$(basename $$file .cuh | sed -E 's/(^|_)(.)/\\U\\2/g')
        printf 'const std::string_view fusegraph::cuda::k%sSource = R"cuh(' "$$name"
        cat $$file
        printf '\\n)cuh";\\n'
      done
    } > $@""",
)

# From a step to CUDA C++. Needs nothing of CUDA.
fg_library(
    name = "codegen",
    srcs = glob(["*.cc"]) + ["device_library.cc"],
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//graph",
        "//planner/inspect",
        "//planner/schedule",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/strings:str_format",
    ],
    visibility = [
        "//backend:__pkg__",
        "//backend/cuda:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//backend/runtime",
        "//planner:api",
        "//planner/program",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
    ],
)

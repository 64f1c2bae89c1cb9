load("@fusegraph_cuda//:defs.bzl", "HAS_CUDA")
load("//bazel:defs.bzl", "fg_library")

# A GPU as a device, or else the reason why this build has none.
fg_library(
    name = "cuda",
    srcs = ["cuda_backend.cc" if HAS_CUDA else "no_cuda.cc"],
    hdrs = ["cuda_backend.h"],
    implementation_deps = [
        "//backend/cuda/driver",
        "//backend/cuda/libraries",
        "//backend/cuda/runtime",
        "//planner/program",
        ":compile",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
    ] if HAS_CUDA else [],
    visibility = [
        "//backend:__pkg__",
        "//io/saved:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//backend/runtime",
        "//base",
        "//planner:api",
        "@abseil-cpp//absl/status:statusor",
    ],
)

fg_library(
    name = "compile",
    srcs = ["compile.cc"],
    hdrs = ["compile.h"],
    implementation_deps = [
        "//backend/cuda/codegen",
        "//backend/cuda/driver",
        "@abseil-cpp//absl/container:node_hash_map",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//backend/runtime",
        "//base",
        "//planner/program",
        "@abseil-cpp//absl/status:statusor",
    ],
)

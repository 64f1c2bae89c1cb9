load("//bazel:defs.bzl", "fg_library")

# Loads kernels, and launches steps as a CUDA Graph.
fg_library(
    name = "runtime",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//planner:api",
        "//planner/program",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/status:status_macros",
    ],
    visibility = [
        "//backend/cuda:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//backend/cuda/driver",
        "//backend/cuda/libraries",
        "//backend/runtime",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

load("//bazel:defs.bzl", "fg_library")

# Steps as tasks on a pool of threads.
fg_library(
    name = "cpu",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//backend/cpu/contraction",
        "//backend/cpu/opaque",
        "//backend/cpu/simd",
        "//backend/cpu/tile",
        "//graph",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
        "@highway//:hwy",
    ],
    visibility = [
        "//backend:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//backend/runtime",
        "//base",
        "//planner/program",
    ],
)

load("//bazel:defs.bzl", "fg_library")

# The kernels of opaque calls.
fg_library(
    name = "opaque",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//backend/cpu/simd",
        "//graph",
    ],
    visibility = ["//backend/cpu:__pkg__"],
    deps = [
        "//backend/runtime",
        "//planner/program",
    ],
)

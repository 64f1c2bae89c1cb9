load("//bazel:defs.bzl", "fg_library")

# Vector loops. Highway has each source include itself once for every instruction set.
fg_library(
    name = "simd",
    hdrs = glob(["*.h"]),
    srcs_apart = glob(["*.cc"]),
    visibility = [
        "//backend/cpu:__pkg__",
        "//backend/cpu/contraction:__pkg__",
        "//backend/cpu/opaque:__pkg__",
        "//backend/cpu/tile:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//backend/runtime",
        "//graph",
        "//planner/program",
        "@highway//:hwy",
    ],
)

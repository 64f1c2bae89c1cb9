load("//bazel:defs.bzl", "fg_library")

# What launching takes on any device, and what a kind of device implements.
fg_library(
    name = "runtime",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//base",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/hash",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
    ],
    visibility = [
        "//backend:__pkg__",
        "//backend/cpu:__pkg__",
        "//backend/cpu/contraction:__pkg__",
        "//backend/cpu/opaque:__pkg__",
        "//backend/cpu/simd:__pkg__",
        "//backend/cpu/tile:__pkg__",
        "//backend/cuda:__pkg__",
        "//backend/cuda/codegen:__pkg__",
        "//backend/cuda/libraries:__pkg__",
        "//backend/cuda/runtime:__pkg__",
        "//c:__pkg__",
        "//io/saved:__pkg__",
        "//python/native:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//backend:api",
        "//graph",
        "//planner:api",
        "//planner/program",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
        "@dlpack",
    ],
)

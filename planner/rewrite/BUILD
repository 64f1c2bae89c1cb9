load("//bazel:defs.bzl", "fg_library")

# From graph to graph: the patterns around contractions, and constant folding.
fg_library(
    name = "rewrite",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
    implementation_deps = [
        "//base",
        "//planner/schedule",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/hash",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
    ],
    visibility = [
        "//bench/autotune:__pkg__",
        "//planner:__pkg__",
        "//planner/dataflow:__pkg__",
        "//planner/legalize:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//graph",
        "//planner/program",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

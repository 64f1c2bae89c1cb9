load("//bazel:defs.bzl", "fg_library")

# Merges nodes into groups, and makes the groups steps.
fg_library(
    name = "fusion",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//base",
        "//graph",
        "//planner/lower",
        "//planner/memory",
        "//planner/schedule",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/log",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings:str_format",
    ],
    visibility = [
        "//backend:__pkg__",
        "//io/saved:__pkg__",
        "//planner:__pkg__",
        "//planner/control:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//planner/dataflow",
        "//planner/program",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/types:span",
    ],
)

load("//bazel:defs.bzl", "fg_library")

# From branches and loops to graphs of their own, and from their programs back to one.
fg_library(
    name = "control",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//planner/fusion",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
    ],
    visibility = ["//planner:__pkg__"],
    deps = [
        "//graph",
        "//planner/program",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

load("//bazel:defs.bzl", "fg_library")

fg_library(
    name = "rewrite",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//bench:__pkg__",
        "//planner:__pkg__",
    ],
    deps = [
        "//graph",
        "//planner:parts",
        "//planner/inspect:printable",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
    ],
)

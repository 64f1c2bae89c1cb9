load("//bazel:defs.bzl", "fg_library")

# From a graph with named dims to a static one for each bucket of sizes.
fg_library(
    name = "pad",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
    ],
    visibility = [
        "//backend:__pkg__",
        "//io/saved:__pkg__",
        "//planner:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//graph",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

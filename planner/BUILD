load("//bazel:defs.bzl", "fg_library")

package(default_visibility = [
    "//:__pkg__",
    "//backend:__subpackages__",
    "//bench:__subpackages__",
    "//cli:__pkg__",
    "//io:__pkg__",
    "//tests:__subpackages__",
])

fg_library(
    name = "planner",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "@abseil-cpp//absl/log",
        "@xxhash",
    ],
    deps = [
        "//graph",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/hash",
        "@abseil-cpp//absl/numeric:int128",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/types:span",
    ],
)

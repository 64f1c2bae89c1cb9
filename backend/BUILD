load("//bazel:defs.bzl", "fg_library")

package(default_visibility = [
    "//:__pkg__",
    "//bench:__subpackages__",
    "//tests:__subpackages__",
])

# What each kind of device implements.
fg_library(
    name = "interface",
    hdrs = [
        "backend.h",
        "stream.h",
    ],
    visibility = [
        "//backend:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//planner",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

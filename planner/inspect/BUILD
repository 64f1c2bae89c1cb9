load("//bazel:defs.bzl", "fg_library")

package(default_visibility = [
    "//io/report:__pkg__",
    "//planner:__pkg__",
    "//tests:__subpackages__",
])

fg_library(
    name = "description",
    hdrs = ["description.h"],
    deps = [
        "//graph",
        "//planner:parts",
    ],
)

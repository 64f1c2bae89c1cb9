load("//bazel:defs.bzl", "fg_library")

fg_library(
    name = "report",
    hdrs = ["report.h"],
    visibility = ["//:__subpackages__"],
    deps = [
        "//planner",
        "//planner/inspect:description",
        "@abseil-cpp//absl/status:statusor",
    ],
)

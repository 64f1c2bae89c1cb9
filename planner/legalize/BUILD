load("//bazel:defs.bzl", "fg_library")

# Spells out what no back end has.
fg_library(
    name = "legalize",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//graph",
        "@abseil-cpp//absl/strings",
    ],
    visibility = ["//planner:__pkg__"],
    deps = [
        "//planner/program",
        "//planner/rewrite",
    ],
)

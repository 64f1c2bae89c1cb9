load("//bazel:defs.bzl", "fg_library")

# Times plans, and compares their results.
fg_library(
    name = "measure",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//ops",
        "//planner",
        "//planner/program",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
    ],
    visibility = [
        "//bench:__pkg__",
        "//bench/autotune:__pkg__",
        "//bench/suite:__pkg__",
        "//bench/sweep:__pkg__",
        "//bench/wide:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//backend",
        "//bench:api",
        "//graph",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

load("//bazel:defs.bzl", "fg_library")

# Reads cuDNN's recorded requests and declares them as graphs, for //tests:cudnn_cases_test.
fg_library(
    name = "cudnn",
    testonly = True,
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tests:__pkg__"],
    deps = [
        "//graph",
        "//ops",
        "//tests/support:arrays",
        "//tests/support:oracle",
        "@abseil-cpp//absl/base:no_destructor",
        "@nlohmann_json//:json",
    ],
)

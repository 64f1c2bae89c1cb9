load("//bazel:defs.bzl", "fg_library")

# Reads cuDNN's recorded requests and declares them as graphs.
fg_library(
    name = "cudnn",
    testonly = True,
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//graph",
        "//ops",
        "//tests/support:arrays",
        "//tests/support:oracle",
        "@abseil-cpp//absl/base:no_destructor",
        "@nlohmann_json//:json",
    ],
)

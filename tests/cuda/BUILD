load("//bazel:defs.bzl", "fg_test")

fg_test(
    name = "cuda_test",
    srcs = glob(["*_test.cc"]) + ["tiles_test.h"],
    shard_count = 3,
    deps = [
        "//:fusegraph",
        "//backend",
        "//backend/cuda:compile",
        "//backend/cuda/codegen",
        "//backend/cuda/driver",
        "//backend/cuda/libraries",
        "//backend/cuda/runtime",
        "//graph",
        "//planner",
        "//planner/schedule",
        "//tests/io:scratch_folder",
        "//tests/support",
        "//tests/support:dice",
        "//tests/support:oracle",
        "@abseil-cpp//absl/strings",
    ],
)

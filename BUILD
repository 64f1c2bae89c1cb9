load("//bazel:defs.bzl", "fg_library")

fg_library(
    name = "version",
    hdrs = ["version.h"],
    visibility = ["//:__subpackages__"],
)

fg_library(
    name = "fusegraph",
    hdrs = ["fusegraph.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//backend",
        "//bench",
        "//graph",
        "//io:npy",
        "//io:safetensors",
        "//io/onnx",
        "//io/report",
        "//ops",
        "//planner",
    ],
)

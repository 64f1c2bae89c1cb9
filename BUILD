load("//bazel:defs.bzl", "fg_library")

fg_library(
    name = "fusegraph",
    hdrs = ["fusegraph.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//backend",
        "//graph",
        "//io:npy",
        "//io/onnx",
        "//io:safetensors",
        "//ops",
        "//planner",
    ],
)

load("//bazel:defs.bzl", "fg_library")
load("//bazel:public_headers.bzl", "PUBLIC_HEADERS")

filegroup(
    name = "public_headers",
    srcs = PUBLIC_HEADERS,
    visibility = ["//:__subpackages__"],
)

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
        ":version",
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

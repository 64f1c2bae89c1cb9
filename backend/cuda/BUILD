load("//bazel:defs.bzl", "fg_library")

fg_library(
    name = "cuda",
    srcs = ["no_cuda.cc"],
    hdrs = ["cuda_backend.h"],
    visibility = [
        "//backend:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//backend:interface"],
)

load("@fusegraph_cuda//:defs.bzl", "HAS_CUDA", "HAS_CUDNN")
load("//bazel:defs.bzl", "fg_binary", "fg_library")

fg_library(
    name = "workloads",
    srcs = ["workloads.cc"],
    hdrs = ["workloads.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//:fusegraph",
        "@abseil-cpp//absl/strings",
    ],
)

fg_library(
    name = "timing",
    srcs = [
        "planner_cases.cc",
        "timed_case.cc",
        "trial.cc",
    ],
    hdrs = [
        "cases.h",
        "timed_case.h",
        "trial.h",
    ],
    deps = [
        ":workloads",
        "//:fusegraph",
        "//graph",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@google_benchmark//:benchmark",
    ],
)

fg_library(
    name = "bare_launch",
    srcs = ["bare_launch.cc"],
    defines = ["FUSEGRAPH_HAS_CUDA"],
    implementation_deps = ["//backend/cuda:runtime"],
    deps = [":timing"],
)

fg_library(
    name = "cudnn_cases",
    srcs = ["cudnn_cases.cc"],
    defines = ["FUSEGRAPH_HAS_CUDNN"],
    implementation_deps = ["@fusegraph_cuda//:cudnn_headers"],
    deps = [":timing"],
)

fg_binary(
    name = "suite",
    srcs = ["suite.cc"],
    deps = [
        ":timing",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
        "@google_benchmark//:benchmark",
    ] + ([":bare_launch"] if HAS_CUDA else []) + ([":cudnn_cases"] if HAS_CUDNN else []),
)

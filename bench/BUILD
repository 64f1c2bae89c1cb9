load("//bazel:defs.bzl", "fg_library")
load("//bazel:public_headers.bzl", "export_public_headers")

export_public_headers()

# The public headers, which the parts below may use.
fg_library(
    name = "api",
    hdrs = [
        "compare.h",
        "inputs.h",
        "profile.h",
        "tune.h",
    ],
    visibility = [
        "//bench/format:__pkg__",
        "//bench/measure:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//backend",
        "//backend:api",
        "//graph",
        "//io/report",
        "//planner:api",
        "//planner/inspect:description",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

# Comparing, profiling and tuning plans. It comes with //:fusegraph.
fg_library(
    name = "bench",
    srcs = [
        "compare.cc",
        "profile.cc",
        "tune.cc",
    ],
    hdrs = ["on_harness.h"],
    implementation_deps = [
        "//backend",
        "//bench/autotune",
        "//io/report",
        "//planner/program",
        "@abseil-cpp//absl/log",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
    ],
    visibility = [
        "//:__pkg__",
        "//bench/sweep:__pkg__",
        "//bench/wide:__pkg__",
        "//cli:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":api",
        "//backend:describe",
        "//bench/format",
        "//bench/format:json",
        "//bench/measure",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

# Plans as Google Benchmark cases.
fg_library(
    name = "register",
    srcs = [
        "register.cc",
        "timed_case.cc",
    ],
    hdrs = [
        "register.h",
        "timed_case.h",
    ],
    implementation_deps = [
        "//bench/measure",
        "//planner/program",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
        "@google_benchmark//:benchmark",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":api",
        ":bench",
        "//backend",
        "//graph",
        "//planner:api",
        "@abseil-cpp//absl/status:statusor",
    ],
)

alias(
    name = "suite",
    actual = "//bench/suite",
)

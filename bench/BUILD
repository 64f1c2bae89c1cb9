load("@fusegraph_cuda//:defs.bzl", "HAS_CUDA", "HAS_CUDNN")
load("//bazel:defs.bzl", "fg_binary", "fg_library")
load("//bazel:public_headers.bzl", "export_public_headers")

package(default_visibility = ["//tests:__subpackages__"])

export_public_headers()

# Comparing, profiling and tuning plans. It comes with //:fusegraph.
fg_library(
    name = "bench",
    srcs = [
        "buffers.cc",
        "compare.cc",
        "contest.cc",
        "difference.cc",
        "for_people.cc",
        "profile.cc",
        "race.cc",
        "rig.cc",
        "search.cc",
        "statistics.cc",
        "table.cc",
        "tune.cc",
        "tuning_record.cc",
        "variants.cc",
    ],
    hdrs = [
        "buffers.h",
        "contest.h",
        "difference.h",
        "on_rig.h",
        "race.h",
        "rig.h",
        "search.h",
        "statistics.h",
        "table.h",
        "tuning_record.h",
        "variants.h",
    ],
    implementation_deps = [
        ":json",
        "//:version",
        "//io/report",
        "//planner/inspect",
        "//planner/inspect:printable",
        "//planner/rewrite",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/log",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
    visibility = [
        "//:__pkg__",
        "//cli:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [":interface"],
)

fg_library(
    name = "interface",
    srcs = ["indices.cc"],
    hdrs = [
        "compare.h",
        "indices.h",
        "inputs.h",
        "profile.h",
        "tune.h",
    ],
    deps = [
        "//backend",
        "//graph",
        "//io/report",
        "//planner",
        "//planner/inspect:description",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
    ],
)

fg_library(
    name = "json",
    srcs = ["json.cc"],
    # Optimising nlohmann/json would take longer than all the writing it will ever do.
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        ":interface",
        "//planner/inspect",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
        "@nlohmann_json//:json",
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
    visibility = ["//visibility:public"],
    deps = [
        ":bench",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
        "@google_benchmark//:benchmark",
    ],
)

# The rest is the project's own suite.

fg_library(
    name = "workloads",
    srcs = ["workloads.cc"],
    hdrs = ["workloads.h"],
    deps = [
        "//:fusegraph",
        "@abseil-cpp//absl/strings",
    ],
)

fg_library(
    name = "graph_shapes",
    srcs = ["graph_shapes.cc"],
    hdrs = ["graph_shapes.h"],
    deps = [
        "//:fusegraph",
        "@abseil-cpp//absl/strings",
    ],
)

fg_library(
    name = "cases",
    srcs = [
        "cases.cc",
        "planner_cases.cc",
    ],
    hdrs = ["cases.h"],
    deps = [
        ":graph_shapes",
        ":register",
        ":workloads",
        "//:fusegraph",
        "//graph",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
    ],
)

fg_library(
    name = "bare_launch",
    srcs = ["bare_launch.cc"],
    defines = ["FUSEGRAPH_HAS_CUDA"],
    implementation_deps = ["//backend/cuda:runtime"],
    deps = [":cases"],
)

fg_library(
    name = "cudnn_cases",
    srcs = ["cudnn_cases.cc"],
    defines = ["FUSEGRAPH_HAS_CUDNN"],
    implementation_deps = ["@fusegraph_cuda//:cudnn_headers"],
    deps = [":cases"],
)

fg_binary(
    name = "suite",
    srcs = ["suite.cc"],
    deps = [
        ":cases",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
    ] + ([":bare_launch"] if HAS_CUDA else []) + ([":cudnn_cases"] if HAS_CUDNN else []),
)

load("//bazel:defs.bzl", "fg_binary", "fg_library")

fg_binary(
    name = "fusegraph",
    visibility = ["//visibility:public"],
    deps = [":main"],
)

# Apart, so that the package can link it against the shared library.
fg_library(
    name = "main",
    srcs = ["main.cc"],
    visibility = ["//packaging:__pkg__"],
    deps = [
        ":commands",
        ":console",
        ":flags",
        "@abseil-cpp//absl/log:globals",
        "@abseil-cpp//absl/log:initialize",
        "@abseil-cpp//absl/log:log_entry",
        "@abseil-cpp//absl/log:log_sink",
        "@abseil-cpp//absl/log:log_sink_registry",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

fg_library(
    name = "options",
    hdrs = ["options.h"],
    deps = [
        "//backend",
        "//io/onnx",
        "//planner",
        "//planner/inspect:description",
    ],
)

fg_library(
    name = "flags",
    srcs = ["flags.cc"],
    hdrs = ["flags.h"],
    # Optimising CLI11 would take longer than all the parsing it will ever do.
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    implementation_deps = [
        "//:version",
        "//bench",
        "@abseil-cpp//absl/strings",
        "@cli11",
    ],
    deps = [
        ":options",
        "@abseil-cpp//absl/status:statusor",
    ],
)

fg_library(
    name = "console",
    srcs = ["console.cc"],
    hdrs = ["console.h"],
    implementation_deps = [
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = ["//base"],
)

fg_library(
    name = "commands",
    srcs = [
        "compile.cc",
        "generated_input.cc",
        "input_reader.cc",
        "on_device.cc",
        "output.cc",
        "plan.cc",
        "run.cc",
        "summary.cc",
        "timing.cc",
        "workload.cc",
    ],
    hdrs = [
        "compile.h",
        "generated_input.h",
        "input_reader.h",
        "on_device.h",
        "output.h",
        "plan.h",
        "run.h",
        "summary.h",
        "timing.h",
        "workload.h",
    ],
    deps = [
        ":console",
        ":options",
        "//backend",
        "//base",
        "//bench",
        "//bench/autotune",
        "//graph",
        "//io:files",
        "//io:npy",
        "//io:safetensors",
        "//io/onnx",
        "//io/report",
        "//io/saved",
        "@abseil-cpp//absl/log",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

load("//bazel:defs.bzl", "fg_library")
load("//bazel:public_headers.bzl", "export_public_headers")

export_public_headers()

# The public headers that the parts below may use.
fg_library(
    name = "api",
    hdrs = [
        "binding.h",
        "buffer.h",
        "stream.h",
    ],
    visibility = [
        "//backend/runtime:__pkg__",
        "//bench:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//graph",
        "@abseil-cpp//absl/types:span",
    ],
)

# Devices, executables and instances.
fg_library(
    name = "backend",
    srcs = glob(
        ["*.cc"],
        exclude = ["describe.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "binding.h",
            "buffer.h",
            "stream.h",
        ],
    ),
    implementation_deps = [
        "//backend/cpu",
        "//backend/cuda",
        "//planner/fusion",
        "//planner/program",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/log",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
    ],
    visibility = ["//:__subpackages__"],
    deps = [
        ":api",
        "//backend/runtime",
        "//base",
        "//graph",
        "//planner",
        "//planner:api",
        "//planner/pad",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

# A plan's description, with the source that its back end would compile.
fg_library(
    name = "describe",
    srcs = ["describe.cc"],
    implementation_deps = [
        "//backend/cuda/codegen",
        "//planner/inspect",
        "//planner/program",
    ],
    visibility = ["//:__subpackages__"],
)

load("//bazel:defs.bzl", "fg_library")

package(default_visibility = ["//:__subpackages__"])

fg_library(
    name = "npy",
    srcs = ["npy.cc"],
    hdrs = ["npy.h"],
    implementation_deps = [
        ":npy_header",
        ":replace_file",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
    ],
    deps = [
        "//graph",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

fg_library(
    name = "npy_header",
    srcs = ["npy_header.cc"],
    hdrs = ["npy_header.h"],
    visibility = ["//visibility:private"],
    deps = [
        "//graph",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

fg_library(
    name = "replace_file",
    srcs = ["replace_file.cc"],
    hdrs = ["replace_file.h"],
    deps = [
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/random",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
    ],
)

load("//bazel:defs.bzl", "fg_library")
load("//bazel:public_headers.bzl", "export_public_headers")

package(default_visibility = ["//visibility:private"])

export_public_headers()

fg_library(
    name = "onnx",
    srcs = ["model.cc"],
    hdrs = ["model.h"],
    implementation_deps = [
        ":file",
        ":importer",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
    ],
    visibility = ["//:__subpackages__"],
    deps = [
        "//graph",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

# The one place that includes protobuf's headers.
fg_library(
    name = "file",
    srcs = [
        "file.cc",
        "functions.cc",
    ],
    hdrs = [
        "file.h",
        "functions.h",
        "model.h",
    ],
    implementation_deps = [
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
        "@onnx",
    ],
    visibility = ["//tests/fuzz:__pkg__"],
    deps = [
        "//graph",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

fg_library(
    name = "importer",
    srcs = glob(
        ["**/*.cc"],
        exclude = [
            "file.cc",
            "functions.cc",
            "model.cc",
        ],
    ),
    hdrs = glob(
        ["**/*.h"],
        exclude = [
            "file.h",
            "functions.h",
            "model.h",
        ],
    ),
    visibility = ["//tests/fuzz:__pkg__"],
    deps = [
        ":file",
        "//base",
        "//graph",
        "//ops",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/numeric:int128",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
    ],
)

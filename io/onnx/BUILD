load("//bazel:defs.bzl", "fg_library")

package(default_visibility = ["//:__subpackages__"])

fg_library(
    name = "onnx",
    hdrs = ["model.h"],
    deps = [
        "//graph",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

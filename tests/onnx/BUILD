load("//bazel:defs.bzl", "fg_library", "fg_test")

fg_library(
    name = "model_text",
    testonly = True,
    srcs = ["model_text.cc"],
    hdrs = ["model_text.h"],
    implementation_deps = [
        "@abseil-cpp//absl/strings",
        "@googletest//:gtest",
        "@onnx",
    ],
    visibility = ["//tests:__subpackages__"],
)

fg_test(
    name = "onnx_test",
    srcs = [
        "extensions_test.cc",
        "import_test.cc",
        "loading_test.cc",
        "masks_test.cc",
        "named_dims_test.cc",
        "onnx_test.h",
        "operators_test.cc",
        "precision_test.cc",
    ],
    deps = [
        ":model_text",
        "//graph",
        "//io/onnx",
        "//ops",
        "//planner",
        "//tests/io:scratch_folder",
        "//tests/support",
        "//tests/support:dice",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
    ],
)

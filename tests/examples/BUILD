load("//bazel:defs.bzl", "fg_binary", "fg_library", "fg_test")

fg_library(
    name = "tiny_bert",
    testonly = True,
    srcs = ["tiny_bert.cc"],
    hdrs = ["tiny_bert.h"],
    implementation_deps = [
        "//tests/onnx:model_text",
        "@abseil-cpp//absl/strings",
    ],
    visibility = ["//tests:__subpackages__"],
)

# For the checks in tests/outside.
fg_binary(
    name = "print_tiny_bert",
    testonly = True,
    srcs = ["print_tiny_bert.cc"],
    deps = [":tiny_bert"],
)

fg_test(
    name = "embedding_server_test",
    srcs = ["embedding_server_test.cc"],
    deps = [
        ":tiny_bert",
        "//:fusegraph",
        "//examples/embedding_server:server",
        "//planner",
        "//planner/program",
        "//tests/onnx:model_text",
        "//tests/support",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
    ],
)

fg_test(
    name = "llm_test",
    srcs = ["llm_test.cc"],
    deps = [
        "//:fusegraph",
        "//examples/llm:serving",
        "//tests/support",
        "@abseil-cpp//absl/strings",
        "@nlohmann_json//:json",
    ],
)

load("//bazel:defs.bzl", "fg_library", "fg_test")

# The command and the GPT-2 example, run as the programs that they are.
fg_test(
    name = "programs_test",
    srcs = [
        "compile_test.cc",
        "console_test.cc",
        "gpt2_test.cc",
        "plan_test.cc",
        "run_test.cc",
        "timing_test.cc",
    ],
    data = [
        "//cli:fusegraph",
        "//examples/gpt2",
    ],
    deps = [
        ":process",
        "//:fusegraph",
        "//cli:console",
        "//examples/gpt2:model",
        "//examples/gpt2:tokenizer",
        "//tests/io:scratch_folder",
        "//tests/onnx:model_text",
        "//tests/support",
        "@abseil-cpp//absl/status:status_matchers",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

fg_library(
    name = "process",
    testonly = True,
    srcs = ["process.cc"],
    hdrs = ["process.h"],
    deps = ["@googletest//:gtest"],
)

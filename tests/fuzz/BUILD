load("//bazel:defs.bzl", "fg_binary", "fg_library", "fg_test")

package(default_testonly = True)

# Each program compiles its own share of the sources: the test with GCC, and a fuzzer with clang.
fg_library(
    name = "headers",
    hdrs = glob(["*.h"]),
    deps = [
        "//graph",
        "//tests/support:dice",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
    ],
)

DEPS_OF_TARGETS = {
    "npy": ["//io:npy"],
    "onnx": [
        "//io/onnx",
        "//io/onnx:file",
        "//planner",
        "//tests/onnx:model_text",
    ],
    "others": [
        "//base",
        "//bench",
        "//bench/autotune",
        "//examples/gpt2:model",
        "//examples/gpt2:tokenizer",
    ],
    "safetensors": [
        "//io:safetensors",
        "//io:safetensors_header",
    ],
    "saved": [
        "//io/saved",
        "//tests/saved:sample",
    ],
}

fg_test(
    name = "fuzz_test",
    srcs = glob(
        ["*.cc"],
        exclude = ["libfuzzer_hooks.cc"],
    ),
    deps = [
        ":headers",
        "//io/onnx:importer",
        "//tests/support",
        "//tests/support:oracle",
    ] + [label for deps in DEPS_OF_TARGETS.values() for label in deps],
)

# Has the ordinary build and the linters see this file too.
fg_library(
    name = "libfuzzer_hooks",
    srcs = ["libfuzzer_hooks.cc"],
    local_defines = ["FUSEGRAPH_NEW_TARGET=NewNpyTarget"],
    deps = [":headers"],
)

# Only tools/fuzz can link these.
[
    fg_binary(
        name = target + "_fuzzer",
        srcs = glob([target + "_*.cc"]) + [
            "libfuzzer_hooks.cc",
            "mutations.cc",
            "target.cc",
        ],
        local_defines = ["FUSEGRAPH_NEW_TARGET=New%sTarget" % target.capitalize()],
        tags = ["manual"],
        deps = [":headers"] + deps,
    )
    for target, deps in DEPS_OF_TARGETS.items()
]

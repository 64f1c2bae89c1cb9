load("//bazel:defs.bzl", "fg_library", "fg_test")

# Needs no back end.
fg_test(
    name = "declaration_test",
    srcs = [
        "declaration_test.cc",
        "dropout_states_test.cc",
    ],
    deps = [
        "//graph",
        "//ops",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:status_matchers",
        "@abseil-cpp//absl/strings",
    ],
)

fg_library(
    name = "layer_test",
    testonly = True,
    srcs = ["layer_test.cc"],
    hdrs = ["layer_test.h"],
    deps = [
        "//ops",
        "//tests/support",
        "//tests/support:naive_layers",
        "@abseil-cpp//absl/strings",
    ],
)

fg_test(
    name = "layers_test",
    srcs = [
        "attention_scores_test.cc",
        "attention_test.cc",
        "convolution_test.cc",
        "matmul_test.cc",
    ],
    shard_count = 8,
    deps = [
        ":layer_test",
        "//planner/program",
    ],
)

fg_test(
    name = "language_test",
    srcs = glob(["language/*.cc"]),
    shard_count = 4,
    deps = [
        ":layer_test",
        "//:fusegraph",
        "//tests/support:dice",
    ],
)

fg_test(
    name = "composed_test",
    srcs = [
        "control_flow_test.cc",
        "custom_test.cc",
        "numbers_test.cc",
        "op_test.h",
        "selection_test.cc",
        "sequence_test.cc",
        "vision_test.cc",
    ],
    shard_count = 4,
    deps = [
        "//graph",
        "//ops",
        "//tests/support",
        "//tests/support:arrays",
        "@abseil-cpp//absl/strings",
    ],
)

fg_test(
    name = "values_test",
    srcs = [
        "dropout_test.cc",
        "movement_test.cc",
        "op_test.h",
        "pointwise_test.cc",
        "reduction_test.cc",
    ],
    deps = [
        "//ops",
        "//tests/support",
        "//tests/support:arrays",
        "@abseil-cpp//absl/strings",
    ],
)

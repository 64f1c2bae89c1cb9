load("//bazel:defs.bzl", "fg_test")

# Needs no back end.
fg_test(
    name = "declaration_test",
    srcs = ["declaration_test.cc"],
    deps = [
        "//graph",
        "//ops",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:status_matchers",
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

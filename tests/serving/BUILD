load("//bazel:defs.bzl", "fg_test")

# The rest of this folder runs against the wheel, through tests/outside/check_serving.py.
fg_test(
    name = "grouping_test",
    srcs = ["grouping_test.cc"],
    deps = ["//serving/triton:grouping"],
)

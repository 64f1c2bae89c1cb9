load("//bazel:defs.bzl", "fg_library", "fg_test")

fg_library(
    name = "fixture",
    testonly = True,
    hdrs = ["c_test.h"],
    deps = [
        "//:fusegraph",
        "//:fusegraph_c",
        "//tests/support",
    ],
)

# What the calls do. tests/outside/check_c.py has them from a C compiler, and checks the ABI.
fg_test(
    name = "c_test",
    srcs = glob(["*.cc"]),
    data = ["//tests:data/cudnn.jsonl"],
    shard_count = 4,
    deps = [
        ":fixture",
        "//tests/examples:tiny_bert",
        "//tests/support/cudnn",
        "@dlpack",
    ],
)

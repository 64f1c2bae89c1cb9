load("//bazel:defs.bzl", "fg_test")

# Named dims, and the families that run them.
fg_test(
    name = "shapes_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    shard_count = 4,
    deps = [
        "//:fusegraph",
        "//planner/program",
        "//tests/support",
        "//tests/support:dice",
        "//tests/support:oracle",
        "@dlpack",
    ],
)

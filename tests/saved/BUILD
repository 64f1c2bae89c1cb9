load("//bazel:defs.bzl", "fg_binary", "fg_library", "fg_test")

fg_library(
    name = "sample",
    testonly = True,
    srcs = ["sample.cc"],
    hdrs = ["sample.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//:core",
        "//tests/support:arrays",
    ],
)

fg_binary(
    name = "write_sample",
    testonly = True,
    srcs = ["write_sample.cc"],
    deps = [
        ":sample",
        "//io/saved",
    ],
)

fg_test(
    name = "saved_test",
    srcs = ["saved_test.cc"],
    data = glob(["*.fgx"]),
    deps = [
        ":sample",
        "//io/saved",
        "//tests/io:scratch_folder",
        "//tests/support",
    ],
)

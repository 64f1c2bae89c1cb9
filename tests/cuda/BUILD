load("//bazel:defs.bzl", "fg_test")

fg_test(
    name = "driver_interop_test",
    srcs = ["driver_interop_test.cc"],
    deps = [
        "//:fusegraph",
        "//backend/cuda:runtime",
        "//tests/support",
    ],
)

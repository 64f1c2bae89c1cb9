load("//bazel:defs.bzl", "fg_binary")

fg_binary(
    name = "launch_cost",
    srcs = ["launch_cost.cc"],
    deps = ["//:core"],
)

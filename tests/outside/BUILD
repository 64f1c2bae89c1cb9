load("//bazel:defs.bzl", "fg_library")

# The checks here build it from outside. This only puts it under our warnings and linters.
fg_library(
    name = "main",
    srcs = ["main.cc"],
    deps = [
        "//:core",
        "@abseil-cpp//absl/status:status_macros",
    ],
)

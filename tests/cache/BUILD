load("//bazel:defs.bzl", "fg_test")

fg_test(
    name = "disk_cache_test",
    srcs = ["disk_cache_test.cc"],
    deps = [
        "//backend/cache",
        "//tests/io:scratch_folder",
        "@abseil-cpp//absl/status:status_matchers",
        "@abseil-cpp//absl/strings",
    ],
)

load("//bazel:defs.bzl", "fg_library")

fg_library(
    name = "cache",
    srcs = ["disk_cache.cc"],
    hdrs = ["disk_cache.h"],
    implementation_deps = [
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@xxhash",
    ],
    visibility = [
        "//backend:__subpackages__",
        "//bench:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = ["@abseil-cpp//absl/status"],
)

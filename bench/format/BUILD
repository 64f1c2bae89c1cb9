load("//bazel:defs.bzl", "fg_library")

# Measurements as text and HTML.
fg_library(
    name = "format",
    srcs = glob(
        ["*.cc"],
        exclude = ["json.cc"],
    ),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//base",
        "//io/report",
        "//planner/inspect",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
    visibility = [
        "//bench:__pkg__",
        "//bench/sweep:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//bench:api",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/types:span",
    ],
)

fg_library(
    name = "json",
    srcs = ["json.cc"],
    copts = [
        # Optimising nlohmann/json would take longer than all the writing it will ever do.
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    implementation_deps = [
        ":format",
        "//bench:api",
        "//planner/inspect",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
        "@nlohmann_json//:json",
    ],
    visibility = [
        "//bench:__pkg__",
        "//tests:__subpackages__",
    ],
)

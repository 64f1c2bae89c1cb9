load("//bazel:defs.bzl", "fg_binary", "fg_library")

fg_library(
    name = "cases",
    srcs = [
        "cases.cc",
        "draw.cc",
    ],
    hdrs = [
        "cases.h",
        "draw.h",
    ],
    visibility = ["//tests/bench:__pkg__"],
    deps = [
        "//graph",
        "//ops",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

fg_binary(
    name = "sweep",
    srcs = ["sweep.cc"],
    deps = [
        ":cases",
        "//:fusegraph",
        "//base",
        "//bench",
        "//bench/format",
        "//bench/measure",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

load("//bazel:defs.bzl", "fg_binary")

fg_binary(
    name = "take_turns",
    srcs = ["take_turns.cc"],
    deps = [
        "//:fusegraph",
        "//bench",
        "//bench/measure",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
    ],
)

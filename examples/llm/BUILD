load("//bazel:defs.bzl", "fg_binary", "fg_library")

package(default_visibility = [
    "//bench:__subpackages__",
    "//tests:__subpackages__",
])

fg_library(
    name = "serving",
    srcs = [
        "checkpoint.cc",
        "runner.cc",
        "scheduler.cc",
        "transformer.cc",
    ],
    hdrs = [
        "checkpoint.h",
        "runner.h",
        "scheduler.h",
        "transformer.h",
    ],
    implementation_deps = [
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
        "@nlohmann_json//:json",
    ],
    deps = [
        "//:fusegraph",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

fg_binary(
    name = "llm",
    srcs = ["main.cc"],
    deps = [
        ":serving",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/flags:usage",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
    ],
)

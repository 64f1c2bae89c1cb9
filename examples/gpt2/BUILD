load("//bazel:defs.bzl", "fg_binary", "fg_library")

package(default_visibility = [
    "//bench:__subpackages__",
    "//tests:__subpackages__",
])

fg_library(
    name = "model",
    srcs = [
        "checkpoint.cc",
        "generator.cc",
        "network.cc",
    ],
    hdrs = [
        "checkpoint.h",
        "generator.h",
        "network.h",
    ],
    implementation_deps = [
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

fg_library(
    name = "tokenizer",
    srcs = ["tokenizer.cc"],
    hdrs = ["tokenizer.h"],
    implementation_deps = [
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
        "@pcre2",
    ],
    deps = [
        ":model",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status:statusor",
    ],
)

fg_binary(
    name = "gpt2",
    srcs = ["main.cc"],
    deps = [
        ":model",
        ":tokenizer",
        "//:fusegraph",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/flags:usage",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

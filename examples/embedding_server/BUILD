load("//bazel:defs.bzl", "fg_binary", "fg_library")

package(default_visibility = ["//tests:__subpackages__"])

fg_library(
    name = "server",
    srcs = glob(
        ["*.cc"],
        exclude = ["main.cc"],
    ),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@nlohmann_json//:json",
    ],
    deps = [
        "//:fusegraph",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

fg_binary(
    name = "embedding_server",
    srcs = ["main.cc"],
    deps = [
        ":server",
        "//:fusegraph",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/flags:usage",
        "@abseil-cpp//absl/status:status_macros",
    ],
)

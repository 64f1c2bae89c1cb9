load("//bazel:defs.bzl", "fg_library")
load("//bazel:public_headers.bzl", "export_public_headers")

export_public_headers()

# Executables in files.
fg_library(
    name = "saved",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//backend/cuda",
        "//io:files",
        "//planner",
        "//planner/fusion",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
        "@nlohmann_json//:json",
        "@xxhash",
    ],
    visibility = ["//:__subpackages__"],
    deps = [
        "//:version",
        "//backend",
        "//backend/runtime",
        "//planner/pad",
        "//planner/program",
        "@abseil-cpp//absl/status:statusor",
    ],
)

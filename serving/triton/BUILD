load("//bazel:defs.bzl", "fg_library")

fg_library(
    name = "grouping",
    srcs = ["grouping.cc"],
    hdrs = ["grouping.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/types:span",
    ],
)

# The back end for Triton Inference Server, which //packaging:triton_fusegraph links.
fg_library(
    name = "triton",
    srcs = glob(
        ["*.cc"],
        exclude = ["grouping.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["grouping.h"],
    ),
    visibility = ["//packaging:__pkg__"],
    deps = [
        ":grouping",
        "//:fusegraph_c",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/container:node_hash_map",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
        "@nlohmann_json//:json",
    ],
)

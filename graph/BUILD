load("//bazel:defs.bzl", "fg_library")
load("//bazel:public_headers.bzl", "export_public_headers")

export_public_headers()

# Tensors and the builder; and in ir/, the nodes that they stand for. Each calls the other.
fg_library(
    name = "graph",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
    implementation_deps = [
        "//base",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/numeric:int128",
        "@abseil-cpp//absl/status:status_macros",
    ],
    visibility = ["//:__subpackages__"],
    deps = [
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
    ],
)

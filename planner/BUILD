load("//bazel:defs.bzl", "fg_library")
load("//bazel:public_headers.bzl", "export_public_headers")

export_public_headers()

# The public headers and what is known of devices, which the passes may use.
fg_library(
    name = "api",
    srcs = [
        "gpu_traits.cc",
        "target.cc",
    ],
    hdrs = [
        "gpu_traits.h",
        "plan.h",
        "target.h",
    ],
    implementation_deps = ["@abseil-cpp//absl/strings"],
    visibility = ["//:__subpackages__"],
    deps = [
        "//graph",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

# From a graph to a plan. pipeline.cc runs the passes in the folders below.
fg_library(
    name = "planner",
    srcs = [
        "pipeline.cc",
        "plan.cc",
        "shed_libraries.cc",
    ],
    hdrs = [
        "pipeline.h",
        "shed_libraries.h",
    ],
    implementation_deps = [
        "//base",
        "//graph",
        "//planner/control",
        "//planner/dataflow",
        "//planner/fusion",
        "//planner/inspect",
        "//planner/legalize",
        "//planner/pad",
        "//planner/rewrite",
        "//planner/schedule",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/log",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
    ],
    visibility = ["//:__subpackages__"],
    deps = [
        ":api",
        "//planner/program",
        "@abseil-cpp//absl/status:statusor",
    ],
)

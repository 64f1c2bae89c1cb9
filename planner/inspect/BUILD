load("//bazel:defs.bzl", "fg_library")
load("//bazel:public_headers.bzl", "export_public_headers")

package(default_visibility = ["//:__subpackages__"])

export_public_headers()

fg_library(
    name = "description",
    hdrs = ["description.h"],
    deps = [
        "//graph",
        "//planner:parts",
    ],
)

fg_library(
    name = "printable",
    srcs = ["printable.cc"],
    hdrs = ["printable.h"],
    implementation_deps = ["@abseil-cpp//absl/strings:str_format"],
)

# From a program to its description, and from that to text.
fg_library(
    name = "inspect",
    srcs = glob(
        ["*.cc"],
        exclude = ["printable.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "description.h",
            "printable.h",
        ],
    ),
    deps = [
        ":description",
        ":printable",
        "//graph",
        "//planner:parts",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/types:span",
    ],
)

load("//bazel:defs.bzl", "fg_library")
load("//bazel:public_headers.bzl", "PUBLIC_HEADERS")

filegroup(
    name = "public_headers",
    srcs = PUBLIC_HEADERS,
    visibility = ["//:__subpackages__"],
)

filegroup(
    name = "c_headers",
    srcs = [
        "fusegraph_c.h",
        "//c:headers",
    ],
    visibility = ["//:__subpackages__"],
)

filegroup(
    name = "manual",
    srcs = [
        "CHANGELOG.md",
        "README.md",
    ] + glob(["docs/*"]),
    visibility = ["//tests:__subpackages__"],
)

filegroup(
    name = "pages_with_programs",
    srcs = [
        "README.md",
        "docs/control-flow.md",
        "docs/custom.md",
        "docs/shapes.md",
        "docs/tutorial.md",
    ],
    visibility = ["//tests:__subpackages__"],
)

fg_library(
    name = "version",
    hdrs = ["version.h"],
    visibility = ["//:__subpackages__"],
)

# Declaring, planning and running graphs: no file formats, reports or tuning, and so no protobuf.
fg_library(
    name = "core",
    hdrs = ["core.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":version",
        "//backend",
        "//backend:describe",
        "//graph",
        "//ops",
        "//planner",
    ],
)

fg_library(
    name = "fusegraph",
    hdrs = ["fusegraph.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":core",
        "//bench",
        "//io:npy",
        "//io:safetensors",
        "//io/onnx",
        "//io/report",
        "//io/saved",
    ],
)

# The same for C.
fg_library(
    name = "fusegraph_c",
    hdrs = ["fusegraph_c.h"],
    visibility = ["//visibility:public"],
    deps = ["//c"],
)

load("//bazel:defs.bzl", "fg_library", "fg_test")
load("//bazel:public_headers.bzl", "PUBLIC_HEADERS")

fg_library(
    name = "text_file",
    testonly = True,
    hdrs = ["text_file.h"],
    deps = ["@googletest//:gtest"],
)

genrule(
    name = "extract",
    testonly = True,
    srcs = ["//:pages_with_programs"],
    outs = ["pages_test.cc"],
    cmd = "python3 $(location extract.py) $(SRCS) > $@",
    tools = ["extract.py"],
)

# The manual's programs and links, and what the public headers include.
fg_test(
    name = "manual_test",
    srcs = [
        "headers_test.cc",
        "links_test.cc",
        "pages_test.cc",
    ],
    data = [
        "//:manual",
        "//:public_headers",
        "//examples:first_program.cc",
    ],
    env = {"PUBLIC_HEADERS": " ".join([label.replace(":", "/").lstrip("/") for label in PUBLIC_HEADERS])},
    deps = [
        ":text_file",
        "//:fusegraph",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

load("//bazel:defs.bzl", "fg_binary", "fg_library")

fg_library(
    name = "llama",
    srcs = ["llama.cc"],
    hdrs = ["llama.h"],
    implementation_deps = [
        "//graph",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
    ],
    deps = [
        "//:core",
        "@abseil-cpp//absl/status:statusor",
    ],
)

fg_binary(
    name = "llama_bench",
    srcs = ["llama_bench.cc"],
    deps = [
        ":llama",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

fg_binary(
    name = "perplexity",
    srcs = ["perplexity.cc"],
    deps = [
        "//examples/llm:serving",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/status:status_macros",
    ],
)

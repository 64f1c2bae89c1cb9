load("//bazel:defs.bzl", "fg_binary")

fg_binary(
    name = "time_model",
    srcs = ["time_model.cc"],
    deps = [
        "//:fusegraph",
        "//examples/gpt2:model",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

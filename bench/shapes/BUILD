load("//bazel:defs.bzl", "fg_binary")

[
    fg_binary(
        name = name,
        srcs = [name + ".cc"],
        deps = [
            "//:fusegraph",
            "@abseil-cpp//absl/flags:flag",
            "@abseil-cpp//absl/flags:parse",
            "@abseil-cpp//absl/status:status_macros",
            "@abseil-cpp//absl/strings",
            "@abseil-cpp//absl/strings:str_format",
        ],
    )
    for name in [
        "time_loading",
        "time_requests",
        "time_resizing",
    ]
]

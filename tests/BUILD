load("//bazel:defs.bzl", "fg_test")

exports_files(
    ["data/cudnn.jsonl"],
    visibility = ["//tests:__subpackages__"],
)

fg_test(
    name = "oracle_test",
    srcs = ["oracle_test.cc"],
    deps = [
        "//graph",
        "//ops",
        "//tests/support:oracle",
        "//tests/support:random_graph",
    ],
)

# The rest run on both back ends. Shards spread the compiling for a GPU over the host's cores.

fg_test(
    name = "bindings_test",
    srcs = ["bindings_test.cc"],
    deps = [
        "//:fusegraph",
        "//tests/support",
        "@dlpack",
    ],
)

fg_test(
    name = "cudnn_cases_test",
    srcs = ["cudnn_cases_test.cc"],
    data = ["data/cudnn.jsonl"],
    shard_count = 3,
    deps = [
        "//:fusegraph",
        "//tests/support",
        "//tests/support/cudnn",
    ],
)

fg_test(
    name = "launch_test",
    srcs = [
        "index_errors_test.cc",
        "launch_plan_test.cc",
        "launch_test.cc",
    ],
    deps = [
        "//:fusegraph",
        "//backend/cpu",
        "//backend/cuda",
        "//tests/support",
        "//tests/support:oracle",
    ],
)

fg_test(
    name = "pitfalls_test",
    srcs = ["pitfalls_test.cc"],
    shard_count = 3,
    deps = [
        "//:fusegraph",
        "//tests/support",
        "//tests/support:oracle",
    ],
)

fg_test(
    name = "random_dag_test",
    srcs = ["random_dag_test.cc"],
    shard_count = 5,
    deps = [
        "//:fusegraph",
        "//backend/cuda",
        "//tests/support",
        "//tests/support:oracle",
        "//tests/support:random_graph",
        "@abseil-cpp//absl/strings",
    ],
)

fg_test(
    name = "row_schedules_test",
    srcs = ["row_schedules_test.cc"],
    shard_count = 3,
    deps = [
        "//:fusegraph",
        "//tests/support",
        "@abseil-cpp//absl/strings",
    ],
)

fg_test(
    name = "schedules_test",
    srcs = [
        "schedule_kinds_test.cc",
        "schedules_test.cc",
    ],
    shard_count = 3,
    deps = [
        "//:fusegraph",
        "//planner",
        "//planner/program",
        "//planner/schedule",
        "//tests/support",
        "//tests/support:oracle",
        "@abseil-cpp//absl/strings",
    ],
)

load("//bazel:defs.bzl", "fg_test")

fg_test(
    name = "vector_loops_test",
    srcs = ["vector_loops_test.cc"],
    deps = [
        "//backend/cpu",
        "//backend/cpu/simd",
        "//graph",
        "@highway//:hwy",
    ],
)

fg_test(
    name = "tile_program_test",
    srcs = ["tile_program_test.cc"],
    deps = [
        "//backend/cpu",
        "//backend/cpu/simd",
        "//backend/cpu/tile",
        "//planner",
    ],
)

fg_test(
    name = "cpu_device_test",
    srcs = ["cpu_device_test.cc"],
    deps = ["//:fusegraph"],
)

fg_test(
    name = "layers_test",
    size = "medium",  # Under the sanitizers.
    srcs = [
        "index_set_splitting_test.cc",
        "library_call_test.cc",
        "tiling_test.cc",
        "unrolling_test.cc",
    ],
    shard_count = 2,
    deps = [
        "//:fusegraph",
        "//backend/cpu",
        "//backend/cpu/tile",
        "//planner",
        "//planner/program",
        "//tests/support",
        "//tests/support:oracle",
        "//tests/support:random_graph",
        "@highway//:hwy",
    ],
)

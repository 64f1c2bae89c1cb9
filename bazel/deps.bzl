"""External repositories, under the names that the Bazel Central Registry gives them."""

load(":cuda.bzl", "cuda_repository")
load(":prefix.bzl", "abseil_repository", "prefix_repository")

def _maybe(rule, name, **kwargs):
    if not native.existing_rule(name):
        rule(name = name, **kwargs)

def _installed_deps():
    """What MODULE.bazel takes from the machine too. None of it uses Abseil."""
    _maybe(cuda_repository, "fusegraph_cuda")
    _maybe(prefix_repository, "cli11", header_folders = ["CLI"], targets = {"cli11": []})
    _maybe(prefix_repository, "dlpack", header_folders = ["dlpack"], targets = {"dlpack": []})
    _maybe(
        prefix_repository,
        "highway",
        defines = ["HWY_SHARED_DEFINE"],
        header_folders = ["hwy"],
        targets = {
            name: ["libhwy_contrib.so", "libhwy.so"]
            for name in ["algo", "hwy", "math", "thread_pool", "topology"]
        },
    )
    _maybe(
        prefix_repository,
        "nlohmann_json",
        header_folders = ["nlohmann"],
        targets = {"json": []},
    )
    _maybe(
        prefix_repository,
        "onednn",
        header_folders = ["oneapi"],
        # It needs a later libstdc++ than a user's own compiler may have.
        targets = {"onednn": ["libdnnl.so", "libstdc++.so"]},
    )
    _maybe(
        prefix_repository,
        "pcre2",
        header_folders = ["pcre2.h"],
        targets = {"pcre2": ["libpcre2-8.so"]},
    )
    _maybe(
        prefix_repository,
        "xxhash",
        header_folders = ["xxhash.h"],
        targets = {"xxhash": ["libxxhash.so"]},
    )

installed_deps = module_extension(lambda _ctx: _installed_deps())

def fusegraph_deps():
    """Defines each repository that fusegraph needs, unless the calling WORKSPACE already has."""
    _installed_deps()
    _maybe(abseil_repository, "abseil-cpp")
    _maybe(
        prefix_repository,
        "google_benchmark",
        header_folders = ["benchmark"],
        targets = {
            "benchmark": ["libbenchmark.so"],
            "benchmark_main": ["libbenchmark_main.so", "libbenchmark.so"],
        },
    )
    _maybe(
        prefix_repository,
        "googletest",
        header_folders = ["gmock", "gtest"],
        targets = {
            "gtest": ["libgmock.so", "libgtest.so"],
            "gtest_main": ["libgmock_main.so", "libgmock.so", "libgtest.so"],
        },
    )
    _maybe(
        prefix_repository,
        "onnx",
        defines = ["ONNX_ML=1", "ONNX_NAMESPACE=onnx", "PROTOBUF_USE_DLLS"],
        header_folders = ["google", "onnx", "utf8_range.h", "utf8_validity.h"],
        targets = {"onnx": ["libonnx.so", "libonnx_proto.so", "libprotobuf.so"]},
    )

def _files_repository_impl(ctx):
    for path, text in ctx.attr.files.items():
        ctx.file(path, text, executable = False)

_files_repository = repository_rule(_files_repository_impl, attrs = {"files": attr.string_dict()})

def fusegraph_rule_stand_ins():
    """Bazel 7 has the C++ rules built in, yet would download these three to load a few names."""
    cc_rules = ["cc_binary", "cc_library", "cc_test", "cc_toolchain", "cc_toolchain_suite"]
    _maybe(_files_repository, "rules_cc", files = {
        "cc/BUILD": "",
        "cc/common/BUILD": "",
        "cc/common/cc_common.bzl": 'load(":native.bzl", "COMMON")\ncc_common = COMMON\n',
        "cc/common/cc_info.bzl": 'load(":native.bzl", "INFO")\nCcInfo = INFO\n',
        "cc/common/native.bzl": "COMMON = cc_common\nINFO = CcInfo\n",
        "cc/defs.bzl": "".join(["def %s(**kw):\n    native.%s(**kw)\n" % (r, r) for r in cc_rules]),
    })
    _maybe(_files_repository, "bazel_skylib", files = {
        "BUILD": "",
        "bzl_library.bzl": "def bzl_library(**_kw):\n    pass\n",
    })
    _maybe(_files_repository, "rules_python", files = {
        "python/BUILD": "",
        "python/defs.bzl": "def py_binary(**_kw):\n    pass\npy_test = py_binary\n",
    })

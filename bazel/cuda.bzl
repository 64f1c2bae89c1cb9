"""Finds the headers of the CUDA Toolkit and cuDNN. Their libraries are loaded at run time.

The repository's defs.bzl defines HAS_CUDA and HAS_CUDNN. Where one is false, whatever depends on
the headers in question is left out of wildcard builds.
"""

_INCLUDE_FOLDERS = ["include", "targets/x86_64-linux/include", "include/x86_64-linux-gnu"]
_LIBRARY_FOLDERS = ["lib64", "targets/x86_64-linux/lib", "lib/x86_64-linux-gnu", "lib"]

# Only what host code includes: each header is a symlink in every sandbox that uses it.
_CUDA_HEADERS = ["cuda.h", "cudaTypedefs.h", "nvrtc.h"]
_CUBLASLT_HEADERS = ["cublasLt.h", "cublas_api.h"]
_NVTX_HEADER = "nvtx3/nvToolsExt.h"
_CUDNN_HEADERS = [
    "cudnn.h",
    "cudnn_adv.h",
    "cudnn_backend.h",
    "cudnn_cnn.h",
    "cudnn_graph.h",
    "cudnn_ops.h",
    "cudnn_version.h",
]

# What the headers of both libraries include.
_RUNTIME_HEADERS = [
    "builtin_types.h",
    "crt/host_defines.h",
    "cuComplex.h",
    "cuda_bf16.h",
    "cuda_bf16.hpp",
    "cuda_device_runtime_api.h",
    "cuda_fp16.h",
    "cuda_fp16.hpp",
    "cuda_runtime_api.h",
    "device_types.h",
    "driver_types.h",
    "library_types.h",
    "nv/detail/__preprocessor",
    "nv/detail/__target_macros",
    "nv/target",
    "surface_types.h",
    "texture_types.h",
    "vector_functions.h",
    "vector_functions.hpp",
    "vector_types.h",
]
_TOOLKIT_HEADERS = _CUDA_HEADERS + _CUBLASLT_HEADERS + [_NVTX_HEADER, "cuda_runtime_api.h"]

# No platform has :installed. (@platforms//:incompatible would download rules_license.)
_BUILD_HEADER = """\
load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

constraint_setting(name = "toolkit")
constraint_value(name = "installed", constraint_setting = ":toolkit")
"""

def _exists(ctx, path):
    ctx.watch(path)  # Look again when it appears or goes.
    return ctx.path(path).exists

def _folder_with(ctx, files, roots, folders):
    """Returns the first <root>/<folder> that holds all of `files`, or None."""
    for root in roots:
        for folder in folders:
            path = "%s/%s" % (root, folder)
            if all([_exists(ctx, "%s/%s" % (path, file)) for file in files]):
                return path
    return None

def _link_headers(ctx, folder, headers):
    for header in headers:
        ctx.symlink("%s/%s" % (folder, header), "include/" + header)
    return ["include/" + header for header in headers]

def _library(name, **attrs):
    return "cc_library(name = %r, %s)\n" % (name, ", ".join(["%s = %r" % a for a in attrs.items()]))

def _find_toolkit(ctx):
    mode = ctx.getenv("FUSEGRAPH_CUDA")
    if mode == "0":
        return None
    home = ctx.getenv("CUDA_HOME")
    roots = [home] if home else ["/usr/local/cuda", "/opt/cuda", "/usr"]
    for root in roots:
        include = _folder_with(ctx, _TOOLKIT_HEADERS, [root], _INCLUDE_FOLDERS)
        if include:
            lib = _folder_with(ctx, ["libnvrtc.so"], [root], _LIBRARY_FOLDERS)
            return struct(root = root, include = include, lib = lib or root + "/lib")
    message = "no CUDA Toolkit (%s) in %s" % (", ".join(_TOOLKIT_HEADERS), ", ".join(roots))
    if mode == "1":
        fail("FUSEGRAPH_CUDA=1, but there is %s. Set CUDA_HOME." % message)

    # buildifier: disable=print
    print("Building for the CPU alone: %s. Set CUDA_HOME if it is elsewhere." % message)
    return None

def _find_cudnn(ctx, toolkit):
    home = ctx.getenv("CUDNN_HOME")
    roots = [home] if home else [toolkit.root, "/usr"]
    return _folder_with(ctx, _CUDNN_HEADERS, roots, _INCLUDE_FOLDERS)

def _cuda_repository_impl(ctx):
    toolkit = _find_toolkit(ctx)
    cudnn = toolkit and _find_cudnn(ctx, toolkit)
    build = _BUILD_HEADER
    if toolkit:
        build += _library(
            "headers",
            hdrs = _link_headers(ctx, toolkit.include, _CUDA_HEADERS),
            includes = ["include"],
            defines = ["'FUSEGRAPH_CUDA_LIBRARY_DIR=\"%s\"'" % toolkit.lib],
            linkopts = ["-ldl"],
        )
        build += _library(
            "runtime_headers",
            hdrs = _link_headers(ctx, toolkit.include, _RUNTIME_HEADERS),
            deps = [":headers"],
        )
        build += _library(
            "cublaslt_headers",
            hdrs = _link_headers(ctx, toolkit.include, _CUBLASLT_HEADERS),
            deps = [":runtime_headers"],
        )
        details = ctx.path(toolkit.include + "/nvtx3/nvtxDetail").readdir(watch = "no")
        nvtx = [_NVTX_HEADER] + sorted(["nvtx3/nvtxDetail/" + file.basename for file in details])
        build += _library(
            "nvtx_headers",
            hdrs = _link_headers(ctx, toolkit.include, nvtx),
            deps = [":headers"],
        )
    else:
        for name in ["headers", "cublaslt_headers", "nvtx_headers"]:
            build += _library(name, target_compatible_with = [":installed"])
    if cudnn:
        build += _library(
            "cudnn_headers",
            hdrs = _link_headers(ctx, cudnn, _CUDNN_HEADERS),
            deps = [":runtime_headers"],
        )
    else:
        build += _library("cudnn_headers", target_compatible_with = [":installed"])
    ctx.file("BUILD", build)
    ctx.file("defs.bzl", "HAS_CUDA = %r\nHAS_CUDNN = %r\n" % (bool(toolkit), bool(cudnn)))

cuda_repository = repository_rule(_cuda_repository_impl, configure = True)

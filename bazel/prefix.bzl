"""Repositories for the libraries that environment.yml installs."""

_BUILD_HEADER = """\
load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])
"""

def install_environment(ctx, spec):
    """The folder of the conda environment that the file `spec` describes, as ./dev installs it.

    Args:
      ctx: The repository rule's context.
      spec: An environment.yml, from the root of this workspace.

    Returns:
      The absolute path.
    """
    ctx.getenv("FUSEGRAPH_CACHE")
    ctx.watch(Label("//:" + spec))
    result = ctx.execute([ctx.path(Label("//:tools/prefix")), spec], timeout = 3600)
    return result.stdout.strip() if result.return_code == 0 else fail(result.stderr)

def _prefix(ctx):
    return ctx.getenv("FUSEGRAPH_PREFIX") or install_environment(ctx, "environment.yml")

def _list(path):
    # Unwatched: an environment never changes, and Bazel cannot recover if a watched folder goes.
    return sorted([entry.basename for entry in path.readdir(watch = "no")])

def _linkopts(prefix, libraries):
    if not libraries:
        return []
    return (
        ["-Wl,-rpath,%s/lib" % prefix, "-Wl,--push-state,--as-needed"] +
        ["%s/lib/%s" % (prefix, library) for library in libraries] +
        ["-Wl,--pop-state", "-pthread"]
    )

def _headers(ctx, prefix, folders):
    """Links header folders into the repository; returns the cc_library attributes for them."""
    for folder in folders:
        ctx.symlink("%s/include/%s" % (prefix, folder), "include/" + folder)
    return 'hdrs = glob(["include/**"]), includes = ["include"]'

def _prefix_repository_impl(ctx):
    prefix = _prefix(ctx)
    headers = _headers(ctx, prefix, ctx.attr.header_folders)
    ctx.file("BUILD", _BUILD_HEADER + "".join([
        "cc_library(name = %r, %s, defines = %r, linkopts = %r)\n" %
        (name, headers, ctx.attr.defines, _linkopts(prefix, libraries))
        for name, libraries in ctx.attr.targets.items()
    ]))

prefix_repository = repository_rule(
    _prefix_repository_impl,
    doc = "An installed library. Its headers are system headers, so they raise no warnings.",
    attrs = {
        "defines": attr.string_list(),
        "header_folders": attr.string_list(doc = "Folders and files of the prefix's include/."),
        "targets": attr.string_list_dict(doc = "Target name to files of the prefix's lib/."),
    },
)

_STATUS_MATCHERS = """\
cc_library(
    name = "status_matchers",
    testonly = True,
    srcs = ["status_matchers.cc"],
    deps = ["//:absl", "@googletest//:gtest"],
)
"""

def _abseil_repository_impl(ctx):
    prefix = _prefix(ctx)
    libraries = [
        file
        for file in _list(ctx.path(prefix + "/lib"))
        if file.startswith("libabsl_") and file.endswith(".so")
    ]
    ctx.file("BUILD", _BUILD_HEADER + 'cc_library(name = "absl", %s, linkopts = %r)\n' % (
        _headers(ctx, prefix, ["absl"]),
        _linkopts(prefix, libraries),
    ))

    # Abseil names a target after its package or its header, with few exceptions.
    include = ctx.path(prefix + "/include/absl")
    for package in _list(include):
        headers = [file for file in _list(include.get_child(package)) if file.endswith(".h")]
        names = {header.removesuffix(".h"): None for header in headers} | {package: None}
        build = _BUILD_HEADER
        if package == "base":
            names["core_headers"] = None
        if package == "status":
            names.pop("status_matchers")
            ctx.symlink(ctx.attr._status_matchers, "absl/status/status_matchers.cc")
            build += _STATUS_MATCHERS
        build += "".join(['alias(name = %r, actual = "//:absl")\n' % name for name in names])
        ctx.file("absl/%s/BUILD" % package, build)

abseil_repository = repository_rule(
    _abseil_repository_impl,
    doc = "The installed Abseil under upstream's labels. Each of them gives the whole library.",
    attrs = {"_status_matchers": attr.label(default = ":status_matchers.cc")},
)

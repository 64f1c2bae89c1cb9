"""Compiles a target's sources several to a translation unit.

Most of a file's compile time goes on templates that its neighbours instantiate too. The price is
that names in anonymous namespaces must be unique within a target. For quick rebuilds of one file,
--define=fusegraph_unity=0 compiles each on its own.
"""

load("@rules_cc//cc:defs.bzl", "cc_library")

_MOST_FILES_IN_A_UNIT = 14

def _unit_impl(ctx):
    # As another project's dependency, only this repository's own root is on the include path.
    root = ctx.label.workspace_root
    paths = [file.path.partition(root + "/")[2] if root else file.path for file in ctx.files.srcs]
    text = "".join(['#include "%s"  // NOLINT\n' % path for path in paths])
    ctx.actions.write(ctx.outputs.out, text)

_unit = rule(
    _unit_impl,
    attrs = {"out": attr.output(), "srcs": attr.label_list(allow_files = True)},
)

def in_units(name, srcs, testonly):
    """Declares the units of the target `name`.

    Args:
      name: The target's.
      srcs: Its sources and private headers.
      testonly: The target's.

    Returns:
      The `srcs` to give it instead, and what to add to its `deps`.
    """
    sources = sorted([file for file in srcs if file.endswith(".cc")])
    if len(sources) < 2:
        return srcs, []
    private = {"tags": ["manual"], "testonly": testonly, "visibility": ["//visibility:private"]}
    count = (len(sources) - 1) // _MOST_FILES_IN_A_UNIT + 1
    units = ["%s.unit%d.cc" % (name, index) for index in range(count)]
    for index, unit in enumerate(units):
        share = sources[index * len(sources) // count:(index + 1) * len(sources) // count]
        _unit(name = unit.removesuffix(".cc"), srcs = share, out = unit, **private)
    cc_library(name = name + ".sources", textual_hdrs = sources, **private)

    apart = Label("//bazel:files_apart")
    headers = [file for file in srcs if file not in sources]
    return (
        select({apart: srcs, "//conditions:default": units + headers}),
        select({apart: [], "//conditions:default": [name + ".sources"]}),
    )

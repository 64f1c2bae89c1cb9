"""Generates bindings from the table of ops."""

load("//bazel:public_headers.bzl", "PUBLIC_HEADERS")

# Their ops take functions or types that the table has no words for.
_BY_HAND = ["//ops:control_flow.h", "//ops:custom.h"]

def generate_bindings(name, script, outs, **kwargs):
    """Runs `script` on the paths of `outs`, and then those of the ops' public headers."""
    table = Label("//ops/table:op_table.py")
    native.genrule(
        name = name,
        srcs = [Label(header) for header in PUBLIC_HEADERS if header.startswith("//ops:") and header not in _BY_HAND],
        outs = outs,
        cmd = "PYTHONPATH=$$(dirname $(location %s)) python3 -B $(location %s) $(OUTS) $(SRCS)" %
              (table, script),
        tools = [script, table],
        **kwargs
    )

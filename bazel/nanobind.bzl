"""The headers of nanobind and Python, from python/environment.yml."""

load(":prefix.bzl", "install_environment")

# In split mode one module serves every Python from 3.10 on, and `nanobind-backend` has the rest.
_BUILD = """\
load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "nanobind",
    hdrs = glob(["include/**", "python/**"]),
    includes = ["include", "python"],
    defines = [
        "NB_BACKEND_MODULE=nanobind_backend",
        "NB_BACKEND_PYPI=nanobind_backend",
        "NB_DOMAIN=fusegraph",
        "Py_LIMITED_API=0x030A0000",
    ],
    visibility = ["//visibility:public"],
)
"""

def _nanobind_repository_impl(ctx):
    prefix = install_environment(ctx, "python/environment.yml")
    ctx.symlink(prefix + "/lib/python3.10/site-packages/nanobind/include", "include")
    ctx.symlink(prefix + "/include/python3.10", "python")
    ctx.file("BUILD", _BUILD)

nanobind_repository = repository_rule(_nanobind_repository_impl)

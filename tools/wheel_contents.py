"""Builds all of the wheel but its Python source, as FOLDER/fusegraph: wheel_contents.py FOLDER."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from licenses import add_licenses
from relocate import GCC_RUNTIME, TRITON_BACKEND, libraries_loaded_by, patchelf, relocate
from workspace import ROOT, ask_bazel, bazel, conda_prefix, files_of, output_of

TARGETS = [f"//packaging:{name}" for name in ("command", "fusegraph", "python", "triton_fusegraph")]

# Ours, and then where the wheels of the extra `cuda` put NVIDIA's.
SEARCHED = ["lib", "../nvidia/cu13/lib", "../nvidia/cudnn/lib"]


def use_cuda_13() -> None:
    """The machine's headers serve if they are of the release that the extra `cuda` brings."""
    ask_bazel("query", "@fusegraph_cuda//:all")
    found = Path(ask_bazel("info", "output_base").strip(), "external/fusegraph_cuda/include")
    if not (found / "cudnn.h").exists() or "CUDA_VERSION 13" not in (found / "cuda.h").read_text():
        home = str(conda_prefix("python/cuda_headers.yml"))
        os.environ.update(FUSEGRAPH_CUDA="1", CUDA_HOME=home, CUDNN_HOME=home)


def symbols_of(libraries: set[Path]) -> set[str]:
    listed = output_of(conda_prefix() / "bin/nm", "--dynamic", "--defined-only", *libraries)
    return set(re.findall(r"^\w+ [^A] ([^@\s]+)", listed, re.MULTILINE))


def add_binaries(package: Path, scratch: Path) -> set[Path]:
    """Returns the environment's libraries that were added.

    The process may hold other builds of oneDNN, protobuf and Abseil. So ours get other file names,
    and other symbols too: the loader unites C++'s inline variables even among local libraries.
    """
    bazel("build", "--show_result=0", *TARGETS)
    built = {file.name: file for file in files_of(*TARGETS)}
    borrowed = {library for file in built.values() for library in libraries_loaded_by(file)}
    libraries = borrowed | {built["libfusegraph.so"]}
    runtime = {library for library in libraries if library.name in GCC_RUNTIME}
    names = {file.name: file.name.replace("lib", "libfusegraph_py_", 1) for file in libraries}

    symbols = scratch / "symbols"
    private = symbols_of(libraries - runtime) - symbols_of(runtime)
    symbols.write_text("".join(f"{symbol} {symbol}.fusegraph\n" for symbol in sorted(private)))
    copies = {library: f"lib/{names[library.name]}" for library in libraries}
    copies |= {
        built["command"]: "bin/fusegraph",
        built["libpython.so"]: "_native.abi3.so",
        built[TRITON_BACKEND.name]: str(TRITON_BACKEND),
    }

    def add(binary: Path) -> None:
        copy = package / copies[binary]
        search_path = ":".join(
            f"$ORIGIN/{os.path.relpath(package / folder, copy.parent)}" for folder in SEARCHED
        )
        relocate(binary, copy, search_path, lambda name: names.get(name, name))
        if binary not in runtime:
            patchelf("--rename-dynamic-symbols", symbols, copy)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(add, copies))
    return borrowed


def add_stubs(package: Path, scratch: Path) -> None:
    """nanobind writes them from the module, which it imports."""
    whole = scratch / "fusegraph"
    shutil.copytree(ROOT / "python/fusegraph", whole)
    for entry in package.iterdir():
        (whole / entry.name).symlink_to(entry)
    python = conda_prefix("python/environment.yml") / "bin/python"
    options = ["--quiet", "--recursive", "--module=fusegraph._native", f"--output-dir={package}"]
    subprocess.run([python, "-m", "nanobind.stubgen", *options], cwd=scratch, check=True)


def main(folder: str) -> None:
    package = Path(folder, "fusegraph").resolve()
    was_built_in = (ROOT / "bazel-bin").exists()
    try:
        use_cuda_13()
        with tempfile.TemporaryDirectory() as scratch:
            borrowed = add_binaries(package, Path(scratch))
            add_stubs(package, Path(scratch))
    finally:
        if not was_built_in:  # As in pip's own clone, whose build nobody would ever remove.
            bazel("clean", "--expunge")
    add_licenses(borrowed, package / "licenses")
    [nanobind] = conda_prefix("python/environment.yml").glob(
        "lib/python3.10/*/nanobind-*/*/LICENSE"
    )
    (package / "licenses/nanobind").mkdir()
    shutil.copy(nanobind, package / "licenses/nanobind")


if __name__ == "__main__":
    main(*sys.argv[1:])

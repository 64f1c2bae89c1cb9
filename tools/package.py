"""Packs the command, the library and all that they need but CUDA, as one fusegraph/ folder."""

from __future__ import annotations

import argparse
import re
import shutil
import sys
import tempfile
from pathlib import Path

from licenses import add_licenses
from relocate import GCC_RUNTIME, TRITON_BACKEND, libraries_loaded_by, relocate
from workspace import ROOT, bazel, conda_prefix, files_of, output_of

BINARIES = [
    f"//packaging:{name}"
    for name in ("command", "fusegraph", "fusegraph_benchmark", "fusegraph_c", "triton_fusegraph")
]
TEMPLATES = {"*.cmake": "lib/cmake/fusegraph", "*.pc": "lib/pkgconfig"}

C_ABI = 1


def release() -> str:
    [version] = re.findall(r'kVersion = "(.+)"', (ROOT / "version.h").read_text())
    return str(version)


def packaged_name(library: str) -> str:
    """The C++ ones are named after their release, since no two releases have the same ABI."""
    if library == "libfusegraph_c.so":
        return f"{library}.{C_ABI}"
    if library.startswith("libfusegraph"):
        return f"{library}.{release()}"
    return GCC_RUNTIME.get(library, library)


def add_binary(binary: Path, copy: Path) -> None:
    relocate(binary, copy, "$ORIGIN/../lib", packaged_name)


def add_library(library: Path, package: Path) -> None:
    add_binary(library, package / "lib" / packaged_name(library.name))


def add_own_binaries(package: Path) -> set[Path]:
    """Returns the environment's libraries that they load."""
    bazel("build", "--show_result=0", *BINARIES)
    libraries: set[Path] = set()
    for binary in files_of(*BINARIES):
        libraries |= libraries_loaded_by(binary)
        if binary.name == TRITON_BACKEND.name:
            relocate(binary, package / TRITON_BACKEND, "$ORIGIN/../../lib", packaged_name)
        elif binary.suffix == ".so":
            add_library(binary, package)
            (package / "lib" / binary.name).symlink_to(packaged_name(binary.name))
        else:
            add_binary(binary, package / "bin/fusegraph")
    return libraries


def add_headers(package: Path) -> None:
    for header in files_of("//:public_headers", "//:c_headers"):
        path = re.sub(r"^bazel-out/.+?/bin/", "", str(header.relative_to(ROOT)))
        copy = package / "include/fusegraph" / path
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(header, copy)
    shutil.copytree(conda_prefix() / "include/absl", package / "include/absl")
    # Off the usual path, where it would hide the Google Benchmark of a user who does not want it.
    apart = package / "include/fusegraph_benchmark/benchmark"
    shutil.copytree(conda_prefix() / "include/benchmark", apart)


def add_build_files(abseil: set[Path], package: Path) -> None:
    [benchmark] = (package / "lib").glob("libbenchmark.so.*")
    values = {
        "@VERSION@": release(),
        "@C_ABI@": str(C_ABI),
        "@ABSEIL_FILES@": " ".join(sorted(library.name for library in abseil)),
        "@ABSEIL_FLAGS@": " ".join(sorted(f"-l:{library.name}" for library in abseil)),
        "@BENCHMARK@": benchmark.name,
    }
    for pattern, folder in TEMPLATES.items():
        (package / folder).mkdir(parents=True)
        for template in (ROOT / "packaging").glob(pattern):
            text = re.sub(r"@\w+@", lambda name: values[name[0]], template.read_text())
            (package / folder / template.name).write_text(text)


def lay_out(package: Path) -> None:
    # All of Abseil, since a program that includes fusegraph's headers can use no other copy.
    abseil = set(conda_prefix().glob("lib/libabsl_*.so.*"))
    libraries = add_own_binaries(package) | abseil
    for library in libraries:
        add_library(library, package)
    add_headers(package)
    add_build_files(abseil, package)
    add_licenses(libraries, package / "share/licenses")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev package", description=__doc__)
    parser.add_argument("archive", metavar="OUT.tar.gz", type=Path)
    archive = parser.parse_args().archive.resolve()
    if archive.exists() and not archive.is_file():
        parser.error(f"{archive} is not a file")
    try:
        archive.parent.mkdir(parents=True, exist_ok=True)
        # Beside the archive, so that one rename publishes it.
        with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
            lay_out(Path(scratch, "fusegraph"))
            packed = Path(scratch, "packed")
            neutral = ["--sort=name", "--owner=0", "--group=0", "--mode=go=rX"]
            output_of("tar", "-C", scratch, *neutral, "-czf", packed, "fusegraph")
            packed.replace(archive)
    except OSError as error:
        sys.exit(f"{archive} was not written: {error}")
    print(f"{archive}: fusegraph {release()}, {archive.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()

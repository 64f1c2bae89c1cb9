"""Packs the command, the library and all that they need but CUDA, as one fusegraph/ folder."""

from __future__ import annotations

import argparse
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

from relocate import copy_stripped, libraries_loaded_by, patchelf, search_only
from workspace import ROOT, ask_bazel, bazel, conda_prefix, output_of

BINARIES = ["//packaging:command", "//packaging:fusegraph", "//packaging:fusegraph_benchmark"]
TEMPLATES = {"*.cmake": "lib/cmake/fusegraph", "*.pc": "lib/pkgconfig"}

# Conda packages whose code is compiled in, and so has no file of its own.
HEADER_ONLY = {"cli11", "dlpack", "nlohmann_json"}

# A process holds one library of a name, and its own libstdc++ may be older than ours or newer. So
# GCC's run-time libraries go by other names, and are loaded after the system's. Every symbol that
# the system's have then comes from there, and ours only supply what those lack.
GCC_RUNTIME = {
    "libstdc++.so.6": "libfusegraph_stdc++.so.6",
    "libgcc_s.so.1": "libfusegraph_gcc_s.so.1",
}


def release() -> str:
    [version] = re.findall(r'kVersion = "(.+)"', (ROOT / "version.h").read_text())
    return str(version)


def files_of(*targets: str) -> list[Path]:
    listed = ask_bazel("cquery", "--output=files", f"set({' '.join(targets)})")
    return [ROOT / file for file in listed.splitlines()]


def packaged_name(library: str) -> str:
    """Ours are named after their release, since no two releases have the same ABI."""
    if library.startswith("libfusegraph"):
        return f"{library}.{release()}"
    return GCC_RUNTIME.get(library, library)


def add_binary(binary: Path, copy: Path) -> None:
    copy_stripped(binary, copy)
    search_only("$ORIGIN/../lib", copy)
    for needed in patchelf("--print-needed", copy).split():
        if packaged_name(needed) != needed:
            patchelf("--replace-needed", needed, packaged_name(needed), copy)
        if needed in GCC_RUNTIME:
            patchelf("--add-needed", needed, copy)  # It goes to the front.


def add_library(library: Path, package: Path) -> None:
    copy = package / "lib" / packaged_name(library.name)
    add_binary(library, copy)
    if copy.name != library.name:
        patchelf("--set-soname", copy.name, copy)


def add_own_binaries(package: Path) -> set[Path]:
    """Returns the environment's libraries that they load."""
    bazel("build", "--show_result=0", *BINARIES)
    libraries: set[Path] = set()
    for binary in files_of(*BINARIES):
        libraries |= libraries_loaded_by(binary)
        if binary.suffix == ".so":
            add_library(binary, package)
            (package / "lib" / binary.name).symlink_to(packaged_name(binary.name))
        else:
            add_binary(binary, package / "bin/fusegraph")
    return libraries


def add_headers(package: Path) -> None:
    for header in files_of("//:public_headers"):
        copy = package / "include/fusegraph" / header.relative_to(ROOT)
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
        "@ABSEIL_FILES@": " ".join(sorted(library.name for library in abseil)),
        "@ABSEIL_FLAGS@": " ".join(sorted(f"-l:{library.name}" for library in abseil)),
        "@BENCHMARK@": benchmark.name,
    }
    for pattern, folder in TEMPLATES.items():
        (package / folder).mkdir(parents=True)
        for template in (ROOT / "packaging").glob(pattern):
            text = re.sub(r"@\w+@", lambda name: values[name[0]], template.read_text())
            (package / folder / template.name).write_text(text)


def add_licenses(libraries: set[Path], package: Path) -> None:
    """Conda keeps a package's licences in its download cache, or installs them with it."""
    licenses = package / "share/licenses"
    (licenses / "fusegraph").mkdir(parents=True)
    shutil.copyfile(ROOT / "LICENSE", licenses / "fusegraph/LICENSE")
    prefix = conda_prefix()
    shipped = {str(library.resolve().relative_to(prefix.resolve())) for library in libraries}
    records = [json.loads(file.read_text()) for file in sorted(prefix.glob("conda-meta/*.json"))]
    downloads = {record["name"]: Path(record["extracted_package_dir"]) for record in records}
    summary = ""
    for record in records:
        name = record["name"]
        if name not in HEADER_ONLY and shipped.isdisjoint(record["files"]):
            continue
        texts = [file for file in downloads[name].glob("*/licenses/**/*") if file.is_file()]
        if not texts:
            sys.exit(f"{downloads[name]} has no licence. Delete {prefix} to install it afresh.")
        if record["license"].startswith("GPL-3.0"):  # GCC's packages hold only the exception to it.
            texts.append(downloads["ld_impl_linux-64"] / "info/licenses/COPYING3")
        (licenses / name).mkdir()
        for text in texts:
            shutil.copyfile(text, licenses / name / text.name)
        summary += f"{name} {record['version']}, as built by conda-forge: {record['license']}\n"
    (licenses / "README").write_text(summary)


def lay_out(package: Path) -> None:
    # All of Abseil, since a program that includes fusegraph's headers can use no other copy.
    abseil = set(conda_prefix().glob("lib/libabsl_*.so.*"))
    libraries = add_own_binaries(package) | abseil
    for library in libraries:
        add_library(library, package)
    add_headers(package)
    add_build_files(abseil, package)
    add_licenses(libraries, package)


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

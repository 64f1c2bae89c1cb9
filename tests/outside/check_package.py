"""Uses an archive from `./dev package` as a user would: elsewhere, and with the system's compiler.

Usage: check_package.py ARCHIVE, with the Python of tools/onnx_cases.yml.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from c_checks import CChecks
from safetensors.numpy import load_file, save_file
from user import PROGRAM, ROOT, Skip, environment_of, expect, from_manual, run, run_cases

PREFIX = environment_of("environment.yml")
NO_GPU = 77


def functions_without_body(node: dict[str, Any]) -> Iterator[str]:
    """The symbols of what a node of Clang's syntax tree declares and leaves to the library."""
    inner = node.get("inner", [])
    if node.get("kind") in ("NamespaceDecl", "CXXRecordDecl", "FriendDecl"):
        for child in inner:
            yield from functions_without_body(child)
    elif "mangledName" in node and node["kind"] != "VarDecl":
        has_body = any(child.get("kind") == "CompoundStmt" for child in inner)
        if not has_body and {"isImplicit", "explicitlyDefaulted", "explicitlyDeleted"}.isdisjoint(
            node
        ):
            yield node["mangledName"]


class Checks:
    def __init__(self, archive: Path, scratch: Path) -> None:
        self.scratch = scratch
        self.package = scratch / "some where/fusegraph"
        run("tar", "-xzf", archive, folder=self.package.parent)
        self.model = scratch / "bert.onnx"
        with self.model.open("wb") as file:
            make = [f"{ROOT}/dev", "run", "//tests/examples:print_tiny_bert"]
            subprocess.run(make, stdout=file, check=True)

    def run_watched(self, *command: str | Path, folder: Path, stdin: str = "") -> str:
        """Runs a program, which must not so much as look for a library in conda or the checkout."""
        env = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(folder / "loader")}
        out = run(*command, folder=folder, env=env, stdin=stdin).stdout
        log = "".join(file.read_text() for file in folder.glob("loader.*"))
        loaded = [Path(file).resolve() for file in re.findall(r"calling init: (.+)", log)]
        library = (self.package / "lib/libfusegraph.so").resolve()
        expect(library in loaded, f"it loaded only {loaded}")
        runtimes = [file for file in loaded if file.name.startswith("libstdc++")]
        expect(
            runtimes and self.package not in runtimes[0].parents,
            "the user's libstdc++ is not in use",
        )
        for place in (PREFIX, ROOT):
            expect(f"{place}/" not in log, f"the loader looked in {place}")
        return out

    def pkg_config(self, module: str, *options: str) -> list[str]:
        env = {"PKG_CONFIG_PATH": str(self.package / "lib/pkgconfig")}
        return shlex.split(run("pkg-config", *options, module, folder=self.scratch, env=env).stdout)

    def cmake(self, source: Path, name: str, *options: str) -> Path:
        build = self.scratch / f"{name} build"
        run("cmake", source, f"-DCMAKE_PREFIX_PATH={self.package}", *options, folder=build)
        run("cmake", "--build", ".", folder=build)
        return build

    def copy_of_example(self, name: str) -> Path:
        return Path(shutil.copytree(ROOT / "examples" / name, self.scratch / name))

    def is_one_folder_with_no_path_of_the_build(self) -> None:
        expect(os.listdir(self.package.parent) == ["fusegraph"], "the archive has more folders")
        for file in (file for file in self.package.rglob("*") if not file.is_dir()):
            expect(file.resolve().is_relative_to(self.package), f"{file} links to outside")
            content = file.read_bytes()
            if content.startswith(b"\x7fELF"):
                dynamic = run("readelf", "-d", file, folder=self.scratch).stdout
                expect(not re.search(r"[\[:]/", dynamic), f"{file} has a full path:\n{dynamic}")
            else:
                for place in (PREFIX, ROOT):
                    expect(f"{place}/".encode() not in content, f"{file} names {place}")
        for name in ("fusegraph", "libabseil", "libprotobuf", "libstdcxx", "onednn"):
            expect(any(self.package.glob(f"share/licenses/{name}/*")), f"no licence of {name}")

    def states_one_version(self) -> None:
        [version] = self.pkg_config("fusegraph", "--modversion")
        said = run(self.package / "bin/fusegraph", "--version", folder=self.scratch).stdout
        expect(version in said.split(), f"the command says {said}, and pkg-config {version}")
        module = f'name = "fusegraph",\n    version = "{version}"'
        expect(module in (ROOT / "MODULE.bazel").read_text(), f"MODULE.bazel is not {version}")
        for request, status in ((f"{version} EXACT", 0), ("0.0.1", 0), ("99", 1), ("0...<0.1", 1)):
            folder = Path(tempfile.mkdtemp(dir=self.scratch))
            lines = f"project(p NONE)\nfind_package(fusegraph {request} REQUIRED)\n"
            (folder / "CMakeLists.txt").write_text(lines)
            run(
                "cmake",
                ".",
                f"-DCMAKE_PREFIX_PATH={self.package}",
                folder=folder,
                statuses=[status],
            )

    def defines_every_public_declaration(self) -> None:
        include = self.package / "include"
        headers = [file.relative_to(include) for file in include.glob("fusegraph/**/*.h")]
        clang = [
            str(environment_of("tools/lint.yml") / "bin/clang-22"),
            "-std=c++20",
            "-fsyntax-only",
        ]
        dump = ["-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=fusegraph"]
        source = "".join(f'#include "{header}"\n' for header in headers)
        flags = self.pkg_config("fusegraph-benchmark", "--cflags")
        trees = run(*clang, *dump, *flags, "-xc++", "-", folder=self.scratch, stdin=source).stdout
        namespaces = json.loads("[" + trees.replace("\n}\n{", "},{") + "]")
        declared = {name for tree in namespaces for name in functions_without_body(tree)}
        libraries = [self.package / f"lib/libfusegraph{part}.so" for part in ("", "_benchmark")]
        defined = run("nm", "-D", "--defined-only", *libraries, folder=self.scratch).stdout.split()
        expect(len(declared) > 200, f"only {len(declared)} declarations were found")
        expect(declared <= set(defined), f"not in the libraries: {declared - set(defined)}")

    def links_with_cmake(self) -> None:
        source = self.scratch / "cmake user"
        source.mkdir()
        (source / "CMakeLists.txt").write_text(from_manual("CMakeLists.txt"))
        shutil.copy(PROGRAM, source)
        build = self.cmake(source, "cmake user")
        self.run_watched(build / "app", folder=build)

    def links_with_pkg_config(self) -> None:
        folder = self.scratch / "pkg-config user"
        flags = self.pkg_config("fusegraph", "--cflags", "--libs")
        run("g++", "-std=c++20", "-DNDEBUG", PROGRAM, *flags, "-o", "app", folder=folder)
        self.run_watched(folder / "app", folder=folder)

    def registers_benchmarks(self) -> None:
        folder = self.scratch / "benchmark user"
        flags = self.pkg_config("fusegraph-benchmark", "--cflags", "--libs")
        source = ROOT / "examples/compare_plans.cc"
        run("g++", "-std=c++20", source, *flags, "-o", "app", folder=folder)
        out = self.run_watched(folder / "app", "--benchmark_list_tests", folder=folder)
        expect("block/full" in out, f"it lists {out}")

    def command_and_server_agree_on_a_model(self) -> None:
        ids = np.array([[1, 41, 99, 7, 2]], np.int64)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        folder = self.scratch / "command"
        folder.mkdir()
        save_file(inputs, folder / "in")
        files = ["--inputs", "in", "--outputs", "out"]
        self.run_watched(self.package / "bin/fusegraph", "run", self.model, *files, folder=folder)
        mean = load_file(folder / "out")["last_hidden_state"][0].mean(axis=0)

        shutil.copytree(PREFIX / "include/nlohmann", self.scratch / "json/nlohmann")
        options = [f"-DJSON_INCLUDE_DIR={self.scratch / 'json'}", "-DCMAKE_UNITY_BUILD=ON"]
        build = self.cmake(self.copy_of_example("embedding_server"), "server", *options)
        server = [str(build / "embedding_server"), f"--model={self.model}", "--max_length=16"]
        request = json.dumps({"id": 1, "tokens": ids[0].tolist()})
        answer = json.loads(self.run_watched(*server, folder=build, stdin=request))
        error = np.abs(answer.get("embedding", 0) - mean / np.linalg.norm(mean)).max()
        expect(error < 2e-5, f"the server is off by {error}: {answer}")

    def cuda_example_builds(self) -> None:
        nvcc = shutil.which("nvcc", path=f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin")
        if not nvcc:
            raise Skip("there is no nvcc")
        self.cmake(self.copy_of_example("own_cuda_code"), "cuda", f"-DCMAKE_CUDA_COMPILER={nvcc}")

    def cuda_example_runs(self) -> None:
        program = self.scratch / "cuda build/own_cuda_code"
        if not program.exists():
            raise Skip("it was not built")
        statuses = [0] if os.environ.get("FUSEGRAPH_REQUIRE_GPU") == "1" else [0, NO_GPU]
        result = run(program, folder=self.scratch, statuses=statuses)
        if result.returncode == NO_GPU:
            raise Skip(result.stderr.strip())


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        checks = Checks(Path(sys.argv[1]).resolve(), Path(scratch).resolve())
        first = [
            checks.command_and_server_agree_on_a_model,
            checks.cuda_example_builds,
            checks.links_with_cmake,
            checks.links_with_pkg_config,
            checks.registers_benchmarks,
            checks.defines_every_public_declaration,
            checks.is_one_folder_with_no_path_of_the_build,
            checks.states_one_version,
            *CChecks(checks.package, checks.scratch, checks.pkg_config).cases(),
        ]
        return run_cases(first, [checks.cuda_example_runs])


if __name__ == "__main__":
    sys.exit(main())

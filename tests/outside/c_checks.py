"""The C API of an unpacked package, from the system's C compiler."""

from __future__ import annotations

import json
import re
import subprocess
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from user import ROOT, Skip, environment_of, expect, run

STRICT = ["-std=c11", "-pedantic", "-Wall", "-Wextra", "-Werror"]
OURS = re.compile("fg[A-Z]")
ABI = ROOT / "tests/c/abi.txt"
INCLUDE = '#include <stdio.h>\n#include <string.h>\n#include "fusegraph/fusegraph_c.h"\n'

# Runs the manual's port of a cuDNN program on the CPU.
STEP_ON_THE_CPU = """
static fgStatus_t CreateOnCpu(fgHandle_t* handle) {
  fgDeviceOptions_t options = FG_DEVICE_OPTIONS_INIT;
  options.kind = FG_DEVICE_CPU;
  fgDevice_t device = NULL;
  fgCreateDevice(&options, &device);
  return fgCreateOnDevice(handle, device);
}
#define fgCreate CreateOnCpu
%s
int main(void) {
  static float x[96], y[96], bias[] = {1, 2, 3}, peaks[3], states[1 << 20], reserve[3], spare[256];
  Step(x, bias, y, peaks, spare, states, reserve);
  printf("%%g %%g %%g%%s", peaks[0], peaks[1], peaks[2], fgGetLastErrorMessage());
}
"""


def block_of(page: str, language: str) -> str:
    [block] = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return str(block)


def side_of_port(sign: str) -> str:
    lines = block_of("cudnn-miopen.md", "diff").splitlines(keepends=True)
    return "".join(line[1:] for line in lines if line[0] in (" ", sign))


def facts_in(declarations: list[dict[str, Any]]) -> Iterator[str]:
    """A line for each function, enum value, type and field, which programs compile in."""
    fields: list[str] = []
    for node in declarations:
        name, inner = node.get("name", ""), node.get("inner", [])
        if node["kind"] == "RecordDecl":
            members = (member for member in inner if member["kind"] == "FieldDecl")
            fields = [f"{member['type']['qualType']} {member['name']}" for member in members]
        elif node["kind"] == "EnumDecl":
            for value in (value for value in inner if value.get("name", "").startswith("FG_")):
                yield f"{value['name']} = {value['inner'][0]['value']}"
        elif node["kind"] == "FunctionDecl" and OURS.match(name):
            yield f"{name}: {node['type']['qualType']}"
        elif node["kind"] == "TypedefDecl" and OURS.match(name):
            if not fields:
                yield f"{name}: {node['type']['qualType']}"
            elif fields[0] == "size_t size":  # It can grow.
                yield from (f"{name}[{i}]: {field}" for i, field in enumerate(fields))
            else:
                yield f"{name}: {{{'; '.join(fields)}}}"
        if node["kind"] != "RecordDecl":
            fields = []


class CChecks:
    def __init__(self, package: Path, scratch: Path, pkg_config: Callable[..., list[str]]) -> None:
        self.package, self.scratch = package, scratch
        self.cflags = pkg_config("fusegraph-c", "--cflags")
        self.flags = pkg_config("fusegraph-c", "--cflags", "--libs")

    def output_of(self, name: str, source: str) -> str:
        folder = self.scratch / name
        run("gcc", *STRICT, "-xc", "-", *self.flags, "-o", "app", folder=folder, stdin=source)
        return run(folder / "app", folder=folder).stdout

    @cached_property
    def declarations(self) -> list[dict[str, Any]]:
        clang = environment_of("tools/lint.yml") / "bin/clang-22"
        dump = ["-std=c11", "-fsyntax-only", "-Xclang", "-ast-dump=json", *self.cflags, "-xc", "-"]
        return json.loads(run(clang, *dump, folder=self.scratch, stdin=INCLUDE).stdout)["inner"]

    def functions(self) -> list[dict[str, Any]]:
        ours = (node for node in self.declarations if OURS.match(node.get("name", "")))
        return [node for node in ours if node["kind"] == "FunctionDecl"]

    def c_program_of_the_manual_runs(self) -> None:
        out = self.output_of("c manual", block_of("c.md", "c"))
        expect(out == "5 15\n", f"it printed {out}")

    def c_program_links_with_cmake(self) -> None:
        folder = self.scratch / "c cmake"
        folder.mkdir()
        (folder / "main.c").write_text(block_of("c.md", "c"))
        (folder / "CMakeLists.txt").write_text(
            "project(app C)\nfind_package(fusegraph REQUIRED)\nadd_executable(app main.c)\n"
            "target_link_libraries(app fusegraph::c)\n"
        )
        run("cmake", ".", f"-DCMAKE_PREFIX_PATH={self.package}", folder=folder)
        run("cmake", "--build", ".", folder=folder)
        expect(run(folder / "app", folder=folder).stdout == "5 15\n", "it printed something else")

    def c_port_of_cudnn_runs(self) -> None:
        # Kept elements are 2 * (0.5 + bias) * bias.
        out = self.output_of("c port", INCLUDE + STEP_ON_THE_CPU % side_of_port("+"))
        expect(out == "3 10 21", f"it printed {out}")

    def c_port_has_a_true_original(self) -> None:
        base = subprocess.check_output([ROOT / "dev", "info", "output_base"], text=True).strip()
        found = Path(base, "external/fusegraph_cuda/include")
        if not (found / "cudnn.h").exists():
            raise Skip("there is no cuDNN")
        source = "#include <cudnn.h>\n" + side_of_port("-")
        flags = ["-fsyntax-only", "-Wno-deprecated-declarations", "-isystem", str(found)]
        run("gcc", *STRICT, *flags, "-xc", "-", folder=self.scratch, stdin=source)

    def c_functions_refuse_nulls(self) -> None:
        calls = []
        for function in self.functions():
            name = function["name"]
            if name.startswith("fgDestroy") or "fgStatus_t (" not in function["type"]["qualType"]:
                continue
            zeros = ", ".join(f"({part['type']['qualType']}){{0}}" for part in function["inner"])
            calls.append(
                f"if ({name}({zeros}) != FG_STATUS_BAD_PARAM || "
                f'!strstr(fgGetLastErrorMessage(), "{name}: ")) puts("{name}");\n'
            )
        out = self.output_of("c nulls", f"{INCLUDE}int main(void) {{\n{''.join(calls)}}}\n")
        expect(len(calls) > 200 and not out, f"of {len(calls)} functions, these do not: {out}")

    def c_abi_is_the_recorded_one(self) -> None:
        now, recorded = set(facts_in(self.declarations)), set(ABI.read_text().splitlines())
        expect(recorded <= now, "these were removed:\n" + "\n".join(sorted(recorded - now)))
        expect(now <= recorded, f"add to {ABI}:\n" + "\n".join(sorted(now - recorded)))

        library = self.package / "lib/libfusegraph_c.so.1"
        listed = run("nm", "-D", "--defined-only", "-j", library, folder=self.scratch).stdout
        symbols = {f"{function['name']}@@FUSEGRAPH_1" for function in self.functions()}
        differing = set(listed.split()) ^ (symbols | {"FUSEGRAPH_1"})
        expect(not differing, f"declared or exported, but not both: {differing}")

    def cases(self) -> list[Callable[[], None]]:
        return [getattr(self, name) for name in dir(self) if name.startswith("c_")]

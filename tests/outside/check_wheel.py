"""Installs a wheel from `./dev wheel` outside the checkout, as a user would, and runs its tests.

Usage: check_wheel.py WHEEL JUNIT_XML
"""

from __future__ import annotations

import re
import sys
import tempfile
import zipfile
from itertools import product
from pathlib import Path

from user import ROOT, environment_of, expect, install, run, run_cases, run_pytest

MODEL = """<ir_version: 9, opset_import: ["" : 18]>
model (float[batch, 2] x) => (float[batch, 2] y) <float[2, 2] w = {1, 2, 3, 4}> { y = MatMul(x, w) }
"""

# Each does a matmul, which reaches its protobuf and its oneDNN.
USES = {
    "fusegraph": 'y = fusegraph.load("model.onnx", disabled=["set-up"])(x)["y"]',
    "onnx": 'onnx.checker.check_model("model.onnx"); y = [[4, 6]]',
    "onnxruntime": '[y] = onnxruntime.InferenceSession("model.onnx").run(None, {"x": x})',
    "torch": "y = torch.tensor(x) @ torch.tensor([[1.0, 2], [3, 4]])",
}


class Checks:
    def __init__(self, wheel: Path, results: Path, scratch: Path) -> None:
        self.wheel, self.results, self.scratch = wheel, results, scratch
        oldest = environment_of("python/environment.yml") / "bin/python"
        crowded = environment_of("tests/python/environment.yml") / "bin/python"
        self.bare = install(wheel, oldest, scratch / "bare one")
        self.python = install(wheel, crowded, scratch / "crowded", "--system-site-packages")
        write = "import onnx, sys; onnx.save(onnx.parser.parse_model(sys.argv[1]), 'model.onnx')"
        run(self.python, "-c", write, MODEL, folder=scratch)

    def works_alone_on_the_oldest_python(self) -> None:
        folder = self.scratch / "alone"
        env = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(folder / "loader")}
        script = "import fusegraph; print(fusegraph.load('../model.onnx').plan(batch=3))"
        command = [str(self.bare.with_name("fusegraph")), "run", "../model.onnx", "--device=cpu"]
        expect("MatMul" in run(self.bare, "-c", script, folder=folder, env=env).stdout, "no plan")
        expect("y" in run(*command, folder=folder, env=env).stdout, "the command gave no output")
        log = "".join(file.read_text() for file in folder.glob("loader.*"))
        for place in (environment_of("environment.yml"), ROOT):
            expect(f"{place}/" not in log, f"the loader looked in {place}")

    def has_the_cuda_back_end_and_its_licences(self) -> None:
        with zipfile.ZipFile(self.wheel) as archive:
            code = archive.read("fusegraph/lib/libfusegraph_py_fusegraph.so")
            licensed = {
                Path(name).parent.name for name in archive.namelist() if "licenses/" in name
            }
        expect(b"libnvrtc.so." in code and b"libcudnn.so." in code, "it lacks CUDA or cuDNN")
        expect({"libabseil", "libprotobuf", "nanobind", "onednn"} <= licensed, f"only {licensed}")

    def shares_a_process_in_any_order(self) -> None:
        # Where libraries are loaded globally, the symbols of one could be taken for another's.
        for order, flag in product((list(USES), list(USES)[::-1]), ("", " | os.RTLD_GLOBAL")):
            lines = [
                "import numpy, os, sys",
                f"sys.setdlopenflags(os.RTLD_NOW{flag})",
                "x = numpy.ones((1, 2), 'float32')",
                *(f"import {name}; {USES[name]}" for name in order),
                *(f"{USES[name]}; assert list(y[0]) == [4, 6]" for name in order),
            ]
            run(self.python, "-c", "\n".join(lines), folder=self.scratch)

    def examples(self) -> str:
        pages = (ROOT / page for page in ("README.md", "docs/python.md", "docs/pytorch.md"))
        text = "".join(page.read_text() for page in pages)
        return "".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))

    def runs_the_manuals_examples(self) -> None:
        out = run(self.python, "-c", self.examples(), folder=self.scratch).stdout
        expect("(8, 2)" in out and "plan for sm_90" in out and "[0.5 0.5]" in out, out)

    def has_stubs_that_its_source_and_users_agree_with(self) -> None:
        mypy = [str(self.python), "-m", "mypy", f"--config-file={ROOT / 'mypy.ini'}"]
        run(*mypy, "--package=fusegraph", folder=self.scratch / "mypy")
        slip = "import fusegraph as fg\nfg.relu(fg.GraphBuilder().input('x', 'f32', 3), clip=6)"
        out = run(*mypy, "-c", slip, folder=self.scratch / "mypy", statuses=[1]).stdout
        expect('Unexpected keyword argument "clip"' in out and "Found 1 error" in out, out)

    def passes_its_tests(self) -> None:
        tests = [f"--junit-xml={self.results}", str(ROOT / "tests/python")]
        run_pytest(self.python, *tests, folder=self.scratch / "pytest")


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        checks = Checks(*(Path(path).resolve() for path in (*sys.argv[1:], scratch)))
        return run_cases(
            [
                checks.passes_its_tests,
                checks.works_alone_on_the_oldest_python,
                checks.has_the_cuda_back_end_and_its_licences,
                checks.shares_a_process_in_any_order,
                checks.runs_the_manuals_examples,
                checks.has_stubs_that_its_source_and_users_agree_with,
            ]
        )


if __name__ == "__main__":
    sys.exit(main())

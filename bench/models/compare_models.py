"""Exports whole models from PyTorch, checks fusegraph's outputs, and times it against the peers.

Times are wall microseconds for one call and its wait, in f16. On a GPU the compiled peers are
captured in a CUDA Graph. Exports, checks and the peers' compilations all run at once; after that,
one thing is timed at a time. Exports and the peers' kernels stay in the work folder for next time.
"""

import argparse
import signal
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import accuracy
import timing
from children import Child, Children, find_program
from protocol import DECODE, NETWORKS, Figures, Model
from results import PEERS, Results, accuracy_table, speed_table

STAGES = {"check": ["fusegraph", "gpt2"], "ours": ["time_model"]} | {peer: [] for peer in PEERS}


class Comparison:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.children = Children(args.work, args.timeout)
        self.results = Results(args.json or args.work / "results.json")
        self.models = [Model(name, args.layers, args.device, args.work) for name in args.models]
        self.cases = [(model, batch) for model in self.models for batch in self.batches(model)]
        self.pool = ThreadPoolExecutor(256)  # Each thread only waits for a process.
        self.compiled: list[tuple[str, str, Child, Figures]] = []

    def batches(self, model: Model) -> list[int]:
        return [1] if model.name == DECODE else self.args.batches

    def prepare(self, model: Model, what: str, flags: list[str], files: list[Path]) -> Future[None]:
        def work() -> None:
            if not all(file.exists() for file in files):
                command = [*self.children.script("prepare.py"), *model.arguments(), *flags]
                self.children.run(f"{model.name}-{what}", command, OMP_NUM_THREADS="2")

        return self.pool.submit(work)

    def export(self, model: Model, dtype: str) -> Future[None]:
        return self.prepare(model, f"export-{dtype}", [f"--export={dtype}"], [model.export(dtype)])

    def run_pytorch(self, model: Model) -> Future[None]:
        batches = self.batches(model)
        flags = ["--batches", *map(str, batches)]
        return self.prepare(model, "pytorch", flags, [model.expected(batch) for batch in batches])

    def check(self, model: Model, batch: int, variant: str, needs: list[Future[None]]) -> None:
        def measure() -> Figures:
            for need in needs:
                need.result()
            if model.name == DECODE:
                return accuracy.check_decoding(self.children, model, variant)
            return accuracy.check_export(self.children, model, batch, variant)

        self.results.record(f"{model.name}/{batch}", f"check {variant}", measure)

    def start_checks(self, model: Model, timed: Future[None]) -> None:
        """`timed` makes the files that our side is timed on."""
        if model.name == DECODE:
            needs = {"f32": [timed], "f16": [timed]}
        else:
            expected = self.run_pytorch(model)
            exports = {"f32": self.export(model, "f32"), "f16": timed}
            needs = {v: [exports[dtype], expected] for v, (dtype, _) in accuracy.VARIANTS.items()}
        for batch in self.batches(model):
            for variant, its_needs in needs.items():
                self.pool.submit(self.check, model, batch, variant, its_needs)

    def compile_peer(self, model: Model, batch: int, mode: str) -> None:
        case = f"{model.name}/{batch}"
        child = timing.start_peer(self.children, model, batch, mode, self.args.repeats)
        if figures := self.results.record(case, mode, partial(child.figures, self.args.timeout)):
            self.compiled.append((case, mode, child, figures))

    def time_ours(self, model: Model, batch: int, files: Future[None]) -> Figures:
        files.result()
        cold = batch == self.batches(model)[0] and not self.args.no_cold
        return timing.time_ours(self.children, model, batch, self.args.repeats, cold)

    def time_peer(self, child: Child, so_far: Figures) -> Figures:
        return so_far | timing.time_peer(child, self.args.device, self.args.timeout)

    def run(self) -> None:
        stages = self.args.stages
        timed = {}
        for model in self.models if {"check", "ours"} & set(stages) else []:
            timed[model] = (
                self.run_pytorch(model) if model.name == DECODE else self.export(model, "f16")
            )
            if "check" in stages:
                self.start_checks(model, timed[model])
        for mode in set(PEERS) & set(stages):
            for model, batch in self.cases:
                self.pool.submit(self.compile_peer, model, batch, mode)
        self.pool.shutdown()

        record = self.results.record
        for case, mode, child, figures in self.compiled:
            record(case, mode, partial(self.time_peer, child, figures))
        if "ours" in stages:
            record("device", "copy", partial(timing.copy_rate, self.children, self.args.device))
            for model, batch in self.cases:
                measure = partial(self.time_ours, model, batch, timed[model])
                record(f"{model.name}/{batch}", "ours", measure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=[*NETWORKS, DECODE], default=[*NETWORKS, DECODE])
    add("--batches", nargs="+", type=int, default=[1, 32])
    add("--stages", nargs="+", choices=STAGES, default=list(STAGES), help="default: all")
    add("--device", choices=["cuda", "cpu"], default="cuda")
    add("--layers", type=int, help="make the transformers this shallow, for a quick trial")
    add("--repeats", type=int, default=200, help="timed calls (default: 200)")
    add("--no-cold", action="store_true", help="do not time our compiling, which takes a run more")
    add("--timeout", type=float, default=1800, help="seconds for any one process (default: 1800)")
    add("--work", type=Path, default=Path(tempfile.gettempdir(), "fusegraph-models"))
    add("--json", type=Path, help="default: WORK/results.json. Figures already there are kept")
    args = parser.parse_args()
    for stage in args.stages:
        for program in STAGES[stage]:
            find_program(program)

    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    comparison = Comparison(args)
    results = comparison.results
    try:
        comparison.run()
    finally:
        comparison.children.kill()
        print("", accuracy_table(results.cases), speed_table(results.cases), sep="\n")
    if results.failures:
        sys.exit(f"Failed: {', '.join(results.failures)}")


if __name__ == "__main__":
    main()

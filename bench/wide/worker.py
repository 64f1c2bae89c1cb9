"""Prepares, checks and times cases for wide.py, which starts it with its own arguments.

It reports the cases' names. Then, for each name on its input, it prepares that case and reports. If
the case has not failed, it waits for a line, which says that the machine is quiet, and times it.
"""

import argparse
import gc
import json
import shutil
import statistics
import sys
import time
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path

import settings
import sides
import torch
from kit import Case
from protocol import Figures, report
from safetensors.torch import load_file, save_file

LEAST_CALLS = 3

# Our error may be this many times the peer's, both against f32, plus what f32 itself allows.
ERROR_FACTOR = 3
ERROR_FLOOR = 1e-5


class Subject:
    """A case in PyTorch, which is built only if something needs it."""

    def __init__(self, case: Case, device: str) -> None:
        self.case, self.device = case, device

    @cached_property
    def built(self) -> tuple[torch.nn.Module, tuple[torch.Tensor, ...], torch.Tensor]:
        """The module, its inputs and their result in f32."""

        def cast(dtype: torch.dtype) -> tuple[torch.Tensor, ...]:
            module.to(dtype)
            return tuple(x.to(dtype) if x.is_floating_point() else x for x in inputs)

        torch.manual_seed(0)
        with torch.device(self.device):
            module, inputs = self.case.build()
        module.eval()
        dtype = getattr(torch, self.case.dtype)
        inputs = cast(dtype)  # Rounds the weights and inputs, so that all sides have the same.
        exact = module(*cast(torch.float32))
        return module, cast(dtype), exact

    @cached_property
    def for_peers(self) -> tuple[torch.nn.Module, tuple[torch.Tensor, ...]]:
        module, inputs, _ = self.built
        if self.case.channels_last:
            module.to(memory_format=torch.channels_last)
            inputs = tuple(
                x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x
                for x in inputs
            )
        return module, inputs

    def export(self, folder: Path) -> None:
        """The folder appears only once it is whole."""
        module, inputs, exact = self.built
        draft = folder.with_name(folder.name + ".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        named = {f"x{i}": x.contiguous().cpu() for i, x in enumerate(inputs)}
        save_file(named, draft / "inputs.safetensors")
        if self.device == "cpu":  # Where building takes longer than all the rest.
            save_file({"y": exact.contiguous()}, draft / "exact.safetensors")
        torch.onnx.export(
            module,
            inputs,
            draft / "model.onnx",
            input_names=list(named),
            output_names=["y"],
            opset_version=self.case.opset,
            verbose=False,
        )
        weights = self.case.weight_bytes or sum(w.nbytes for w in module.parameters())
        (draft / "read.json").write_text(json.dumps(weights + sum(x.nbytes for x in inputs)))
        draft.rename(folder)

    def exact(self, folder: Path) -> torch.Tensor:
        kept = folder / "exact.safetensors"
        return load_file(kept)["y"] if kept.exists() else self.built[2]

    def peer(self, args: argparse.Namespace, name: str, folder: Path) -> sides.Peer:
        if name == "onnxruntime":
            return sides.onnx_runtime(args, folder)
        module, inputs = self.for_peers
        torch.compiler.reset()
        compiler = {"compile": "inductor", "backend": "fusegraph"}.get(name)
        function = torch.compile(module, dynamic=False, backend=compiler) if compiler else module
        return sides.pytorch(args, function, inputs)


def one_line(problem: Exception) -> str:
    return " ".join(str(problem).split())[:300] or type(problem).__name__


def error_of(output: object, exact: torch.Tensor) -> float:
    exact = exact.flatten().float()
    difference = torch.as_tensor(output).flatten().to(exact) - exact
    return float(difference.norm() / exact.norm())


def prepare(
    args: argparse.Namespace, name: str, case: Case, row: Figures, stack: ExitStack
) -> tuple[sides.Ours, dict[str, sides.Peer]]:
    subject, folder = Subject(case, args.device), args.work / "cases" / name
    if not folder.exists():
        subject.export(folder)
    ours = stack.enter_context(closing(sides.Ours(args, folder)))
    exact = subject.exact(folder)
    backend = {}
    if args.backend:
        from fusegraph.torch import fallbacks

        _ = ours.output  # So that nothing else is being compiled meanwhile.
        backend["backend"] = subject.peer(args, "backend", folder)
        row["fallbacks"] = list(map(str, fallbacks(clear=True)))
    peers = {}
    for peer in args.peers:
        if peer == "compile" and not case.compile:
            continue
        try:
            peers[peer] = subject.peer(args, peer, folder)
        except Exception as problem:
            row.setdefault("peers_failed", {})[peer] = one_line(problem)
    if not peers:
        raise RuntimeError(f"no peer ran: {row.get('peers_failed')}")

    output = ours.output
    row["bytes"] = json.loads((folder / "read.json").read_text()) + output.nbytes
    peer_error = row["peer_error"] = error_of(next(iter(peers.values())).call(), exact)
    results = {"error": output} | {f"{name}_error": side.call() for name, side in backend.items()}
    for label, result in results.items():
        error = row[label] = error_of(result, exact)
        if not error <= ERROR_FACTOR * peer_error + ERROR_FLOOR:
            raise RuntimeError(f"WRONG: {label} is {error:.2g}, and the peer's {peer_error:.2g}")
    row["first_seconds"] = {name: side.first_seconds for name, side in (peers | backend).items()}
    return ours, peers | backend


def take_turns(args: argparse.Namespace, players: dict[str, sides.Side]) -> dict[str, float]:
    """Each side's median microseconds. The order moves on with each turn."""
    names = list(players)
    medians: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(args.turns):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            time.sleep(settings.REST_SECONDS[args.device])
            times = players[name].burst(settings.BURST_SECONDS[args.device], LEAST_CALLS)
            medians[name].append(statistics.median(times[max(len(times) // 4, 1) :]))
    return {name: round(1e6 * statistics.median(medians[name]), 1) for name in names}


def summary_of(profile: Figures) -> Figures:
    def describe(group: Figures) -> str:
        step = profile["steps"][group["steps"][0]]
        ops = ",".join(op["type"] for op in step["ops"][:8])
        roofline = f"{step['roofline']['share']:.0%} of {step['roofline']['bound']}"
        work = f"{len(group['steps'])} x {step['kind']} [{ops}] {'; '.join(step['schedule'])}"
        return f"{1e6 * group['seconds']:.0f} us, {roofline}, {work} {step['engine']}".strip()[:400]

    return {
        "device": profile["device"],
        "copy_bytes_per_second": profile["copy_bytes_per_second"],
        "memory_bound": all(step["roofline"]["bound"] == "memory" for step in profile["steps"]),
        "steps": len(profile["steps"]),
        "slowest": [describe(group) for group in profile["groups"][:12]],
    }


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def run(args: argparse.Namespace, name: str, case: Case) -> None:
    row: Figures = {}
    with ExitStack() as stack:
        try:
            ours, peers = prepare(args, name, case, row, stack)
            release_memory()
            report(**row)
            sys.stdin.readline()
            row["us"] = take_turns(args, {"ours": ours, **peers})
            row |= summary_of(ours.ask("profile"))
        except Exception as problem:
            row["failed"] = one_line(problem)
        report(**row)


def main() -> None:
    args = settings.parse(__doc__)
    torch.set_grad_enabled(False)
    torch.set_num_threads(args.threads if args.device == "cpu" else 1)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    cases = settings.load_cases(args)
    report(added={name: case.added for name, case in cases.items()})
    while name := sys.stdin.readline().strip():
        run(args, name, cases[name])
        release_memory()


if __name__ == "__main__":
    main()

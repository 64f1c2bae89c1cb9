"""The sides of a comparison. Each stays loaded, and times a burst of calls when asked."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import torch
from children import find_program
from safetensors.torch import load_file


class Side(Protocol):
    def burst(self, seconds: float, calls: int) -> list[float]:
        """The seconds of each call and its wait, for at least so long and so many."""


class Ours:
    """take_turns.cc. It compiles in the background until its output is asked for."""

    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.outputs = folder / "outputs.safetensors"
        self.errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        flags = {
            "onnx": folder / "model.onnx",
            "inputs": folder / "inputs.safetensors",
            "outputs": self.outputs,
            "device": args.device,
            "threads": args.threads,
            "cpu_time": args.cpu_time,
        }
        self.process = subprocess.Popen(
            [find_program("take_turns"), *(f"--{name}={value}" for name, value in flags.items())],
            env=os.environ | {"FUSEGRAPH_KERNEL_CACHE": str(args.work / "kernels")},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            text=True,
        )

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
        self.errors.close()
        self.outputs.unlink(missing_ok=True)

    def answer(self) -> Any:
        for line in self.process.stdout or []:
            return json.loads(line)
        code = self.process.wait()
        self.errors.seek(0)
        raise RuntimeError(f"exit {code}: {self.errors.read()[-300:]}")

    def ask(self, request: str) -> Any:
        print(request, file=self.process.stdin, flush=True)
        return self.answer()

    @cached_property
    def output(self) -> torch.Tensor:
        self.answer()
        return load_file(self.outputs)["y"]

    def burst(self, seconds: float, calls: int) -> list[float]:
        return self.ask(f"burst {seconds} {calls}")


class Peer:
    """`call` returns the output, once the device has finished it."""

    def __init__(
        self, args: argparse.Namespace, call: Callable[[], Any], first_seconds: float = 0
    ) -> None:
        self.call = call
        self.first_seconds = first_seconds
        self.clock = time.process_time if args.cpu_time else time.perf_counter

    def burst(self, seconds: float, calls: int) -> list[float]:
        times: list[float] = []
        total = 0.0
        while total < seconds or len(times) < calls:
            start = self.clock()
            self.call()
            times.append(self.clock() - start)
            total += times[-1]
        return times


def pytorch(
    args: argparse.Namespace,
    function: Callable[..., torch.Tensor],
    inputs: tuple[torch.Tensor, ...],
) -> Peer:
    start = time.perf_counter()
    function(*inputs)
    first_seconds = time.perf_counter() - start
    function(*inputs)
    if args.device == "cpu":
        return Peer(args, lambda: function(*inputs), first_seconds)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = function(*inputs)
    wait = torch.cuda.current_stream().synchronize

    def replay() -> torch.Tensor:
        graph.replay()
        wait()
        return output

    replay.reads = (function, inputs)  # type: ignore[attr-defined]  # A graph keeps nothing alive.
    return Peer(args, replay, first_seconds)


def onnx_runtime(args: argparse.Namespace, folder: Path) -> Peer:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    session = onnxruntime.InferenceSession(
        folder / "model.onnx", options, providers=["CPUExecutionProvider"]
    )
    inputs = {
        name: x.clone().numpy() for name, x in load_file(folder / "inputs.safetensors").items()
    }
    return Peer(args, lambda: session.run(None, inputs)[0])

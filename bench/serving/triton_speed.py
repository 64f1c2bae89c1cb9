"""Throughput and latency under one Triton, beside ONNX Runtime; and what the back end adds to the
library's time. The sides take turns. See docs/serving.md.
"""

import argparse
import asyncio
import multiprocessing
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import clients
import minilm
import numpy as np
import servers

import fusegraph as fg
from fusegraph.triton import BACKENDS, find_server

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

FULL_LENGTH = 128

TENSORS = (
    "".join(
        f'input {{ name: "{name}" data_type: TYPE_INT64 dims: -1 allow_ragged_batch: true }} '
        for name in minilm.inputs(0, 1, 1)
    )
    + 'output { name: "embedding" data_type: TYPE_FP32 dims: 384 }'
)


def lay_out_backends(folder: Path) -> dict[str, str]:
    """Ours, and the server's Python back end for this Python. Returns what that needs to start."""
    server = find_server().parents[1]
    folder.mkdir()
    (folder / "fusegraph").symlink_to(BACKENDS / "fusegraph")
    shutil.copytree(server / "backends/python", folder / "python")
    version = "{}.{}".format(*sys.version_info)
    stub = server / "python_backend_stubs" / version / "triton_python_backend_stub"
    shutil.copy(stub, folder / "python")
    libraries = [f"{sys.base_prefix}/lib", f"{server.parents[1]}/nvidia_pytriton.libs"]
    return {
        "LD_LIBRARY_PATH": ":".join([*libraries, *filter(None, [os.getenv("LD_LIBRARY_PATH")])]),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }


def add_peers(server: servers.Triton, pooled: Path, arguments: argparse.Namespace) -> list[str]:
    """With its optimiser for transformers, and each way of grouping lengths."""
    from onnxruntime.transformers.optimizer import optimize_model

    optimized = optimize_model(str(pooled), "bert", 12, 384, opt_level=0, use_gpu=arguments.gpu)
    if arguments.gpu:
        optimized.convert_float_to_float16(keep_io_types=True)
    optimized.save_model_to_file(str(path := pooled.with_name("optimized.onnx")))
    files = {"model.onnx": path, "model.py": Path(__file__).with_name("ort_model.py")}
    settings = minilm.settings(arguments.gpu, arguments.instances)
    for step in arguments.steps:
        server.add(
            f"ort_{step}", files, servers.config(settings, TENSORS, backend="python", step=step)
        )
    return [f"ort_{step}" for step in arguments.steps]


def check_agreement(
    server: servers.Triton, models: list[str], requests: list[minilm.Inputs], gpu: bool
) -> None:
    answers = []
    for model in models:
        messages = [clients.message(model, r) for r in requests]
        replies = asyncio.run(clients.ask(server.grpc, messages))
        answers.append(np.array([clients.embedding_of(reply) for reply in replies]))
        np.testing.assert_allclose(
            answers[-1], answers[0], atol=5e-3 if gpu else 1e-5, equal_nan=False
        )


def compare(server: servers.Triton, models: list[str], arguments: argparse.Namespace) -> None:
    requests = minilm.requests(4096, arguments.median)
    check_agreement(server, models, requests[:64], arguments.gpu)
    processes = min(max(len(os.sched_getaffinity(0)) // 2, 1), arguments.clients)
    turns: dict[str, list[list[float]]] = {model: [] for model in models}
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(minilm.lengths, [1] * processes, [8] * processes))
        for model in models * arguments.turns:
            start = time.monotonic() + 1 + arguments.seconds / 5
            parts = [
                pool.submit(
                    clients.latencies,
                    *(server.grpc, model, requests[i::processes]),
                    *(
                        len(range(i, arguments.clients, processes)),
                        start,
                        start + arguments.seconds,
                    ),
                )
                for i in range(processes)
            ]
            turns[model].append([latency for part in parts for latency in part.result()])
    print(
        f"{arguments.clients} clients: requests a second (turns), median and 99th percentile in ms"
    )
    for model, each in turns.items():
        rates = [round(len(turn) / arguments.seconds) for turn in each]
        median, tail = 1e3 * np.percentile(np.concatenate(each), [50, 99])
        print(
            f"  {model:10} {statistics.median(rates):7.0f} {rates} {median:8.2f} {tail:8.2f}",
            flush=True,
        )


def in_the_library(pooled: Path, gpu: bool, launches: int, copies: bool) -> Callable[[], float]:
    """From a call to its results. On a GPU, the arrays are on the host if it `copies`."""
    dims = {"batch_size": (1, minilm.MAX_BATCH), "sequence_length": (1, minilm.MAX_LENGTH)}
    function = fg.load(
        pooled, dims=dims, precision="f16" if gpu else None, device="cuda" if gpu else "cpu"
    )
    arrays: dict[str, Any] = minilm.inputs(0, minilm.MAX_BATCH, FULL_LENGTH)
    if gpu and not copies:
        import cupy

        arrays = {name: cupy.asarray(x) for name, x in arrays.items()}
    arrays |= function(**arrays)

    def seconds() -> float:
        start = time.perf_counter()
        for _ in range(launches):
            function(**arrays)  # It waits, since it checks indices.
        return (time.perf_counter() - start) / launches

    return seconds


def in_the_back_end(server: servers.Triton, rows: int, launches: int) -> Callable[[], float]:
    """From a batch's arrival to its filled responses, as Triton's statistics have it."""
    count = minilm.MAX_BATCH // rows
    messages = [
        clients.message("full", minilm.inputs(seed, rows, FULL_LENGTH)) for seed in range(count)
    ]

    def total() -> float:
        [model] = server.client.get_inference_statistics("full").model_stats
        return 1e-9 * sum(
            b.compute_input.ns + b.compute_infer.ns + b.compute_output.ns for b in model.batch_stats
        )

    def seconds() -> float:
        before = total()
        asyncio.run(clients.ask(server.grpc, messages, launches))
        return (total() - before) / launches

    return seconds


def time_overhead(server: servers.Triton, pooled: Path, gpu: bool) -> None:
    server.add("full", {"model.onnx": pooled}, minilm.our_config(gpu, 1, delay_us=10**7))
    launches = 40 if gpu else 1
    sides = {
        "the library": in_the_library(pooled, gpu, launches, copies=True),
        **(
            {"  with no copies": in_the_library(pooled, gpu, launches, copies=False)} if gpu else {}
        ),
        "1 request": in_the_back_end(server, minilm.MAX_BATCH, launches),
        f"{minilm.MAX_BATCH} requests": in_the_back_end(server, 1, launches),
    }
    turns = np.array([[side() for side in sides.values()] for _ in range(12)][1:])
    print(f"A batch of {minilm.MAX_BATCH} x {FULL_LENGTH}: ms, and over the library's")
    for name, times in zip(sides, turns.T, strict=True):
        print(f"  {name:16} {1e3 * np.median(times):8.3f} {np.median(times / turns[:, 0]):6.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    minilm.add_flags(parser)
    parser.add_argument("--instances", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=10, help="of a turn")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument(
        "--steps", type=int, nargs="*", default=[8, 16, 256], help="the peer's; none leaves it out"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        pooled, backends = Path(scratch, "pooled.onnx"), Path(scratch, "backends")
        minilm.write_pooled(arguments.model, pooled)
        with servers.triton(
            f"--backend-directory={backends}", env=lay_out_backends(backends)
        ) as server:
            start = time.monotonic()
            server.add(
                "fusegraph",
                {"model.onnx": pooled},
                minilm.our_config(arguments.gpu, arguments.instances),
            )
            print(f"Loaded in {time.monotonic() - start:.1f} s", flush=True)
            peers = add_peers(server, pooled, arguments) if arguments.steps else []
            if arguments.turns:
                compare(server, ["fusegraph", *peers], arguments)
            time_overhead(server, pooled, arguments.gpu)


if __name__ == "__main__":
    main()

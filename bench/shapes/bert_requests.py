"""BERT-base over requests of random sizes: one family, beside static plans and beside a peer.

The peer is torch.compile(dynamic=True) on a GPU, in f16, and ONNX Runtime on the CPU, in f32. The
sides take turns. It also times the loading of a saved BERT-base, and a change of size.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

ROOT = Path(__file__).resolve().parents[2]
INPUTS = ["input_ids", "attention_mask"]

Request = tuple[int, int]
Side = Callable[[], float]


def program(folder: str, name: str) -> Path:
    """In a bundle, or else as Bazel built it."""
    bundled = ROOT / "bin" / name
    return bundled if bundled.exists() else ROOT / "bazel-bin" / folder / name


class Encoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.bert = transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.bert(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def export(encoder: Encoder, path: Path) -> None:
    example = tuple(torch.ones(2, 8, dtype=torch.int64) for _ in INPUTS)
    dims = tuple({0: "batch", 1: "length"} for _ in INPUTS)
    torch.onnx.export(
        encoder, example, path, input_names=INPUTS, dynamic_shapes=dims, verbose=False
    )


def timed(run: Callable[[Request], object], requests: list[Request], on_gpu: bool) -> Side:
    def side() -> float:
        start = time.perf_counter()
        for request in requests:
            run(request)
        if on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - start

    return side


def torch_side(encoder: Encoder, requests: list[Request]) -> Side:
    compiled = torch.compile(encoder.cuda(), dynamic=True)
    ones = {r: [torch.ones(r, dtype=torch.int64, device="cuda") for _ in INPUTS] for r in requests}
    side = timed(lambda request: compiled(*ones[request]), requests, on_gpu=True)
    side()  # Compiles.
    return side


def onnxruntime_side(model: Path, threads: int, requests: list[Request]) -> Side:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime  # The GPU's host need not have it.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options)

    def run(request: Request) -> object:
        return session.run(None, dict.fromkeys(INPUTS, torch.ones(request).long().numpy()))

    run(max(requests, key=lambda request: request[0] * request[1]))  # Grows its arena.
    return timed(run, requests, on_gpu=False)


class Ours:
    """A running time_requests."""

    def __init__(self, model: Path, listing: Path, threads: int) -> None:
        flags = [f"--model={model}", f"--requests={listing}", f"--cpu_threads={threads}"]
        self.process = subprocess.Popen(
            [program("bench/shapes", "time_requests"), *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, side: str, count: int) -> Any:
        assert self.process.stdin and self.process.stdout
        print(side, count, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def side(self, name: str, count: int) -> Side:
        return lambda: self.ask(name, count)["seconds"]


def compare(title: str, ours: Side, other: Side, count: int, rounds: int) -> None:
    turns = [(ours(), other()) for _ in range(rounds)]
    mine, theirs = (statistics.median(times) / count * 1e3 for times in zip(*turns, strict=True))
    print(
        f"{count} requests: the family takes {mine:.3f} ms each, and {title} {theirs:.3f} ms. "
        f"The ratio is {mine / theirs:.3f}.",
        flush=True,
    )


def time_loading(model: Path, threads: int, family: bool) -> None:
    """Of one plan for 8 x 128 tokens, or of a family that is first used at that size."""
    saved = model.with_suffix(".fgx")
    dims = ["batch=1..32", "length=1..512"] if family else ["batch=8", "length=128"]
    flags = [*(f"--dim={dim}" for dim in dims), f"--device={'cpu' if threads else 'cuda'}"]
    compiling: list[str | Path] = [program("cli", "fusegraph"), "compile", model, "--output", saved]
    subprocess.run([*compiling, *flags], check=True)
    flags = [f"--file={saved}", f"--cpu={bool(threads)}"]
    flags += ["--sizes=batch=8,length=128"] if family else []
    for _ in range(3):
        subprocess.run([program("bench/shapes", "time_loading"), *flags], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="a folder for the model")
    parser.add_argument("--cpu-threads", type=int, default=0, help="if not 0, runs on the CPU")
    parser.add_argument("--requests", type=int, default=1000)
    parser.add_argument("--static", type=int, default=100, help="so many get static plans too")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    threads = args.cpu_threads
    torch.set_grad_enabled(False)

    dice = random.Random(args.seed)
    requests = [(dice.randint(1, 32), dice.randint(1, 512)) for _ in range(args.requests)]
    args.work.mkdir(parents=True, exist_ok=True)
    listing = args.work / "requests.txt"
    # The last is not run, and only sets the bounds.
    listing.write_text("".join(f"{batch} {length}\n" for batch, length in [*requests, (32, 512)]))
    encoder = Encoder().eval().to(torch.float32 if threads else torch.float16)
    model = args.work / ("bert_f32.onnx" if threads else "bert_f16.onnx")
    if not model.exists():
        export(encoder, model)

    ours = Ours(model, listing, threads)
    first = ours.ask("family", len(requests))
    print(
        f"{first['device']}: {first['plans']} plans in {first['preparing']:.0f} s, which hold "
        f"{first['bytes_held'] / 1e6:.0f} MB beside the weights.",
        flush=True,
    )
    count = min(args.static, len(requests))
    if count > 0:
        ours.ask("static", count)
        compare(
            "static plans",
            ours.side("family", count),
            ours.side("static", count),
            count,
            args.rounds,
        )
    name = "ONNX Runtime" if threads else "torch.compile"
    peer = onnxruntime_side(model, threads, requests) if threads else torch_side(encoder, requests)
    compare(name, ours.side("family", len(requests)), peer, len(requests), args.rounds)
    ours.process.communicate()

    time_loading(model, threads, family=False)
    time_loading(model, threads, family=True)
    subprocess.run([program("bench/shapes", "time_resizing")], check=True)


if __name__ == "__main__":
    main()

"""Many requests, some of them bad, while Triton reloads the model or Ray loses a replica.

Each answer is checked against ONNX Runtime's. It fails if one is wrong, lost or refused without a
cause, and prints the memory in use as it goes.
"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

import clients
import grpc
import minilm
import numpy as np
import servers
from memory import Memory

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

DISTINCT = 1009  # A prime, so that every request is sometimes a bad one.
BAD_EVERY = 100
REPORTS = 10


@dataclass
class Subject:
    # Takes a request's index and whether to spoil it. Gives an embedding, or an error's text.
    ask: Callable[[int, bool], Awaitable[np.ndarray | str]]
    cause: str  # Of a spoilt request's error.
    disturb: Callable[[], None]


async def soak(subject: Subject, expected: list[np.ndarray], arguments: argparse.Namespace) -> bool:
    memory = Memory(arguments.gpu)
    numbers, outcomes = iter(range(arguments.requests)), Counter[str]()
    period, tolerance = arguments.requests // REPORTS, 5e-3 if arguments.gpu else 1e-5

    def judge(answer: np.ndarray | str, index: int, is_bad: bool) -> str:
        if isinstance(answer, str):
            return (
                "refused for its own fault"
                if is_bad and subject.cause in answer
                else f"error: {answer}"
            )
        return (
            "right"
            if not is_bad and np.abs(answer - expected[index]).max() < tolerance
            else "wrong"
        )

    async def client() -> None:
        for number in numbers:
            if number % period == 0:
                print(f"{number:7}: {await asyncio.to_thread(memory.in_use)}", flush=True)
                if number // period in (2, 4, 6):
                    await asyncio.to_thread(subject.disturb)
            index, is_bad = number % DISTINCT, number % BAD_EVERY == 1
            answer = await asyncio.wait_for(subject.ask(index, is_bad), 120)
            outcomes[judge(answer, index, is_bad)] += 1

    await asyncio.gather(*(client() for _ in range(arguments.clients)))
    print(f"{arguments.requests:7}: {memory.in_use()}")
    for outcome, count in outcomes.most_common():
        print(f"{count:7} {outcome}")
    failures = outcomes.total() - outcomes["right"] - outcomes["refused for its own fault"]
    return not outcomes["wrong"] and not outcomes["error: "] and failures <= 3 * arguments.clients


def oracle(pooled: Path, requests: list[minilm.Inputs]) -> list[np.ndarray]:
    session = onnxruntime.InferenceSession(pooled, providers=["CPUExecutionProvider"])
    return [session.run(None, inputs)[0][0] for inputs in requests]


async def under_triton(pooled: Path, arguments: argparse.Namespace) -> bool:
    requests = minilm.requests(DISTINCT, arguments.median)
    expected = oracle(pooled, requests)
    messages = {
        is_bad: [
            clients.message(
                "minilm", r | {"input_ids": r["input_ids"] + is_bad * minilm.VOCABULARY}
            )
            for r in requests
        ]
        for is_bad in (False, True)
    }
    versions = iter(range(1, 100))
    with servers.triton() as server:

        def reload() -> None:
            settings = minilm.our_config(arguments.gpu, 2)
            server.add("minilm", {"model.onnx": pooled}, settings, next(versions))

        async def ask(index: int, is_bad: bool) -> np.ndarray | str:
            try:
                return clients.embedding_of(await infer(messages[is_bad][index]))
            except grpc.aio.AioRpcError as error:
                return error.details()

        reload()
        channel, infer = clients.connect(server.grpc)
        async with channel:
            return await soak(Subject(ask, "is out of range", reload), expected, arguments)


async def under_ray(pooled: Path, arguments: argparse.Namespace) -> bool:
    import aiohttp
    from tokenizers import Tokenizer

    folder = minilm.folder_of(arguments.model)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    vocabulary = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    words, random = [w for w in vocabulary if w.isascii() and w.isalpha()], np.random.default_rng(0)
    texts = [
        " ".join(random.choice(words, n - 2)) for n in minilm.lengths(DISTINCT, arguments.median)
    ]
    tokens = [np.array([tokenizer.encode(t, padding=None, truncation=None).ids]) for t in texts]
    expected = oracle(pooled, [minilm.inputs(0, *ids.shape) | {"input_ids": ids} for ids in tokens])

    async def ask(index: int, is_bad: bool) -> np.ndarray | str:
        async with session.post(url, json={"text": index if is_bad else texts[index]}) as reply:
            if reply.status == 200:
                return np.array((await reply.json())["embedding"])
            return f"{reply.status} {await reply.text()}"

    with (
        servers.two_ray_nodes(cores_each=1) as address,
        servers.ray_serve(f"--model={folder}", f"--address={address}", "--replicas=2") as (_, url),
    ):
        async with aiohttp.ClientSession() as session:
            subject = Subject(ask, "must be", lambda: servers.ray_replicas()[0].kill())
            return await soak(subject, expected, arguments)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=["triton", "ray"])
    minilm.add_flags(parser)
    parser.add_argument("--requests", type=int, default=100_000)
    arguments = parser.parse_args()
    if arguments.gpu and arguments.engine == "ray":
        parser.error("the Ray cluster here has no GPUs")
    with tempfile.TemporaryDirectory() as scratch:
        minilm.write_pooled(arguments.model, pooled := Path(scratch, "pooled.onnx"))
        run = under_triton if arguments.engine == "triton" else under_ray
        return 0 if asyncio.run(run(pooled, arguments)) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Clients of Triton over gRPC, each of which sends its next request when it has an answer."""

import asyncio
import time
from typing import Any

import grpc
import numpy as np
from minilm import Inputs
from tritonclient.grpc import service_pb2, service_pb2_grpc


def message(model: str, inputs: Inputs) -> Any:
    """Made beforehand, so that the clients take little of the machine."""
    request = service_pb2.ModelInferRequest(model_name=model)
    for name, x in inputs.items():
        request.inputs.add(name=name, datatype="INT64", shape=x.shape)
        request.raw_input_contents.append(x.tobytes())
    return request


def connect(address: str) -> tuple[Any, Any]:
    """A channel, and the call that infers on it."""
    channel = grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
    return channel, service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer


async def ask(address: str, messages: list[Any], times: int = 1) -> list[Any]:
    channel, infer = connect(address)
    async with channel:
        for _ in range(times):
            replies = await asyncio.gather(*map(infer, messages))
    return replies


def embedding_of(reply: Any) -> np.ndarray:
    return np.frombuffer(reply.raw_output_contents[0], np.float32)


def latencies(
    address: str, model: str, requests: list[Inputs], clients: int, start: float, end: float
) -> list[float]:
    """Of the requests that are answered between those times on the monotonic clock."""
    messages = [message(model, inputs) for inputs in requests]
    found = []

    async def client(infer: Any, turn: int) -> None:
        while (sent := time.monotonic()) < end:
            await infer(messages[turn % len(messages)])
            if start <= (now := time.monotonic()) < end:
                found.append(now - sent)
            turn += clients

    async def all_clients() -> None:
        channel, infer = connect(address)
        async with channel:
            await asyncio.gather(*(client(infer, first) for first in range(clients)))

    asyncio.run(all_clients())
    return found

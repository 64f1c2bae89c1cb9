"""How soon a new Triton with no kernel cache answers, from a saved executable and from ONNX, and
the memory that it holds after the largest batch. See docs/serving.md.
"""

import argparse
import asyncio
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import clients
import minilm
import servers
from memory import Memory


def save(pooled: Path, saved: Path, gpu: bool) -> None:
    flags = ["--device=cuda", "--precision=f16"] if gpu else ["--device=cpu"]
    flags += [f"--dim=batch_size=1..{minilm.MAX_BATCH}"]
    flags += [f"--dim=sequence_length=1..{minilm.MAX_LENGTH}"]
    command = [sys.executable, "-m", "fusegraph", "compile", str(pooled), f"--output={saved}"]
    subprocess.run([*command, *flags], check=True)


def start(file: Path, config: str, gpu: bool) -> None:
    largest = clients.message("minilm", minilm.inputs(0, minilm.MAX_BATCH, minilm.MAX_LENGTH))
    memory, began = Memory(gpu), time.monotonic()
    with servers.triton(env={"FUSEGRAPH_KERNEL_CACHE": "off"}) as server:
        print(f"  the server alone {time.monotonic() - began:6.2f} s  {memory.in_use()}")
        began = time.monotonic()
        server.add("minilm", {file.name: file}, config)
        asyncio.run(clients.ask(server.grpc, [largest]))
        seconds = time.monotonic() - began
        asyncio.run(clients.ask(server.grpc, [largest] * 8))  # So that every instance gets one.
        print(f"  then the model   {seconds:6.2f} s  {memory.in_use()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    minilm.add_model_flags(parser)
    arguments = parser.parse_args()
    gpu = arguments.gpu
    with tempfile.TemporaryDirectory() as scratch:
        pooled, saved = Path(scratch, "model.onnx"), Path(scratch, "model.fgx")
        minilm.write_pooled(arguments.model, pooled)
        save(pooled, saved, gpu)
        for instances in (1, 2):
            print(f"Saved, in {saved.stat().st_size >> 20} MB; instances: {instances}")
            settings = minilm.settings(gpu, instances)
            start(saved, servers.config(settings, padded_dims="sequence_length"), gpu)
        print("ONNX; instances: 2")
        start(pooled, minilm.our_config(gpu, 2), gpu)


if __name__ == "__main__":
    main()

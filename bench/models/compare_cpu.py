"""Times fusegraph and ONNX Runtime on the CPU: all-MiniLM-L6-v2 and ResNet-50, in f32.

Both get the same file, the same inputs and the same cores, and take turns. The results must agree.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from real_weights import matches_onnx_runtime, output_of
from safetensors.numpy import save_file

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

Inputs = dict[str, np.ndarray]

TOKENS = 128


def encoder(batch: int) -> tuple[Path, Inputs]:
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, TOKENS))
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")), inputs


def classifier(batch: int, work: Path) -> tuple[Path, Inputs]:
    network = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    images = torch.randn(batch, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    model = work / "resnet-50.onnx"
    torch.onnx.export(network.eval(), (images,), model, input_names=["images"], verbose=False)
    return model, {"images": images.numpy()}


def time_ours(model: Path, inputs: Path, repeats: int) -> float:
    flags = [f"--onnx={model}", f"--inputs={inputs}", f"--repeats={repeats}", "--device=cpu"]
    return json.loads(output_of("time_model", *flags))["us"] / 1e3


def time_onnx_runtime(model: Path, inputs: Inputs, repeats: int, threads: int) -> float:
    """Its session ends here, so that its threads do not spin through our turn."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    times = []
    for _ in range(repeats // 4 + 1 + repeats):
        start = time.perf_counter()
        session.run(None, inputs)
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[-repeats:])


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, len(cores)}))
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=30, help="timed calls in each turn")
    parser.add_argument("--turns", type=int, default=5)
    args = parser.parse_args()
    if not all(1 <= threads <= len(cores) for threads in args.threads):
        parser.error(f"--threads must be from 1 to {len(cores)}")

    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        given = work / "inputs.safetensors"
        models = {
            "all-MiniLM-L6-v2": encoder(args.batch),
            "ResNet-50": classifier(args.batch, work),
        }
        for name, (model, inputs) in models.items():
            if not matches_onnx_runtime(name, model, inputs, "cpu"):
                sys.exit(1)
            save_file(inputs, given)
            for threads in args.threads:
                os.sched_setaffinity(0, cores[:threads])  # fusegraph takes a thread for each.
                turns = [
                    (
                        time_ours(model, given, args.repeats),
                        time_onnx_runtime(model, inputs, args.repeats, threads),
                    )
                    for _ in range(args.turns)
                ]
                ours, theirs = map(statistics.median, zip(*turns, strict=True))
                ratios = [peer / own for own, peer in turns]
                rows.append(
                    f"| {name} | {threads} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.2f}× "
                    f"({min(ratios):.2f} to {max(ratios):.2f}) |"
                )

    peer = f"ONNX Runtime {onnxruntime.__version__}"
    print(f"| Model | Threads | fusegraph, ms | {peer}, ms | Speed-up (range of turns) |")
    print("|---|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()

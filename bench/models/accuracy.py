"""Holds fusegraph's outputs against PyTorch's."""

import tempfile
from pathlib import Path

import numpy as np
from children import Children
from protocol import Figures, Model
from safetensors.numpy import load_file

F32_TOLERANCE = 1e-4

# Each way to run a model: the dtype of its export, and the flags that it takes.
VARIANTS = {"f32": ("f32", []), "f16": ("f16", []), "f32 as f16": ("f32", ["--precision=f16"])}


def errors(got: np.ndarray, exact: np.ndarray) -> tuple[float, float]:
    """The largest error over the largest value, and the same for root mean squares."""
    if got.shape != exact.shape:
        raise ValueError(f"the output's shape is {got.shape}, not {exact.shape}")
    exact = exact.astype(np.float64)
    error = np.abs(got - exact)
    return (
        float(error.max() / np.abs(exact).max()),
        float(np.linalg.norm(error) / np.linalg.norm(exact)),
    )


def judge(got: np.ndarray, f32: np.ndarray, f16: np.ndarray | None) -> Figures:
    """With PyTorch's own `f16` result, each error may be twice that one's."""
    worst, rms = errors(got, f32)
    if f16 is None:
        return {"passed": worst <= F32_TOLERANCE, "max": worst, "rms": rms}
    torch_worst, torch_rms = errors(f16, f32)
    passed = worst <= 2 * torch_worst and rms <= 2 * torch_rms
    return {
        "passed": passed,
        "max": worst,
        "rms": rms,
        "torch_max": torch_worst,
        "torch_rms": torch_rms,
    }


def check_export(children: Children, model: Model, batch: int, variant: str) -> Figures:
    dtype, flags = VARIANTS[variant]
    with tempfile.TemporaryDirectory(dir=model.work) as scratch:
        outputs = Path(scratch, "outputs.safetensors")
        children.run(
            f"{model.name}-{batch}-check-{variant}",
            children.program("fusegraph")
            + ["run", str(model.export(dtype)), f"--inputs={model.inputs(batch, dtype)}"]
            + [f"--outputs={outputs}", f"--device={model.device}", *flags],
        )
        got = load_file(outputs)["output"]
    expected = load_file(model.expected(batch))
    return judge(got, expected["f32"], None if variant == "f32" else expected["f16"])


def check_decoding(children: Children, model: Model, precision: str) -> Figures:
    expected = load_file(model.expected(1))
    tokens = expected["f32"].argmax(-1)
    with tempfile.TemporaryDirectory(dir=model.work) as scratch:
        logits = Path(scratch, "logits.npy")
        printed = children.run(
            f"{model.name}-check-{precision}",
            children.program("gpt2")
            + [f"--model={model.checkpoint}", f"--device={model.device}", "--print_ids"]
            + [f"--prompt_ids={','.join(map(str, expected['prompt']))}", f"--logits={logits}"]
            + [f"--precision={precision}", f"--tokens={len(tokens)}"],
        )
        got = np.load(logits)
    chosen = [int(token) for token in printed.splitlines()[-1].split()]
    if chosen != list(got.argmax(-1)):
        raise ValueError("the tokens are not those with the highest scores")

    # In f16 a near tie may go the other way, and the scores after that are of another text.
    agreed = int(np.cumprod(tokens == chosen).sum())
    steps = slice(agreed + 1)
    f16 = None if precision == "f32" else expected["f16"][steps]
    verdict = judge(got[steps], expected["f32"][steps], f16)
    enough = len(tokens) if precision == "f32" else 1
    return verdict | {"passed": verdict["passed"] and agreed >= enough, "equal_tokens": agreed}

"""Times fusegraph and the peers, and watches the GPU's memory from outside, alike for both."""

import json
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from children import Child, Children
from protocol import CACHE_SLOTS, CACHED_TOKENS, DECODE, Figures, Model


def memory_gauge(device: str) -> Callable[[], int] | None:
    """Reads the bytes in use on the GPU, by all processes, with their contexts and code."""
    if device != "cuda":
        return None
    import pynvml

    pynvml.nvmlInit()
    gpu = pynvml.nvmlDeviceGetHandleByIndex(0)
    return lambda: pynvml.nvmlDeviceGetMemoryInfo(gpu).used


def copy_rate(children: Children, device: str) -> Figures:
    command = [*children.program("time_model"), "--copy", f"--device={device}", "--repeats=20"]
    return json.loads(children.run("copy", command))


def time_ours(children: Children, model: Model, batch: int, repeats: int, cold: bool) -> Figures:
    """With `cold`, compiles twice: into an empty cache, and then from it."""
    command = [*children.program("time_model"), f"--device={model.device}"]
    if model.name == DECODE:
        command += [f"--gpt2={model.checkpoint}", f"--cached_tokens={CACHED_TOKENS}"]
        command += [f"--cache_slots={CACHE_SLOTS}"]
    else:
        command += [f"--onnx={model.export('f16')}", f"--batch={batch}"]

    def run(repeats: int, **environment: str) -> Figures:
        name = f"{model.name}-{batch}-ours"
        return json.loads(children.run(name, [*command, f"--repeats={repeats}"], **environment))

    figures = {}
    gauge = memory_gauge(model.device)
    with tempfile.TemporaryDirectory(dir=model.work) as cache, ThreadPoolExecutor(1) as pool:
        # NVRTC and the driver keep a cache of their own.
        environment = {"FUSEGRAPH_KERNEL_CACHE": cache, "CUDA_CACHE_DISABLE": "1"} if cold else {}
        if cold:
            figures["cold_compile_s"] = run(0, **environment)["compile_s"]
        before = peak = gauge() if gauge else 0
        running = pool.submit(run, repeats, **environment)
        while gauge and not wait([running], timeout=0.01).done:
            peak = max(peak, gauge())
        figures |= running.result()
    compile_s = figures.pop("compile_s")
    if cold:
        figures["cached_compile_s"] = compile_s
    if gauge:
        figures["peak_mb"] = round((peak - before) / 1e6)
    return figures


def start_peer(children: Children, model: Model, batch: int, mode: str, repeats: int) -> Child:
    name = f"{model.name}-{batch}-{mode}"
    # Autotuning takes minutes longer than all the rest, and so has first call on the cores.
    nice, threads = ([], "8") if mode == "max-autotune" else (["nice"], "2")
    return children.start(
        name,
        [*nice, *children.script("peer.py"), *model.arguments()]
        + [f"--batch={batch}", f"--mode={mode}", f"--repeats={repeats}"],
        TORCHINDUCTOR_CACHE_DIR=str(model.folder / f"inductor-{name}"),
        TORCHINDUCTOR_COMPILE_THREADS=threads,
        OMP_NUM_THREADS="2",
    )


def time_peer(child: Child, device: str, timeout: float) -> Figures:
    """Its memory is what it holds once all is compiled and tuned, which is at most its peak."""
    gauge = memory_gauge(device)
    child.proceed()
    figures = child.figures(timeout)
    held = gauge() if gauge else 0
    child.proceed()
    with child.within(timeout):
        child.process.wait()
    return figures | ({"held_mb": round((held - gauge()) / 1e6)} if gauge else {})

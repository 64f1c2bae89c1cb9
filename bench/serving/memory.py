"""The memory that servers hold."""

from contextlib import suppress

import psutil


def gpu_bytes() -> int:
    from cuda.bindings import runtime

    _, free, whole = runtime.cudaMemGetInfo()
    return whole - free


class Memory:
    """Of all that this process started, with shared pages counted once. On the GPU, it is what has
    been taken since this was made.
    """

    def __init__(self, gpu: bool) -> None:
        self.gpu_before = gpu_bytes() if gpu else None

    def in_use(self) -> str:
        total = 0
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                total += child.memory_full_info().pss
        if self.gpu_before is None:
            return f"{total >> 20} MB"
        return f"{total >> 20} MB, and {(gpu_bytes() - self.gpu_before) >> 20} MB more on the GPU"

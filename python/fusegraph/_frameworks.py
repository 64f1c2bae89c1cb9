"""What DLPack leaves to each array library: allocating, copying, and its current stream.

None of them is imported unless the user has passed one of its arrays.
"""

import importlib
from collections.abc import Callable
from functools import cache, partial
from operator import methodcaller
from typing import Any

Allocator = Callable[[], Any]
Ints = tuple[int, ...]

LONG_PREFIXES = {"i": "int", "u": "uint", "f": "float", "bf": "bfloat", "bool": "bool"}
FLOAT8_NAMES = {"f8e4m3": "float8_e4m3fn", "f8e5m2": "float8_e5m2"}


def long_name(dtype: str) -> str:
    """From "f32" to "float32"."""
    if dtype in FLOAT8_NAMES:
        return FLOAT8_NAMES[dtype]
    kind = dtype.rstrip("0123456789")
    return LONG_PREFIXES[kind] + dtype.removeprefix(kind)


class Framework:
    """A GPU is given by its ordinal, and the host by None. Strides of None are row-major."""

    name: str
    is_immutable = False
    own_stream = -1  # What DLPack is told of the stream that `stream` gives: that it need not wait.

    def __init__(self) -> None:
        self.module = importlib.import_module(self.name)

    def exporter(self, stream: int | None) -> Callable[[Any], Any]:
        """From an array to a DLPack capsule whose elements are ready on `stream`."""
        return methodcaller("__dlpack__", stream=stream)

    def stream(self, gpu: int) -> int:
        return 0

    def allocator(
        self, dtype: str, shape: Ints, strides: Ints | None, gpu: int | None
    ) -> Allocator:
        raise NotImplementedError

    def conform(self, array: Any, allocate: Allocator) -> Any:
        copy = allocate()
        copy[...] = array
        return copy

    def note_write(self, array: Any) -> None:
        pass

    def dense_on_host(self, array: Any) -> Any:
        import numpy

        return numpy.require(array, requirements="C")


class NumPy(Framework):
    name = "numpy"

    def exporter(self, stream: int | None) -> Callable[[Any], Any]:
        # Only DLPack 1 can export what is read-only, and NumPy has it from 2.1 on.
        if self.module.lib.NumpyVersion(self.module.__version__) >= "2.1.0":
            return methodcaller("__dlpack__", max_version=(1, 0))
        return methodcaller("__dlpack__")

    def allocator(
        self, dtype: str, shape: Ints, strides: Ints | None, gpu: int | None
    ) -> Allocator:
        if dtype == "bf16" or dtype in FLOAT8_NAMES:
            raise TypeError(f"{self.name} has no {dtype}; pass arrays of PyTorch or JAX")
        element = self.module.dtype(long_name(dtype))
        if strides is None or 0 in shape:
            return partial(self.module.empty, shape, element)
        reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
        origin = -sum(reach for reach in reaches if reach < 0)
        span = 1 + sum(map(abs, reaches))
        byte_strides = [stride * element.itemsize for stride in strides]
        view = self.module.lib.stride_tricks.as_strided
        return lambda: view(self.module.empty(span, element)[origin:], shape, byte_strides)


class CuPy(NumPy):
    name = "cupy"
    exporter = Framework.exporter

    def stream(self, gpu: int) -> int:
        return self.module.cuda.get_current_stream(gpu).ptr

    def allocator(
        self, dtype: str, shape: Ints, strides: Ints | None, gpu: int | None
    ) -> Allocator:
        on_current_device = super().allocator(dtype, shape, strides, gpu)
        runtime = self.module.cuda.runtime

        def allocate() -> Any:
            if runtime.getDevice() == gpu:
                return on_current_device()
            with self.module.cuda.Device(gpu):
                return on_current_device()

        return allocate

    def dense_on_host(self, array: Any) -> Any:
        return array.get(order="C")


class PyTorch(Framework):
    name = "torch"

    def exporter(self, stream: int | None) -> Callable[[Any], Any]:
        return lambda tensor: tensor.detach().__dlpack__(stream=stream)

    def stream(self, gpu: int) -> int:
        return self.module.cuda.current_stream(gpu).cuda_stream

    def allocator(
        self, dtype: str, shape: Ints, strides: Ints | None, gpu: int | None
    ) -> Allocator:
        torch = self.module
        device = torch.device("cpu") if gpu is None else torch.device("cuda", gpu)
        strides = strides or torch._prims_common.make_contiguous_strides_for(shape)
        element = getattr(torch, long_name(dtype))
        return partial(torch.empty_strided, shape, strides, dtype=element, device=device)

    def conform(self, array: Any, allocate: Allocator) -> Any:
        return allocate().copy_(array.detach())

    def note_write(self, array: Any) -> None:
        if not array.is_inference():
            self.module.autograd.graph.increment_version(array)

    def dense_on_host(self, array: Any) -> Any:
        return array.detach().resolve_neg().cpu().contiguous()


class Jax(Framework):
    """Its arrays are always row-major. A new one is filled in before JAX can have read it."""

    name = "jax"
    is_immutable = True
    own_stream = 1

    def allocator(
        self, dtype: str, shape: Ints, strides: Ints | None, gpu: int | None
    ) -> Allocator:
        if strides is not None:
            raise ValueError(f"JAX has no arrays with the strides {strides}")
        jax = self.module
        devices = jax.local_devices(backend="cpu" if gpu is None else "cuda")
        device = next(d for d in devices if gpu in (None, d.local_hardware_id))
        zeros = partial(jax.numpy.zeros, shape, long_name(dtype))
        with jax.enable_x64(True):  # Or else an i64 would be an i32.
            on_device = jax.sharding.SingleDeviceSharding(device)
            return jax.jit(zeros, out_shardings=on_device).lower().compile()

    def dense_on_host(self, array: Any) -> Any:
        return self.module.device_put(array, self.module.local_devices(backend="cpu")[0])


FRAMEWORKS = {"numpy": NumPy, "cupy": CuPy, "torch": PyTorch, "jax": Jax, "jaxlib": Jax}


@cache
def framework(kind: type[Framework]) -> Framework:
    return kind()


def framework_of(array_type: type) -> Framework | None:
    packages = (base.__module__.partition(".")[0] for base in array_type.__mro__)
    kind = next((FRAMEWORKS[package] for package in packages if package in FRAMEWORKS), None)
    return framework(kind) if kind and hasattr(array_type, "__dlpack__") else None


def dense_on_host(array: Any) -> Any:
    """What is no array, such as a list, goes through NumPy."""
    return (framework_of(type(array)) or framework(NumPy)).dense_on_host(array)

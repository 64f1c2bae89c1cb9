"""What a lowering is given besides its operator's arguments, and the table of lowerings."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import fx

import fusegraph as fg
from fusegraph.torch.symbols import Dims, Unsupported
from fusegraph.typing import DType, Operand, Size

aten = torch.ops.aten
prims = torch.ops.prims

DTYPES: dict[torch.dtype, DType] = {
    torch.bool: "bool",
    torch.int8: "i8",
    torch.uint8: "u8",
    torch.int16: "i16",
    torch.uint16: "u16",
    torch.int32: "i32",
    torch.uint32: "u32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}
FLOATS = ("f16", "bf16", "f32", "f64")

# Each takes a `Call`, and then the operator's arguments. What it returns is cast to the operator's
# dtype. Of several results, it may give None for one that is unused.
LOWERINGS: dict[Any, Callable[..., Any]] = {}

Lowering = TypeVar("Lowering", bound=Callable[..., Any])


def lowers(*ops: Any) -> Callable[[Lowering], Lowering]:
    """An operator with no overload named stands for all that return new tensors or views."""

    def register(lowering: Lowering) -> Lowering:
        for op in ops:
            if isinstance(op, torch._ops.OpOverload):
                LOWERINGS[op] = lowering
                continue
            for overload in (getattr(op, name) for name in op.overloads()):
                if "Tensor" in str(overload._schema) and not overload._schema.is_mutable:
                    LOWERINGS.setdefault(overload, lowering)
        return lowering

    return register


def dtype_of(dtype: torch.dtype) -> DType:
    if dtype not in DTYPES:
        raise Unsupported(f"fusegraph has no {dtype}")
    return DTYPES[dtype]


def compute_type(dtype: DType) -> DType:
    """What PyTorch calls the opmath type."""
    if dtype in FLOATS:
        return "f64" if dtype == "f64" else "f32"
    return "i64" if dtype in ("i64", "u32") else "i32"


class Call:
    def __init__(self, node: fx.Node, dims: Dims) -> None:
        self.node = node
        self.builder = dims.builder
        self.size = dims.size_of
        value = node.meta["val"]
        self.result: torch.Tensor = value[0] if isinstance(value, list | tuple) else value
        self.dtype = dtype_of(self.result.dtype)
        self.wide = compute_type(self.dtype)
        self.cuts: list[str] = []
        self.checks: list[tuple[fg.Tensor, type[Exception], str]] = []

    @cached_property
    def shape(self) -> list[Size]:
        """Of the first result."""
        return [self.size(size) for size in self.result.shape]

    @property
    def rounding(self) -> dict[str, Any]:
        """The options under which an op computes and rounds as PyTorch does."""
        return {"compute_dtype": self.wide, "output_dtype": self.dtype}

    def given(self, position: int) -> Any:
        """An argument as PyTorch has it: a fake tensor or a number."""
        return fx.map_arg(self.node.args[position], lambda node: node.meta["val"])

    def uses(self, result: int) -> bool:
        return any(user.args[1] == result for user in self.node.users)

    def tensor(self, x: Operand | Size, dtype: DType | None = None) -> fg.Tensor:
        """`x` as a tensor, by default of the result's dtype."""
        dtype = dtype or self.dtype
        if isinstance(x, fg.Dim):
            x = self.builder.value_of(x)
        elif not isinstance(x, fg.Tensor):
            x = self.builder.full("f64" if isinstance(x, float) else "i64", (), x)
        return x if x.dtype == dtype else fg.cast(x, dtype)

    def promoted(self, x: Operand) -> Operand:
        """In the result's dtype, unless it is a number, which PyTorch does not round to 16 bits."""
        if not isinstance(x, fg.Tensor):
            return x
        return self.tensor(x, self.wide if x.ndim == 0 and self.result.ndim > 0 else self.dtype)

    def widened(self, x: Operand) -> fg.Tensor:
        return self.tensor(self.promoted(x), self.wide)

    def full(self, value: Operand) -> fg.Tensor:
        return fg.broadcast_to(self.tensor(value), self.shape)

    def iota(self, shape: list[Size], axis: int) -> fg.Tensor:
        return fg.gen_index(self.builder.full("i64", shape, 0), axis, output_dtype="i64")

    def stored(self, x: fg.Tensor) -> fg.Tensor:
        """Has `x` computed once, by a step before those that use it."""
        self.cuts.append(f"{self.node.name}.{len(self.cuts)}")
        return self.builder.name(self.cuts[-1], x)

    def check(self, holds: fg.Tensor, kind: type[Exception], message: str) -> None:
        """Has the region fail, after it has run, unless `holds` is true everywhere."""
        self.checks.append((fg.all(holds), kind, message))

    def checked_index(self, index: fg.Tensor, size: Size, *, wraps: bool = False) -> fg.Tensor:
        """Ops must still clamp it, since the check fails only after they have run."""
        if index.dtype not in ("i32", "i64"):
            raise Unsupported(f"its indices are of {index.dtype}")
        wide, end = self.tensor(index, "i64"), self.tensor(size, "i64")
        self.check(
            (wide >= (-end if wraps else 0)) & (wide < end), IndexError, "an index is out of range"
        )
        return index

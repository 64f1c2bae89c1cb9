"""The types that the signatures name."""

from collections.abc import Sequence
from typing import Literal, Protocol, TypeAlias

from fusegraph._native import Dim, Tensor


class HasDType(Protocol):
    """A dtype of NumPy's or PyTorch's."""

    @property
    def itemsize(self) -> int: ...


DType: TypeAlias = Literal[
    "bool",
    "i8",
    "u8",
    "i16",
    "u16",
    "i32",
    "u32",
    "i64",
    "u64",
    "f8e4m3",
    "f8e5m2",
    "f16",
    "bf16",
    "f32",
    "f64",
]
DTypeLike: TypeAlias = str | type | HasDType  # "f32", "float32", np.float32 or torch.float32.
Fusion: TypeAlias = Literal["none", "pointwise", "full"]

Operand: TypeAlias = Tensor | float  # A number takes the dtype of the op that it is given to.
Size: TypeAlias = int | Dim
Shape: TypeAlias = Size | Sequence[Size]
Slice: TypeAlias = slice  # Among the ops, that name is taken.
Ints: TypeAlias = int | Sequence[int]
Padding: TypeAlias = int | Sequence[int | tuple[int, int]]  # For each axis: both ends, or each.

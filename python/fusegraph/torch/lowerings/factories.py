"""Operators that make, copy and convert tensors. Layouts are the region's business."""

from typing import Any

from fusegraph import Tensor
from fusegraph.torch.lowerings.call import FLOATS, Call, aten, lowers, prims
from fusegraph.torch.symbols import Unsupported
from fusegraph.typing import DType, Operand


@lowers(aten.clone, aten.lift_fresh_copy, aten._to_copy, prims.convert_element_type)
def convert(c: Call, x: Tensor, *_: Any, pin_memory: bool = False, **__: Any) -> Tensor:
    if pin_memory or c.given(0).device != c.result.device:
        raise Unsupported("it copies to another kind of memory")
    return x


@lowers(aten.copy.default)
def copy(c: Call, _: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    return c.full(source)


@lowers(aten.full, aten.full_like, aten.fill)
def full(c: Call, _: Any, value: Operand, **__: Any) -> Tensor:
    return c.full(value)


@lowers(aten.scalar_tensor)
def scalar_tensor(c: Call, value: Operand, **_: Any) -> Tensor:
    return c.full(value)


@lowers(aten.empty, aten.empty_like, aten.empty_permuted, aten.empty_strided, aten.zeros_like)
def zeros(c: Call, *_: Any, **__: Any) -> Tensor:
    return c.full(0)


@lowers(aten.arange.start_step)
def arange(c: Call, start: Operand, _: Operand, step: Operand = 1, **__: Any) -> Tensor:
    dtype: DType = "f64" if c.dtype in FLOATS else "i64"
    return c.tensor(start, dtype) + c.tensor(c.iota(c.shape, 0), dtype) * c.tensor(step, dtype)


@lowers(aten.arange.default, aten.arange.start)
def count_up(c: Call, *ends: Operand, **_: Any) -> Tensor:
    return arange(c, *ends) if len(ends) == 2 else c.iota(c.shape, 0)

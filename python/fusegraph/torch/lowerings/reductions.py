"""Reductions, cumulative sums and softmax."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import fusegraph as fg
from fusegraph import Tensor
from fusegraph.torch.lowerings.call import Call, aten, lowers

Op = Callable[..., Any]
Axes = int | Sequence[int] | None


def axes_of(x: Tensor, dim: Axes) -> list[int]:
    """To PyTorch no axes mean all, and a tensor of rank 0 has an axis 0."""
    listed = [dim] if isinstance(dim, int) else list(dim or range(x.ndim))
    return listed if x.ndim else []


def reduction(op: Op) -> Op:
    def lower(c: Call, x: Tensor, dim: Axes = None, keepdim: bool = False, **_: Any) -> Tensor:
        return op(c.tensor(x), axes_of(x, dim), keep_dims=keepdim, **c.rounding)

    return lower


lowers(aten.sum.default, aten.sum.dim_IntList)(reduction(fg.sum))
lowers(aten.prod.default, aten.prod.dim_int)(reduction(fg.prod))
lowers(aten.mean.default, aten.mean.dim)(reduction(fg.mean))
lowers(aten.amax, aten.max.default)(reduction(fg.max))
lowers(aten.amin, aten.min.default)(reduction(fg.min))


def quantifier(op: Op) -> Op:
    def lower(c: Call, x: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor:
        return op(x, [] if dim == [] else axes_of(x, dim), keep_dims=keepdim)

    return lower


lowers(aten.any.default, aten.any.dim, aten.any.dims)(quantifier(fg.any))
lowers(aten.all.default, aten.all.dim, aten.all.dims)(quantifier(fg.all))


def search(op: Op) -> Op:
    def lower(c: Call, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        return op(c.tensor(x, "u8") if x.dtype == "bool" else x, axes_of(x, dim), keep_dims=keepdim)

    return lower


def extremum(value: Op, place: Op) -> Op:
    return lambda *args: (reduction(value)(*args), search(place)(*args))


lowers(aten.argmax)(search(fg.argmax))
lowers(aten.argmin)(search(fg.argmin))
lowers(aten.max.dim)(extremum(fg.max, fg.argmax))
lowers(aten.min.dim)(extremum(fg.min, fg.argmin))


def moments(x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance, which keep the axes."""
    mean = fg.mean(x, axes, keep_dims=True)
    return mean, fg.mean(fg.square(x - mean), axes, keep_dims=True)


@lowers(aten.var_mean.correction)
def var_mean(
    c: Call, x: Tensor, dim: Axes = None, *, correction: float | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    axes = axes_of(x, dim)
    mean, variance = moments(c.tensor(x, c.wide), axes)
    if correction != 0:
        count = c.tensor(math.prod(x.shape[axis] for axis in axes), c.wide)
        freedom = fg.maximum(count - (1 if correction is None else correction), 0)
        variance = variance * count / freedom
    return fg.reshape(variance, c.shape), fg.reshape(mean, c.shape)


@lowers(aten.var.correction)
def var(c: Call, *args: Any, **options: Any) -> Tensor:
    return var_mean(c, *args, **options)[0]


@lowers(aten.cumsum.default)
def cumsum(c: Call, x: Tensor, dim: int, **_: Any) -> Tensor:
    return fg.cumsum(c.tensor(x), dim, **c.rounding) if x.ndim else x


@lowers(aten._softmax)
def softmax(c: Call, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return fg.softmax(x, axes_of(x, dim), **c.rounding)


@lowers(aten._log_softmax)
def log_softmax(c: Call, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return fg.log_softmax(x, axes_of(x, dim), **c.rounding)

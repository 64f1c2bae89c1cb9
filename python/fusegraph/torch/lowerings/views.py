"""Views, and the operators that join, repeat and pad."""

from collections.abc import Sequence
from typing import Any

import fusegraph as fg
from fusegraph import Tensor
from fusegraph.torch.lowerings.call import Call, aten, lowers
from fusegraph.torch.symbols import Unsupported, dense_order, inverse
from fusegraph.typing import Operand, Size


@lowers(aten.view.default, aten._unsafe_view, aten.squeeze.default, aten.squeeze.dim)
@lowers(aten.squeeze.dims, aten.unsqueeze, aten.alias, aten.detach, aten.lift_fresh)
def reshape(c: Call, x: Tensor, *_: Any) -> Tensor:
    return fg.reshape(x, c.shape)


@lowers(aten.expand)
def expand(c: Call, x: Tensor, *_: Any, **__: Any) -> Tensor:
    return c.full(x)


@lowers(aten.permute)
def permute(c: Call, x: Tensor, order: Sequence[int]) -> Tensor:
    return fg.transpose(x, order)


@lowers(aten.transpose.int, aten.t)
def transpose(c: Call, x: Tensor, a: int = 0, b: int = -1) -> Tensor:
    return fg.swapaxes(x, a, b) if x.ndim else x


@lowers(aten.flip)
def flip(c: Call, x: Tensor, dims: Sequence[int]) -> Tensor:
    return fg.flip(x, dims) if x.ndim else x


def from_start(position: Size, size: Size) -> Size:
    """Counts a negative position from the end."""
    least, most = position.bounds if isinstance(position, fg.Dim) else (position, position)
    if least < 0 <= most:
        raise Unsupported("it takes a position whose sign is not known")
    return position + size if least < 0 else position


def start_of(start: Size | None, size: Size) -> Size:
    return fg.Dim.min(fg.Dim.max(from_start(0 if start is None else start, size), 0), size)


def narrow(x: Tensor, dim: int, start: Size, count: Size, step: int = 1) -> Tensor:
    if count == x.shape[dim] and step == 1:
        return x
    return fg.slice(x, dim, slice(start, start + count * step, step))


@lowers(aten.slice.Tensor)
def slice_(
    c: Call, x: Tensor, dim: int = 0, start: Size | None = None, _: Any = None, step: int = 1
) -> Tensor:
    return narrow(x, dim, start_of(start, x.shape[dim]), c.shape[dim], step)


@lowers(aten.select.int)
def select(c: Call, x: Tensor, dim: int, index: Size) -> Tensor:
    return fg.reshape(narrow(x, dim, from_start(index, x.shape[dim]), 1), c.shape)


@lowers(aten.split.Tensor, aten.split_with_sizes)
def split(c: Call, x: Tensor, _: Any, dim: int = 0) -> list[Tensor]:
    return fg.split(x, dim, [c.size(part.shape[dim]) for part in c.node.meta["val"]])


@lowers(aten.diagonal.default)
def diagonal(c: Call, x: Tensor, offset: int = 0, a: int = 0, b: int = 1) -> Tensor:
    *others, count = c.shape
    pair = [a % x.ndim, b % x.ndim]
    matrices = fg.transpose(x, [axis for axis in range(x.ndim) if axis not in pair] + pair)
    rows, columns = matrices.shape[-2:]
    start = c.tensor(offset if offset >= 0 else -offset * columns, "i64")
    index = start + c.iota([count], 0) * c.tensor(columns + 1, "i64")
    return fg.gather(fg.reshape(matrices, [*others, rows * columns]), index, -1, clamp=True)


@lowers(aten.unfold)
def unfold(c: Call, x: Tensor, dim: int, size: int, step: int) -> Tensor:
    if x.ndim == 0:
        return c.full(x)
    dim %= x.ndim
    grid = [c.shape[dim], size]
    windows = fg.gather(x, c.iota(grid, 0) * step + c.iota(grid, 1), dim, clamp=True)
    return fg.transpose(
        windows, [axis for axis in range(x.ndim + 1) if axis != dim + 1] + [dim + 1]
    )


@lowers(aten.as_strided)
def as_strided(
    c: Call, x: Tensor, shape: Sequence[Size], strides: Sequence[Size], *_: Any
) -> Tensor:
    base = c.given(0)
    order = dense_order(base)
    stored = c.size(base.untyped_storage().nbytes())
    if order is None or stored != c.size(base.numel()) * base.element_size():
        raise Unsupported("it may reach memory outside its operand")
    memory = fg.reshape(fg.transpose(x, order), [c.size(base.numel())])
    offset = c.size(c.result.storage_offset())
    if (own := dense_order(c.result)) is not None:
        run = narrow(memory, 0, offset, c.size(c.result.numel()))
        return fg.transpose(fg.reshape(run, [shape[axis] for axis in own]), inverse(own))
    index = c.tensor(offset, "i64")
    for axis, stride in enumerate(strides):
        index = index + c.iota(c.shape, axis) * c.tensor(stride, "i64")
    return fg.gather(memory, index, clamp=True)


@lowers(aten.cat.default)
def cat(c: Call, parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    # PyTorch skips an empty vector, whatever the others' rank.
    kept = [c.tensor(part) for part in parts if part.shape != (0,)]
    return fg.concat(kept, dim) if kept else c.full(0)


@lowers(aten.repeat)
def repeat(c: Call, x: Tensor, repeats: Sequence[Size]) -> Tensor:
    return fg.tile(fg.unsqueeze(x, range(len(repeats) - x.ndim)), repeats)


@lowers(aten.roll)
def roll(c: Call, x: Tensor, shifts: Sequence[Size], dims: Sequence[int] = ()) -> Tensor:
    if not dims:
        return fg.reshape(roll(c, fg.reshape(x, [c.size(c.result.numel())]), shifts, [0]), c.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        size = x.shape[dim]
        moved = 0 if size == 0 else shift % size
        x = fg.concat(fg.split(x, dim, [size - moved, moved])[::-1], dim)
    return x


def pad(x: Tensor, amounts: Sequence[Size], **options: Any) -> Tensor:
    """PyTorch lists both ends of the last axis first."""
    ends = [*amounts, *[0] * (2 * x.ndim - len(amounts))]
    return fg.pad_by(x, ends[-2::-2], ends[::-2], **options)


@lowers(aten.constant_pad_nd)
def constant_pad(c: Call, x: Tensor, amounts: Sequence[Size], value: Operand = 0) -> Tensor:
    return pad_then_crop(x, amounts, value=c.tensor(value))


def pad_then_crop(x: Tensor, amounts: Sequence[Size], **options: Any) -> Tensor:
    """We would crop first, which changes what is reflected or repeated."""
    added = [fg.Dim.max(amount, 0) for amount in amounts]
    removed = [fg.Dim.min(amount, 0) for amount in amounts]
    padded = pad(x, added, **options)
    return padded if all(amount == 0 for amount in removed) else pad(padded, removed)


@lowers(aten.reflection_pad1d, aten.reflection_pad2d, aten.reflection_pad3d)
def reflection_pad(c: Call, x: Tensor, amounts: Sequence[Size]) -> Tensor:
    return pad_then_crop(x, amounts, mode="reflect")


@lowers(aten.replication_pad1d, aten.replication_pad2d, aten.replication_pad3d)
def replication_pad(c: Call, x: Tensor, amounts: Sequence[Size]) -> Tensor:
    return pad_then_crop(x, amounts, mode="edge")

"""Reading and writing at positions."""

from collections.abc import Sequence
from typing import Any

import fusegraph as fg
from fusegraph import Tensor
from fusegraph.torch.lowerings.call import Call, aten, lowers
from fusegraph.torch.lowerings.views import from_start, start_of
from fusegraph.torch.symbols import Unsupported
from fusegraph.typing import Operand, Size

# Each slice that `index_put` writes is an update of its own. A decoding step writes few.
MOST_UPDATES = 8


def at_least_1d(x: Tensor) -> Tensor:
    return x if x.ndim else fg.reshape(x, [1])


@lowers(aten.embedding)
def embedding(c: Call, table: Tensor, index: Tensor, *_: Any) -> Tensor:
    return fg.gather(table, c.checked_index(index, table.shape[0]), clamp=True)


@lowers(aten.index_select.default)
def index_select(c: Call, x: Tensor, dim: int, index: Tensor) -> Tensor:
    x = at_least_1d(x)
    return fg.reshape(fg.gather(x, c.checked_index(index, x.shape[dim]), dim, clamp=True), c.shape)


@lowers(aten.gather.default)
def gather(c: Call, x: Tensor, dim: int, index: Tensor, **_: Any) -> Tensor:
    x = at_least_1d(x)
    index = c.checked_index(at_least_1d(index), x.shape[dim])
    return fg.reshape(fg.gather_elements(x, index, dim, clamp=True), c.shape)


@lowers(aten._unsafe_index.Tensor)
def unchecked_index(c: Call, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    axes = list(given)
    if len(given) == 1:
        return fg.gather(x, given[axes[0]], axes[0], clamp=True)
    # The indices' axes stand in place of those indexed if these are adjacent, and else first.
    rank = len(c.shape) - x.ndim + len(axes)
    place = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    grid = c.shape[place : place + rank]
    rows = fg.stack([fg.broadcast_to(c.tensor(i, "i64"), grid) for i in given.values()], -1)
    leading = fg.transpose(x, axes + [axis for axis in range(x.ndim) if axis not in given])
    picked = fg.gather_nd(leading, rows, clamp=True)
    others = list(range(rank, picked.ndim))
    return fg.transpose(picked, [*others[:place], *range(rank), *others[place:]])


@lowers(aten.index.Tensor)
def index(c: Call, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    for size, given in zip(x.shape, indices, strict=False):
        if given is not None:
            c.checked_index(given, size, wraps=True)
    return unchecked_index(c, x, indices)


def update(x: Tensor, patch: Tensor, dim: int, start: Tensor) -> Tensor:
    starts: list[Operand] = [0] * x.ndim
    starts[dim] = start
    return fg.update_slice(x, patch, starts, drop=True)


@lowers(aten.slice_scatter)
def slice_scatter(
    c: Call,
    x: Tensor,
    patch: Tensor,
    dim: int = 0,
    start: Size | None = None,
    _: Any = None,
    step: int = 1,
) -> Tensor:
    first = c.tensor(start_of(start, x.shape[dim]), "i64")
    if step == 1:
        return update(x, c.tensor(patch), dim, first)
    offset = c.iota(c.shape, dim) - first
    source = fg.div(offset, step)
    is_hit = (offset >= 0) & (offset % step == 0) & (source < c.tensor(patch.shape[dim], "i64"))
    return fg.where(is_hit, fg.gather_elements(c.tensor(patch), source, dim, clamp=True), x)


@lowers(aten.select_scatter)
def select_scatter(c: Call, x: Tensor, patch: Tensor, dim: int, index: Size) -> Tensor:
    start = c.tensor(from_start(index, x.shape[dim]), "i64")
    return update(x, fg.unsqueeze(c.tensor(patch), dim), dim, start)


@lowers(aten.index_put.default)
def index_put(
    c: Call, x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if accumulate or len(given) != 1:
        raise Unsupported("fusegraph has no general scatter")
    [(dim, index)] = given.items()
    if index.dtype == "bool" and values.ndim == 0:
        trailing = range(index.ndim, x.ndim - dim)
        return fg.where(fg.unsqueeze(index, trailing), c.tensor(values), x)
    count = index.shape[0] if index.ndim == 1 else None
    if not isinstance(count, int) or count > MOST_UPDATES:
        raise Unsupported(f"fusegraph scatters only along a vector of up to {MOST_UPDATES} indices")
    index = c.tensor(c.checked_index(index, x.shape[dim], wraps=True), "i64")
    starts = fg.where(index < 0, index + c.tensor(x.shape[dim], "i64"), index)
    patches = fg.broadcast_to(c.tensor(values), [*x.shape[:dim], count, *x.shape[dim + 1 :]])
    for i in range(count):
        x = update(x, fg.slice(patches, dim, slice(i, i + 1)), dim, starts[i])
    return x


@lowers(aten.scatter.src, aten.scatter.value)
def scatter(c: Call, x: Tensor, dim: int, index: Tensor, source: Operand) -> Tensor:
    one_in_each_row = list(x.shape)
    if x.ndim:
        one_in_each_row[dim] = 1
    if x.ndim == 0 or list(index.shape) != one_in_each_row:
        raise Unsupported("fusegraph scatters only one element into each row")
    values = c.tensor(source)
    if values.ndim:
        values = fg.slice(values, [slice(size) for size in index.shape])
    index = c.tensor(c.checked_index(index, x.shape[dim]), "i64")
    return fg.where(c.iota(c.shape, dim) == index, values, x)


@lowers(aten.tril)
def tril(c: Call, x: Tensor, diagonal: Size = 0) -> Tensor:
    return fg.tril(x, c.tensor(diagonal, "i64"))


@lowers(aten.triu)
def triu(c: Call, x: Tensor, diagonal: Size = 0) -> Tensor:
    return fg.triu(x, c.tensor(diagonal, "i64"))

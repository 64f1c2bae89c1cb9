"""Models and executables from files."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from fusegraph import _native
from fusegraph.typing import DTypeLike

PLANNING_OPTIONS = ("fusion", "cuts", "disabled")


def load(
    path: str | PathLike[str],
    *,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    fixed_inputs: Mapping[str, Any] | None = None,
    precision: DTypeLike | None = None,
    narrow_arguments: bool = False,
    allow_tf32: bool = False,
    clamp_indices: bool = False,
    cache_length: int = 0,
    max_iterations: int | None = None,
    **options: Any,
) -> _native.Function:
    """Makes an ONNX model or a saved executable callable. The file is known by its content.

    A saved executable holds machine code, and is to be trusted as a program is.

    Options for an ONNX model:
        dims: For a symbolic dim, its size or its bounds. The others may be from 0 to 2^24.
        input_shapes: Whole shapes. Naming an initializer here makes it an input.
        fixed_inputs: Arrays for inputs that become constants, as those that decide a shape must.
        precision: "f16" or "bf16" runs the model's f32 contractions and activations in that.
        narrow_arguments: Gives its f32 inputs and outputs that dtype too.
        allow_tf32: Lets f32 contractions use TF32 on a GPU.
        clamp_indices: An index that is out of range picks the nearest element, and is no error.
        cache_length: If above 0, a decoder's past keys and values become caches with so many
            slots, which each call updates in place.
        max_iterations: For loops with no count that collect results. By default 4096.

    Any other options are those of `compile`.
    """
    dims = dims or {}
    choices = (precision, narrow_arguments, allow_tf32, clamp_indices, cache_length, max_iterations)
    if _native.is_saved_executable(path):
        if (
            dims
            or input_shapes
            or fixed_inputs
            or any(choices)
            or options.keys() & PLANNING_OPTIONS
        ):
            raise ValueError(f"{path} is compiled already, so it takes no options that plan it")
        return _native.compile(path, **options)
    graph, unused, output_names = _native.import_onnx(
        path,
        {name: size for name, size in dims.items() if not isinstance(size, Sequence)},
        {name: bounds for name, bounds in dims.items() if isinstance(bounds, Sequence)},
        input_shapes or {},
        fixed_inputs or {},
        *choices,
    )
    function = _native.compile(graph, **options)
    function._rename(unused, output_names)  # type: ignore[attr-defined, unused-ignore]
    return function

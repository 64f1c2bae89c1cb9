"""A function pickles as a saved executable, with the options that such a file does not hold."""

import tempfile
from pathlib import Path
from typing import Any

from fusegraph import _native

Renaming = tuple[list[str], dict[str, str]]


def reduce(function: Any) -> tuple[Any, ...]:
    saved, options, renaming = function._state()
    if saved is None:
        with tempfile.TemporaryDirectory() as folder:
            function.save(Path(folder, "saved"))
            saved = Path(folder, "saved").read_bytes()
    return restore, (saved, options, renaming)


def restore(saved: bytes, options: dict[str, Any], renaming: Renaming) -> _native.Function:
    # The mapping outlives the file's name, and its pages need not stay in memory.
    with tempfile.NamedTemporaryFile() as file:
        file.write(saved)
        file.flush()
        function = _native.compile(file.name, **options)
    function._rename(*renaming)  # type: ignore[attr-defined, unused-ignore]
    return function

"""Writes the Python functions for the table of ops: write_python_ops.py SOURCE INPUT..."""

from __future__ import annotations

import re
import sys
import textwrap
from pathlib import Path

import op_table
from op_table import Op, Struct, Table, Variable, snake_case

# NumPy and PyTorch write these as one word.
RUN_TOGETHER = {"ArgMax", "ArgMin", "CumSum", "IsFinite", "IsInf", "IsNan", "LogSumExp", "SwapAxes"}

SOURCE = """\
#include "fusegraph/python/native/module.h"
#include "nanobind/stl/function.h"

namespace fusegraph::python {{

{spellings}

}}  // namespace fusegraph::python

{casters}

void fusegraph::python::DefineOps(nb::module_& module) {{
{definitions}
}}
"""


def python_name(name: str) -> str:
    return name.lower() if name in RUN_TOGETHER else snake_case(name)


def spell_enum(name: str, values: list[str]) -> str:
    literals = ", ".join(f"'{snake_case(value)}'" for value in values)
    pairs = ", ".join(f'{{"{snake_case(value)}", {name}::k{value}}}' for value in values)
    return (
        f"template <>\nstruct Spelling<{name}> : SpelledByName<{name}, Spelling<{name}>> {{\n"
        f'  static constexpr auto kName = nb::detail::const_name("typing.Literal[{literals}]");\n'
        f"  static constexpr std::pair<const char*, {name}> kValues[] = {{{pairs}}};\n}};"
    )


def held_as(variable: Variable) -> str:
    """A span needs something to own its elements, and a callback may be None."""
    owner = re.sub(r"absl::Span<const (\w+)>", r"std::vector<\1>", variable.type)
    return f"std::optional<{owner}>" if owner.startswith("std::function") else owner


class Generator:
    def __init__(self, table: Table) -> None:
        self.table = table

    def reworded(self, text: str) -> str:
        """A comment of the C++ headers, with Python's names."""
        names = {op.name: python_name(op.name) for op in self.table.ops}
        names |= {"Assign": "assign", "Build": "build"}
        text = re.sub(r"`(\w+)`", lambda name: f"`{names.get(name[1], name[1])}`", text)
        text = re.sub(r"{\.(\w+) = ([^}]+)}", r"`\1=\2`", text)
        return re.sub(r"\bk([A-Z]\w*)", lambda value: f"'{snake_case(value[1])}'", text)

    def docstring(self, op: Op, options: Struct | None) -> str:
        lines = [self.reworded(op.doc)]
        fields = [field for field in (options.fields if options else []) if field.doc]
        if fields:
            lines += ["", "Options:"]
        for field in fields:
            text = " ".join(f"{field.name}: {self.reworded(field.doc)}".split())
            lines += textwrap.wrap(text, 96, initial_indent=" " * 4, subsequent_indent=" " * 8)
        return "\n".join(lines)

    def define_result(self, struct: Struct) -> str:
        fields = "".join(
            f'\n      .def_ro("{field.name}", &{struct.name}::{field.name}, nb::rv_policy::copy, '
            f'R"doc({self.reworded(field.doc)})doc")'
            for field in struct.fields
        )
        return f'  nb::class_<{struct.name}>(module, "{struct.name}"){fields};'

    def define_op(self, op: Op) -> str:
        options = next(filter(None, map(self.table.options, op.parameters)), None)
        operands = [p for p in op.parameters if not self.table.options(p)]
        fields = options.fields if options else []

        def keyword(variable: Variable, default: str | None) -> str:
            nullable = ".none()" if variable.type == "Axes" else ""
            return f'nb::arg("{variable.name}"){nullable}' + (f" = {default}" if default else "")

        names = [keyword(p, p.default and f"{p.type}({p.default})") for p in operands]
        values = []
        for field in fields:
            assert options
            is_callback = field.type.startswith("std::function")
            names += ["nb::kw_only()"] * (field is fields[0])
            names.append(
                keyword(field, "nb::none()" if is_callback else f"{options.name}().{field.name}")
            )
            values.append(field.name + ".value_or(nullptr)" * is_callback)

        arguments = [
            f"{{{', '.join(values)}}}" if self.table.options(p) else p.name for p in op.parameters
        ]
        call = f"{op.name}({', '.join(arguments + ['Caller()'] * op.takes_location)})"
        checked = call if op.result == "Tensor" else f"{call}, {operands[0].name}"
        parameters = ", ".join(f"const {held_as(v)}& {v.name}" for v in operands + fields)
        # As function pointers, ops of one signature share nanobind's code.
        return (
            f'  module.def("{python_name(op.name)}",\n'
            f"      +[]({parameters}) {{ return Checked({checked}); }},\n"
            f"      {', '.join(names)},\n"
            f'      R"doc({self.docstring(op, options)})doc");'
        )

    def source(self) -> str:
        enums = self.table.enums
        definitions = [
            *map(self.define_result, self.table.results()),
            *map(self.define_op, self.table.ops),
        ]
        return SOURCE.format(
            spellings="\n\n".join(spell_enum(name, values) for name, values in enums.items()),
            casters="\n".join(f"FUSEGRAPH_CAST_BY_SPELLING(fusegraph::{name});" for name in enums),
            definitions="\n".join(definitions),
        )


if __name__ == "__main__":
    source, *inputs = sys.argv[1:]
    Path(source).write_text(Generator(op_table.read(inputs)).source())

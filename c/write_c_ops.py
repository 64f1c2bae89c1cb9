"""write_c_ops.py SOURCE HEADER INPUT...: writes c/ops.h and its definitions from the ops."""

from __future__ import annotations

import re
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import op_table
from op_table import Op, Struct, Table, Variable, snake_case


class Crossing(NamedTuple):
    """How a C++ type is written in C."""

    type: str
    read: str  # Turns `{0}` into the C++ type. `{1}` is its name, and `state` the builder.
    unset: str = "{NULL, 0}"
    is_set: str = ""  # Where a value can be left out: tests `{0}`.
    note: str = ""


def nullable(read: str) -> Crossing:
    return Crossing("fgTensor_t", read, "NULL", "{0} != nullptr")


def integer(read: str) -> Crossing:
    return Crossing("int64_t", read, "FG_NONE", "{0} != FG_NONE")


CROSSINGS = {
    "Operand": nullable("state.Operand({0}, {1})"),
    "Tensor": nullable("state.Tensor({0}, {1})"),
    "absl::Span<const Operand>": Crossing("fgTensors_t", "state.Operands({0}, {1})"),
    "absl::Span<const Tensor>": Crossing("fgTensors_t", "state.Tensors({0}, {1})"),
    "std::vector<Tensor>": Crossing("fgTensors_t", "state.Tensors({0}, {1})"),
    "bool": Crossing("bool", "{0}"),
    "double": Crossing("double", "{0}", "NAN", "!std::isnan({0})"),
    "int": integer("state.Int({0}, {1})"),
    "int64_t": integer("{0}"),
    "DType": Crossing("fgDataType_t", "DTypeFrom({0}, {1})", "FG_DATA_DEFAULT", "{0} != 0"),
    "Axes": Crossing("fgInts_t", "state.Axes({0}, {1})"),
    "Dim": Crossing("int64_t", "state.Shape({{&{0}, 1}}, {1})[0]"),
    "std::string_view": Crossing("const char*", "NotNull({0}, {1})", "NULL"),
    "std::vector<double>": Crossing("fgDoubles_t", "DoublesFrom({0}, {1})"),
    "Dims": Crossing("fgInts_t", "DimsFrom({0}, {1})"),
    "Shape": Crossing("fgInts_t", "state.Shape({0}, {1})"),
    "std::vector<int>": Crossing("fgInts_t", "state.Ints({0}, {1})"),
    "std::vector<Padding>": Crossing(
        "fgInts_t",
        "state.Padding({0}, {1})",
        note="has two numbers for each axis: before and after",
    ),
    "std::vector<SliceRange>": Crossing(
        "fgInts_t",
        "state.Ranges({0}, {1})",
        note="has a start, a stop and a step for each axis; the first two may be FG_NONE",
    ),
    "std::function<Tensor(const Tensor& scores, const ScoreIndices& at)>": Crossing(
        "fgScoreMod_t", "state.ScoreMod({0}, {1})", "{NULL, NULL}"
    ),
}
DEFAULTS = {
    "std::numeric_limits<double>::infinity()": "INFINITY",
    "DType::kF32": "FG_DATA_FLOAT",
    "DType::kI32": "FG_DATA_INT32",
    "DType::kI64": "FG_DATA_INT64",
}

HEADER = """\
#ifndef FUSEGRAPH_C_OPS_H_
#define FUSEGRAPH_C_OPS_H_

// Every op, generated from the C++ headers in ops/, whose names the comments use. docs/ops.md is
// the reference. An option is left out by a null tensor, FG_NONE, NaN or an enum of 0.

#include <math.h>

#include "fusegraph/c/builder.h"
#include "fusegraph/c/types.h"

#ifdef __cplusplus
extern "C" {{
#endif

{}

#ifdef __cplusplus
}}
#endif

#endif  // FUSEGRAPH_C_OPS_H_
"""
SOURCE = """\
#include "fusegraph/c/ops.h"

#include <cmath>

#include "fusegraph/c/internal/builder_state.h"

namespace fusegraph::c {{
namespace {{

{}

}}  // namespace

extern "C" {{

{}

}}
}}  // namespace fusegraph::c
"""


def enumerator(enum: str, value: str) -> str:
    return f"FG_{snake_case(enum.removesuffix('Mode'))}_{snake_case(value)}".upper()


def init_macro(struct: str) -> str:
    return f"FG_{snake_case(struct).upper()}_INIT"


def comment(text: str, indent: str = "") -> str:
    return "".join(f"{indent}// {line}".rstrip() + "\n" for line in text.splitlines())


def wrapped(code: str, end: str = "") -> str:
    return f"{end}\n".join(textwrap.wrap(code, 98, subsequent_indent="    "))


class Generator:
    def __init__(self, table: Table) -> None:
        self.table = table
        # C has no overloads, and the later ones are shorthand for the first.
        self.ops = list({op.name: op for op in reversed(table.ops)}.values())[::-1]
        used = (table.options(parameter) for op in self.ops for parameter in op.parameters)
        self.options = list({struct.name: struct for struct in used if struct}.values())

    def crossing(self, variable: Variable) -> Crossing:
        name = re.sub(r"^std::optional<(.*)>$", r"\1", variable.type)
        if values := self.table.enums.get(name):
            listed = ", ".join(f"{name}::k{value}" for value in values)
            return Crossing(
                f"fg{name}_t", f"Choose(std::array{{{{{listed}}}}}, {{0}}, {{1}})", "0", "{0} != 0"
            )
        if name not in CROSSINGS:
            raise SystemExit(
                f"c/write_c_ops.py knows no C type for {variable.type} {variable.name}"
            )
        return CROSSINGS[name]

    def default(self, field: Variable) -> str:
        if field.default is None or field.type == "Operand":
            return self.crossing(field).unset
        if field.type in self.table.enums:
            return enumerator(field.type, field.default.partition("::k")[2])
        return DEFAULTS.get(field.default, field.default)

    def notes(self, variables: list[Variable]) -> str:
        notes = [(variable.name, self.crossing(variable).note) for variable in variables]
        return "".join(f"\n`{name}` {note}." for name, note in notes if note)

    def declare_enum(self, name: str, values: list[str]) -> str:
        lines = [f"  {enumerator(name, value)} = {i},\n" for i, value in enumerate(values, 1)]
        return f"typedef int32_t fg{name}_t;\nenum {{\n{''.join(lines)}}};"

    def declare_struct(self, struct: Struct) -> str:
        name = f"fg{struct.name}_t"
        fields = "".join(
            comment((field.doc + self.notes([field])).strip(), "  ")
            + f"  {self.crossing(field).type} {field.name};\n"
            for field in struct.fields
        )
        size = f"FG_SIZE_THROUGH_({name}, {struct.fields[-1].name})"
        values = ", ".join([size, *map(self.default, struct.fields)])
        macro = wrapped(f"#define {init_macro(struct.name)} {{{values}}}", end=" \\")
        return (
            f"{comment(struct.doc)}typedef struct {{\n  size_t size;\n{fields}}} {name};\n\n{macro}"
        )

    def signature(self, op: Op) -> str:
        parameters = [
            f"const fg{p.type}_t* {p.name}"
            if self.table.options(p)
            else f"{self.crossing(p).type} {p.name}"
            for p in op.parameters
        ]
        result = CROSSINGS[op.result].type if op.result in CROSSINGS else f"fg{op.result}_t"
        listed = ", ".join(["fgBuilder_t builder", *parameters, f"{result}* result"])
        return wrapped(f"fgStatus_t fgBuild{op.name}({listed})")

    def declare_op(self, op: Op) -> str:
        plain = [parameter for parameter in op.parameters if not self.table.options(parameter)]
        return f"{comment(op.doc + self.notes(plain))}{self.signature(op)};"

    def read(self, variable: Variable, value: str) -> str:
        return self.crossing(variable).read.format(value, f'"{variable.name}"')

    def define_reader(self, struct: Struct) -> str:
        lines = []
        for field in struct.fields:
            value = f"from.{field.name}"
            line = f"to.{field.name} = {self.read(field, value)};"
            if field.type.startswith("std::optional") or field.type == "Operand":
                line = f"if ({self.crossing(field).is_set.format(value)}) {line}"
            lines.append(f"  {line}\n")
        name = f"fg{struct.name}_t"
        return (
            f"{struct.name} Read([[maybe_unused]] fgBuilder& state, const {name}* given) {{\n"
            f"  const auto from = Complete<{name}>(given, {init_macro(struct.name)});\n"
            f"  {struct.name} to;\n{''.join(lines)}  return to;\n}}"
        )

    def define_writer(self, struct: Struct) -> str:
        name = f"fg{struct.name}_t"
        fields = "".join(f"  to.{f.name} = state.Keep(from.{f.name});\n" for f in struct.fields)
        return (
            f"{name} Write(fgBuilder& state, const {struct.name}& from, size_t size) {{\n"
            f"  {name} to = {init_macro(struct.name)};\n"
            f"  to.size = KnownBytes(size, to.size);\n{fields}  return to;\n}}"
        )

    def define_op(self, op: Op) -> str:
        arguments = [
            f"Read(state, {p.name})" if self.table.options(p) else self.read(p, p.name)
            for p in op.parameters
        ]
        call = f"{op.name}({', '.join(arguments + ['{}'] * op.takes_location)})"
        if op.result not in CROSSINGS:
            call = f"Write(state, {call}, result->size)"
        return (
            f"{self.signature(op)} {{\n"
            f"  return Build(__func__, builder, result, [&](fgBuilder& state) {{\n"
            f"    return {call};\n  }});\n}}"
        )

    def header(self) -> str:
        parts = [
            *(self.declare_enum(name, values) for name, values in self.table.enums.items()),
            *map(self.declare_struct, self.options + self.table.results()),
            *map(self.declare_op, self.ops),
        ]
        return HEADER.format("\n\n".join(parts))

    def source(self) -> str:
        helpers = [
            *map(self.define_reader, self.options),
            *map(self.define_writer, self.table.results()),
        ]
        return SOURCE.format("\n\n".join(helpers), "\n\n".join(map(self.define_op, self.ops)))


if __name__ == "__main__":
    source, header, *inputs = sys.argv[1:]
    generator = Generator(op_table.read(inputs))
    Path(header).write_text(generator.header())
    Path(source).write_text(generator.source())

"""The table of ops that the C and Python bindings are generated from.

It is read from the public headers, so declaring an op there is all that binding it takes. Whatever
this cannot read stops the build.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

RESULTS = r"Tensor|std::vector<Tensor>|\w+Result"
DECLARATION = re.compile(
    rf"""(?P<comment>(?:^//.*\n)*)^(?:
        (?P<result>{RESULTS})\ (?P<op>[A-Z]\w*)\((?P<parameters>[^;]*)\);
        | struct\ (?P<struct>\w+)\ \{{\n(?P<fields>(?s:.*?))^\}};
        | enum\ class\ (?P<enum>\w+)\ :\ \w+\ \{{(?P<values>[^}}]*)\}};
    )\n(?P<gap>\n?)""",
    re.MULTILINE | re.VERBOSE,
)
MEMBER = re.compile(r"(?P<above>(?:^  //.*\n)*)^  (?P<text>\w[^;]*);(?: *//(?P<beside>.*))?", re.M)
VARIABLE = re.compile(r"(?:const )?(?P<type>.+?)&? (?P<name>\w+)(?: = (?P<default>.+))?")


@dataclass
class Variable:
    """A parameter or a field."""

    type: str
    name: str
    default: str | None
    doc: str = ""


@dataclass
class Struct:
    name: str
    fields: list[Variable]
    doc: str


@dataclass
class Op:
    name: str
    result: str
    parameters: list[Variable]  # Less the source location.
    takes_location: bool
    doc: str


@dataclass
class Table:
    ops: list[Op] = field(default_factory=list)
    structs: dict[str, Struct] = field(default_factory=dict)
    enums: dict[str, list[str]] = field(default_factory=dict)  # The values, without their k.

    def options(self, variable: Variable) -> Struct | None:
        """The struct whose fields are an op's keyword options, if `variable` is that."""
        return self.structs.get(variable.type) if variable.name in ("options", "op") else None

    def results(self) -> list[Struct]:
        return [self.structs[name] for name in self.structs if name.endswith("Result")]


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def text_of(comment: str) -> str:
    return "\n".join(re.sub(r"^ *// ?", "", line) for line in comment.splitlines()).strip()


def variable_of(text: str, doc: str = "") -> Variable:
    parts = VARIABLE.fullmatch(" ".join(text.split()))
    if parts is None:
        raise SystemExit(f"op_table cannot read the declaration '{text}'")
    return Variable(parts["type"], parts["name"], parts["default"], doc)


def fields_of(body: str) -> Iterator[Variable]:
    for member in MEMBER.finditer(body):
        is_function = re.search(r"\)( const| = default)?$", member["text"].split(" = std::")[0])
        if not is_function:
            doc = text_of(member["above"]) or (member["beside"] or "").strip()
            yield variable_of(member["text"], doc)


def read_header(text: str, table: Table) -> None:
    """An op with no comment has that of its paragraph, or else that of its header."""
    overview = re.search(r"^#define .*\n\n((?://.*\n)*)", text, re.MULTILINE)
    paragraph = ""
    ops_before = len(table.ops)
    for found in DECLARATION.finditer(text):
        paragraph = text_of(found["comment"]) or paragraph
        if found["op"]:
            parameters = [variable_of(part) for part in found["parameters"].split(",")]
            given = [parameter for parameter in parameters if parameter.type != "SourceLocation"]
            doc = paragraph or text_of(overview[1] if overview else "")
            table.ops.append(Op(found["op"], found["result"], given, given != parameters, doc))
        elif found["struct"]:
            name = found["struct"]
            table.structs[name] = Struct(name, list(fields_of(found["fields"])), paragraph)
        else:
            table.enums[found["enum"]] = re.findall(
                r"\bk(\w+)", re.sub("//.*", "", found["values"])
            )
        if found["gap"]:
            paragraph = ""
    declared = re.findall(rf"^(?:{RESULTS}) [A-Z]\w*\(", text, re.MULTILINE)
    if len(declared) != len(table.ops) - ops_before:
        raise SystemExit(f"op_table cannot read all of these ops: {declared}")


def read(headers: list[str]) -> Table:
    table = Table()
    for header in sorted(headers):
        read_header(Path(header).read_text(), table)
    return table

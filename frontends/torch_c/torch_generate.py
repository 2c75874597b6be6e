"""Writes libtreadle_torch's C header, kernel declarations, operator records and C wrappers."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import NamedTuple

import torch_table
from torch_table import IGNORED_TYPES, Parameter, Row

NOTICE = "// Generated from frontends/torch_c/table by torch_generate.py.\n"
HEADER_START = """
// The C interface of ocaml-torch 0.11, served by libtreadle_torch.
//
// Each handle that is returned is the caller's, to be freed once; arguments are borrowed. A list of
// tensors ends in NULL. Lists and strings are released with free().

#ifndef TREADLE_TORCH_H
#define TREADLE_TORCH_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct treadle_torch_tensor* tensor;
typedef struct treadle_torch_scalar* scalar;
typedef struct treadle_torch_optimizer* optimizer;
typedef struct treadle_torch_module* module;
typedef struct treadle_torch_ivalue* ivalue;
"""
HEADER_END = """
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
"""


class Kind(NamedTuple):
    name: str
    cpp: str


KINDS = {
    "Tensor": Kind("tensor", "Tensor"),
    "Tensor[]": Kind("tensors", "Tensors"),
    "Scalar": Kind("scalar", "Scalar"),
    "int": Kind("integer", "Index"),
    "int[]": Kind("integers", "Shape"),
    "float": Kind("real", "double"),
    "bool": Kind("boolean", "bool"),
    "str": Kind("text", "std::string"),
    "ScalarType": Kind("type", "Type"),
    "Device": Kind("device", "int"),
}
BY_VALUE = {"Index", "double", "bool", "Type", "int"}
NAMED_DEFAULTS = {"Mean": "1", "long": "4", "contiguous_format": "0"}


class Argument(NamedTuple):
    """What a kernel takes, and how that is made from the boxed arguments `a`."""

    cpp: str
    name: str
    source: str

    @property
    def plain(self) -> str:
        return self.cpp.removeprefix("const ").removesuffix("&")

    def made_from(self, other: Argument) -> Argument:
        if self.plain == other.plain:
            return self._replace(source=other.source)
        if self.plain == "Tensor":
            return self._replace(source=f"Tensor::wrapping({other.source})")
        return self._replace(source=f"{self.plain}{{{other.source}}}")


def constant(name: str, spelling: str) -> Argument:
    """A value as a note or a schema spells it."""
    if spelling in ("True", "False"):
        return Argument("bool", name, spelling.lower())
    if spelling.isidentifier():
        return Argument("std::string_view", name, quoted(spelling))
    return Argument("int" if spelling.isdigit() else "double", name, spelling)


def kind_of(p: Parameter) -> Kind:
    return KINDS["Tensor" if p.is_wrapped else p.type + "[]" * p.is_list]


def own_arguments(row: Row) -> list[Argument]:
    arguments = [constant(name, value) for name, value in row.constants.items()]
    gathered = []
    for i, p in enumerate(row.parameters):
        if p.is_option and p.name == "dtype":
            arguments.append(Argument("const Options&", "options", f"options_at(a + {i})"))
        if p.is_option or p.is_out or p.type in IGNORED_TYPES:
            continue
        kind = kind_of(p)
        cpp, source = kind.cpp, f"a[{i}].to_{kind.name}()"
        if p.is_optional and kind.name != "tensor":
            cpp = f"std::optional<{cpp}>"
            source = f"a[{i}].is_none() ? {cpp}() : {source}"
        argument = Argument(cpp if kind.cpp in BY_VALUE else f"const {cpp}&", p.name, source)
        if row.gathered and p.name.startswith(row.gathered):
            gathered.append(source)
            listed = "{" + ", ".join(gathered) + "}"
            argument = Argument(f"const std::vector<{cpp}>&", row.gathered, listed)
            if len(gathered) > 1:
                arguments.pop()
        arguments.append(argument)
    return arguments


def destination_options(row: Row) -> Argument:
    return Argument("const Options&", "options", f"options_like(a[{len(row.parameters) - 1}])")


def bound_arguments(row: Row, meant: Row) -> list[Argument]:
    """What the kernel of `meant` gets in a call of `row`."""
    own = {a.name: a for a in own_arguments(row)}
    if row.form == "out":
        own.setdefault("options", destination_options(row))
    defaults = {p.name: p.default for p in meant.parameters if p.default} | meant.constants
    spellings = defaults | {name: name for name in own} | row.bindings
    wanted = own_arguments(meant)
    names = {a.name for a in wanted}
    if unmatched := (names - spellings.keys()) | (row.bindings.keys() - names):
        raise SystemExit(f"{row.full_name} and {meant.full_name} differ in {sorted(unmatched)}")

    def bound(a: Argument) -> Argument:
        spelling = spellings[a.name]
        if spelling in own:
            return a.made_from(own[spelling])
        if spelling in ("None", "[]"):
            return a._replace(source=f"{a.plain}()")
        if a.plain == "Type":
            return a._replace(source=f"Type::{spelling}")
        return a.made_from(constant(a.name, spelling))

    return [bound(a) for a in wanted]


def signature(kernel: str, arguments: list[Argument]) -> tuple[str, ...]:
    return (kernel, *(argument.cpp for argument in arguments))


class Generator:
    def __init__(self) -> None:
        self.rows = torch_table.rows()
        functions = [row for row in self.rows if row.form == "function"]
        self.functions = {signature(row.callee, own_arguments(row)) for row in functions}
        self.with_kernel = {row.full_name: row for row in self.rows if not row.meant}

    def arguments(self, row: Row) -> list[Argument]:
        """The `_out` form of a factory takes its options from the destination."""
        own = own_arguments(row)
        extended = [*own, destination_options(row)]
        is_factory = row.form == "out" and signature(row.callee, extended) in self.functions
        return extended if is_factory else own

    def declarations(self, rows: list[Row]) -> str:
        lines: dict[tuple[str, ...], str] = {}
        for row in sorted(rows, key=lambda r: (r.kernel, r.form != "function", r.name != r.kernel)):
            if row.refusal or row.meant:
                continue
            arguments = self.arguments(row)
            result = "Tensors" if len(row.results) > 1 else KINDS[row.results[0]].cpp
            listed = ", ".join(f"{a.cpp} {a.name}" for a in arguments)
            line = f"{'void' if row.form == 'own' else result} {row.callee}({listed});\n"
            lines.setdefault(signature(row.callee, arguments), line)
        start = '#pragma once\n#include <string_view>\n#include "tensor.h"\n'
        start += "namespace treadle::torch::ops {\n"
        return start + "".join(lines.values()) + "}\n"

    def thunk_body(self, row: Row) -> str:
        served = self.with_kernel[row.meant] if row.meant else row
        arguments = bound_arguments(row, served) if row.meant else self.arguments(row)
        call = f"ops::{served.callee}({', '.join(a.source for a in arguments)})"
        if served.returns_list and row.results == ["Tensor"]:
            call += "[0]"
        return f"{call}; return a[0];" if row.form == "own" else f"return Value({call});"

    def definitions(self, family: str, rows: list[Row]) -> str:
        thunks: dict[str, str] = {}
        lists: dict[str, str] = {}
        savings: dict[str, str] = {}
        records = []
        families = {family} | {self.with_kernel[row.meant].family for row in rows if row.meant}
        for row in rows:
            thunk, refusal = "nullptr", row.refusal
            if not refusal:
                thunk = thunks.setdefault(self.thunk_body(row), f"kernel_{len(thunks)}")
            listed = ", ".join(map(parameter_record, row.parameters))
            parameters = lists.setdefault(listed, f"parameters_{len(lists)}") if listed else "{}"
            listed = ", ".join(saving_records(row))
            saved = savings.setdefault(listed, f"saved_{len(savings)}") if listed else "{}"
            saves_nothing = str(row.saved == ["nothing"]).lower()
            results = "Operator::list" if row.returns_list else len(row.results)
            records.append(
                f"  {{{quoted(row.name)}, {quoted(row.overload)}, {quoted(row.kernel)}, "
                f"{parameters}, Form::{row.form}, {len(row.outs)}, {results}, {thunk}, "
                f"{quoted(refusal)}, {saved}, {saves_nothing}}},\n"
            )
        return "".join(
            [
                '#include "api/entry.h"\n',
                *(f'#include "families/{name}.h"\n' for name in sorted(families)),
                "namespace treadle::torch {\nnamespace {\n",
                *(
                    f"Value {n}([[maybe_unused]] const Value* a) {{ {b} }}\n"
                    for b, n in thunks.items()
                ),
                *(f"constexpr Parameter {n}[] = {{{listed}}};\n" for listed, n in lists.items()),
                *(f"constexpr Saving {n}[] = {{{listed}}};\n" for listed, n in savings.items()),
                "constexpr Operator operators[] = {\n",
                *records,
                f"}};\n}}\nOperators {family}_operators() {{ return operators; }}\n}}\n",
                "using treadle::torch::Word;\n",
                *(wrapper(row, i) for i, row in enumerate(rows) if row.symbol),
            ]
        )

    def files(self) -> dict[str, str]:
        families: dict[str, list[Row]] = {}
        for row in self.rows:
            families.setdefault(row.family, []).append(row)
        files = {"include/treadle_torch.h": c_header(), "index.cpp": index(list(families))}
        for family, rows in families.items():
            files[f"families/{family}.h"] = self.declarations(rows)
            operators = [row for row in rows if row.is_operator]
            files[f"families/{family}.cpp"] = self.definitions(family, operators)
        return files


def quoted(text: str | None) -> str:
    return "nullptr" if text is None else json.dumps(text)


def parameter_record(p: Parameter) -> str:
    kind = "ignored" if p.type in IGNORED_TYPES else KINDS[p.type + "[]" * p.is_list].name
    default = NAMED_DEFAULTS.get(p.default or "", p.default)
    flags = ", ".join(
        str(f).lower() for f in (p.is_optional, p.is_keyword, p.is_passed, p.is_wrapped)
    )
    return f"{{{quoted(p.name)}, {quoted(default)}, Kind::{kind}, {p.length}, {flags}}}"


def saving_records(row: Row) -> list[str]:
    if row.form not in ("function", "in_place") or row.saved == ["nothing"]:
        return []
    positions = {p.name: i for i, p in enumerate(row.parameters)}
    records = []
    for entry in row.saved:
        name, _, needing = entry.partition(":")
        bits = sum(1 << positions[n] for n in needing.split(",")) if needing else 2**32 - 1
        _, is_result, number = name.partition("result")
        position = int(number or 0) if is_result else positions[name.removesuffix("*")]
        flags = f"{bool(is_result)}, {name.endswith('*')}".lower()
        records.append(f"{{{position}, {flags}, {bits}}}")
    return records


def word(p: Parameter) -> str:
    if p.is_list:
        return f"{{.pointer = {p.name}_data, .integer = {p.name}_len}}"
    member = {"Tensor": "pointer", "Scalar": "pointer", "str": "pointer", "float": "real"}
    return f"{{.{member.get(p.type, 'integer')} = {p.c_parameters()[0][1]}}}"


def wrapper(row: Row, number: int) -> str:
    words = ", ".join(word(p) for p in row.parameters if p.is_passed)
    arguments = f"__func__, treadle::torch::operators[{number}], words"
    call = (
        f"return enter({arguments}, nullptr)"
        if row.returns_list
        else f"enter({arguments}, results)"
    )
    return f"{row.prototype()} {{ const Word words[] = {{{words}}}; {call}; }}\n"


def index(families: list[str]) -> str:
    return "".join(
        [
            '#include "api/entry.h"\n',
            "namespace treadle::torch {\n",
            *(f"Operators {family}_operators();\n" for family in families),
            "std::vector<Operators> operators_by_family() {\n  return {",
            ", ".join(f"{family}_operators()" for family in families),
            "};\n}\n}\n",
        ]
    )


def c_header() -> str:
    lines, family = [], ""
    for prototype in sorted(torch_table.prototypes(), key=lambda p: p.symbol.startswith("atg_")):
        if prototype.family != family:
            family = prototype.family
            lines += ["", f"// ---- {family}", ""]
        # In C++20, a line that starts with `module` declares one.
        start = "extern " if prototype.result == "module" else ""
        lines += [*prototype.comment, f"{start}{prototype};"]
    return HEADER_START + "\n".join(lines) + "\n" + HEADER_END


def main(folder: Path) -> None:
    files = {folder / name: NOTICE + text for name, text in Generator().files().items()}
    for stale in set(folder.glob("families/*")) - files.keys():
        stale.unlink()
    for path, text in files.items():
        # A file that keeps its time is not compiled again.
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

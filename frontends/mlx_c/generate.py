"""Write libmlxc's headers and wrappers from its table. table/README.md has the format."""

import argparse
import json
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

TABLE = Path(__file__).resolve().parent / "table"
# From the oldest to the newest.
LEVELS = [level["name"] for level in json.loads(TABLE.with_name("levels.json").read_bytes())]
NUMBERS = {"int", "float", "double", "size_t", "uint64_t", "uintptr_t"}
UNCHECKED = NUMBERS | {"void*", "const void*", "mlx_error_handler_func", "mlx_io_vtable"}


class Parameter(NamedTuple):
    type: str  # A function pointer's holds "(*)".
    name: str
    nullable: bool

    def declare(self, prefix: str = "") -> str:
        if "(*)" in self.type:
            return self.type.replace("(*)", f"(*{prefix}{self.name})")
        return f"{self.type} {prefix}{self.name}"


class Function(NamedTuple):
    returns: str
    name: str
    parameters: list[Parameter]
    action: str

    def groups(self) -> Iterator[tuple[Parameter, Parameter | None]]:
        """Each parameter, with the one after it if that is its length."""
        rest = list(self.parameters)
        while rest:
            first = rest.pop(0)
            is_list = first.type.endswith("*") and "void" not in first.type
            counted = is_list and rest and rest[0].name in (f"{first.name}_num", "size", "dim")
            yield first, rest.pop(0) if counted else None

    def results(self) -> list[Parameter]:
        found = []
        for parameter, length in self.groups():
            is_input = re.fullmatch(r"const \w+\*|FILE\*|void\*", parameter.type)
            if length or is_input or not parameter.type.endswith("*"):
                break
            found.append(parameter)
        return found


class Entry(NamedTuple):
    levels: list[str]
    content: Function | str


def parse_levels(text: str) -> list[str]:
    """One level, or a range with both its ends, either of which may be left open."""
    first, dots, last = text.partition("..")
    if not dots:
        last = first
    return LEVELS[LEVELS.index(first or LEVELS[0]) : LEVELS.index(last or LEVELS[-1]) + 1]


def parse_parameter(text: str) -> Parameter:
    if pointer := re.search(r"\(\*(\w+)\)", text):
        return Parameter(text.replace(pointer[0], "(*)"), pointer[1], False)
    if text == "...":
        return Parameter(text, "", False)
    type_, _, name = text.removesuffix("?").rpartition(" ")
    return Parameter(type_, name, text.endswith("?"))


def read(path: Path) -> Iterator[Entry]:
    table = path.read_text(encoding="utf-8").rstrip()
    for block in re.split(r"\n(?!  (?:=|do|status|by hand))", table):
        tag = re.match(r"\[(\S+)\] ", block)
        levels = parse_levels(tag[1]) if tag else LEVELS
        text, _, action = (block[tag.end() :] if tag else block).partition("\n  ")
        if not action:
            yield Entry(levels, text)
            continue
        match = re.fullmatch(r"(.+?) (\w+)\((.*)\)", text)
        if not match:
            raise SystemExit(f"{path}: not a prototype: {text}")
        listed = [] if match[3] == "void" else re.split(r", (?![^(]*\))", match[3])
        parameters = list(map(parse_parameter, listed))
        yield Entry(levels, Function(match[1], match[2], parameters, action))


def functions(level: str) -> dict[str, Function]:
    return {
        content.name: content
        for path in sorted(TABLE.glob("*.txt"))
        for levels, content in read(path)
        if isinstance(content, Function) and level in levels
    }


def prototype(function: Function) -> str:
    listed = [p.declare().strip() + " /* may be empty */" * p.nullable for p in function.parameters]
    start = f"{function.returns} {function.name}("
    line = f"{start}{', '.join(listed) or 'void'});"
    if len(line) <= 100:
        return line
    return start + "\n" + textwrap.indent(",\n".join(listed), "    ") + ");"


def header(entries: list[Entry], level: str) -> str:
    """The opening comment and includes, then the rest with C linkage."""
    lines = [
        content if isinstance(content, str) else prototype(content)
        for levels, content in entries
        if level in levels
    ]
    opening = next((i for i, line in enumerate(lines) if line == "---"), len(lines))
    return "\n".join(
        [
            "#pragma once\n",
            *lines[:opening],
            '\n#ifdef __cplusplus\nextern "C" {\n#endif\n',
            *lines[opening + 1 :],
            "\n#ifdef __cplusplus\n}\n#endif\n",
        ]
    )


def conversion(parameter: Parameter, length: Parameter | None) -> str:
    """The checked C++ value of an argument."""
    name = parameter.name
    if length and parameter.type == "const int*":
        kind = "axes" if re.search(r"(^|_)ax[ei]s", name) else "shape"
        kind = "axis_set" if parameter.nullable else kind
        return f'{kind}_from(c_{name}, c_{length.name}, "{name}")'
    if length:
        return f'list_from(c_{name}, c_{length.name}, "{name}")'
    if parameter.type in UNCHECKED:
        return f"c_{name}"
    if parameter.nullable:
        return f"if_present(c_{name})"
    return f'checked(c_{name}, "{name}")'


def statements(function: Function) -> Iterator[str]:
    verb, _, expression = function.action.partition(" ")
    names = [parameter.name for parameter in function.parameters]
    if "dtor" in names:  # First, so that a bad argument does not leak the payload.
        yield f"const Owner owner = own(c_{'payload' if 'payload' in names else 'data'}, c_dtor);"
    results = function.results()
    for result in results:
        yield f'checked(c_{result.name}, "{result.name}");'
    for parameter, length in list(function.groups())[len(results) :]:
        if parameter.name != "dtor" and not re.search(rf"\(c_{parameter.name}\b", expression):
            yield f"[[maybe_unused]] auto&& {parameter.name} = {conversion(parameter, length)};"

    if verb == "do":
        yield f"{expression};"
        yield "return;" if function.returns == "void" else "return 0;"
    elif verb == "status":
        yield f"return {expression};"
    elif not results:
        yield f"return returned<{function.returns}>({expression});"
    elif len(results) == 1:
        yield f"return store(c_{results[0].name}, {expression});"
    else:
        values = [f"value_{i}" for i in range(len(results))]
        yield f"auto [{', '.join(values)}] = {expression};"
        for result, value in zip(results, values, strict=True):
            yield f"store(c_{result.name}, std::move({value}));"
        yield "return 0;"


def wrapper_name(function: Function, levels: list[str]) -> str:
    """It tells apart the rows of one function."""
    return f"treadle_{function.name}_{re.sub('[.-]', '_', levels[0])}"


def wrapper(function: Function, levels: list[str]) -> str:
    listed = ", ".join(parameter.declare("c_") for parameter in function.parameters)
    gives_status = function.action.startswith("do") or function.results()
    failure = "" if function.returns == "void" else " 1" if gives_status else " {}"
    body = "".join(f"  {statement}\n" for statement in statements(function))
    return (
        f"TREADLE_EXPORT_C {function.returns} {wrapper_name(function, levels)}({listed}) try {{\n"
        f'{body}}} catch (...) {{\n  report_exception("{function.name}");\n  return{failure};\n}}\n'
    )


def wrapped(entries: list[Entry]) -> list[tuple[Function, list[str]]]:
    return [
        (content, levels)
        for levels, content in entries
        if isinstance(content, Function) and content.action != "by hand"
    ]


def wrappers_source(entries: list[Entry]) -> str:
    wrappers = [wrapper(function, levels) for function, levels in wrapped(entries)]
    return "\n".join(['#include "parts.h"\n', "namespace treadle::mlxc {\n", *wrappers, "}\n"])


def forwarder(function: Function, index: int) -> str:
    listed = ", ".join(parameter.declare() for parameter in function.parameters)
    arguments = ", ".join(parameter.name for parameter in function.parameters)
    return (
        f"{function.returns} {function.name}({listed}) {{\n"
        f"  return reinterpret_cast<decltype(&{function.name})>(wrappers[{index}])({arguments});\n"
        "}\n"
    )


def level_source(entries: list[Entry], level: str) -> str:
    """Each function of the level, as a jump to its wrapper."""
    rows = [(function, levels) for function, levels in wrapped(entries) if level in levels]
    return "\n".join(
        [
            '#include "loader.h"\n',
            "static const char* const names[] = {",
            *(f'    "{wrapper_name(function, levels)}",' for function, levels in rows),
            "};",
            f"static void* wrappers[{len(rows)}];\n",
            "[[gnu::constructor]] static void load() {",
            f"  treadle::mlxc::find_wrappers(TREADLE_WRAPPERS, names, wrappers, {len(rows)});",
            "}\n",
            *(forwarder(function, index) for index, (function, _) in enumerate(rows)),
        ]
    )


def write(path: Path, text: str) -> None:
    """Leaves a file that is up to date alone, so that nothing rebuilds."""
    text = "/* Generated from Treadle's frontends/mlx_c/table. */\n" + text
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output
    tables = {path.stem: list(read(path)) for path in sorted(TABLE.glob("*.txt"))}
    everything = [entry for entries in tables.values() for entry in entries]
    write(output / "wrappers.cpp", wrappers_source(everything))
    for level in LEVELS:
        write(output / level / "level.cpp", level_source(everything, level))
        folder = output / level / "include/mlx/c"
        for name, entries in tables.items():
            write(folder / f"{name}.h", header(entries, level))
        includes = "".join(f'#include "{name}.h"\n' for name in tables)
        write(folder / "mlx.h", f"#pragma once\n\n{includes}")


if __name__ == "__main__":
    main()

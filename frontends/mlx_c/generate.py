"""Write libmlxc's headers and wrappers from its table. table/README.md has the format."""

import argparse
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

TABLE = Path(__file__).resolve().parent / "table"
LEVELS = ("0.7", "0.6")
NUMBERS = {"bool", "int", "float", "double", "size_t", "uint64_t", "uintptr_t"}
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
    level: str | None  # None if all levels have it.
    content: Function | str


def parse_parameter(text: str) -> Parameter:
    if pointer := re.search(r"\(\*(\w+)\)", text):
        return Parameter(text.replace(pointer[0], "(*)"), pointer[1], False)
    if text == "...":
        return Parameter(text, "", False)
    type_, _, name = text.removesuffix("?").rpartition(" ")
    return Parameter(type_, name, text.endswith("?"))


def read(path: Path) -> Iterator[Entry]:
    for block in re.split(r"\n(?!  (?:=|do|by hand))", path.read_text(encoding="utf-8").rstrip()):
        level = block[1:4] if block.startswith("[") else None
        text, _, action = (block[6:] if level else block).partition("\n  ")
        if not action:
            yield Entry(level, text)
            continue
        match = re.fullmatch(r"(.+?) (\w+)\((.*)\)", text)
        if not match:
            raise SystemExit(f"{path}: not a prototype: {text}")
        listed = [] if match[3] == "void" else re.split(r", (?![^(]*\))", match[3])
        yield Entry(level, Function(match[1], match[2], list(map(parse_parameter, listed)), action))


def functions(level: str) -> dict[str, Function]:
    return {
        content.name: content
        for path in sorted(TABLE.glob("*.txt"))
        for only, content in read(path)
        if isinstance(content, Function) and only in (None, level)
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
        for only, content in entries
        if only in (None, level)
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
    elif not results:
        yield f"return returned<{function.returns}>({expression});"
    elif len(results) == 1:
        yield f"return store(c_{results[0].name}, {expression});"
    else:
        yield f"auto [first, second] = {expression};"
        yield f"store(c_{results[0].name}, std::move(first));"
        yield f"return store(c_{results[1].name}, std::move(second));"


def wrapper(function: Function) -> str:
    listed = ", ".join(parameter.declare("c_") for parameter in function.parameters)
    gives_status = function.action.startswith("do") or function.results()
    failure = "" if function.returns == "void" else " 1" if gives_status else " {}"
    body = "".join(f"  {statement}\n" for statement in statements(function))
    return (
        f"TREADLE_EXPORT_C {function.returns} {function.name}({listed}) try {{\n{body}"
        f"}} catch (...) {{\n  report_exception(__func__);\n  return{failure};\n}}\n"
    )


def source(entries: list[Entry], level: str | None) -> str:
    wrappers = [
        wrapper(content)
        for only, content in entries
        if only == level and isinstance(content, Function) and content.action != "by hand"
    ]
    return "\n".join(['#include "parts.h"\n', "namespace treadle::mlxc {\n", *wrappers, "}\n"])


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
    write(output / "shared.cpp", source(everything, None))
    for level in LEVELS:
        write(output / level / "level.cpp", source(everything, level))
        folder = output / level / "include/mlx/c"
        for name, entries in tables.items():
            write(folder / f"{name}.h", header(entries, level))
        includes = "".join(f'#include "mlx/c/{name}.h"\n' for name in tables)
        write(folder / "mlx.h", f"#pragma once\n\n{includes}")


if __name__ == "__main__":
    main()

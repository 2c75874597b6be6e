"""Check that Python can reach every public C++ op.

The headers say which functions give arrays. The linker says which of them the extension calls.
"""

import re
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from write_reference import declarations

HEADERS = Path(__file__).resolve().parents[1] / "include/treadle"
NOT_FOR_USERS = ("extension", "graph")

# The ops that have no binding, by their names within `treadle`, under the reason.
REASONS = {
    "Python slices with subscripts": "slice slice_update",
    "The shift of that name is `left_shift`, and this one prints": "operator<<",
    "It is a product of entries of `shape`": "number_of_elements",
    "It is `linalg.eig`, packed for callers without complex arrays": "linalg::real_eig",
    "It is the first half of `vmap`, which libmlxc offers apart": "trace_one_entry",
    "`load` calls the overloads that take a reader": "load load_gguf load_npz load_safetensors",
    "Python has its own, for its modules and trees": "nn::differentiate "
    "distributed::average_gradients optim::clip_gradients",
}


class Function(NamedTuple):
    name: str  # With its namespaces.
    result: str
    header: str


def _statements(header: str) -> Iterator[tuple[str, str]]:
    """What stands directly in a namespace, each after that namespace's name."""
    text = re.sub(r'"(?:\\.|[^"\\\n])*"|//[^\n]*', "", declarations(header))
    namespaces: list[str] = []
    statement = ""
    depth = 0
    for piece in re.split(r"([{};])", text):
        opening = re.fullmatch(r"\s*namespace ([\w:]+)\s*", statement)
        if piece == "{" and opening:
            namespaces.append(opening[1])
            statement = ""
        elif piece == "}" and depth == 0:
            namespaces.pop()
        elif piece == ";" and depth == 0:
            yield "::".join(namespaces), " ".join(statement.split())
            statement = ""
        else:
            depth += (piece == "{") - (piece == "}")
            statement += piece


def _mentions(text: str, names: set[str]) -> bool:
    return not names.isdisjoint(re.findall(r"\w+", text))


def read_headers(folder: Path) -> tuple[list[Function], set[str]]:
    """The free functions, and the names of the types that hold arrays."""
    functions = []
    types: dict[str, str] = {}
    for path in sorted(folder.rglob("*.h")):
        for namespace, statement in _statements(path.read_text(encoding="utf-8")):
            if match := re.match(r"(?:template <.*?> )?(?:struct|class|using) (\w+)", statement):
                if "= std::function" not in statement.partition("{")[0]:
                    types[match[1]] = types.get(match[1], "") + statement
            elif match := re.match(r"(.*?[ &*])(operator[^\w(]+|\w+)\(", statement):
                header = path.relative_to(folder).as_posix()
                functions.append(Function(f"{namespace}::{match[2]}", match[1], header))
    holders = {"Array"}
    while more := {name for name, text in types.items() if _mentions(text, holders)} - holders:
        holders |= more
    return functions, holders


def free_functions(binary: Path, which: str) -> set[str]:
    """The signatures of Treadle's, among the dynamic symbols that `nm`'s option `which` lists."""
    command = ["nm", "--dynamic", "--demangle", which, str(binary)]
    listing = re.sub(r"\[abi:\w+\]", "", subprocess.check_output(command, text=True))
    # Types are CamelCase, and namespaces are not.
    found = re.findall(r" [TU] (treadle::(?:[a-z]\w*::)*[^:\s(]+\(.*)", listing)
    return {signature for signature in found if "::detail::" not in signature.partition("(")[0]}


def complaints(
    headers: Path, exported: Iterable[str], imported: set[str], reasons: Mapping[str, str]
) -> list[str]:
    functions, holders = read_headers(headers)
    declared = {function.name for function in functions}
    ops = {
        function.name: function.header
        for function in functions
        if _mentions(function.result, holders) and not function.header.startswith(NOT_FOR_USERS)
    }
    excused = {f"treadle::{name}" for names in reasons.values() for name in names.split()}
    found = []
    unbound = set()
    for signature in sorted(exported):
        name = signature.partition("(")[0]
        if name not in declared:  # So an op cannot escape by a form that is not understood here.
            found.append(f"{name} is exported, but no declaration of it was found")
        elif name in ops and signature not in imported:
            unbound.add(name)
            if name not in excused:
                found.append(f"{ops[name]}: {signature} has no Python binding and no reason")
    return found + [f"{name} needs no reason" for name in sorted(excused - unbound)]


def built_symbols() -> tuple[set[str], set[str]]:
    """What the installed engine exports, and what the extension imports."""
    import treadle.core

    extension = Path(treadle.core.__file__)
    exported = free_functions(extension.parent / "lib/libtreadle.so", "--defined-only")
    return exported, free_functions(extension, "--undefined-only")


def main() -> int:
    found = complaints(HEADERS, *built_symbols(), REASONS)
    for complaint in found:
        print(complaint)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())

"""Check that the built package keeps every recorded name, signature and C symbol."""

import argparse
import ast
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from inspect import Parameter
from pathlib import Path
from typing import NamedTuple

import public_python
import treadle
from treadle._c_headers import declarations, enumerators, without_names
from treadle._mlxc_levels import Levels

STORED = Path(__file__).resolve().parents[1] / "tests/data/public_api.txt"
HEADING = (
    "# What every later version keeps. `./dev record-api` adds to it; no line is ever taken out."
)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class ApiEntry(NamedTuple):
    scope: str  # A module or a library.
    name: str
    form: str  # What follows the name: parameters, a value, a C type, or nothing.


def python_api(with_inherited: bool) -> Iterator[ApiEntry]:
    interface = public_python.interface()
    public = {id(entry.value) for entries in interface.values() for entry in entries}
    for module, entries in interface.items():
        for entry in entries:
            if with_inherited or not entry.is_inherited:
                yield from (ApiEntry(module, entry.name, form) for form in entry.forms)
            if isinstance(entry.value, type):
                bases = entry.value.__mro__[1:-1]
                known = [b for b in bases if id(b) in public or b.__module__ == "builtins"]
                for base in known:
                    if with_inherited or not any(base in other.__mro__[1:] for other in known):
                        yield ApiEntry(module, entry.name, f" is a {base.__name__}")


def c_api(scope: str, header: str, symbols: Iterable[str]) -> Iterator[ApiEntry]:
    """The types, and each symbol with its prototype. Parameters' names and `const` are left out."""
    prototypes = {}
    for declaration in declarations(header):
        if match := re.fullmatch(r"typedef enum \w* ?\{(.*)\} (\w+)", declaration):
            for case, value in enumerators(match[1]):
                yield ApiEntry(scope, f"{match[2]}.{case}", f" = {value}")
        elif match := re.fullmatch(r"typedef struct \w* ?(\{.*\}) (\w+)", declaration):
            yield ApiEntry(scope, match[2], f" {match[1]}")
        elif match := re.fullmatch(r"([\w *]+?) ?\b(\w+)(\(.*\))", declaration):
            prototypes[match[2]] = f": {match[1]}{without_names(match[3])}"
        elif match := re.fullmatch(r"typedef (.*)\(\*(\w+)\)(.*)", declaration):
            yield ApiEntry(scope, match[2], f": {match[1]}(*){match[3]}")
    yield from (ApiEntry(scope, symbol, prototypes.get(symbol, "")) for symbol in symbols)


def exported_symbols(library: Path) -> list[str]:
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True)
    return [line.split()[-1] for line in listing.splitlines()]


def c_interfaces() -> Iterator[tuple[str, Path, Iterable[Path]]]:
    """The name, the library and the headers of each."""
    package = Path(treadle.__file__).parent
    levels = Levels(package)
    for level in levels.names:
        folders = levels.folders(level)
        headers = folders["includedir"].glob("mlx/c/*.h")
        yield f"libmlxc-{level}", folders["libdir"] / "libmlxc.so", headers
    header = package / "include/treadle_torch.h"
    yield "libtreadle_torch", package / "lib/libtreadle_torch.so", [header]


def offered(with_inherited: bool = True) -> set[ApiEntry]:
    """All that the built package has."""
    api = set(python_api(with_inherited))
    for scope, library, headers in c_interfaces():
        header = "".join(path.read_text(encoding="utf-8") for path in headers)
        api.update(c_api(scope, header, exported_symbols(library)))
    return api


def _parameters(form: str) -> list[Parameter]:
    """Each default is its source text."""
    definition = ast.parse(f"def f{form}: ...").body[0]
    assert isinstance(definition, ast.FunctionDef)
    given = definition.args
    missing = [None] * (len(given.posonlyargs + given.args) - len(given.defaults))
    defaults = iter([*missing, *given.defaults, *given.kw_defaults])
    kinds = {
        Parameter.POSITIONAL_ONLY: given.posonlyargs,
        Parameter.POSITIONAL_OR_KEYWORD: given.args,
        Parameter.KEYWORD_ONLY: given.kwonlyargs,
    }
    parameters = []
    for kind, arguments in kinds.items():
        for argument, default in zip(arguments, defaults, strict=False):
            text = ast.unparse(default) if default else Parameter.empty
            parameters.append(Parameter(argument.arg, kind, default=text))
    if given.vararg:
        parameters.append(Parameter("args", Parameter.VAR_POSITIONAL))
    if given.kwarg:
        parameters.append(Parameter("kwargs", Parameter.VAR_KEYWORD))
    return parameters


def accepts_all_calls(new: str, old: str) -> bool:
    """Whether each call that fits the Python signature `old` means the same under `new`."""
    before, after = _parameters(old), _parameters(new)
    left = {parameter.name: parameter for parameter in after}
    for place, was in enumerate(before):
        is_positional = was.kind <= Parameter.POSITIONAL_OR_KEYWORD
        name = after[place].name if is_positional and place < len(after) else was.name
        now = left.pop(name, None)
        if now is None or was.default not in (Parameter.empty, now.default):
            return False
        is_freed = now.kind == Parameter.POSITIONAL_OR_KEYWORD and was.kind not in VARIADIC
        if now.kind != was.kind and not is_freed:
            return False
        if was.kind != Parameter.POSITIONAL_ONLY and now.name != was.name:
            return False
    took_any_number = any(p.kind == Parameter.VAR_POSITIONAL for p in before)
    for added in left.values():
        if added.default is Parameter.empty and added.kind not in VARIADIC:
            return False
        if took_any_number and added.kind <= Parameter.POSITIONAL_OR_KEYWORD:
            return False
    return True


def broken(recorded: set[ApiEntry], present: set[ApiEntry]) -> list[str]:
    """A sentence for each recorded entry that `present` does not keep."""
    forms = defaultdict(list)
    for scope, name, form in sorted(present):
        forms[scope, name].append(form)
    complaints = []
    for scope, name, form in sorted(recorded - present):
        now = forms[scope, name]
        if now and not form:
            continue
        if form[:1] == "(" and any(f[:1] == "(" and accepts_all_calls(f, form) for f in now):
            continue
        fate = "is now " + " or ".join(name + f for f in now) if now else "has gone"
        complaints.append(f"{scope}: {name}{form} {fate}")
    return complaints


def read(path: Path) -> set[ApiEntry]:
    api: set[ApiEntry] = set()
    scopes: list[str] = []
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            scopes = line[1:-1].split()
        elif match := re.match(r"([\w.]+)(.*)", line):
            api.update(ApiEntry(scope, match[1], match[2]) for scope in scopes)
    return api


def add(path: Path, api: set[ApiEntry]) -> int:
    """Gives the number that were new. A line stands once, under all the scopes that have it."""
    old = read(path)
    scopes_of = defaultdict(list)
    for scope, name, form in sorted(old | api):
        scopes_of[name + form].append(scope)
    sections = defaultdict(list)
    for line, scopes in sorted(scopes_of.items()):
        sections[" ".join(scopes)].append(line)
    parts = ["\n".join([f"[{title}]", *lines]) for title, lines in sorted(sections.items())]
    path.write_text("\n\n".join([HEADING, *parts]) + "\n", encoding="utf-8")
    return len(api - old)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--add", action="store_true", help="also record all that is new")
    args = parser.parse_args()
    complaints = broken(read(STORED), offered())
    if complaints:
        print(*complaints, sep="\n", file=sys.stderr)
        return 1
    if args.add:
        print(f"Added {add(STORED, offered(with_inherited=False))} entries to {STORED.name}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""Reads the table of libtreadle_torch, whose format table/README.md gives. Runs on Python 3.9."""

from __future__ import annotations

import functools
import re
import shlex
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

TABLES = Path(__file__).resolve().parent / "table"
SAVED = TABLES.with_name("saved_tensors.txt")
ROW = re.compile(r"(\S+) = (\w+)\.?(\w*)\((.*)\) -> ([^|]+?)(?: \| (.*))?")
PARAMETER = re.compile(r"([A-Za-z]+)(\([a-z]!?\))?(\??)(?:\[(\d*)\])?(\??) (\w+)(?:=(.*))?")
PROTOTYPE = re.compile(r"(.+?) ?(\w+)\((.*)\);")
# A kernel never sees these, and C cannot pass them.
IGNORED_TYPES = {"Dimname", "Generator", "Layout", "MemoryFormat"}
NOTES = {"as", "calls", "gather", "means", "omit", "own", "raises", "wrap"}
OPTIONS = ["dtype", "layout", "device", "pin_memory"]
C_TYPES = {
    "Tensor": "tensor",
    "Scalar": "scalar",
    "int": "int64_t",
    "float": "double",
    "bool": "int",
    "str": "char*",
    "ScalarType": "int",
    "Device": "int",
}


@dataclass
class Parameter:
    name: str
    type: str
    is_optional: bool
    is_list: bool
    length: int
    """How often a single number is repeated to make the list, or zero."""
    default: str | None
    is_keyword: bool
    is_out: bool
    is_option: bool = False
    is_passed: bool = True
    """Whether the C function takes it."""
    is_wrapped: bool = False

    def c_parameters(self) -> list[tuple[str, str]]:
        c_type = C_TYPES[self.type]
        if self.is_list:
            return [(c_type + "*", self.name + "_data"), ("int", self.name + "_len")]
        return [(c_type, "input" if self.name == "tensor" else self.name)]  # That is a type in C.


@dataclass
class Prototype:
    family: str
    symbol: str
    result: str
    parameters: str
    comment: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.result} {self.symbol}({self.parameters})"


@dataclass
class Row:
    family: str
    symbol: str | None
    name: str
    overload: str
    parameters: list[Parameter]
    results: list[str]
    kernel: str
    form: str
    """One of function, in_place, own and out."""
    refusal: str | None
    callee: str
    """The C++ function: the kernel's own, or one that several kernels share."""
    constants: dict[str, str]
    """What a shared function takes before the row's arguments."""
    gathered: str | None
    """The parameters whose names start with this reach it as one list."""
    meant: str | None
    """The row whose kernel serves this one too."""
    bindings: dict[str, str]
    """What that row's parameters get, where it is not the argument of the same name."""
    is_operator: bool

    @property
    def full_name(self) -> str:
        return f"{self.name}.{self.overload}" if self.overload else self.name

    @property
    def outs(self) -> list[Parameter]:
        return [p for p in self.parameters if p.is_out]

    @property
    def inputs(self) -> list[Parameter]:
        """What the C function takes after its results and destinations."""
        return [p for p in self.parameters if p.is_passed and not p.is_out]

    @property
    def saved(self) -> list[str]:
        """The words of its heading in saved_tensors.txt."""
        headings = saved_tensors()
        return headings.get(f"{self.name}.{self.overload}", headings.get(self.name, []))

    @property
    def returns_list(self) -> bool:
        return self.results == ["Tensor[]"]

    def prototype(self) -> Prototype:
        assert self.symbol
        pairs = [] if self.returns_list else [("tensor*", "results")]
        pairs += [pair for p in self.outs + self.inputs for pair in p.c_parameters()]
        parameters = ", ".join(f"{c_type} {name}" for c_type, name in pairs)
        result = "tensor*" if self.returns_list else "void"
        return Prototype(self.family, self.symbol, result, parameters)


def parse_parameters(text: str) -> list[Parameter]:
    parameters, is_keyword = [], False
    for part in filter(None, text.split(", ")):
        if part == "*":
            is_keyword = True
            continue
        if not (match := PARAMETER.fullmatch(part)):
            raise ValueError(f"cannot read the parameter {part!r}")
        kind, alias, inner_mark, length, outer_mark, name, default = match.groups()
        is_list = length is not None
        is_optional = bool(outer_mark if is_list else inner_mark)
        is_out = is_keyword and "!" in (alias or "")
        size = int(length or 0)
        parameters.append(
            Parameter(name, kind, is_optional, is_list, size, default, is_keyword, is_out)
        )
    names = [p.name for p in parameters]
    for start in range(len(names)):
        if names[start : start + len(OPTIONS)] == OPTIONS:
            for parameter in parameters[start : start + len(OPTIONS)]:
                parameter.is_option = True
    return parameters


def parse_notes(text: str) -> dict[str, list[str]]:
    notes = {words[0]: words[1:] for words in map(shlex.split, text.split(" | ")) if words}
    if unknown := notes.keys() - NOTES:
        raise ValueError(f"unknown notes {sorted(unknown)}")
    return notes


def parse_row(family: str, line: str) -> Row:
    if not (match := ROW.fullmatch(line)):
        raise ValueError("expected `symbol = schema`")
    symbol, name, overload, parameter_text, result_text, note_text = match.groups()
    notes = parse_notes(note_text or "")
    parameters = parse_parameters(parameter_text)
    for p in parameters:
        has_fixed_value = p.type == "Scalar" and p.default is not None and not p.is_optional
        is_dropped = p.type in IGNORED_TYPES or (p.is_option and p.name == "pin_memory")
        p.is_passed = not (has_fixed_value or is_dropped or p.name in notes.get("omit", []))
        p.is_wrapped = p.name in notes.get("wrap", [])
    results = [r.split()[0] for r in re.sub(r"\([a-z]!?\)", "", result_text).strip("()").split(",")]

    form, kernel = "function", name.lower()
    if any(p.is_out for p in parameters):
        form = "out"
    elif "own" in notes:
        form = "own"
    elif result_text == "Tensor(a!)":
        form, kernel = "in_place", kernel.removesuffix("_")
    kernel = notes.get("as", [kernel])[0]
    callee, *constants = notes.get("calls", [kernel])
    meant, *bindings = notes.get("means", [""])
    return Row(
        family=family,
        symbol=None if symbol in ("-", "*") else "atg_" + symbol,
        name=name,
        overload=overload,
        parameters=parameters,
        results=results,
        kernel=kernel,
        form=form,
        refusal=notes["raises"][0] if "raises" in notes else None,
        callee=callee,
        constants=dict(constant.split("=") for constant in constants),
        gathered=notes["gather"][0] if "gather" in notes else None,
        meant=meant or None,
        bindings=dict(binding.split("=") for binding in bindings),
        is_operator=symbol != "*",
    )


@functools.cache
def entries() -> list[Row | Prototype]:
    found: list[Row | Prototype] = []
    for path in sorted(TABLES.glob("*.txt")):
        comment: list[str] = []
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if line.startswith("//"):
                comment.append(line)
            elif match := PROTOTYPE.fullmatch(line):
                found.append(Prototype(path.stem, match[2], match[1], match[3], comment))
                comment = []
            elif line and not line.startswith("#"):
                try:
                    found.append(parse_row(path.stem, line))
                except ValueError as error:
                    raise SystemExit(f"{path}:{number}: {error}") from error
    return found


@functools.cache
def saved_tensors() -> dict[str, list[str]]:
    headings: dict[str, list[str]] = {}
    heading: list[str] = []
    for line in SAVED.read_text(encoding="utf-8").splitlines():
        if line.startswith(" "):
            headings |= dict.fromkeys(line.split(), heading)
        elif not line.startswith("#"):
            heading = line.split()
    return headings


def rows() -> list[Row]:
    return [entry for entry in entries() if isinstance(entry, Row)]


def prototypes() -> list[Prototype]:
    """Every function of the ABI."""
    return [e.prototype() if isinstance(e, Row) else e for e in entries() if e.symbol]


if __name__ == "__main__":
    for family_name, count in Counter(p.family for p in prototypes()).items():
        print(f"{family_name:<12}{count:>4}")

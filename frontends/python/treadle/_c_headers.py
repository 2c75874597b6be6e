"""Reads the declarations of plain C headers, such as those of mlx-c."""

import re
from collections.abc import Iterator


def declarations(header: str) -> Iterator[str]:
    """Each on one line, without comments, directives, `const` or the semicolon."""
    text = re.sub(r"/\*.*?\*/|//[^\n]*", " ", header.replace("\\\n", " "), flags=re.DOTALL)
    text = re.sub(r"^\s*#.*|\bconst\b|\b__extension__\b", "", text, flags=re.MULTILINE)
    text = re.sub(r'extern\s*"C"\s*\{', "", text)
    depth, start = 0, 0
    for mark in re.finditer(r"[;{}]", text):
        if mark[0] == "{":
            depth += 1
        elif depth > 0:
            depth -= mark[0] == "}"
        else:  # A brace here ends `extern "C"`.
            if mark[0] == ";":
                line = " ".join(text[start : mark.start()].split())
                yield re.sub(r"(?<=\() | (?=[*,)])", "", line)
            start = mark.end()


def enumerators(body: str) -> Iterator[tuple[str, int]]:
    value = -1
    for name, given in re.findall(r"(\w+)(?: ?= ?(-?\w+))?", body):
        value = int(given, 0) if given else value + 1
        yield name, value


def without_names(parameters: str) -> str:
    """`(int axis, void (*dtor)(void*))` gives `(int, void (*)(void*))`."""
    return re.sub(r"(?<=[\w*])( \w+|(?<=\*)\w+)(?=[,)\[])", "", parameters)

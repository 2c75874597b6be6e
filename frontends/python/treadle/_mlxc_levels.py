"""The installed levels of libmlxc, and which of them a client needs."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from treadle._c_headers import declarations, enumerators, without_names

DEFAULT = "0.7"


class Interface(NamedTuple):
    """What a caller's machine code depends on, by name."""

    functions: dict[str, str]
    types: dict[str, str]


def _signature(returns: str, parameters: str) -> str:
    """Spellings of one signature give one text."""
    text = (returns + parameters).replace("float _Complex", "mlx_complex64_t")
    return without_names(text).replace("()", "(void)").replace(" ", "")


def read_interface(folder: Path) -> Interface:
    """Of the headers in a folder `mlx/c`."""
    functions, types = {}, {}
    for path in sorted(folder.glob("*.h")):
        for line in declarations(path.read_text(encoding="utf-8-sig", errors="replace")):
            if match := re.fullmatch(r"typedef enum ?\w* ?\{(.*)\} ?(\w+)", line):
                types[match[2]] = str(list(enumerators(match[1])))
            elif match := re.fullmatch(r"typedef struct ?\w* ?(\{.*\}) ?(\w+)", line):
                members = re.sub(
                    r"(?<=\))\(.*?\)", lambda listed: without_names(listed[0]), match[1]
                )
                types[match[2]] = members.replace(" ", "")
            elif match := re.fullmatch(r"typedef (.*?)\(\*(\w+)\)(.*)", line):
                types[match[2]] = _signature(match[1], match[3])
            elif match := re.search(r"\b(_?mlx_\w+) ?(\(.*)", line):
                functions[match[1]] = _signature(line[: match.start()], match[2])
    return Interface(functions, types)


def _differences(wanted: Interface, offered: Interface) -> list[str]:
    return [
        f"{name} {'differs' if name in ours else 'is missing'}"
        for theirs, ours in zip(wanted, offered, strict=True)
        for name in sorted(theirs)
        if theirs[name] != ours.get(name)
    ]


def _header_folders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    for candidate in (folder / "mlx/c", folder / "c", folder):
        if (candidate / "array.h").is_file() and (candidate / "ops.h").is_file():
            return [candidate]
    found = sorted(path.parent for path in folder.rglob("mlx/c/ops.h"))
    if not found:
        raise ValueError(
            f"there are no headers mlx/c/*.h in {folder}. If mlx-c is a submodule, check it out"
        )
    return found


class Levels:
    """Those in the folder of the Python package."""

    def __init__(self, package: Path) -> None:
        index = package / "lib/mlxc-levels.json"
        if not index.is_file():
            raise RuntimeError(f"this installation has no libmlxc: {index} is missing")
        self._package = package
        self._clients: dict[str, list[str]] = {
            level["name"]: level["clients"] for level in json.loads(index.read_bytes())
        }
        self.names = list(self._clients)

    def folders(self, level: str) -> dict[str, Path]:
        """By the option of `treadle config` that prints them."""
        own = "" if level == DEFAULT else f"mlxc-{level}"
        return {
            "libdir": self._package / "lib" / own,
            "includedir": self._package / "include" / own,
            "cmakedir": self._package / "lib/cmake" / (own or "mlxc"),
            "swiftdir": self._package / "lib/mlxc-swift" / level / "Cmlx",
        }

    def named(self, level: str) -> str:
        if level not in self.names:
            raise ValueError(f"there is no level {level!r}. The levels are {', '.join(self.names)}")
        return level

    def of_client(self, client: str) -> str:
        rows = []
        for level, clients in self._clients.items():
            if client in clients:
                return level
            if clients:
                rows.append(f"\n  {', '.join(clients)} (level {level})")
        raise ValueError(
            f"there is no client {client!r}. For one that is not among these, use --match:"
            + "".join(rows)
        )

    def matching(self, folder: Path) -> str:
        """The level of the headers `mlx/c` in `folder`, however deep they lie."""
        offered = {
            name: read_interface(self.folders(name)["includedir"] / "mlx/c") for name in self.names
        }
        levels = {headers: _fitting(headers, offered) for headers in _header_folders(folder)}
        if len(set(levels.values())) > 1:
            rows = "".join(f"\n  {headers} (level {level})" for headers, level in levels.items())
            raise ValueError(f"{folder} has headers of several levels. Name one folder:{rows}")
        return next(iter(levels.values()))


def _fitting(headers: Path, offered: dict[str, Interface]) -> str:
    """The level that has all that the headers declare, and if several do, no other function."""
    wanted = read_interface(headers)
    differences = {name: _differences(wanted, level) for name, level in offered.items()}
    fitting = [name for name in offered if not differences[name]]
    if not fitting:
        compared = min(differences, key=lambda name: len(differences[name]))
        rows = "".join(f"\n  {line}" for line in differences[compared])
        raise ValueError(
            f"the headers in {headers} fit no level. Do not use even the one that differs least, "
            f"{compared}, in which:{rows}"
        )
    equal = [name for name in fitting if offered[name].functions == wanted.functions]
    if len(equal or fitting) > 1:
        raise ValueError(
            f"the headers in {headers} declare too little to choose among {', '.join(fitting)}"
        )
    return (equal or fitting)[0]

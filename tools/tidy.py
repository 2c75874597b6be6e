"""Run clang-tidy in parallel, and remember by content which translation units were clean."""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

# Outside the checkout, so that every clone on a machine shares it.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "treadle", "tidy")
FINDING_START = re.compile(r"^(?=\S+:\d+:\d+: (?:fatal error|error|warning):)", re.MULTILINE)


class Unit(NamedTuple):
    source: Path
    directory: str
    command: list[str]


def units_of(database: Path) -> dict[Path, list[Unit]]:
    """Maps each source to the compilations of it that are worth checking."""
    units: dict[Path, list[Unit]] = {}
    for entry in json.loads(database.read_text(encoding="utf-8")):
        command = shlex.split(entry["command"])
        output = command.index("-o")
        del command[output : output + 2]
        # Without the precompiled header, a source that lacks an include of its own is found out.
        if "-Winvalid-pch" in command:
            precompiled = command.index("-Winvalid-pch")
            del command[precompiled : precompiled + 3]
        source = Path(entry["file"]).resolve()
        units.setdefault(source, []).append(Unit(source, entry["directory"], command))
    # A kernel is built once per instruction set. Its narrowest and widest vector forms will do.
    for source, all_units in units.items():
        if len(all_units) > 2:
            vector = [unit for unit in all_units if "-DTREADLE_ISA=baseline" not in unit.command]
            units[source] = [vector[0], vector[-1]]
    return units


def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def tidy_version() -> str:
    return subprocess.check_output(["clang-tidy", "--version"], text=True)


def cache_entry(unit: Unit, root: Path) -> Path | None:
    """Names all that a result depends on: the tool, its settings, the flags and each file read."""
    listing = subprocess.run(
        [*unit.command, "-M"], cwd=unit.directory, capture_output=True, text=True, check=False
    )
    if listing.returncode:
        return None
    files = [Path(unit.directory, name) for name in shlex.split(listing.stdout)[1:] if name.strip()]
    settings = [folder / ".clang-tidy" for folder in unit.source.parents]
    files += [Path(__file__), *filter(Path.is_file, settings)]
    parts = [tidy_version(), *unit.command, *map(digest_of, files)]
    return CACHE / hashlib.sha256("\0".join(parts).replace(str(root), "").encode()).hexdigest()


def findings_in(unit: Unit, root: Path) -> list[str]:
    entry = cache_entry(unit, root)
    if entry and entry.exists():
        return []
    with tempfile.TemporaryDirectory() as folder:
        # The compiler's own warnings are the build's business; .clang-tidy picks a few of Clang's.
        arguments = [argument for argument in unit.command if argument != "-Werror"]
        database = [{"directory": unit.directory, "file": str(unit.source), "arguments": arguments}]
        Path(folder, "compile_commands.json").write_text(json.dumps(database), encoding="utf-8")
        headers = f"--header-filter=^{re.escape(str(root))}/(bench|frontends|include|src|tests)/"
        done = subprocess.run(
            ["clang-tidy", "--quiet", headers, "-p", folder, unit.source],
            capture_output=True,
            text=True,
            check=False,
        )
    if done.returncode:
        findings = [finding for finding in FINDING_START.split(done.stdout) if finding.strip()]
        return findings or [f"{unit.source}: clang-tidy failed\n{done.stderr}"]
    if entry and entry == cache_entry(unit, root):  # Nothing was edited in the meantime.
        CACHE.mkdir(parents=True, exist_ok=True)
        entry.touch()
    return []


def check(sources: list[Path], database: Path, root: Path) -> bool:
    """Prints each finding once, however many sources include its header. True if there is none."""
    units = units_of(database)
    seen = {f"{source}: is not part of the build\n" for source in sources if source not in units}
    print(*sorted(seen), sep="", end="")
    chosen = [unit for source in sources for unit in units.get(source, [])]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for findings in pool.map(lambda unit: findings_in(unit, root), chosen):
            for finding in findings:
                headline = finding.partition("\n")[0]
                if headline not in seen:
                    seen.add(headline)
                    print(finding.replace(f"{root}/", ""), end="", flush=True)
    return not seen

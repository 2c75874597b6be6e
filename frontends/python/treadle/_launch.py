"""`treadle launch`: turns the arguments of `mlx.launch` into a call of mpirun."""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections import Counter
from pathlib import Path


def _variable(text: str) -> str:
    if not re.match(r"[A-Za-z_]\w*=", text):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    places = parser.add_mutually_exclusive_group()
    places.add_argument("--hosts", help="names with commas between them (default: this host)")
    places.add_argument("--hostfile", type=Path, help='JSON, such as [{"ssh": "name"}, ...]')
    add("--env", type=_variable, action="append", default=[], help="NAME=VALUE for every rank")
    add("--cwd", help="the ranks' working directory")
    add("--mpi-arg", action="append", default=[], help="more arguments for mpirun, in one string")
    add("--backend", default="mpi", help="only mpi")
    add("--python", default=sys.executable, help="runs a .py program (default: this interpreter)")
    add("--print-python", action="store_true", help="print this interpreter's path, and stop")
    add("--verbose", action="store_true", help="show the call of mpirun")
    add("program", nargs=argparse.REMAINDER, help="a .py file or a command, with its arguments")


def _hosts_in(path: Path) -> list[str]:
    try:
        entries = json.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is not JSON in UTF-8: {error}") from None
    try:
        hosts = [e["ssh"] for e in (entries["hosts"] if isinstance(entries, dict) else entries)]
    except (KeyError, TypeError):
        hosts = []
    if not hosts or not all(isinstance(host, str) for host in hosts):
        raise ValueError(f'{path} must hold a JSON list of hosts, such as [{{"ssh": "name"}}]')
    return hosts


def _slots(args: argparse.Namespace) -> dict[str, int]:
    """The number of ranks on each host; empty if none is named."""
    hosts = [] if args.hosts is None else [host.strip() for host in args.hosts.split(",")]
    if args.hostfile:
        hosts = _hosts_in(args.hostfile)
    for host in hosts:
        if not re.fullmatch(r"\w[\w.@-]*", host):
            raise ValueError(f"{host!r} is not the name of a host")
    return {host: count * args.repeat_hosts for host, count in Counter(hosts).items()}


def _program(args: argparse.Namespace) -> list[str]:
    words: list[str] = args.program[1:] if args.program[:1] == ["--"] else args.program
    if not words:
        raise ValueError("name the program to launch, as in `treadle launch -n 2 train.py`")
    name, *arguments = words
    places = [Path(name).absolute(), Path(args.cwd or "", name).absolute()]
    file = next((str(place) for place in places if place.is_file()), None)
    if file and (name.endswith(".py") or not os.access(file, os.X_OK)):
        return [args.python, file, *arguments]
    command = file or shutil.which(name)
    if not command:
        raise ValueError(f"{name} is neither a file nor a command")
    return [os.path.abspath(command), *arguments]


def _mpirun() -> str:
    """The first on PATH, or else the one that pip has put beside this interpreter."""
    found = shutil.which("mpirun") or shutil.which("mpiexec")
    # Intel's mpirun is a script that needs its folder on PATH, and its mpiexec is not.
    found = found or shutil.which("mpiexec", path=sysconfig.get_path("scripts"))
    if not found:
        raise RuntimeError(
            "there is no mpirun. Install Open MPI or MPICH, as with "
            "`apt install openmpi-bin libopenmpi-dev` or `pip install mpich`"
        )
    return found


def _call_of_mpirun(args: argparse.Namespace) -> list[str]:
    if args.backend not in ("mpi", "any"):
        raise ValueError(f"there is no back end {args.backend!r}; use MPI, with --backend mpi")
    slots, program = _slots(args), _program(args)
    mpirun = _mpirun()
    version = subprocess.run(
        [mpirun, "--version"], stdin=subprocess.DEVNULL, capture_output=True, text=True
    ).stdout
    is_open_mpi = re.search("Open MPI|OpenRTE", version) is not None
    extra = [word for text in args.mpi_arg for word in shlex.split(text)]

    call = [mpirun, "-np", str(sum(slots.values()) or args.repeat_hosts)]
    if slots and "Intel(R) MPI" in version:  # It takes no count after a name.
        turns = [host for host, count in slots.items() for _ in range(count // args.repeat_hosts)]
        call += ["-ppn", str(args.repeat_hosts), "-hosts", ",".join(turns)]
    elif slots:
        hosts = ",".join(f"{host}:{count}" for host, count in slots.items())
        call += ["--host" if is_open_mpi else "-hosts", hosts]
    elif is_open_mpi:
        call += ["--oversubscribe"]  # More ranks than cores, if that is what was asked for.
    if is_open_mpi and not {"--bind-to", "-bind-to", "--map-by", "-map-by"} & set(extra):
        call += ["--bind-to", "none"]  # Open MPI would confine each of two ranks to one core.
    if args.cwd:
        call += ["-wdir", os.path.abspath(args.cwd)]
    for variable in args.env:
        call += ["-x", variable] if is_open_mpi else ["-genv", *variable.split("=", 1)]
    return [*call, *extra, *program]


def run(args: argparse.Namespace) -> None:
    """Becomes mpirun, which so gets this process's signals and gives its exit status."""
    if args.print_python:
        print(sys.executable)
        return
    call = _call_of_mpirun(args)
    if args.verbose:
        print(shlex.join(call), file=sys.stderr, flush=True)
    os.execv(call[0], call)

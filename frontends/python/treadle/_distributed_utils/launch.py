"""The ways into `treadle launch`."""

import argparse
import sys
from typing import NoReturn

from treadle import _cli
from treadle._distributed_utils.common import Host


def main() -> int:
    """The command `mlx.launch`."""
    return _cli.main(["launch", *sys.argv[1:]])


def launch_ring(
    parser: object, hosts: list[Host], args: argparse.Namespace, command: list[str]
) -> NoReturn:
    """Runs `command` on the hosts, with MPI in the place of the back end that was named."""
    options = ["--hosts=" + ",".join(host.ssh_hostname for host in hosts)]
    options += [f"--env={variable}" for variable in args.env]
    if args.cwd:
        options.append(f"--cwd={args.cwd}")
    sys.exit(_cli.main(["launch", *options, "--", *command]))


launch_jaccl = launch_ring

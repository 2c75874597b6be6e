"""The file that lists a job's hosts."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from treadle._launch import _hosts_in


@dataclass
class Host:
    rank: int
    ssh_hostname: str


@dataclass
class Hostfile:
    hosts: list[Host]
    backend: str
    envs: list[str]

    @classmethod
    def from_file(cls, hostfile: str | os.PathLike[str]) -> "Hostfile":
        """Reads a JSON list of hosts, or an object with `hosts`, `backend` and `envs`."""
        path = Path(hostfile)
        hosts = [Host(rank, name) for rank, name in enumerate(_hosts_in(path))]
        contents = json.loads(path.read_text(encoding="utf-8-sig"))
        settings = contents if isinstance(contents, dict) else {}
        return cls(hosts, settings.get("backend", ""), settings.get("envs", []))

"""The package metadata of `mlx`, in which clients look its version up."""

import importlib.metadata
import os
import sys
from pathlib import Path

import treadle.core as mx


def upstream_version() -> str | None:
    """The version of upstream's `mlx`, if that is installed."""
    # With a path of its own, the search passes over `MlxDistribution`.
    installed = importlib.metadata.distributions(name="mlx", path=sys.path.copy())
    return next((distribution.version for distribution in installed), None)


class MlxDistribution(importlib.metadata.Distribution):
    """Stands in where upstream is not installed. It has no files."""

    def read_text(self, filename: str) -> str | None:
        if filename != "METADATA":
            return None
        return (
            f"Metadata-Version: 2.1\nName: mlx\nVersion: {mx.__version__}\n"
            "Summary: The interface of MLX, served by Treadle\n"
        )

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parents[1] / path

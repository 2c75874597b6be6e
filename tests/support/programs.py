"""Running other programs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def run(*command, **environment):
    done = subprocess.run(
        list(map(str, command)), env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def tool(name):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return shutil.which(name, path=path) or pytest.skip(f"{name} is not installed")


def build_library(path, source, *options):
    """Compiles C text into a shared library."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".c").write_text(source)
    run(tool("cc"), "-shared", "-fPIC", path.with_suffix(".c"), "-o", path, *options)
    return path


def build_with_cmake(folder, *options):
    ninja = f"-DCMAKE_MAKE_PROGRAM={tool('ninja')}"
    run(tool("cmake"), "-S", folder, "-B", folder / "build", "-GNinja", ninja, *options)
    run(tool("cmake"), "--build", folder / "build")

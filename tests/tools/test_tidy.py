"""A remembered clean result must never hide a finding."""

import json
import shutil
from pathlib import Path

import pytest

import tidy

pytestmark = pytest.mark.skipif(
    not shutil.which("clang-tidy", path=Path(__file__).parents[2] / ".venv" / "bin"),
    reason="clang-tidy is not installed; ./dev lint installs it",
)

CLEAN = "inline double half(int n) { return n / 2.0; }\n"
FAULTY = "inline double half(int n) { return 1.0 * (n / 2); }\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    monkeypatch.setenv("PATH", str(root / ".venv" / "bin"), prepend=":")
    monkeypatch.setattr(tidy, "CACHE", tmp_path / "cache")
    shutil.copy(root / ".clang-tidy", tmp_path)
    source = tmp_path / "src" / "half.cpp"
    source.parent.mkdir()
    source.write_text('#include "half.h"\n')
    entry = {"directory": str(tmp_path), "file": str(source), "command": f"c++ -o o -c {source}"}
    (tmp_path / "commands.json").write_text(json.dumps([entry]))
    return tmp_path


def check(project, header):
    (project / "src" / "half.h").write_text(header)
    return tidy.check([project / "src" / "half.cpp"], project / "commands.json", project)


def test_editing_a_header_brings_its_sources_back(project, capsys):
    assert check(project, CLEAN)
    assert len(list(tidy.CACHE.iterdir())) == 1
    assert not check(project, FAULTY)
    assert not check(project, FAULTY)
    assert "bugprone-integer-division" in capsys.readouterr().out


def test_editing_the_settings_brings_every_source_back(project):
    assert check(project, CLEAN)
    (project / ".clang-tidy").write_text(
        "Checks: -*,modernize-use-trailing-return-type\nWarningsAsErrors: '*'\n"
    )
    assert not check(project, CLEAN)


def test_a_source_outside_the_build_is_reported(project, capsys):
    assert not tidy.check([project / "stray.cpp"], project / "commands.json", project)
    assert "stray.cpp: is not part of the build" in capsys.readouterr().out

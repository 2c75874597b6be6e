"""Runs the examples of the README and the manual.

A page's Python blocks make one program, and so do its C++ blocks: the first stands above `main`,
and any others in it. Each C block is a program. A comment "Prints X" is checked against the output.
A block whose first line names a source file is an excerpt, and must still be found there.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import treadle
from support import labelled

ROOT = Path(__file__).parents[2]
PACKAGE = Path(treadle.__file__).parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
EXCERPT = re.compile(r"(?://|#) (\w+/\S+)\n")


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def programs(language):
    for page in PAGES:
        parts = [block for block in blocks(page, language) if not EXCERPT.match(block)]
        if not parts or page.name == "torch.md":  # tests/torch_c has that page.
            continue
        if language == "cpp" and len(parts) > 1:
            parts = [parts[0], "int main() {\n", *parts[1:], "}\n"]
        for source in parts if language == "c" else ["".join(parts)]:
            yield page.name, source


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def check_output(source, output):
    for expected in re.findall(r"(?://|#) Prints (.*)", source):
        assert expected in " ".join(output.split())


def build_and_run(folder, name, source, compiler, libraries):
    (folder / name).write_text(source, encoding="utf-8")
    search = [f"-Wl,-rpath,{library.parent}" for library in libraries]
    run(folder, *compiler, "-Wall", "-Werror", name, *libraries, *search)
    check_output(source, run(folder, "./a.out"))


@pytest.mark.parametrize("source", labelled(programs("python")))
def test_python(source, tmp_path):
    check_output(source, run(tmp_path, sys.executable, "-Werror::RuntimeWarning", "-c", source))


@pytest.mark.parametrize("source", labelled(programs("c")))
def test_c(source, tmp_path):
    libraries = [PACKAGE / "lib/libmlxc.so", PACKAGE / "lib/libtreadle_torch.so"]
    build_and_run(tmp_path, "main.c", source, ["cc", f"-I{PACKAGE}/include"], libraries)


@pytest.mark.parametrize("source", labelled(programs("cpp")))
def test_cpp(source, tmp_path):
    libraries = [PACKAGE / "lib/libtreadle_graph.so", PACKAGE / "lib/libtreadle.so"]
    compiler = ["c++", "-std=c++20", f"-I{PACKAGE}/include"]
    build_and_run(tmp_path, "main.cpp", source, compiler, libraries)


def test_excerpts_are_in_their_files():
    excerpts = [block for page in PAGES for block in blocks(page, r"\w+") if EXCERPT.match(block)]
    assert excerpts
    for excerpt in excerpts:
        name = EXCERPT.match(excerpt)[1]
        source = " ".join((ROOT / name).read_text(encoding="utf-8").split())
        for line in excerpt.splitlines()[1:]:
            assert line.strip() == "..." or " ".join(line.split()) in source, f"{name}: {line}"


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\(([^):#]*)#?([\w-]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"

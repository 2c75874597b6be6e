"""How `treadle config` and the build systems find the level of libmlxc that a client needs."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import generate
import pytest

import treadle
from programs import run, tool
from treadle._mlxc_levels import Levels

LEVELS = Levels(Path(treadle.__file__).parent)


def config(*options):
    command = [sys.executable, "-m", "treadle", "config", *map(str, options)]
    return subprocess.run(command, capture_output=True, text=True)


def headers(level, folder, *replacements):
    """A client's copy of a level's headers, with some text changed."""
    copy = shutil.copytree(LEVELS.folders(level)["includedir"] / "mlx/c", folder / "mlx/c")
    for name, pattern, replacement in replacements:
        text, count = re.subn(pattern, replacement, (copy / name).read_text())
        assert count > 0
        (copy / name).write_text(text)
    return folder


@pytest.mark.parametrize(
    ("client", "level"),
    [
        ("mlx-swift-0.25.4", "0.2.0"),
        ("mlx-rs", "0.5.0"),
        ("mlx-swift", "0.6.0"),
        ("mlx-bun", "0.6"),
        ("ollama", "0.6-ollama"),
    ],
)
def test_a_client_has_its_level(client, level):
    assert LEVELS.of_client(client) == level


def test_the_command_prints_the_level_or_its_folder(tmp_path):
    assert config("--client", "ollama").stdout == "0.6-ollama\n"
    folder = Path(config("--match", headers("0.5.0", tmp_path), "--libdir").stdout.strip())
    assert folder.name == "mlxc-0.5.0" and (folder / "libmlxc.so").is_file()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--client", "mlx-go"], r"no client 'mlx-go'(?s:.*)mlx-rs(?s:.*)mlx-bun(?s:.*)ollama"),
        (["--level", "0.1", "--libdir"], r"no level '0.1'.*0\.2\.0.*0\.7"),
        (["--client", "ollama", "--level", "0.7"], "not allowed with"),
        ([], "--libdir"),
    ],
)
def test_bad_options_say_what_there_is(options, cause):
    done = config(*options)
    assert done.returncode != 0 and not done.stdout and re.search(cause, done.stderr)


@pytest.mark.parametrize("level", generate.LEVELS)
def test_each_level_matches_its_own_headers(level):
    assert LEVELS.matching(LEVELS.folders(level)["includedir"]) == level


def test_spelling_and_depth_do_not_matter_to_a_match(tmp_path):
    headers(
        "0.6.0",
        tmp_path / "Source/include",
        ("array.h", r"\(void\)", "()"),
        ("array.h", r"mlx_complex64_t\*", "float _Complex *"),
        ("ops.h", r"const mlx_stream s\)", "\r\n\tmlx_stream  stream /* ; */)"),
        ("ops.h", r"\* res", " *out"),
        ("io_types.h", "int64_t off", "int64_t offset"),
        ("ops.h", r"int mlx_hanning.*", "// int mlx_hanning(int M);"),
    )
    for folder in ["", "Source/include", "Source/include/mlx", "Source/include/mlx/c"]:
        assert LEVELS.matching(tmp_path / folder) == "0.6.0"


@pytest.mark.parametrize(
    ("replacement", "line"),
    [
        (("ops.h", r"(mlx_tril\(.*)int k", r"\1float k"), "mlx_tril differs"),
        (("ops.h", "int mlx_tril", "void mlx_tril"), "mlx_tril differs"),
        (("ops.h", "mlx_tril", "mlx_triangle"), "mlx_triangle is missing"),
        (("io_types.h", r"void \(\*seek", "int (*seek"), "mlx_io_vtable differs"),
        (("array.h", "  MLX_FLOAT64,\n", ""), "mlx_dtype differs"),
    ],
)
def test_headers_that_fit_no_level_get_none(replacement, line, tmp_path):
    with pytest.raises(ValueError, match="fit no level") as raised:
        LEVELS.matching(headers("0.6.0", tmp_path, replacement))
    assert str(raised.value).splitlines()[1:] == [f"  {line}"]


def test_folders_that_settle_no_level_are_refused(tmp_path):
    with pytest.raises(ValueError, match="is not a folder"):
        LEVELS.matching(tmp_path / "absent")
    with pytest.raises(ValueError, match="no headers"):
        LEVELS.matching(tmp_path)
    headers("0.6", tmp_path / "first")
    headers("0.7", tmp_path / "second")
    with pytest.raises(ValueError, match="several levels"):
        LEVELS.matching(tmp_path)
    (tmp_path / "first/mlx/c/fast.h").unlink()
    with pytest.raises(ValueError, match=r"too little to choose among 0\.6, 0\.6-ollama"):
        LEVELS.matching(tmp_path / "first")


def test_only_the_release_has_the_version_of_the_release():
    def version(name):
        folder = LEVELS.folders("0.7")["libdir"] / "pkgconfig"
        return run(tool("pkg-config"), "--modversion", name, PKG_CONFIG_PATH=folder)

    assert (version("mlxc-0.6.0"), version("mlxc-0.6")) == ("0.6.0", "0.6.0+fba4470")


def test_cmake_takes_a_level_only_by_its_own_number(tmp_path):
    wanted = {"": "mlxc", "0.7": "mlxc", "0.6": "mlxc-0.6", "0.6.0": "mlxc-0.6.0"}
    wanted |= {"0.5": "mlxc-0.5.0", "0.1": "MLXC_DIR-NOTFOUND"}
    search = 'unset(MLXC_DIR CACHE)\nfind_package(MLXC %s QUIET)\nmessage(STATUS "=${MLXC_DIR}")'
    searches = [search % version for version in wanted]
    opening = ["cmake_minimum_required(VERSION 3.25)", "project(client NONE)"]
    (tmp_path / "CMakeLists.txt").write_text("\n".join(opening + searches))
    options = [f"-DCMAKE_PREFIX_PATH={Path(treadle.__file__).parent}", "-GNinja"]
    options.append(f"-DCMAKE_MAKE_PROGRAM={tool('ninja')}")
    printed = run(tool("cmake"), "-S", tmp_path, "-B", tmp_path / "build", *options)
    assert [Path(found).name for found in re.findall("-- =(.*)", printed)] == list(wanted.values())


@pytest.mark.parametrize("level", ["0.6.0", "0.7"])
def test_the_swift_package_leads_to_its_level(level):
    folders = LEVELS.folders(level)
    module = folders["swiftdir"] / "Sources/Cmlx"
    (header,) = re.findall('header "(.*)"', (module / "module.modulemap").read_text())
    assert (module / header).samefile(folders["includedir"] / "mlx/c/mlx.h")
    run(tool("cc"), "-fsyntax-only", "-xc", module / header)  # Swift adds no folder to search.
    manifest = (folders["swiftdir"] / "Package.swift").read_text()
    (libraries,) = re.findall(r'packageDirectory \+ "/(.*)"', manifest)
    assert (folders["swiftdir"] / libraries).samefile(folders["libdir"])

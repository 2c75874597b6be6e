"""Programs in other languages, built against the installed libmlxc."""

import ctypes
import json
import subprocess
import sys
from pathlib import Path

import pytest

import tiny_llama
from programs import build_with_cmake, run, tool

EXAMPLES = Path(__file__).parents[2] / "examples"


def config(*options):
    return run(sys.executable, "-m", "treadle", "config", *options)


def test_config_names_the_folder_of_libtreadle_torch():
    folder = Path(config("--libtorch"))
    assert (folder / "include/treadle_torch.h").is_file()
    assert ctypes.CDLL(folder / "lib/libtreadle_torch.so").at_get_num_threads() > 0


def test_ocaml_torchs_linker_options_reach_libtreadle_torch(tmp_path):
    lib = Path(config("--libtorch")) / "lib"
    (tmp_path / "main.c").write_text("int at_dim(void*);\nint main(void) { return at_dim(0) + 1; }")
    options = [f"-Wl,-rpath,{lib}", f"-L{lib}", "-lc10", "-ltorch_cpu", "-ltorch"]
    run(tool("cc"), tmp_path / "main.c", "-o", tmp_path / "main", *options)
    run(tmp_path / "main")


def check_training(program):
    losses = [float(line.split()[-1]) for line in run(program).splitlines()]
    assert losses[0] > 0.1 and losses[-1] < 0.01


@pytest.mark.parametrize(("level", "version"), [("0.7", "0.7"), ("0.6", "0.6"), ("0.6.0", "0.6")])
def test_the_c_example_trains_when_built_with_cmake(level, version, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(client C)
        find_package(MLXC {version} REQUIRED)
        add_executable(client {EXAMPLES}/fit_curve.c)
        target_compile_options(client PRIVATE -std=c99 -pedantic -Wall -Wextra -Werror)
        target_link_libraries(client mlxc)""")
    build_with_cmake(tmp_path, f"-DMLXC_DIR={config('--cmakedir', '--level', level)}")
    check_training(tmp_path / "build/client")


@pytest.mark.parametrize("name", ["mlxc", "mlxc-0.6"])
def test_pkg_config_gives_the_flags(name, tmp_path):
    folder = f"{config('--libdir')}/pkgconfig"
    flags = run(tool("pkg-config"), "--cflags", "--libs", name, PKG_CONFIG_PATH=folder).split()
    run(tool("cc"), EXAMPLES / "fit_curve.c", *flags, "-o", tmp_path / "client")
    check_training(tmp_path / "client")


def test_with_no_handler_an_error_is_printed_and_ends_the_program(tmp_path):
    source, program, libdir = tmp_path / "main.c", tmp_path / "main", config("--libdir")
    source.write_text('#include "mlx/c/mlx.h"\nint main() { mlx_array_eval(mlx_array_empty); }')
    flags = [f"-I{config('--includedir')}", f"-L{libdir}", f"-Wl,-rpath,{libdir}", "-lmlxc"]
    run(tool("cc"), source, *flags, "-o", program)
    done = subprocess.run([program], capture_output=True, text=True)
    assert done.returncode == 1 and "mlx_array_eval: arr must not be empty" in done.stderr


def test_the_bun_example_generates_what_numpy_does(tmp_path):
    bun = tool("bun")
    pytest.importorskip("transformers", reason="transformers is not installed")
    weights, prompt = tiny_llama.random_weights(), [5, 17, 99, 3, 42]
    tiny_llama.write(tmp_path, weights)
    printed = run(
        bun, EXAMPLES / "llama.ts", f"{config('--libdir')}/libmlxc.so", tmp_path, 12, *prompt
    )
    assert json.loads(printed)["tokens"] == tiny_llama.greedy(weights, prompt, 12)

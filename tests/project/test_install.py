"""Separate projects build against what is installed under a prefix, and what a wheel holds."""

from pathlib import Path
from typing import NamedTuple

import pytest

import treadle
from programs import build_with_cmake, run, tool

BUILD = Path(__file__).parents[2] / "build/dev"


class Client(NamedTuple):
    package: str
    target: str
    file: str
    source: str  # It prints 9.


ENGINE = """
#include <treadle/treadle.h>
#include <iostream>
int main() { std::cout << square(treadle::Array(3.0f)).item<float>(); }
"""
GRAPH = """
#include <treadle/graph.h>
#include <iostream>
int main() { std::cout << treadle::graph::Tensor::placeholder({9, 1}).shape()[0]; }
"""
MLX_C = """
#include <mlx/c/mlx.h>
#include <stdio.h>
int main(void) {
  mlx_array x = mlx_array_new_float(3);
  mlx_square(&x, x, mlx_default_cpu_stream_new());
  printf("%g", *mlx_array_data_float32(x));
}
"""
TORCH_C = """
#include <stdio.h>
#include <treadle_torch.h>
int main(void) {
  tensor x = at_float_vec((double[]){3}, 1, 6), y;
  atg_mul(&y, x, x);
  printf("%g", at_double_value_at_indexes(y, (int[]){0}, 1));
}
"""
CLIENTS = {
    "treadle": Client("treadle", "treadle::treadle", "main.cpp", ENGINE),
    "treadle_graph": Client("treadle", "treadle::graph", "main.cpp", GRAPH),
    "treadle_torch": Client("treadle", "treadle::torch", "main.c", TORCH_C),
    "mlxc": Client("MLXC", "mlxc", "main.c", MLX_C),
}


@pytest.fixture(scope="module", params=["native", "python"])
def prefix(request, tmp_path_factory):
    """It is moved after the installation, so that a path written into it would show.

    A wheel is the component "python" with the package's sources.
    """
    if not BUILD.is_dir():
        pytest.skip("./dev build has not been run")
    component, folder = request.param, tmp_path_factory.mktemp("install")
    run(tool("cmake"), "--install", BUILD, "--component", component, "--prefix", folder / "first")
    moved = (folder / "first").rename(folder / "moved")
    return moved / "treadle" if component == "python" else moved


@pytest.mark.parametrize("name", CLIENTS)
def test_find_package(name, prefix, tmp_path):
    package, target, file, source = CLIENTS[name]
    (tmp_path / file).write_text(source)
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(client {"C" if file == "main.c" else "CXX"})
        find_package({package} REQUIRED)
        add_executable(client {file})
        target_link_libraries(client {target})""")
    build_with_cmake(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert run(tmp_path / "build/client") == "9"


def test_a_project_that_asks_for_the_first_release_finds_this_one(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.25)
        project(client CXX)
        find_package(treadle 0.1 REQUIRED)
        message(STATUS "found ${treadle_VERSION}")""")
    output = run(tool("cmake"), "-S", tmp_path, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert f"found {treadle.version()}" in output


@pytest.mark.parametrize("name", CLIENTS)
def test_pkg_config(name, prefix, tmp_path):
    _, _, file, source = CLIENTS[name]
    (tmp_path / file).write_text(source)
    (folder,) = prefix.glob("*/pkgconfig")
    flags = run(tool("pkg-config"), "--cflags", "--libs", name, PKG_CONFIG_PATH=str(folder))
    compiler = [tool("cc")] if file == "main.c" else [tool("c++"), "-std=c++20"]
    run(*compiler, tmp_path / file, *flags.split(), "-o", tmp_path / "client")
    assert run(tmp_path / "client") == "9"


def test_the_wheel_is_made_of_that_component():
    assert 'install.components = ["python"]' in (BUILD.parents[1] / "pyproject.toml").read_text()


def test_the_command_leads_to_the_packages_for_cpp():
    folder = Path(run(tool("treadle"), "config", "--libdir"))
    assert (folder / "cmake/treadle/treadleConfig.cmake").is_file()
    assert (folder / "pkgconfig/treadle_graph.pc").is_file()

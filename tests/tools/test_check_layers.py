import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "tools" / "check_layers.py"
HEADERS = [
    "frontends/mlx_c/handle.h",
    "frontends/python/src/convert.h",
    "include/treadle/array.h",
    "include/treadle/dtype.h",
    "include/treadle/ops/sort.h",
    "include/treadle/treadle.h",
    "src/backends/cpu/launch.h",
    "src/base/pool.h",
    "include/treadle/extension/strides.h",
    "src/graph/node.h",
    "src/io/reader.h",
]


def check(root, source, include):
    for name in [*HEADERS, source]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    (root / source).write_text(f"#include <vector>\n#include {include}\n")
    return subprocess.run([sys.executable, SCRIPT, root], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("source", "include"),
    [
        ("src/graph/eval.cpp", '"base/pool.h"'),
        ("src/graph/eval.cpp", '"graph/node.h"'),
        ("src/graph/eval.cpp", '"treadle/array.h"'),
        ("src/kernels/isa/add.cpp", '"treadle/dtype.h"'),
        ("src/kernels/isa/add.cpp", "<immintrin.h>"),
        ("src/nn/linear.cpp", '"treadle/ops/sort.h"'),
        ("frontends/python/src/module.cpp", '"convert.h"'),
        ("frontends/python/src/module.cpp", '"treadle/extension/strides.h"'),
        ("frontends/python/src/module.cpp", '"treadle/treadle.h"'),
    ],
)
def test_accepts_the_same_and_lower_layers(tmp_path, source, include):
    done = check(tmp_path, source, include)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize(
    ("source", "include", "reason"),
    [
        ("src/base/pool.cpp", '"graph/node.h"', "src/graph is not below src/base"),
        ("src/base/pool.cpp", "<graph/node.h>", "src/graph is not below src/base"),
        ("src/base/pool.cpp", '"../graph/node.h"', "src/graph is not below src/base"),
        ("src/kernels/isa/add.cpp", '"treadle/array.h"', "src/graph is not below src/kernels"),
        ("src/graph/eval.cpp", '"treadle/ops/sort.h"', "src/ops is not below src/graph"),
        (
            "src/ops/reduce/sort.cpp",
            '"backends/cpu/launch.h"',
            "src/backends/cpu is not below src/ops",
        ),
        ("src/distributed/ring.cpp", '"io/reader.h"', "src/io is not below src/distributed"),
        ("src/io/load.cpp", '"treadle/treadle.h"', "is not below src/io"),
        ("include/treadle/shape.h", '"treadle/array.h"', "src/graph is not below src/base"),
        ("include/treadle/stream.h", '"base/pool.h"', "includes only public headers"),
        ("include/treadle/scalar.h", "<immintrin.h>", "holds no intrinsics"),
        ("frontends/python/src/module.cpp", '"base/pool.h"', "includes only public headers"),
        ("frontends/python/src/module.cpp", '"graph/node.h"', "includes only public headers"),
        ("frontends/python/src/module.cpp", '"../../mlx_c/handle.h"', "only public headers"),
    ],
)
def test_names_the_line_that_breaks_a_rule(tmp_path, source, include, reason):
    done = check(tmp_path, source, include)
    assert done.returncode == 1
    (line,) = done.stdout.splitlines()
    assert line.startswith(f"{source}:2: ")
    assert reason in line


@pytest.mark.parametrize("source", ["src/extras/new.cpp", "include/treadle/new.h"])
def test_a_file_in_no_layer_is_not_let_through(tmp_path, source):
    done = check(tmp_path, source, "<string>")
    assert done.returncode == 1
    assert f"{source}: is in no layer" in done.stdout

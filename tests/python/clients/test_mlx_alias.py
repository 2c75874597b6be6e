"""Each test starts Python anew, since the alias is set up while the interpreter starts."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import treadle

ALIAS_FILES = [
    file for file in importlib.metadata.files("treadle") if file.stem.endswith("mlx_alias")
]


class Environment:
    """A virtual environment of its own, with Treadle's start-up files as pip installed them."""

    def __init__(self, root):
        venv.create(root, symlinks=True)
        self.root = root
        (self.packages,) = root.glob("lib/python*/site-packages")

    def install_treadle(self):
        (self.packages / "treadle").symlink_to(Path(treadle.__file__).parent)
        for file in ALIAS_FILES:
            shutil.copy(file.locate(), self.packages)

    def uninstall_treadle(self):
        for name in ["treadle", *(file.name for file in ALIAS_FILES)]:
            (self.packages / name).unlink()

    def install_upstream(self, regular=False):
        """Upstream's `mlx` is a namespace package, but a fork may make it a regular one."""
        files = {
            "mlx/core.py": "owner = 'upstream'",
            "mlx/nn/__init__.py": "",
            "mlx/nn/only_upstream.py": "",
            "mlx-9.9.dist-info/METADATA": "Name: mlx\nVersion: 9.9\n",
        }
        if regular:
            files["mlx/__init__.py"] = ""
        self.write(files)

    def write(self, files):
        for name, text in files.items():
            (self.packages / name).parent.mkdir(parents=True, exist_ok=True)
            (self.packages / name).write_text(text)

    def python(self, *arguments, **variables):
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name not in ("PYTHONPATH", "TREADLE_MLX_ALIAS")
        }
        done = subprocess.run(
            [self.root / "bin" / "python", "-W", "error", *arguments],
            env={**inherited, **variables},
            cwd=self.root,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    def run(self, code, **variables):
        return self.python("-c", code, **variables)


@pytest.fixture(params=["alone", "after upstream", "before upstream", "after a regular package"])
def anywhere(request, tmp_path):
    environment = Environment(tmp_path)
    if request.param.startswith("after"):
        environment.install_upstream(regular="regular" in request.param)
    environment.install_treadle()
    if request.param.startswith("before"):
        environment.install_upstream()
    return environment


@pytest.fixture
def beside_upstream(tmp_path):
    environment = Environment(tmp_path)
    environment.install_upstream()
    environment.install_treadle()
    return environment


@pytest.mark.parametrize("order", [("mlx", "treadle"), ("treadle", "mlx")])
def test_both_names_give_one_module_with_its_own_spec(anywhere, order):
    code = f"""
import importlib, sys
for name in ".core.fast", ".nn.layers.distributed", "", ".core", ".nn", ".optimizers", ".utils":
    first, second = (importlib.import_module(top + name) for top in {order})
    assert first is second, name
    assert first.__name__ == "treadle" + name, first
    assert name == ".core.fast" or first.__spec__.name == first.__name__, first.__spec__
print(sys.modules["mlx.core"].add(1, 2).item())
"""
    assert anywhere.run(code) == "3"


@pytest.mark.parametrize(
    ("statement", "real"),
    [
        ("import mlx.core as it", "treadle.core"),
        ("import mlx.core.random as it", "treadle.core.random"),
        ("import mlx.nn.utils; it = mlx.nn.utils", "treadle.nn.utils"),
        ("from mlx import nn as it", "treadle.nn"),
        ("from mlx.nn import losses as it", "treadle.nn.losses"),
        ("from mlx.core.fast import rope as it", "treadle.core.fast.rope"),
        ("from mlx.utils import tree_map as it", "treadle.utils.tree_map"),
    ],
)
def test_every_form_of_import_works_as_the_first(beside_upstream, statement, real):
    assert beside_upstream.run(f"{statement}; import treadle; print(it is {real})") == "True"


@pytest.mark.parametrize(
    "name", ["mlx.nothing", "mlx.nn.only_upstream", "mlx.core.nothing", "mlx.no.such"]
)
def test_a_module_that_treadle_lacks_is_not_found(anywhere, name):
    code = f"""
try:
    import {name}
except ModuleNotFoundError as error:
    print(error.name)
"""
    assert anywhere.run(code) == name.removesuffix(".such")


@pytest.mark.parametrize(
    "statement",
    [
        "import mlx.data as data, mlx.single as single",
        "from mlx import data, single",
        "import mlx.data.part, mlx.single; data, single = mlx.data, mlx.single",
    ],
)
def test_other_packages_of_the_namespace_import(beside_upstream, statement):
    files = {
        "mlx/data/__init__.py": "from .part import total",
        "mlx/data/part.py": "import mlx.core; total = mlx.core.add(1, 2).item()",
        "mlx/single.py": "",
    }
    beside_upstream.write(files)
    code = f"""
{statement}
import sys
print(data.total, data.part.__name__, data is sys.modules["mlx.data"], single.__spec__.name)
"""
    assert beside_upstream.run(code) == "3 mlx.data.part True mlx.single"


def test_the_metadata_gives_a_version_but_lists_no_second_package(tmp_path):
    environment = Environment(tmp_path)
    environment.install_treadle()
    code = """
from importlib.metadata import distributions, version
print(version("mlx"), [found.name for found in distributions()])
"""
    assert environment.run(code) == f"{treadle.core.__version__} []"
    assert environment.python("-m", "treadle", "info").endswith("  Treadle")
    environment.install_upstream()
    assert environment.run(code) == "9.9 ['mlx']"


def test_upstreams_launcher_reaches_ours(beside_upstream):
    files = {
        "mlx/_distributed_utils/launch.py": "main = None",
        "command.py": "from mlx._distributed_utils.launch import main; exit(main())",
    }
    beside_upstream.write(files)
    usage = beside_upstream.python(beside_upstream.packages / "command.py", "--help")
    assert usage.startswith("usage: treadle launch")


def test_a_finder_that_knows_upstream_by_name_is_not_reached(beside_upstream):
    code = """
import importlib.util, sys
class Editable:
    def find_spec(name, path=None, target=None):
        if name == "mlx.nn.only_upstream":
            return importlib.util.spec_from_file_location(name, sys.argv[1])
sys.meta_path.append(Editable)
try:
    import mlx.nn.only_upstream
except ModuleNotFoundError as error:
    print(error)
"""
    file = beside_upstream.packages / "mlx" / "nn" / "only_upstream.py"
    assert beside_upstream.python("-c", code, file).endswith("'mlx.nn.only_upstream' in Treadle")


def test_find_spec_sees_treadle_without_loading_it(anywhere):
    code = """
import sys
from importlib.util import find_spec
print(find_spec("mlx").origin == find_spec("treadle").origin, "treadle" in sys.modules)
print(find_spec("mlx.core").name, find_spec("mlx.nothing"), find_spec("mlx_other"))
"""
    assert anywhere.run(code).splitlines() == ["True False", "mlx.core None None"]


def test_start_up_loads_one_module(beside_upstream):
    code = "import sys; print(*sys.modules)"
    with_treadle = set(beside_upstream.run(code).split())
    beside_upstream.uninstall_treadle()
    assert with_treadle - set(beside_upstream.run(code).split()) == {"_treadle_mlx_alias"}


def test_threads_that_import_at_once_get_the_same_module(beside_upstream):
    code = """
import importlib, sys
from concurrent.futures import ThreadPoolExecutor
sys.setswitchinterval(1e-6)
modules = set(ThreadPoolExecutor(8).map(importlib.import_module, 8 * ["mlx.nn"]))
print(*(module.__spec__.name for module in modules))
"""
    assert beside_upstream.run(code) == "treadle.nn"


def test_python_dash_m(beside_upstream):
    assert beside_upstream.python("-m", "mlx", "--version") == f"treadle {treadle.version()}"


def test_pickles_cross_processes_and_may_name_mlx(beside_upstream):
    beside_upstream.run("""
import pickle, pathlib, mlx.core as mx, mlx.nn as nn
pathlib.Path("saved").write_bytes(pickle.dumps((mx.array([1, 2]), nn.Linear)))
""")
    code = r"""
import pickle, pathlib
array, layer = pickle.loads(pathlib.Path("saved").read_bytes())
import treadle.nn
print(array.tolist(), layer is treadle.nn.Linear, pickle.loads(b"cmlx.nn\nLinear\n.") is layer)
"""
    assert beside_upstream.run(code) == "[1, 2] True True"


def test_the_switch_gives_upstream_back_and_leaves_treadle_usable(beside_upstream):
    code = "import mlx.core, treadle.core as mx; print(mlx.core.owner, mx.add(1, 2).item())"
    assert beside_upstream.run(code, TREADLE_MLX_ALIAS="0") == "upstream 3"


def test_uninstalling_gives_upstream_back(beside_upstream):
    code = "import mlx.core; print(getattr(mlx.core, 'owner', 'treadle'))"
    assert beside_upstream.run(code) == "treadle"
    beside_upstream.uninstall_treadle()
    assert beside_upstream.run(code) == "upstream"


def test_every_installed_file_bears_treadles_name():
    files = importlib.metadata.files("treadle")
    assert len(ALIAS_FILES) == 2
    assert [file for file in files if "treadle" not in str(file) or "mlx" in file.parts] == []


def test_info_says_who_answers(beside_upstream):
    def answer(**variables):
        return beside_upstream.python("-m", "treadle", "info", **variables).splitlines()[-1]

    assert "  Treadle (upstream MLX 9.9 is installed too" in answer()
    assert f"  upstream MLX 9.9 in {beside_upstream.packages}" in answer(TREADLE_MLX_ALIAS="0")
    shutil.rmtree(beside_upstream.packages / "mlx")
    assert "  nobody (TREADLE_MLX_ALIAS=0" in answer(TREADLE_MLX_ALIAS="0")


def test_transformers_recognises_the_arrays():
    pytest.importorskip("transformers")
    code = """
from transformers.utils import generic, is_mlx_available
import treadle.core as mx
print(is_mlx_available(), generic.infer_framework_from_repr(mx.ones(1)))
print(generic.is_mlx_array(mx.ones(1)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True mlx\nTrue\n"

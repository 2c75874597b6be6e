import sys
from types import ModuleType

import pytest

import api_compatibility
import public_python
from api_compatibility import ApiEntry, broken

HEADER = """
#ifdef __cplusplus
extern "C" {
#endif
typedef enum kind_ { FIRST, SECOND } kind;  /* A comment; with a semicolon. */
typedef struct box_ {
  int value;
  bool is_set;
} box;
int lib_map(box* out, const box in,
            int (*fun)(box*, size_t count));
const char* lib_name(void);
#ifdef __cplusplus
}
#endif
"""
SYMBOLS = ["lib_map", "lib_name"]
MODULE = """
__all__ = ["LIMIT", "Base", "Layer", "scale"]
LIMIT = 3
def scale(x, /, by=2, *, stream=None): ...
class Base:
    def freeze(self): ...
class Layer(Base):
    def __call__(self, x): ...
    def _helper(self): ...
"""


def test_the_package_keeps_its_public_api():
    recorded, present = (
        api_compatibility.read(api_compatibility.STORED),
        api_compatibility.offered(),
    )
    assert broken(recorded, present) == []
    scopes = {entry.scope for entry in recorded}
    assert scopes >= {"MLCompute", "treadle.core.fast", "treadle.nn"}
    assert scopes >= {"libmlxc-0.6", "libmlxc-0.7", "libtreadle_torch"}


@pytest.fixture
def python_faults(monkeypatch):
    def offered_by(source, with_inherited):
        module = ModuleType("sample")
        exec(source, vars(module))
        monkeypatch.setitem(sys.modules, "sample", module)
        return set(api_compatibility.python_api(with_inherited))

    monkeypatch.setattr(public_python, "PACKAGES", ("sample",))
    return lambda source: broken(offered_by(MODULE, False), offered_by(source, True))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (', "scale"]', "]", "scale(x, /, by=2, *, stream=None) has gone"),
        ("by=2", "by=3", "is now scale(x, /, by=3, *, stream=None)"),
        ("by=2", "by", "scale("),
        ("by=2", "factor=2", "scale("),
        ("by=2", "axis=0, by=2", "scale("),
        ("by=2, *", "*, by=2", "scale("),
        ("/, by=2", "by=2, /", "scale("),
        (", *, stream=None", "", "scale("),
        ("stream=None", "stream=None, needed", "scale("),
        ("LIMIT = 3", "LIMIT = 4", "LIMIT = 3 is now LIMIT = 4"),
        ("def freeze", "def _freeze", "Base.freeze() has gone"),
        ("(self, x)", "(self, x, mask)", "Layer.__call__(x) is now"),
        ("Layer(Base)", "Layer", "Layer is a Base is now"),
    ],
)
def test_a_change_to_python_is_named(python_faults, old, new, complaint):
    (fault,) = python_faults(MODULE.replace(old, new))
    assert fault.startswith("sample: ") and complaint in fault


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"scale"]', '"scale", "more"]\ndef more(): ...'),
        ("by=2", "by=2, axis=0"),
        ("stream=None", "exact=False, stream=None"),
        ("(x, /", "(a: int, /"),
        ("(self, x)", "(self, x=None)"),
        ("_helper", "_other"),
    ],
)
def test_python_may_grow(python_faults, old, new):
    assert old in MODULE
    assert python_faults(MODULE.replace(old, new)) == []


def test_a_new_parameter_may_not_take_from_the_variadic_ones():
    assert api_compatibility.accepts_all_calls("(*trees, wait=True)", "(*args)")
    assert not api_compatibility.accepts_all_calls("(wait=True, *args)", "(*args)")
    assert not api_compatibility.accepts_all_calls("(args)", "(*args)")


def c_faults(header=HEADER, symbols=SYMBOLS):
    recorded = set(api_compatibility.c_api("lib", HEADER, SYMBOLS))
    return broken(recorded, set(api_compatibility.c_api("lib", header, symbols)))


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("const box in", "const box* in", "lib_map"),
        ("size_t count", "int count", "lib_map"),
        ("const char* lib", "int lib", "lib_name"),
        ("FIRST,", "FIRST, BETWEEN,", "kind.SECOND"),
        ("int value", "long value", "box"),
    ],
)
def test_a_change_to_c_is_named(old, new, name):
    (fault,) = c_faults(HEADER.replace(old, new))
    assert fault.startswith(f"lib: {name}")


def test_a_symbol_must_be_exported_and_not_only_declared():
    assert c_faults(symbols=["lib_map"]) == ["lib: lib_name: char*(void) has gone"]


def test_c_may_grow_and_rename_parameters():
    header = HEADER.replace("SECOND", "SECOND, THIRD").replace("box* out", "box* result")
    assert c_faults(header + "void lib_more(int n);", [*SYMBOLS, "lib_more"]) == []


def test_adding_takes_nothing_out(tmp_path):
    path = tmp_path / "public_api.txt"
    path.touch()
    first = {ApiEntry("a", "f", "(x)"), ApiEntry("b", "f", "(x)"), ApiEntry("b", "N", " = 1")}
    second = {ApiEntry("a", "f", "(x)"), ApiEntry("a", "C.g", "")}
    assert (api_compatibility.add(path, first), api_compatibility.add(path, second)) == (3, 1)
    assert api_compatibility.read(path) == first | second

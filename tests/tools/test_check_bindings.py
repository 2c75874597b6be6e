import subprocess

import pytest

from check_bindings import HEADERS, REASONS, built_symbols, complaints, free_functions

HEADER = """#pragma once
namespace treadle {
class Array {};
struct Halves {
  Array first, second;
};
struct Module {
  Array forward();
};
int thread_count();
/// Such as "Array other();".
Array scale(const Array& a, double by = {});
Array scale(const Array& a, const Array& by);
inline Array twice(const Array& a) { return scale(a, 2); }
namespace linalg {
Halves
halve(const Array& a);
}  // namespace linalg
}  // namespace treadle
"""
LIBRARY = """
Array Module::forward() { return {}; }
int thread_count() { return 1; }
Array scale(const Array& a, double) { return a; }
Array scale(const Array& a, const Array&) { return a; }
Halves linalg::halve(const Array& a) { return {a, a}; }
"""
EXTENSION = "void bind() { twice({}); }"
HALVE = "treadle::linalg::halve(treadle::Array const&)"
SCALE = "treadle::scale(treadle::Array const&, treadle::Array const&)"


def test_every_public_op_has_a_binding_or_a_reason():
    assert complaints(HEADERS, *built_symbols(), REASONS) == []


def test_the_loss_of_any_kind_of_binding_is_noticed():
    exported, imported = built_symbols()
    for name in ("tanh", "split", "divmod", "linalg::qr", "nn::losses::ctc_loss"):
        lost = {signature for signature in imported if signature.startswith(f"treadle::{name}(")}
        found = complaints(HEADERS, exported, imported - lost, REASONS)
        assert any(f" treadle::{name}(" in complaint for complaint in found), name


@pytest.fixture(scope="module")
def symbols(tmp_path_factory):
    """Of a small library, and of an extension that calls one overload of `scale`."""
    folder = tmp_path_factory.mktemp("binaries")
    (folder / "ops.h").write_text(HEADER)
    for name, code in [("library", LIBRARY), ("extension", EXTENSION)]:
        (folder / f"{name}.cpp").write_text(f'#include "ops.h"\nnamespace treadle {{{code}}}')
        command = ["c++", "-shared", "-fPIC", f"{name}.cpp", "-o", name]
        subprocess.run(command, cwd=folder, check=True)
    exported = free_functions(folder / "library", "--defined-only")
    return exported, free_functions(folder / "extension", "--undefined-only")


def with_header(folder, name, text=HEADER):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize("name", ["ops.h", "nn/moved.h"])
def test_each_unbound_overload_is_reported_wherever_it_is_declared(name, symbols, tmp_path):
    assert complaints(with_header(tmp_path, name), *symbols, {}) == [
        f"{name}: {HALVE} has no Python binding and no reason",
        f"{name}: {SCALE} has no Python binding and no reason",
    ]


@pytest.mark.parametrize("name", ["extension/ops.h", "graph/ops.h"])
def test_what_is_not_for_users_needs_no_binding(name, symbols, tmp_path):
    assert complaints(with_header(tmp_path, name), *symbols, {}) == []


def test_a_reason_excuses_an_op_and_must_be_needed(symbols, tmp_path):
    reasons = {"Why": "scale linalg::halve", "Why not": "gone"}
    found = complaints(with_header(tmp_path, "ops.h"), *symbols, reasons)
    assert found == ["treadle::gone needs no reason"]


def test_a_declaration_that_is_not_understood_is_reported(symbols, tmp_path):
    text = HEADER.replace("Halves\nhalve(const Array& a);", "DECLARE_OP(halve);")
    found = complaints(with_header(tmp_path, "ops.h", text), *symbols, {"Why": "scale"})
    assert found == ["treadle::linalg::halve is exported, but no declaration of it was found"]

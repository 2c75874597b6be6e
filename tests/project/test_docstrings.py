"""What editors show: each public function describes its arguments and its result."""

import doctest
import inspect
import re

import pytest

import public_python
import treadle.core as mx
import treadle.optimizers as optim
from treadle import nn, utils

MODULES = {
    name: entries
    for name, entries in public_python.interface().items()
    if name.startswith("treadle")
}


def parameters_in(forms):
    """Their names, with the stars of `*args` and `**kwargs`."""
    without_defaults = re.sub(r"=(\([^)]*\)|[^,)]*)", "", " ".join(forms))
    return set(re.findall(r"\**\w+", without_defaults))


def has_result(function):
    if overloads := getattr(function, "__nb_signature__", None):
        return not all(text.endswith("-> None") for text, _, _ in overloads)
    function = getattr(function, "__func__", function)
    return getattr(function, "__annotations__", {}).get("return") not in (None, "None")


def callables():
    """The name, parameters, docstring and function of all that a user calls by name."""
    for module, entries in MODULES.items():
        owners = {entry.name: entry for entry in entries}
        for entry in entries:
            owner, _, name = entry.name.rpartition(".")
            parameters = parameters_in(entry.forms)
            doc = entry.doc
            if entry.is_inherited or not entry.forms[0].startswith("("):
                continue
            if not public_python.is_ours(entry.value):
                continue
            if name == "__init__":
                doc = f"{owners[owner].doc}\n\n{doc}"
            elif name == "__call__" and (len(parameters) < 2 or "*args" in parameters):
                continue  # The class says what it does with its one input.
            elif name.startswith("__") and name != "__call__":
                continue
            elif not doc and owner:
                doc = inspect.getdoc(getattr(owners[owner].value, name)) or ""
            yield f"{module}.{entry.name}", parameters, doc, entry.value


def examples():
    found = {}
    for module, entries in MODULES.items():
        for entry in entries:
            if ">>>" in entry.doc:
                found.setdefault(entry.doc.partition(">>>")[2], (f"{module}.{entry.name}", entry))
    return [pytest.param(entry.doc, id=name) for name, entry in found.values()]


def test_each_function_describes_just_its_own_arguments():
    differences = {
        name: parameters ^ public_python.arguments_in(doc).keys()
        for name, parameters, doc, _ in callables()
    }
    assert len(differences) > 500
    assert {name: odd for name, odd in differences.items() if odd} == {}


def test_each_function_has_a_summary_and_describes_its_result():
    lacking = [
        name
        for name, _, doc, function in callables()
        if not doc.strip() or (has_result(function) and not re.search(r"\b[Rr]eturns\b", doc))
    ]
    assert lacking == []


@pytest.mark.parametrize("doc", examples())
def test_an_example_shows_what_it_gives(doc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"mx": mx, "nn": nn, "optim": optim, **vars(utils)}
    example = doctest.DocTestParser().get_doctest(doc, names, "example", None, None)
    report = []
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    assert attempted > 0 and failed == 0, "".join(report)

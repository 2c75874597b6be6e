"""What each function saves for its gradient, beside PyTorch 1.7.1.

Each input in turn is the only one to require grad. Each tensor of the call is then changed in place
before the backward pass, which must fail exactly if it does in PyTorch. Later versions save other
tensors, so recorded/saved.json holds the outcomes. Under 1.7.1, TREADLE_RECORD=1 rewrites it.
"""

import contextlib
import os
from dataclasses import replace

import pytest
from torch_outcomes import DIFFERENTIABLE, Run, fitted
from torch_recordings import WORKING, cases_for, record, recordings
from torch_sides import Ours, Reference

# What PyTorch saves for these depends on their arguments, and their first case is not the one that
# saved_tensors.txt follows.
VARYING = {"chain_matmul", "einsum", "conv1d", "conv_transpose1d", "convolution", "_convolution"}
VARYING |= {"fft_irfft", "ctc_loss", "poisson_nll_loss", "norm_except_dim", "cumprod_backward"}
VARYING |= {"adaptive_avg_pool2d"}
# PyTorch saves their input only to know its sizes. Here they are plain views.
SPLITS = {"chunk", "split", "split_with_sizes"}
COMPARED = [
    row
    for row in WORKING
    if not row.outs and row.name.removeprefix("unsafe_") not in VARYING | SPLITS
]


def input_names(case, row):
    """In the order of `Run.inputs`."""
    names = []
    for parameter, value in zip(row.inputs, fitted(case, row)):
        samples = value if isinstance(value, list) else [value]
        names += [(parameter.name, sample) for sample in samples if hasattr(sample, "draw")]
    return names


class Call(Run):
    """A run in which one input requires grad."""

    def __init__(self, side, case, row, leaf):
        self.leaf = leaf
        super().__init__(side, case, row, with_grad=True)
        self.roots = [result for result in self.results if side.requires_grad(result)]

    def is_leaf(self, sample):
        return len(self.inputs) == self.leaf and super().is_leaf(sample)

    def describe(self, tensor):
        return None

    def gradient(self, keep_graph=True):
        return self.side.gradients(self.roots, self.leaves, keep_graph=keep_graph)[0]


def fails(side, action, message):
    try:
        action()
    except side.Error as error:
        if message not in str(error):
            raise
        return True
    return False


def observe_leaf(side, case, row, leaf):
    """The names of what the gradient needs, and words for what else can be told of it."""
    call = Call(side, case, row, leaf)
    if not call.roots:
        return ["-constant"]
    words = ["-undefined"] if call.gradient(keep_graph=False) is None else []
    with contextlib.suppress(side.Error):
        call.gradient()
        words.append("-reusable")
    names = [name for name, _ in input_names(case, row)]
    names += [f"result{number}" for number in range(len(call.results))]
    call = Call(side, case, row, leaf)
    for number, name in enumerate(names):
        tensor = [*call.inputs, *call.results][number]
        if tensor is None or side.dtype(tensor) is None:
            continue
        with contextlib.suppress(side.Error):  # A sparse tensor has no such view.
            side.touch(tensor)
        if fails(side, call.gradient, "modified by an in"):
            words.append(name)
            call = Call(side, case, row, leaf)
    return sorted(set(words))


def observe(side, case, row):
    """For each input that PyTorch has a derivative by."""
    outcome = {}
    for leaf, (name, sample) in enumerate(input_names(case, row)):
        if sample.dtype in DIFFERENTIABLE and not sample.is_constant and name not in outcome:
            with contextlib.suppress(side.Error):
                outcome[name] = " ".join(observe_leaf(side, case, row, leaf))
    return outcome


def agrees(row, found, expected):
    ours, theirs = set(found.split()), set(expected.split())
    if "-constant" in theirs:  # We have more derivatives.
        return True
    if "-constant" in ours:  # These inputs give only their sizes, or are compared.
        return row.name.endswith("_backward") or row.kernel in ("eq", "ne", "lt", "le", "gt", "ge")
    ignored = {"self"} if row.form == "in_place" else set()  # It is the result.
    if "-reusable" not in theirs:
        ignored.add("-reusable")
    return ours - ignored == theirs - ignored


def first_outcome(reference, row):
    """Of the first case that has a gradient."""
    for case in cases_for(row):
        usable = case.derivatives and not case.must_fail
        if usable and (outcome := observe(reference, replace(case, reference=None), row)):
            return {f"{row.symbol} {case}": outcome}
    return {}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", sorted({row.family for row in COMPARED}))
def test_each_function_saves_what_pytorch_saves(family):
    rows, faults = [row for row in COMPARED if row.family == family], []
    for row in rows:
        if os.environ.get("TREADLE_RECORD"):
            reference = Reference(pytest.importorskip("torch"))
            if reference.is_exact:
                record("saved", row, first_outcome(reference, row))
        for case in cases_for(row):
            expected = recordings("saved").get(f"{row.symbol} {case}", {})
            found = observe(Ours(), case, row) if expected else {}
            for name, words in expected.items():
                if not agrees(row, found.get(name, "-refused"), words):
                    faults.append(f"{row.symbol} by {name}: {found.get(name)!r}, not {words!r}")
    assert not faults, "\n".join(faults)

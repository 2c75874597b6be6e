"""Fits a case to a function, observes the call on one side, and compares two outcomes.

An outcome is a dict that JSON can hold. It has "error", or else "results", "inputs" (those that
the call changed), "aliases" (for each input, the results that change with it), "differentiable"
(the results that require grad) and, for each order that was taken, "derivatives".
"""

import ast
import contextlib
import functools

import numpy as np
from torch_cases import Sample, c, f
from torch_client import ROWS

DIFFERENTIABLE = {"float32", "float64", "complex64"}
# Relative to a tensor's largest element.
TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float64": 1e-11}
USUAL_TOLERANCE = 2e-5
DEFAULTS = {"Mean": "1", "long": "'int64'"}


def accepts(parameter, value):
    if parameter.type == "Tensor" and parameter.is_list:
        return isinstance(value, list) and all(v is None or isinstance(v, Sample) for v in value)
    if parameter.type == "Tensor":
        return isinstance(value, Sample) or (value is None and parameter.is_optional)
    if parameter.is_list and isinstance(value, (list, tuple)):
        return all(isinstance(v, int) for v in value)
    if parameter.is_list:
        return type(value) is int and parameter.length > 0
    kinds = {"int": [int], "bool": [bool], "str": [str], "ScalarType": [str], "Device": [int]}
    return type(value) in kinds.get(parameter.type, [int, float])


def fitted(case, row):
    """A value for each of the row's inputs, or None if the case does not serve it."""
    if case.name not in (row.kernel, row.name) or (case.symbols and row.symbol not in case.symbols):
        return None
    waiting, values = list(case.arguments), []
    for p in row.inputs:
        if p.is_option and p.type == "Device":
            values.append(-1)
        elif waiting:
            values.append(waiting.pop(0))
        elif p.default is not None:
            values.append(ast.literal_eval(DEFAULTS.get(p.default, p.default)))
        else:
            return None
    if row.form == "out" and len(waiting) == 1 and isinstance(waiting[0], str):
        waiting.pop()  # A factory's dtype, which the destination has.
    return values if not waiting and all(map(accepts, row.inputs, values)) else None


@functools.cache
def plain_forms(kernel):
    return [row for row in ROWS.values() if row.kernel == kernel and row.form == "function"]


class Run:
    """One call of a function on one side, on fresh tensors."""

    def __init__(self, side, case, row, out_dtypes=(), with_grad=False):
        self.side, self.seed, self.with_grad = side, str(case), with_grad
        self.inputs, self.leaves = [], []
        values = [self.make(value) for value in fitted(case, row)]
        if with_grad and row.form in ("in_place", "own") and side.requires_grad(values[0]):
            values[0] = side.clone(values[0])
        outs = [self.destination(dtype) for dtype in out_dtypes]
        self.before = [self.describe(tensor) for tensor in self.inputs]
        side.seed(7)
        results = side.call(row, outs + values, case.reference)
        self.results = list(results) if isinstance(results, (list, tuple)) else [results]
        self.inputs += outs

    def destination(self, dtype):
        if dtype == "sparse":
            return self.side.call(ROWS["atg_to_sparse"], [self.destination("float32")])
        return self.side.tensor(np.zeros(0, "float32"), dtype)

    def is_leaf(self, sample):
        return self.with_grad and sample.dtype in DIFFERENTIABLE and not sample.is_constant

    def make(self, value):
        if isinstance(value, list):
            return [self.make(item) for item in value]
        if not isinstance(value, Sample):
            return value
        is_leaf = self.is_leaf(value)
        values = value.values(f"{self.seed} {len(self.inputs)}")
        tensor = self.side.tensor(values, value.dtype, is_leaf)
        if is_leaf:
            self.leaves.append(tensor)
        for name, arguments in value.steps:
            tensor = self.side.call(ROWS["atg_" + name], [tensor, *map(self.make, arguments)])
        self.inputs.append(tensor)
        return tensor

    def describe(self, tensor):
        if tensor is None or (dtype := self.side.dtype(tensor)) is None:
            return None
        values = self.side.values(tensor)
        flat = values.flatten().view("float32") if dtype == "complex64" else values.flatten()
        return {"dtype": dtype, "shape": list(values.shape), "values": flat.tolist()}

    def aliases(self):
        """Fills each input in turn with two values, and sees which results follow."""
        found = []
        for tensor in self.inputs:
            seen = []
            with contextlib.suppress(self.side.Error):  # Not every tensor can be written.
                for value in (0, 1):
                    self.side.fill(tensor, value)
                    seen.append([repr(self.describe(result)) for result in self.results])
            pairs = enumerate(zip(*seen) if len(seen) == 2 else [])
            found.append([number for number, (first, second) in pairs if first != second])
        return found

    def derivative(self, tensors, order, is_last):
        """The gradients of a weighted sum of `tensors`, with zeros for unused leaves."""
        roots = []
        for number, tensor in tensors:
            described = self.describe(tensor)
            sample = (c if described["dtype"] == "complex64" else f)(*described["shape"])
            weights = sample.to(described["dtype"]).values(f"{order} {number}")
            roots.append(self.side.multiply(tensor, self.side.tensor(weights, described["dtype"])))
        return self.side.gradients(roots, self.leaves, create_graph=not is_last)


def destination_dtypes(side, case, row):
    if not row.outs:
        return ()
    if case.out_dtypes:
        return case.out_dtypes
    for plain in plain_forms(row.kernel):
        everywhere = type(case)(case.name, case.arguments)
        if fitted(everywhere, plain) is not None:
            with contextlib.suppress(side.Error):
                return [side.dtype(result) for result in Run(side, everywhere, plain).results]
    return ["float32"] * len(row.outs)


def observe_derivatives(side, case, row, expected):
    """The reference takes what it can, and our side then takes the same."""
    tolerated = side.Error if expected is None else ()
    outcome = {"differentiable": [], "derivatives": []}
    if expected is not None and not expected["differentiable"]:
        return outcome
    with contextlib.suppress(tolerated):
        run = Run(side, case, row, with_grad=True)
        flags = [number for number, r in enumerate(run.results) if side.requires_grad(r)]
        flags = outcome["differentiable"] = expected["differentiable"] if expected else flags
        roots = [(number, run.results[number]) for number in flags]
        orders = len(expected["derivatives"]) if expected else case.derivatives
        for order in range(orders if roots else 0):
            # A first derivative has kernels of its own when nothing is to be derived from it.
            found = (
                run.derivative(roots, order, is_last=True) if roots else [None] * len(run.leaves)
            )
            outcome["derivatives"].append([run.describe(gradient) for gradient in found])
            if order + 1 < orders:
                found = run.derivative(roots, order, is_last=False)
                roots = [
                    (n, g) for n, g in enumerate(found) if g is not None and side.requires_grad(g)
                ]
    return outcome


def observe(side, case, row, out_dtypes, expected=None):
    try:
        run = Run(side, case, row, out_dtypes)
    except side.Error as error:
        return {
            "error": str(error).strip().rpartition("RuntimeError: ")[2].partition("\n")[0][:160]
        }
    outcome = {"results": [run.describe(result) for result in run.results]}
    after = [run.describe(tensor) for tensor in run.inputs]
    outcome["inputs"] = [
        new if repr(new) != repr(old) else None for old, new in zip(run.before, after)
    ]
    outcome["aliases"] = run.aliases()
    if not case.has_values:
        for described in filter(None, outcome["results"]):
            described["values"] = []
        outcome["inputs"] = []
    if case.derivatives and not row.outs and "error" not in (expected or {}):
        outcome |= observe_derivatives(side, case, row, expected)
    return outcome


def compare_tensors(what, ours, theirs, tolerance):
    if ours is None or theirs is None:
        assert ours is theirs, f"{what} is {ours}, not {theirs}"
        return
    for key in ("dtype", "shape"):
        assert ours[key] == theirs[key], f"{what} has {key} {ours[key]}, not {theirs[key]}"
    found, wanted = np.array(ours["values"]), np.array(theirs["values"])
    if wanted.dtype != float:
        np.testing.assert_array_equal(found, wanted, what)
        return
    bound = tolerance or TOLERANCES.get(theirs["dtype"], USUAL_TOLERANCE)
    largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    np.testing.assert_allclose(found, wanted, bound, bound * min(largest or 1, 10), err_msg=what)


def zeros_like(described):
    return described and {**described, "values": [0.0] * len(described["values"])}


def compare(ours, theirs, tolerance):
    if "error" in ours or "error" in theirs:
        assert "error" in theirs, f"we raise: {ours['error']}"
        assert "error" in ours, f"only PyTorch raises: {theirs['error']}"
        return
    for key in ("results", "inputs"):
        assert len(ours[key]) == len(theirs[key]), f"{len(ours[key])} {key}, not {len(theirs[key])}"
        for number, pair in enumerate(zip(ours[key], theirs[key])):
            compare_tensors(f"{key}[{number}]", *pair, tolerance)
    assert ours["aliases"] == theirs["aliases"], (
        f"aliases {ours['aliases']}, not {theirs['aliases']}"
    )
    # A gradient is only as precise as the results that it comes through.
    results = [r for r in theirs["results"] if r and r["dtype"] in DIFFERENTIABLE]
    is_double = all(result["dtype"] == "float64" for result in results)
    tolerance = tolerance or (None if is_double else USUAL_TOLERANCE)
    for order, wanted in enumerate(theirs.get("derivatives", [])):
        for number, (a, b) in enumerate(zip(ours["derivatives"][order], wanted)):
            what = f"derivative {order + 1} by leaf {number}"
            compare_tensors(what, a or zeros_like(b), b or zeros_like(a), tolerance)

"""Seeded random programs of views, copies and writes in place, run in step with PyTorch.

Values must agree, and so must the gradient by every tensor, or else the error that prevents it.
"""

import random

import numpy as np
import pytest
from torch_client import ROWS, Failure
from torch_sides import Ours, Reference

STEPS = 14


class Program:
    """Each of `pairs` is one tensor: ours, and PyTorch's."""

    def __init__(self, reference, seed):
        self.ours, self.theirs = Ours(), reference
        self.random, self.numbers = random.Random(seed), np.random.RandomState(seed)
        self.pairs, self.lines = [], []
        for requires_grad in (True, True, False):
            self.pairs.append(self.fresh((3, 4), requires_grad))
        self.keep("clone", self.pairs[0])

    def both(self, values, requires_grad=False):
        return tuple(side.tensor(values, None, requires_grad) for side in (self.ours, self.theirs))

    def fresh(self, shape, requires_grad=False):
        values = np.asarray(self.numbers.uniform(-1, 1, tuple(shape)))
        return self.both(values, requires_grad)

    def call(self, name, *arguments):
        """PyTorch goes first, since a step that it refuses is left out."""

        def on(number, value):
            if isinstance(value, list):
                return [on(number, item) for item in value]
            return value[number] if isinstance(value, tuple) else value

        def run(number, side):
            values = on(number, list(arguments))
            if "atg_" + name in ROWS and name != "data":
                return side.call(ROWS["atg_" + name], values)
            return getattr(side, name)(*values)

        theirs = run(1, self.theirs)
        self.lines.append(f"{name}{[self.name_of(value) for value in arguments]}")
        return run(0, self.ours), theirs

    def name_of(self, value):
        if isinstance(value, list):
            return [self.name_of(item) for item in value]
        numbers = [f"t{n}" for n, pair in enumerate(self.pairs) if pair is value]
        return numbers[0] if numbers else "new" if isinstance(value, tuple) else value

    def keep(self, name, *arguments):
        self.pairs.append(self.call(name, *arguments))
        self.lines[-1] += f" -> t{len(self.pairs) - 1}"

    def pick(self):
        return self.random.choice([pair for pair in self.pairs if pair[1].dim() > 0])

    def dim_of(self, x):
        dim = self.random.randrange(x[1].dim())
        return dim, x[1].shape[dim]

    def operand(self, shape, target=None):
        """A tensor of this shape. One that overlaps `target` has no defined meaning in PyTorch."""
        alike = [pair for pair in self.pairs if pair[1].shape == tuple(shape)]
        if not alike or self.random.random() < 0.25:
            self.pairs.append(self.fresh(shape, self.random.random() < 0.6))
            return self.pairs[-1]
        chosen = self.random.choice(alike)
        overlaps = target and chosen[1].storage().data_ptr() == target[1].storage().data_ptr()
        return self.call("clone", chosen) if overlaps else chosen

    def view(self):
        x = self.pick()
        dim, size = self.dim_of(x)
        start = self.random.randrange(size)
        choices = [
            ("select", x, dim, start),
            ("slice", x, dim, start, size, self.random.choice([1, 2])),
            ("transpose", x, dim, -1),
            ("unsqueeze", x, dim),
            ("detach", x),
        ]
        self.keep(*self.random.choice(choices))

    def function(self):
        x = self.pick()
        dim, size = self.dim_of(x)
        index = self.both(self.numbers.randint(size, size=2))
        choices = [(name, x) for name in ("sin", "tanh", "neg", "clone", "floor", "sign")]
        choices += [("flip", x, [dim]), ("cat", [x], dim), ("repeat", x, [1] * x[1].dim())]
        choices += [("index_select", x, dim, index), ("cumsum", x, dim, "float64")]
        if self.theirs.is_exact:
            choices.append(("relu", x))
        if self.random.random() < 0.4:
            choices = [(name, x, self.operand(x[1].shape)) for name in ("add", "mul")]
        self.keep(*self.random.choice(choices))

    def write(self, x=None):
        x = x or self.pick()
        kind = self.random.choice(["add_", "mul_", "copy", "copy", "tanh_", "zero_", "indexed"])
        if kind == "indexed":
            self.indexed_write(x)
        elif kind in ("tanh_", "zero_"):
            self.call(kind, x)
        else:
            shape = x[1].shape[self.random.randrange(2) :]
            self.call(kind, x, self.operand(shape, x))

    def indexed_write(self, x):
        dim, size = self.dim_of(x)
        positions = self.numbers.permutation(size)[:2]
        index = self.both(positions)
        shape = [len(positions) if d == dim else n for d, n in enumerate(x[1].shape)]
        along = positions.reshape([-1 if d == dim else 1 for d in range(len(shape))])
        everywhere = self.both(np.broadcast_to(along, shape))
        source = self.operand(shape, x)
        choices = [(name, x, dim, index, source) for name in ("index_copy_", "index_add_")]
        choices += [(name, x, dim, everywhere, source) for name in ("scatter_", "scatter_add_")]
        choices += [("index_fill_", x, dim, index, 0.5)]
        if dim == 0:
            choices.append(("index_put_", x, [index], source, self.random.random() < 0.5))
        self.call(*self.random.choice(choices))

    def unrecorded(self):
        """A write that autograd does not follow."""
        self.call("set_grad_enabled", False)
        try:
            self.call("mul_1", self.pick(), 0.5)
        finally:
            self.call("set_grad_enabled", True)

    def through_data(self):
        x = self.pick()
        if x[1].grad_fn is None:  # The saved result of an op in place would keep its values.
            self.call("add_1", self.call("data", x), 0.25)

    def toggle(self):
        x = self.pick()
        if x[1].is_leaf and x[1]._base is None:
            self.call("set_requires_grad_", x, False)
            self.call("set_requires_grad_", x, True)

    def run(self):
        kinds = [self.view] * 5 + [self.function] * 4 + [self.write] * 6
        kinds += [self.unrecorded, self.toggle]
        if self.theirs.is_exact:  # Later versions copy some of what they save.
            kinds.append(self.through_data)
        for _ in range(STEPS):
            try:
                self.random.choice(kinds)()
            except RuntimeError as error:
                if "leaf Variable" not in str(error):
                    raise

    def compare_values(self):
        for number, (ours, theirs) in enumerate(self.pairs):
            assert self.ours.requires_grad(ours) == theirs.requires_grad, f"t{number}"
            np.testing.assert_allclose(ours.numpy(), self.theirs.values(theirs), 1e-9, 1e-12)

    def compare_gradients(self):
        """Says whether there were any."""
        # A view that was made before its base required grad has no gradient of its own.
        inputs = [
            pair
            for pair in self.pairs
            if pair[1].grad_fn or (pair[1].requires_grad and pair[1]._base is None)
        ]
        # Beside a leaf that no graph holds, PyTorch 1.7.1 runs steps that nothing needs.
        self.graphs = [x[1].clone() for x in inputs]
        chosen = self.random.sample(inputs, min(4, len(inputs)))
        roots = [self.call("mul", x, self.fresh(x[1].shape)) for x in chosen]
        arguments = [([x[side] for x in roots], [x[side] for x in inputs]) for side in (0, 1)]
        try:
            expected = self.theirs.gradients(*arguments[1])
        except RuntimeError as error:
            assert "modified by an inplace" in str(error)
            with pytest.raises(Failure, match="modified by an in-place"):
                self.ours.gradients(*arguments[0])
            return False
        for x, ours, theirs in zip(inputs, self.ours.gradients(*arguments[0]), expected):
            what = f"the gradient by {self.name_of(x)}"
            if self.theirs.is_exact:  # Later versions leave out some zeros.
                assert (ours is None) == (theirs is None), what
            found = 0 if ours is None else ours.numpy()
            wanted = 0 if theirs is None else self.theirs.values(theirs)
            np.testing.assert_allclose(found, wanted, 1e-9, 1e-12, err_msg=what)
        return True


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("first_seed", range(0, 400, 100))
def test_random_programs_agree_with_pytorch(first_seed):
    reference, differentiated = Reference(pytest.importorskip("torch")), 0
    for seed in range(first_seed, first_seed + 100):
        program = Program(reference, seed)
        try:
            program.run()
            program.compare_values()
            differentiated += program.compare_gradients()
        except (AssertionError, Failure, pytest.fail.Exception) as error:
            pytest.fail("\n".join([f"seed {seed}: {error}", *program.lines]), pytrace=False)
    assert 50 < differentiated < 100

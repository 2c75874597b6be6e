"""Seeded random graphs against PyTorch, with fed weights, any operand order and smaller batches."""

import math
import random
import warnings

import numpy as np
import pytest

import MLCompute as mlc
from mlc_support import (
    ALL_GRADIENTS,
    close,
    dense,
    execute,
    inference,
    placeholder,
    squared_error,
    tensor,
    training,
    values,
)

torch = pytest.importorskip("torch", reason="compares with PyTorch, which is not installed")

ARITHMETIC = {"Add": torch.add, "Subtract": torch.sub, "Multiply": torch.mul}


class Program:
    """Grows a graph, and beside it a function of PyTorch for each tensor.

    `self.y` is the newest result. Its axis `self.axis` is the batch, and no other has any of it.
    """

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.graph, self.batch = mlc.MLCGraph(), self.random.randint(2, 5)
        self.arrays, self.batched, self.constants, self.steps = {}, set(), {}, []
        self.needs_whole_batch = False
        shape = [self.batch] + [self.length() for _ in range(self.random.randint(1, 2))]
        self.y, self.axis = self.fed(shape, is_batched=True), 0
        kinds = [self.elementwise, self.matmul, self.transpose, self.reshape] * 3
        kinds += [self.dense, self.softmax, self.reduce, self.concatenate, self.use_positions]
        for _ in range(self.random.randint(2, 6)):
            self.random.choice(kinds)()
        self.y = self.node(mlc.MLCActivationLayer.tanhLayer(), torch.tanh, self.y)

    @property
    def shape(self):
        return self.y.descriptor().shape()

    def length(self):
        return self.random.randint(1, 6)

    def other_axis(self):
        return self.random.choice([i for i in range(len(self.shape)) if i != self.axis])

    def sample(self, shape):
        return self.numbers.uniform(-1, 1, shape).astype(np.float32)

    def fed(self, shape, is_batched=False):
        made = placeholder(*shape)
        self.arrays[made] = self.sample(shape)
        if is_batched:
            self.batched.add(made)
        return made

    def constant(self, shape):
        array = self.sample(shape)
        made = tensor(array)
        self.constants[made] = array
        return made

    def node(self, layer, function, *sources):
        result = self.graph.nodeWithLayer_sources_(layer, sources)
        self.steps.append((result, function, sources))
        return result

    def in_any_order(self, other):
        return self.random.sample([self.y, other], 2)

    def transposed(self, source, axes):
        return self.node(mlc.MLCTransposeLayer(dimensions=axes), lambda x: x.permute(axes), source)

    def arithmetic(self, other):
        name = self.random.choice(list(ARITHMETIC))
        layer = mlc.MLCArithmeticLayer(operation=getattr(mlc, f"MLCArithmeticOperation{name}"))
        self.y = self.node(layer, ARITHMETIC[name], *self.in_any_order(other))

    def elementwise(self):
        shared = [1 if i == self.axis else n for i, n in enumerate(self.shape)]
        choices = [lambda: self.y, lambda: self.fed(shared), lambda: self.constant(shared)]
        if self.axis == 0:
            choices += [lambda: self.fed(self.shape, is_batched=True), lambda: self.fed(shared[1:])]
        self.arithmetic(self.random.choice(choices)())

    def matmul(self):
        """By a weight on the side where the batch is not."""
        rank, is_stored_turned = len(self.shape), self.random.random() < 0.5
        is_left = self.axis == rank - 1 or (self.axis < rank - 2 and self.random.random() < 0.5)
        shape = [self.length(), self.shape[-2]] if is_left else [self.shape[-1], self.length()]
        weight = self.fed(shape[::-1] if is_stored_turned else shape)
        turns = is_stored_turned and self.random.random() < 0.5
        if is_stored_turned and not turns:
            weight = self.transposed(weight, [1, 0])
        described = mlc.MLCMatMulDescriptor(
            alpha=1, transposesX=turns and is_left, transposesY=turns and not is_left
        )
        layer, used = mlc.MLCMatMulLayer(descriptor=described), lambda w: w.T if turns else w
        if is_left:
            self.y = self.node(layer, lambda w, x: used(w) @ x, weight, self.y)
        else:
            self.y = self.node(layer, lambda x, w: x @ used(w), self.y, weight)

    def dense(self):
        if self.axis == len(self.shape) - 1 or len(self.shape) == 4:
            return
        weights = self.sample((self.length(), self.shape[-1]))
        self.y = self.node(dense(weights), lambda x: x @ torch.tensor(weights).double().T, self.y)

    def transpose(self):
        axes = self.random.sample(range(len(self.shape)), len(self.shape))
        self.y, self.axis = self.transposed(self.y, axes), axes.index(self.axis)

    def reshape(self):
        """Merges the batch with its neighbours, and then parts it from what lies on each side."""
        before, after = self.shape[: self.axis], self.shape[self.axis + 1 :]
        outer, inner = math.prod(before), math.prod(after)
        merged = self.random.choice([[-1, inner], [outer, -1], [-1]])
        for shape in (merged, [outer, -1, inner] if outer > 1 else [-1, inner]):
            declared = list(np.empty(self.shape).reshape(shape).shape)
            layer = mlc.MLCReshapeLayer(shape=declared)
            self.y = self.node(layer, lambda x, shape=shape: x.reshape(shape), self.y)
        self.axis = int(outer > 1)

    def softmax(self):
        axis = self.random.randrange(len(self.shape))
        layer = mlc.MLCSoftmaxLayer(operation=0, dimension=axis)
        self.y = self.node(layer, lambda x: x.softmax(axis), self.y)

    def reduce(self):
        axis = self.random.randrange(len(self.shape))
        layer = mlc.MLCReductionLayer(reductionType=mlc.MLCReductionTypeMean, dimension=axis)
        self.arithmetic(self.node(layer, lambda x: x.mean(axis, keepdim=True), self.y))

    def concatenate(self):
        axis = self.other_axis()
        other = self.node(mlc.MLCActivationLayer.sigmoidLayer(), torch.sigmoid, self.y)
        layer = mlc.MLCConcatenationLayer(dimension=axis)
        self.y = self.node(layer, lambda *all: torch.cat(all, axis), *self.in_any_order(other))

    def use_positions(self):
        self.needs_whole_batch = True
        self.arithmetic(self.constant(self.shape))

    def reference(self, arrays):
        known = {
            key: torch.tensor(array, dtype=torch.float64, requires_grad=True)
            for key, array in (arrays | self.constants).items()
        }
        for result, function, sources in self.steps:
            known[result] = function(*(known[source] for source in sources))
        return known


@pytest.mark.parametrize("seed", range(150))
def test_a_random_program(seed):
    program = Program(seed)
    inputs = {f"x{i}": source for i, source in enumerate(program.arrays)}
    labels = {"t": placeholder(*program.shape)}
    runner = inference(program.graph, inputs)
    trainer = training(program.graph, inputs, labels, squared_error(), options=ALL_GRADIENTS)
    for batch in [0, program.batch, program.random.randrange(1, program.batch)]:
        rows = batch or program.batch
        arrays = {x: a[:rows] if x in program.batched else a for x, a in program.arrays.items()}
        given = {name: arrays[source] for name, source in inputs.items()}
        if program.needs_whole_batch and rows < program.batch:
            with pytest.warns(RuntimeWarning, match="only with its declared batch"):
                assert not execute(runner, given, batch=batch)
            continue
        known = program.reference(arrays)
        y = known[program.y]
        target = program.sample(tuple(y.shape))
        (y - torch.tensor(target)).square().mean().backward()
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            assert execute(runner, given, batch=batch)
            close(values(program.y, y.shape), y)
            assert execute(trainer, given, {"t": target}, batch=batch)
        for source, array in arrays.items():
            close(values(trainer.gradientTensorForInput_(source), array.shape), known[source].grad)

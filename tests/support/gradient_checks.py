"""Holds derivatives to central finite differences in float64."""

import numpy as np

import treadle.core as mx
from support import check, sample, to_mx, to_numpy

# The difference is off by about STEP**2 from curvature and 1e-16 / STEP from rounding.
STEP = 1e-6
TOLERANCE = 1e-7


def point(*shape, low=-2.0, high=2.0, seed=0):
    return sample(*shape, low=low, high=high, seed=seed, dtype=np.float64)


def points(*shapes):
    return [point(*shape, seed=seed) for seed, shape in enumerate(shapes)]


def listed(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def cotangents_for(function, inputs):
    outputs = listed(function(*to_mx(inputs)))
    assert all(output.dtype == mx.float64 for output in outputs)
    return [point(*output.shape, seed=100 + i) for i, output in enumerate(outputs)]


def check_gradients(function, inputs):
    cotangents = cotangents_for(function, inputs)
    arrays = to_mx(inputs)

    def total_with(argument, place, step):
        moved = inputs[argument].copy()
        moved[place] += step
        outputs = listed(function(*arrays[:argument], to_mx(moved), *arrays[argument + 1 :]))
        return sum(np.vdot(to_numpy(y), c) for y, c in zip(outputs, cotangents, strict=True))

    _, gradients = mx.vjp(function, arrays, to_mx(cotangents))
    for argument, gradient in enumerate(gradients):
        expected = np.zeros(inputs[argument].shape)
        for place in np.ndindex(expected.shape):
            rise = total_with(argument, place, STEP) - total_with(argument, place, -STEP)
            expected[place] = rise / (2 * STEP)
        check(gradient, expected, TOLERANCE * np.abs(expected).max(initial=1), mx.float64)


def check_second_derivatives(function, inputs):
    """Differentiates the backward pass, in the primals and in the cotangents."""

    def backward(*arrays):
        return mx.vjp(function, list(arrays[: len(inputs)]), list(arrays[len(inputs) :]))[1]

    check_gradients(backward, inputs + cotangents_for(function, inputs))

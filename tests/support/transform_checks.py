"""Checks of a function of float64 arrays under the transforms."""

import numpy as np

import treadle.core as mx
from gradient_checks import STEP, TOLERANCE, check_gradients, listed, point
from support import check, to_mx, to_numpy


def check_tangents(function, inputs):
    """Against central finite differences along one direction."""
    tangents = [point(*x.shape, seed=50 + i) for i, x in enumerate(inputs)]

    def moved(step):
        arrays = to_mx([np.asarray(x + step * t) for x, t in zip(inputs, tangents, strict=True)])
        return map(to_numpy, listed(function(*arrays)))

    _, slopes = mx.jvp(function, to_mx(inputs), to_mx(tangents))
    for slope, after, before in zip(slopes, moved(STEP), moved(-STEP), strict=True):
        expected = (after - before) / (2 * STEP)
        check(slope, expected, TOLERANCE * np.abs(expected).max(initial=1), mx.float64)


def check_derivatives(function, inputs):
    check_gradients(function, inputs)
    check_tangents(function, inputs)


def check_vmap(function, batches):
    """Against a loop over the first axis of each array of `batches`."""
    arrays = to_mx(batches)
    calls = [listed(function(*entries)) for entries in zip(*arrays, strict=True)]
    mapped = listed(mx.vmap(function)(*arrays))
    for result, entries in zip(mapped, zip(*calls, strict=True), strict=True):
        check(result, np.stack([to_numpy(entry) for entry in entries]), 1e-12, entries[0].dtype)


def check_transforms(function, inputs):
    """The vjp, the jvp, vmap and compile. The function must also take nearby inputs."""
    check_derivatives(function, inputs)
    check_vmap(function, [np.stack([x, 0.99 * x]) for x in inputs])
    compiled = mx.compile(lambda *arrays: function(*arrays))(*to_mx(inputs))
    for result, expected in zip(listed(compiled), listed(function(*to_mx(inputs))), strict=True):
        check(result, to_numpy(expected), 1e-12)

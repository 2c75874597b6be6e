"""The gated delta rule, and the kernels that the same rule takes when it is written as a loop."""

import numpy as np
import pytest

import treadle.core as mx
from support import check, sample, to_mx, to_numpy


def operands(length, rows, columns, per_feature=False, dtype=np.float32):
    """q, k, v, gamma, beta and the state, for two sequences and four heads that share two keys."""
    q, k = (sample(2, length, 2, columns, seed=seed) / columns**0.5 / 2 for seed in range(2))
    gamma = sample(2, length, 4, *[columns] * per_feature, low=0, high=1)
    beta = sample(2, length, 4, low=0, high=1, seed=1)
    arrays = [q, k, sample(2, length, 4, rows), gamma, beta, sample(2, 4, rows, columns)]
    return [array.astype(dtype) for array in arrays]


def by_definition(q, k, v, gamma, beta, first, mask=None):
    outputs, states = np.zeros(v.shape), first.astype(np.float64)
    for b, t, head in np.ndindex(beta.shape):
        if mask is None or mask[b, t]:
            state, key = states[b, head], k[b, t, head // 2]
            state *= gamma[b, t, head]
            state += np.outer(beta[b, t, head] * (v[b, t, head] - state @ key), key)
            outputs[b, t, head] = state @ q[b, t, head // 2]
    return outputs, states


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-13)])
@pytest.mark.parametrize("per_feature", [False, True])
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (5, 4), (43, 37), (64, 128)])
def test_it_matches_its_definition(rows, columns, per_feature, dtype, tolerance):
    mask = np.array([[True, False, True], [True, True, True]])
    given = [*operands(3, rows, columns, per_feature, dtype), mask]
    results = mx.fast.gated_delta_update(*to_mx(given))
    for result, expected in zip(results, by_definition(*given), strict=True):
        check(result, expected, tolerance)


def test_it_reads_any_layout_and_rounds_its_outputs_once():
    given = [mx.array(array).astype(mx.bfloat16) for array in operands(6, 9, 20)]
    expected = by_definition(*map(to_numpy, given))
    reversed_axes = [mx.contiguous(array.astype(mx.float32).T).T for array in given]
    check(mx.fast.gated_delta_update(*reversed_axes)[0], expected[0], 1e-5)
    output, state = mx.fast.gated_delta_update(*given)
    check(output, expected[0], 2**-8, mx.bfloat16)
    check(state, expected[1], 1e-5, mx.float32)


def test_no_positions_leave_the_state():
    given = operands(0, 3, 4)
    output, state = mx.fast.gated_delta_update(*to_mx(given))
    check(output, np.zeros((2, 0, 4, 3)))
    check(state, given[-1])


@pytest.mark.parametrize("argument", range(6))
def test_its_derivatives_match_differences(argument):
    given = operands(4, 3, 5, dtype=np.float64)
    direction = sample(*given[argument].shape, seed=7, dtype=np.float64)

    def total(function, value):
        arrays = given if function is by_definition else to_mx(given)
        results = function(*arrays[:argument], value, *arrays[argument + 1 :])
        return sum((result * result).sum() for result in results)

    def loss(value):
        return total(mx.fast.gated_delta_update, value)

    low, high = (total(by_definition, given[argument] + h * direction) for h in (-1e-6, 1e-6))
    at, along = to_mx([given[argument], direction])
    check((mx.grad(loss)(at) * along).sum(), (high - low) / 2e-6, 1e-6)
    check(mx.jvp(loss, [at], [along])[1][0], (high - low) / 2e-6, 1e-6)


def test_its_gradient_keeps_few_states():
    length = 200
    given = to_mx(operands(length, 128, 128))
    mx.eval(given)
    mx.reset_peak_memory()
    before = mx.get_active_memory()
    loss = mx.grad(lambda *all: mx.fast.gated_delta_update(*all)[0].sum(), argnums=range(6))
    mx.eval(loss(*given))
    assert mx.get_peak_memory() - before < length / 2 * given[-1].nbytes


def test_it_is_mapped_and_exported(tmp_path):
    given = operands(3, 5, 4)
    expected = by_definition(*given)
    stacked = [mx.stack([array, array]) for array in to_mx(given)]
    check(mx.vmap(mx.fast.gated_delta_update)(*stacked)[0][1], expected[0], 1e-5)
    path = str(tmp_path / "rule.mlxfn")
    mx.export_function(path, mx.fast.gated_delta_update, *to_mx(given))
    check(mx.import_function(path)(*to_mx(given))[1], expected[1], 1e-5)


@pytest.mark.parametrize("shape", [(8, 128, 128), (23, 75, 83), (3, 300, 150)], ids=str)
@pytest.mark.parametrize("axis", [1, 2])
def test_sums_of_products_in_a_chain_match_float64(shape, axis):
    heads, rows, columns = shape
    x, row, column = sample(*shape), sample(heads, 1, columns), sample(heads, rows, 1)

    def chain(x, row, column):
        x = row * column + x
        x = x - (x * row).sum(axis, keepdims=True) / 100
        return (x * column).sum(axis) / 100

    expected = chain(*(array.astype(np.float64) for array in (x, row, column)))
    check(chain(*to_mx([x, row, column])), expected, 1e-5)

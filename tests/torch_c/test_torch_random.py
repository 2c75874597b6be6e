"""What the cases cannot show: the laws of the samplers, and the whole of Sobol's table."""

import math
import zlib

import numpy as np
import pytest
from torch_client import Failure, at, atg, tensor

COUNT = 20000


def filled(value):
    return tensor(np.full(COUNT, value, "float64"))


@pytest.mark.parametrize(
    ("draw", "mean", "variance"),
    [
        (lambda: atg.poisson(filled(3)), 3, 3),
        (lambda: atg.poisson(filled(14)), 14, 14),
        (lambda: atg.binomial(filled(12), filled(0.75)), 9, 2.25),
        (lambda: atg.binomial(filled(50), filled(0.4)), 20, 12),
        (lambda: atg._standard_gamma(filled(0.8)), 0.8, 0.8),
        (lambda: atg._standard_gamma(filled(6)), 6, 6),
        (lambda: atg.dropout(filled(1), 0.2, True), 1, 0.25),
    ],
)
def test_draws_have_their_moments(draw, mean, variance):
    at.manual_seed(1)
    values = draw().numpy()
    assert values.mean() == pytest.approx(mean, abs=4 * math.sqrt(variance / COUNT))
    assert values.var() == pytest.approx(variance, rel=0.08)


def slope_by_quadrature(log_density, x, parameter):
    """Minus the distribution function's derivative by the parameter, over the density."""
    nodes, weights = np.polynomial.legendre.leggauss(200)
    points, step = x * (nodes + 1) / 2, 1e-5
    above, below = (np.exp(log_density(points, parameter + h)) for h in (step, -step))
    return -(weights @ (above - below)) * x / (4 * step) / np.exp(log_density(x, parameter))


@pytest.mark.parametrize(("x", "shape"), [(0.5, 3.0), (7.0, 3.0), (40.0, 42.5), (50.0, 42.5)])
def test_slope_of_a_gamma_draw_is_exact(x, shape):
    wanted = slope_by_quadrature(lambda v, a: (a - 1) * np.log(v) - v - math.lgamma(a), x, shape)
    found = atg._standard_gamma_grad(tensor(np.array(shape)), tensor(np.array(x)))
    assert found.tolist() == pytest.approx(wanted, rel=1e-6)


@pytest.mark.parametrize(("x", "alpha", "beta"), [(0.2, 3.0, 2.0), (0.9, 3.0, 2.0), (0.5, 30, 35)])
def test_slope_of_a_dirichlet_draw_is_exact(x, alpha, beta):
    def log_density(v, a):
        scale = math.lgamma(a + beta) - math.lgamma(a) - math.lgamma(beta)
        return (a - 1) * np.log(v) + (beta - 1) * np.log1p(-v) + scale

    found = atg._dirichlet_grad(*(tensor(np.array(v, "float64")) for v in (x, alpha, alpha + beta)))
    assert found.tolist() == pytest.approx(slope_by_quadrature(log_density, x, alpha) / (1 - x))


@pytest.mark.parametrize("name", ["poisson", "_standard_gamma", "_sample_dirichlet"])
@pytest.mark.parametrize("value", [-1.0, math.nan, math.inf])
def test_sampler_refuses_a_parameter_outside_its_range(name, value):
    with pytest.raises(Failure, match="finite and not negative"):
        getattr(atg, name)(tensor(np.array([1, value])))


def test_sobol_state_is_that_of_pytorch_in_every_dimension():
    state = atg._sobol_engine_initialize_state_(tensor(np.zeros((1111, 30), "int64")), 1111)
    assert zlib.crc32(state.numpy().tobytes()) == 2173032762  # Of PyTorch 1.7.1's.
    with pytest.raises(Failure, match="from 1 to 1111"):
        atg._sobol_engine_initialize_state_(tensor(np.zeros((1112, 30), "int64")), 1112)

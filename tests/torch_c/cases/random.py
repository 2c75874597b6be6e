import numpy as np
from torch_cases import b, case, f, i, pos, t, unit

PROBABILITIES = (unit(3, 4), unit(4).to("float64"))
# Of a Sobol sequence in two dimensions.
POINT, DIRECTIONS = i(2, low=0, high=2**30), i(2, 30, low=0, high=2**30)


def noisy_rrelu(torch, x, noise, training):
    """The `_out` form of PyTorch 1.7.1 crashes on a destination that it must resize."""
    return torch._C._nn.rrelu_with_noise(x, noise, training=training)


def fresh_normal(torch, mean, std):
    """These `_out` forms of PyTorch do not resize their destination."""
    return torch.normal(mean, std)


CASES = [
    *(
        case(name, [count], dtype)
        for name in ("rand", "randn")
        for count in (5, 16, 41)
        for dtype in ("float32", "float64")
    ),
    case("rand", [3], "int64").only("rand").fails(),
    *(case(name, f(2, 3).then("t")) for name in ("rand_like", "randn_like")),
    case("uniform", f(4, 3), -1.0, 3.0),
    case("uniform", f(4, 3).then("t"), 0.0, 1.0),
    case("uniform", i(3), 0.0, 1.0).fails(),
    *(case("normal_", f(count), 1.0, 2.0) for count in (3, 20)),
    case("randperm", 9, "int64").recorded(),
    # Where PyTorch draws a mask with MKL, it leaves its own stream.
    *(
        made
        for name in ("dropout", "alpha_dropout", "feature_dropout", "feature_alpha_dropout")
        for made in (
            case(name, f(2, 2, 2), 0.4, True).order(1).recorded(),
            case(name, f(2, 3), 0.4, False),
            case(name, f(2, 3), 1.0, True),
            case(name, f(2, 3), 1.5, False).fails(),
        )
    ),
    case("feature_dropout", f(3), 0.5, True).fails(),
    *(case("rrelu", f(6), training) for training in (False, True)),
    *(
        case("rrelu_with_noise", f(4), f(4).const(), training).against(noisy_rrelu).recorded()
        for training in (False, True)
    ),
    *(
        case("rrelu_with_noise_backward", f(5), f(5), f(5).const(), 0.1, 0.3, training, False)
        for training in (False, True)
    ),
    case("normal", f(5), 2.0).only("normal_out").against(fresh_normal),
    case("normal", 1.0, pos(2, 9)).against(fresh_normal),
    case("normal", f(2, 3), pos(3)),
    case("normal", 1.0, 2.0, [2, 3]).only("normal_out3"),
    case("normal", 1.0, 2.0, [20]).only("normal_out3").into("float64"),
    case("normal", f(5), -1.0).only("normal_out").fails(),
    case("log_normal", f(3, 2).then("t"), 0.5, 0.25),
    case("cauchy", f(6), 1.0, 0.5),
    case("exponential", f(6), 2.0).recorded(),
    case("exponential", f(2), -1.0).fails(),
    *(case("geometric", x, 0.3) for x in (f(6), i(6))),
    case("geometric", f(2), 1.0).fails(),
    *(case("bernoulli", p).only("bernoulli", "bernoulli_out") for p in PROBABILITIES),
    *(case("bernoulli", i(3, 4), p.const()) for p in PROBABILITIES),
    case("bernoulli", f(4, 3).then("t"), unit(4)),
    *(case("bernoulli", x, 0.4).order(1).recorded() for x in (f(8), b(8))),
    case("bernoulli", t([0.5, 1.5])).only("bernoulli").fails(),
    case("bernoulli", f(2), -0.1).fails(),
    *(case("randint", 100, [2, 3], dtype) for dtype in ("int64", "uint8", "float32")),
    case("randint", -(2**40), 2**40, [4], "int64"),
    case("randint", 2**30, [3], "int32").recorded(),
    case("randint", 3, 3, [2], "int64").fails(),
    case("randint", 300, [2], "uint8").only("randint").fails(),
    case("randint_like", i(3, 2).then("t"), 50),
    case("randint_like", f(5), -5, 5).order(0),
    *(case("random", f(4).to(dtype)) for dtype in ("float32", "float64", "int64", "int8", "bool")),
    case("random", i(5), 7),
    case("random", f(5), -3, 9),
    case("random", f(5), 2**25 + 1, 2**26).recorded(),
    case("random", b(2), 3).fails(),
    case("poisson", t([0.0, 0.5, 3.0, 9.0, 10.0, 25.0, 400.0, 12.0, 11.0, 1e6])),
    case("binomial", t([0.0, 5, 20, 20, 100, 1000, 7]), t([0.5, 0.3, 0.9, 1, 0.5, 0.1, 0])).order(
        0
    ),
    case("_standard_gamma", t([0.3, 1.0, 2.5, 9.0, 80.0])).order(0),
    case("_sample_dirichlet", pos(2, 4)).order(0),
    # PyTorch fits formulas to these derivatives. test_torch_random.py checks ours closely.
    case("_standard_gamma", pos(6)).order(1).within(2e-3),
    case("_standard_gamma_grad", f(12, low=0.2, high=12), f(12, low=0.1, high=12)).within(2e-3),
    case("_dirichlet_grad", unit(12), pos(12), f(12, low=4, high=9)).within(5e-3),
    case("multinomial", pos(2, 6), 9, True),
    case("multinomial", t([0.0, 2.0, 0.0, 1.0]), 20, True),
    *(case("multinomial", pos(2, 6), count, False).recorded() for count in (1, 4)),
    case("multinomial", pos(3), 4, False).fails(),
    case("multinomial", t([1.0, -1.0]), 1, False).fails(),
    case("multinomial", t([0.0, 0.0]), 2, True).fails(),
    case("_multinomial_alias_setup", t([0.4, 0.05, 0.3, 0.1, 0.15])).order(0).recorded(),
    case("_multinomial_alias_draw", t([0.4, 0.8, 1.0, 0.8]), t([3, 3, -1, 2]), 12)
    .order(0)
    .recorded(),
    case("_sobol_engine_initialize_state_", t([[0] * 30] * 3), 3).recorded(),
    case("_sobol_engine_scramble_", DIRECTIONS, i(2, 30, 30, low=0, high=2).map(np.tril), 2),
    case("_sobol_engine_ff_", POINT, 37, DIRECTIONS, 2, 5),
    case("_sobol_engine_draw", POINT, 9, DIRECTIONS, 2, 3, "float32"),
]

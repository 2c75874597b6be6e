from torch_cases import case, f, i


def noisy_rrelu(torch, x, noise, training):
    """The `_out` form of PyTorch 1.7.1 crashes on a destination that it must resize."""
    return torch._C._nn.rrelu_with_noise(x, noise, training=training)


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
]

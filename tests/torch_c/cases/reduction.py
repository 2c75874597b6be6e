from math import inf, nan

from torch_cases import b, c, case, f, i, index, pos, t

TIES = t([[1.0, 3.0, 3.0], [-2.0, -2.0, 0.0]])
WITH_NAN = t([[1.0, nan, 3.0], [2.0, 0.5, -1.0]])
WITH_ZEROS = t([[0.0, 0.0, 0.0], [2.0, 0.0, -3.0], [1.5, 2.0, -1.0]])

TOTALS = [
    *(case(name, f(2, 3), "float64") for name in ("sum", "mean", "prod")),
    *(case(name, f(2, 3, 4), [0, -1], True, "float32") for name in ("sum", "mean")),
    *(case(name, f(), [0], False, "float32") for name in ("sum", "mean")),
    case("sum", f(2, 3), [], False, "float32"),
    case("sum", b(2, 3), [1], False, "int64"),
    case("sum", i(40, low=0, high=99), "uint8"),
    case("sum", f(2, 3), [0, 0], False, "float32").fails(),
    case("mean", i(3), "int64").fails(),
    case("nansum", WITH_NAN, "float32"),
    case("nansum", WITH_NAN, [1], True, "float32"),
    case("nansum", i(2, 3), "int64"),
    case("prod", f(2, 3), -1, True, "float32"),
    case("prod", WITH_ZEROS, 1, False, "float32"),
    case("prod", i(2, 3).to("int8"), 0, False, "int64"),
    case("prod", f(0, 2), 0, False, "float32"),
    case("prod", c(3), "complex64").order(0),
    case("logsumexp", f(2, 3, 4), [0, 2], True),
    case("logsumexp", t([[1000.0, 999.0], [-inf, -inf], [inf, 0.0]]), [1], False).order(0),
    case("logsumexp", f(), [0], False),
    case("logsumexp", i(3), [0], False).fails().recorded(),
    *(case("sum_to_size", f(2, 3, 4), size) for size in ([3, 1], [2, 3, 4], [])),
    case("sum_to_size", i(2, 3).to("int32"), [3]),
    case("sum_to_size", f(2, 3), [2]).fails(),
    case("trace", f(2, 3)),
    case("trace", i(3, 3).to("int32")).recorded(),
    case("trace", f(3)).fails(),
    case("trace_backward", f(), [2, 3]),
    case("trapz", f(2, 4), f(4), -1),
    case("trapz", f(3, 2), f(3, 2), 0),
    case("trapz", f(2, 4), 0.5, 1),
    case("trapz", f(2, 0), 0.5, 1).order(0),
    case("trapz", f(2, 4), f(3), 1).fails(),
]

TRUTHS = [
    made
    for name in ("all", "any")
    for made in (
        case(name, b(2, 3)),
        case(name, b(0)),
        case(name, b(4, 2), -1, True),
        case(name, index(3, 5, 2).to("uint8"), 1, False),
        case(name, b(), 0, False),
        case(name, f(3)).fails().recorded(),
    )
]

EXTREMES = [
    *(case(name, x) for name in ("max", "min") for x in (TIES, WITH_NAN, i(4), b(3))),
    *(
        case(name, *arguments)
        for name in ("max", "min", "argmax", "argmin")
        for arguments in (
            (f(2, 3, 4), 1, False),
            (TIES, -1, True),
            (WITH_NAN, 1, False),
            (i(3, 4).then("t"), 0, False),
            (f(), 0, True),
        )
    ),
    *(case(name, f(2, 0), 1, False).fails() for name in ("max", "argmin")),
    case("max", f(0)).fails(),
    case("max", c(3)).fails(),
    case("max", f(2, 3), 2, False).fails(),
    case("argmax", b(3), 0, False).fails(),
    *(case(name, f(2, 3), f(3)) for name in ("max", "min")),
    *(case(name, f(2, 3, 4), [0, -1], True) for name in ("amax", "amin")),
    *(case(name, TIES, dims, False) for name in ("amax", "amin") for dims in ([1], [])),
    case("_aminmax", f(2, 3)).order(0),
    case("_aminmax", i(2, 3), 1, True),
    case("value_selecting_reduction_backward", f(2), 1, index(3, 2), [2, 3], False),
    case("value_selecting_reduction_backward", f(1, 3), 0, index(2, 1, 3), [2, 3], True),
]

NORMS = [
    case("norm", f(2, 3)),
    case("norm", c(3), 1, [0], False).order(0).recorded(),
    case("norm", i(3)).fails(),
    case("norm", f(2, 3), 3, "float64"),
    *(case("norm", f(2, 3, 2), p, [0, 2], True) for p in (0, 1, 2, 3, 0.5, -1.5, inf, -inf)),
    *(case("norm", WITH_ZEROS, p, [1], False).order(1) for p in (1, 2, 3)),
    case("norm", TIES, inf, [1], False).order(1).recorded(),
    case("norm", f(), 1, [0], False),
    case("norm", f(2, 3), 1.5, [-1], False, "float64").only("norm3", "norm_out1"),
    case("frobenius_norm", f(2, 3)).recorded(),
    case("frobenius_norm", f(2, 3, 4), [0, 2], True),
    case("frobenius_norm", f(2, 3, 4), [0, 1, 2], False).fails(),
    *(case("renorm", f(3, 4, 2), p, 1, limit) for p, limit in ((2, 2.7), (1, 6))),
    case("renorm", pos(3), 2, 0, 1).fails(),
    case("renorm", f(2, 3), 0, 0, 1).fails(),
]

SPREADS = [
    *(
        made
        for name in ("var", "std", "var_mean", "std_mean")
        for made in (
            case(name, f(2, 3), True).only(name),
            case(name, f(2, 3, 4), [0, 2], False, True),
            case(name, f(3, 4, low=100, high=104).to("float64"), [1], True, False),
            case(name, f(2, 1), [1], True, False).order(0),
            case(name, i(3), True).only(name).fails(),
        )
    ),
    *(case(name, f(5), False).recorded() for name in ("_var", "_std")),
    case("std", t([1.0, 1.0]), True).only("std").order(1),
    *(case(name, c(4), [0], True, False).order(0).recorded() for name in ("var", "std")),
]

CASES = TOTALS + TRUTHS + EXTREMES + NORMS + SPREADS

from math import inf, nan

from torch_cases import b, c, case, f, i, index, t

WITH_ZEROS = t([[2.0, 0.0, 3.0, 0.0], [1.5, -2.0, 0.0, 4.0]])

CASES = [
    *(
        made
        for name in ("cumsum", "cumprod")
        for made in (
            case(name, f(2, 4), -1, "float32"),
            case(name, f(3, 2), 0, "float64"),
            case(name, i(2, 3).to("int8"), 1, "int64"),
            case(name, b(4), 0, "int32"),
            case(name, c(3), 0, "complex64").order(0),
            case(name, f(), 0, "float32"),
            case(name, f(2, 0), 1, "float32"),
            case(name, f(2), 1, "float32").fails(),
            case("_" + name, f(2, 3), 1).recorded(),
            case("_" + name, i(4).to("int16"), 0).recorded(),
        )
    ),
    case("cumprod", WITH_ZEROS, 1, "float32"),
    *(case("cumprod_backward", f(2, 4), x, 1).recorded() for x in (f(2, 4), WITH_ZEROS)),
    case("logcumsumexp", f(2, 4), 1).order(1),
    case("logcumsumexp", t([0.0, -inf, 1000.0, 1000.0]), 0).order(0),
    case("logcumsumexp", i(3), 0).fails(),
    *(
        case(name, x, dim)
        for name in ("cummax", "cummin")
        for x, dim in (
            (f(4, 3), 0),
            (t([1.0, 1.0, 3.0, 0.0, 3.0, 0.0]), -1),
            (t([1.0, nan, 3.0, nan, 0.0]), 0),
            (i(2, 5), 1),
            (b(5), 0),
            (f(), 0),
        )
    ),
    case("cummaxmin_backward", f(2, 3), f(2, 3).const(), index(3, 2, 3), 1),
]

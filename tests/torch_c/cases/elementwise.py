from math import inf, nan

from torch_cases import b, c, case, f, i, pos, t, unit

# Broadcasting, strides, and promotion by dimensioned tensors, 0-d ones and numbers.
OPERANDS = [
    (f(2, 3), pos(3)),
    (f(3, 2).then("t"), pos(2, 3)),
    (f(2, 3), pos().to("float64")),
    (f(3), 2.5),
    (i(3), pos(2, 1)),
    (i(3).to("int8"), i(low=1)),
    (i(3).to("int16"), 2),
    (i(3), 2.5),
    (i(3, low=0).to("uint8"), i(3, low=1).to("int8")),
    (f(3).to("float16"), 3),
]
SPECIAL = t([0.0, -0.0, -1.5, 2.0, inf, -inf, nan])
DIVIDENDS, DIVISORS = t([7, -7, 7, -7, 6, 0]), t([2, 2, -2, -2, -3, 5])
RELATIONS = ("eq", "ne", "lt", "le", "gt", "ge")

ARITHMETIC = [
    *(case(name, *pair) for name in ("add", "sub", "mul", "div") for pair in OPERANDS),
    case("add", b(4), b(4)),
    case("mul", c(3), c(3)),
    case("add", f(2), f(3)).fails(),
    case("sub", b(2), b(2)).fails(),
    case("rsub", f(2, 3), f(3)),
    case("rsub", i(3), 2.5),
    case("floor_divide", DIVIDENDS, DIVISORS).recorded(),
    case("floor_divide", t([7.5, -7.5]), 2).recorded(),
    case("floor_divide", t([5 - 7j]), 2).order(0).recorded(),
    case("floor_divide", i(4, low=0).to("uint8"), 2),
    *(
        made
        for name in ("fmod", "remainder")
        for made in (
            case(name, DIVIDENDS, DIVISORS),
            case(name, f(2, 4, low=-9, high=9), t([1.5, -1.5, 0.7, -3.0]).const()),
            case(name, t([1e10, -5.0, 0.0]), 3),
            case(name, t([-7, 7]), 2.5).recorded(),
        )
    ),
    *(case(name, i(2), t([1, 0])).fails() for name in ("fmod", "remainder", "floor_divide")),
    case("pow", pos(2, 3), f(3)),
    *(case("pow", pos(3), exponent) for exponent in (0, 1, 2, 3, 0.5, -0.5, -1, -2, 2.5)),
    case("pow", t([-2.0, 0.0, 3.0]), 4),
    case("pow", t([0.0, 0.0, 2.0]), t([0.0, 2.0, 0.0])).order(1),
    case("pow", 2.5, f(3)),
    case("pow", 2, i(3, low=0)),
    case("pow", i(3), 3),
    case("pow", i(3, low=1), 0.5).only("pow"),
    case("pow", t([2, 1, -1]), t([-1, -2, -3])),
    case("pow", c(3), 2).only("pow", "pow_out"),
    case("pow", i(3), -1).fails(),
    case("square", f(2, 3)),
    case("square", b(3)).only("square"),
    *(case(name, f(2, 3), f(3), pos(2, 1)) for name in ("addcmul", "addcdiv")),
    case("addcmul", i(3), i(3), i(3)),
    case("addcdiv", i(3), i(3), i(3, low=1)).fails(),
    case("lerp", f(2, 3), f(3), 0.3),
    case("lerp", f(2, 3), f(3), unit(2, 3)),
    case("lerp", t([1e8]), t([1.0]), 1.0),
    case("lerp", f(3), f(3).to("float64"), 0.5).fails(),
    *(
        made
        for name in ("maximum", "minimum")
        for made in (
            case(name, f(2, 3), f(3)),
            case(name, i(3), f(3)),
            case(name, t([1.0, 1.0, nan, 0.0]), t([1.0, 0.0, 0.0, nan])).recorded(),
            case(name, c(2), c(2)).fails(),
        )
    ),
    case("clamp", f(2, 3), -0.5, 1),
    case("clamp", t([0.0, 1.0, nan, 2.0]), 0, 1),
    case("clamp", t([1, 5]), 1.5, 3.5).recorded(),
    case("clamp", i(2).to("int8"), 0, 300).fails(),
    *(case(name, t([-1.0, 0.5, 2.0]), 0.5) for name in ("clamp_min", "clamp_max")),
    *(
        made
        for name in ("shift_left", "shift_right")
        for made in (
            case(name, i(4), i(4, low=0, high=4)),
            case(name, i(4).to("int16"), 2),
            case(name, f(2), t([1.0, 0.5])).order(0).recorded(),
        )
    ),
]

LOGIC = [
    *(case(name, t([[1.0, nan, 3.0], [0.0, 2.0, 4.0]]), t([1.0, 2.0, 3.5])) for name in RELATIONS),
    *(case(name, t([1, 2, 3]), 2) for name in RELATIONS),
    *(case(name, t([1, 2, 3]), 2.5).only(name, name + "_out") for name in RELATIONS),
    case("eq", t([1j, 1 + 1j]), t([1j, 1 - 1j])).only("eq1"),
    case("lt", c(2), c(2)).fails(),
    case("lt", t([1], "uint8"), 300).only("lt").fails().recorded(),
    case("isclose", t([1.0, 1.0, inf, nan]), t([1.05, 1.2, inf, nan]), 0.1, 0.0, True),
    case("isclose", t([1, 5]), t([2, 7]), 0.0, 1.0, False),
    case("isclose", f(2), i(2), 0.1, 0.1, False).fails(),
    case("isclose", f(2), f(2), -1.0, 0.1, False).fails(),
    *(
        case(name, x).order(0)
        for name in ("isnan", "isinf", "isfinite", "isposinf", "isneginf", "isreal", "logical_not")
        for x in (SPECIAL, t([0, 3]), b(2))
    ),
    *(case(name, t([1j, 0j, 2 + 0j])).only(name) for name in ("isreal", "logical_not")),
    case("signbit", SPECIAL).recorded(),
    *(
        case(name, t([[0.0, 0.0], [0.5, 3.0]], dtype), t([0.0, 2.0], dtype)).order(0)
        for name in ("logical_and", "logical_or", "logical_xor")
        for dtype in ("bool", "float32")
    ),
    *(
        case(name, *pair)
        for name in ("bitwise_and", "bitwise_or", "bitwise_xor")
        for pair in ((i(2, 3), i(3).to("int8")), (b(6), b(6)), (i(3).to("int16"), 5))
    ),
    case("bitwise_or", i(2).to("int32"), i(2)).recorded(),
    case("bitwise_and", f(2), f(2)).fails(),
    *(case("bitwise_not", x) for x in (i(3), b(3))),
    case("heaviside", t([-1.0, 0.0, 2.0, nan]), t([0.5])),
    case("heaviside", f(2), i(2)).fails(),
    *(case("where", x) for x in (b(3, 4), t([0.0, 2.0, nan]), t(True))),
    case("where", b(2, 3), f(3), f(2, 1)),
    case("where", b(4), 2, i(4)),
    case("where", b(4), f(4).to("float64"), 0.5),
    case("where", b(4), 1.5, 0.5),
    case("where", b(4), 1, 2),
    case("where", b(2), f(2), i(2)).fails().recorded(),
    case("where", f(2), f(2), f(2)).fails(),
    case("_s_where", b(3), f(3), f(3)).recorded(),
]

ANYWHERE = ("asinh", "atan", "cos", "cosh", "deg2rad", "erf", "exp", "exp2", "expm1", "rad2deg")
ANYWHERE += ("abs", "neg", "sin", "sinh", "tanh")
ON_POSITIVES = ("log", "log10", "log1p", "log2", "reciprocal", "rsqrt", "sqrt")
ROUNDINGS = ("ceil", "floor", "frac", "round", "trunc")

ELEMENTARY = [
    *(case(name, f(2, 3)) for name in ANYWHERE),
    *(case(name, pos(2, 3)) for name in ON_POSITIVES),
    *(case(name, f(5, low=-0.9, high=0.9)) for name in ("acos", "asin", "atanh", "erfinv", "tan")),
    *(case(name, t([-2.5, -0.5, 0.3, 1.5, 2.5, 1e10])) for name in ROUNDINGS),
    # In place, PyTorch 1.7.1 gets the gradients of complex numbers wrong.
    *(case(name, c(3)).only(name) for name in ("cos", "exp", "log", "neg", "reciprocal", "sqrt")),
    *(case(name, SPECIAL).order(0) for name in ("exp2", "log", "rsqrt", "erfinv")),
    *(case(name, i(2)).only(name).fails().recorded() for name in ("exp", "ceil", "reciprocal")),
    case("acosh", f(5, low=1.2, high=4)),
    case("exp2", pos(3).to("float64")),
    case("tanh_backward", f(2, 3), f(2, 3)),
    case("atan2", f(2, 3), f(3)),
    case("atan2", i(3), i(3)).only("atan2"),
    *(case(name, f(2, 3), f(3)) for name in ("logaddexp", "logaddexp2")),
    case("logaddexp", f(2), f(2).to("float64")).order(0).recorded(),
    case("logaddexp2", t([inf, -inf, 1.0]), t([inf, -inf, 1.0])).order(0),
    case("logit", t([0.01, 0.3, 0.6, 0.99]), 0.1),
    case("logit", t([0.0, 0.3, 1.0, 2.0]), -1.0).order(1).recorded(),
    case("logit_backward", f(4), t([0.01, 0.3, 0.6, 0.99]), 0.1).order(0),
    *(case(name, i(3)) for name in ("abs", "neg", "sign")),
    case("abs", t([0.0, -1.0])),
    case("abs", c(3)).only("abs").order(1),
    case("abs", b(2)).fails(),
    *(case(name, SPECIAL) for name in ("sign", "sgn")),
    case("sign", c(2)).fails(),
    case("sgn", t([0j, 1 + 2j, -3j])).order(1),
    case("angle", c(4)).order(0),
    case("angle", t([-1.0, 2.0])).recorded(),
    *(case(name, x).recorded() for name in ("conj", "_conj") for x in (c(2), f(2))),
    *(case(name, pos(2, 3), f(3)) for name in ("complex", "polar")),
    case("complex", t([1.0]), t([inf])).order(0),
    case("complex", i(2), i(2)).fails(),
]

SPECIAL_FUNCTIONS = [
    *(case(name, pos(2, 3)) for name in ("digamma", "erfc", "i0", "lgamma")),
    *(case(name, t([-3.3, -0.6, 1.7, 40.0], "float64")).order(0) for name in ("digamma", "lgamma")),
    case("lgamma", SPECIAL).order(0),
    case("lgamma", i(2)).only("lgamma").fails().recorded(),
    case("digamma", t([0.0, -1.0, -inf, inf, nan])).order(0).recorded(),
    case("erfc", t([-3.0, 0.5, 2.5, inf, nan], "float64")).order(1),
    case("i0", t([-25.0, 0.0, 19.0], "float64")).order(0),
    *(case("polygamma", n, f(4, low=1, high=4)).order(1) for n in (0, 1, 2, 5)),
    case("polygamma", 3, t([-1.5, -0.3], "float64")).order(0),
    case("polygamma", f(4, low=1, high=4), 2).order(0),
    case("polygamma", -1, pos(2)).fails(),
    case("mvlgamma", f(2, 3, low=1.5, high=5), 3),
    case("mvlgamma", t([0.4]), 2).fails().recorded(),
    case("mvlgamma", pos(2), 0).fails(),
    case("hypot", f(2, 3), f(3)),
    case("hypot", t([0.0, inf, 1e30]), t([0.0, nan, 1e30])).order(0),
    case("nextafter", t([1.0, inf, 2.0, nan]), t([inf, 0.0, 2.0, 1.0])).order(0).within(1e-12),
    case("nextafter", t([0.0, -0.0]), t([-1.0, 1.0])).order(0).within(1e-12),
    *(case(name, i(3, 4, low=-40, high=40), t([0, -6, 35, 12])) for name in ("gcd", "lcm")),
    case("gcd", i(3).to("int8"), i(3).to("int32")).recorded(),
    case("gcd", f(2), f(2)).fails(),
]

CASES = ARITHMETIC + LOGIC + ELEMENTARY + SPECIAL_FUNCTIONS

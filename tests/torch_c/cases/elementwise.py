from torch_cases import b, c, case, f, i, pos, t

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

CASES = [
    *(case(name, *pair) for name in ("add", "sub", "mul", "div") for pair in OPERANDS),
    case("add", b(4), b(4)),
    case("mul", c(3), c(3)),
    case("add", f(2), f(3)).fails(),
    case("sub", b(2), b(2)).fails(),
    *(case(name, f(2, 3)) for name in ("exp", "neg", "sin", "tanh")),
    case("exp", i(2)).fails().recorded(),
    case("neg", i(3)),
    case("sqrt", pos(2, 3)),
    case("gt", f(2, 3), f(3)),
    case("gt", i(5), 2),
    case("maximum", f(2, 3), f(3)),
    case("maximum", t([1.0, 1.0]), t([1.0, 0.0])).recorded(),
    case("tanh_backward", f(2, 3), f(2, 3)),
]

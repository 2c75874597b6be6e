from torch_cases import b, case, f, i

CASES = [
    *(case(name, f(2, 3), "float64") for name in ("sum", "mean")),
    *(case(name, f(2, 3, 4), [0, -1], True, "float32") for name in ("sum", "mean")),
    *(case(name, f(), [0], False, "float32") for name in ("sum", "mean")),
    case("sum", f(2, 3), [], False, "float32"),
    case("sum", b(2, 3), [1], False, "int64"),
    case("sum", i(40, low=0, high=99), "uint8"),
    case("sum", f(2, 3), [0, 0], False, "float32").fails(),
    case("mean", i(3), "int64").fails(),
]

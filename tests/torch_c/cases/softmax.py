from math import inf

from torch_cases import case, f, i, t, unit

CASES = [
    *(
        made
        for name in ("softmax", "log_softmax")
        for made in (
            case(name, f(2, 5), -1, "float32"),
            case(name, f(2, 3, 4), 1, "float64").order(0),
            case(name, f(3, 2).then("t"), 0, "float32"),
            case(name, i(4), 0, "float32"),
            case(name, f(), 0, "float32"),
            case(name, f(2, 0), 1, "float32").order(0),
            case(name, t([1000.0, 1001.0, -inf]), 0, "float32").order(1),
            case(name, f(3), 1, "float32").fails(),
            case(name, f(3), 0, "int64").fails(),
            case("_" + name, f(2, 3), 1, False),
            case("_" + name, f(2, 3), 1, True).fails(),
            case(f"_{name}_backward_data", f(2, 2), unit(2, 2).const(), 1, f(2, 2))
            .order(1)
            .recorded(),
            case(f"_{name}_backward_data", f(), unit().const(), 0, f()).order(0).recorded(),
        )
    ),
]

from torch_cases import case, f, i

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
]

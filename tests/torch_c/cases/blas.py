from torch_cases import case, f, i

SHAPES = [((3,), (3,)), ((2, 3), (3,)), ((3,), (2, 3, 4)), ((2, 1, 2, 3), (3, 3, 4))]

CASES = [
    *(case("matmul", make(*a), make(*b)) for make in (f, i) for a, b in SHAPES),
    case("mm", f(2, 3), f(4, 3).then("t")),
    case("mm", f(2, 3), f(2, 3)).fails(),
    case("mm", f(2, 3), f(3, 2).to("float64")).fails(),
    *(case("addmm", make(2, 4), make(2, 3), make(3, 4)) for make in (f, i)),
    case("addmm", f(4), f(2, 3), f(3, 4)).only("addmm", "addmm_out"),
    case("linear", f(2, 5, 3), f(4, 3), f(4)),
    case("linear", f(2, 3), f(4, 3), None),
]

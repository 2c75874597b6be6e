from torch_cases import c, case, f, i

SHAPES = [((3,), (3,)), ((2, 3), (3,)), ((3,), (2, 3, 4)), ((2, 1, 2, 3), (3, 3, 4))]
EQUATIONS = [
    ("ij,jk->ik", (2, 3), (3, 4)),
    ("bij, bjk", (2, 2, 3), (2, 3, 2)),
    ("...i,...i->...", (2, 4, 3), (2, 4, 3)),
    ("ii", (3, 3)),
    ("i,j,jk->ki", (2,), (3,), (3, 2)),
]


def linear_combination(torch, x, weights):
    """PyTorch's `_out` form neither sizes nor clears its destination."""
    return torch.tensordot(weights, x, 1)


CASES = [
    *(case("matmul", make(*a), make(*b)) for make in (f, i) for a, b in SHAPES),
    case("matmul", f(), f(3)).fails(),
    case("mm", f(2, 3), f(4, 3).then("t")),
    case("mm", f(2, 0), f(0, 3)),
    case("mm", c(2, 3), c(3, 2)),
    case("mm", f(2, 3), f(2, 3)).fails(),
    case("mm", f(2, 3), f(3, 2).to("float64")).fails(),
    *(case("bmm", make(2, 2, 3), make(2, 3, 4)) for make in (f, i)),
    case("bmm", f(1, 2, 3), f(2, 3, 4)).fails(),
    *(case("mv", make(2, 3), make(3)) for make in (f, i)),
    case("mv", f(2, 3), f(3, 1)).fails(),
    *(case(name, make(4), make(4)) for name in ("dot", "vdot") for make in (f, i, c)),
    *(case(name, f(4), f(1)).fails() for name in ("dot", "vdot")),
    case("outer", f(2), f(3)),
    case("outer", i(2), f(3).to("float64")),
    case("outer", f(2, 1), f(3)).fails(),
    *(case("addmm", make(2, 4), make(2, 3), make(3, 4)) for make in (f, i)),
    case("addmm", f(4), f(2, 3), f(3, 4)).only("addmm", "addmm_out"),
    case("addmm", f(2, 2, 4), f(2, 3), f(3, 4)).fails(),
    *(case("addmv", make(2), make(2, 3), make(3)) for make in (f, i)),
    case("addmv", f(1), f(2, 3), f(3)).only("addmv", "addmv_out"),
    case("addmv", f(3), f(2, 3), f(3)).only("addmv", "addmv_out").fails(),
    case("_addmv_impl", f(2), f(2), f(2, 3), f(3)).order(0).recorded(),
    *(case("baddbmm", make(2, 2, 4), make(2, 2, 3), make(2, 3, 4)) for make in (f, i)),
    case("baddbmm", f(4), f(2, 2, 3), f(2, 3, 4)).only("baddbmm", "baddbmm_out"),
    *(case("addbmm", make(2, 4), make(3, 2, 3), make(3, 3, 4)) for make in (f, i)),
    case("addbmm", f(2, 4), f(3, 2, 2), f(2, 3, 4)).fails(),
    *(case("addr", make(2, 3), make(2), make(3)) for make in (f, i)),
    case("addr", f(3, 3), f(2), f(3)).fails(),
    case("linear", f(2, 5, 3), f(4, 3), f(4)),
    case("linear", f(3), f(4, 3), f(4)),
    case("linear", f(2, 3), f(4, 3), None),
    case("bilinear", f(2, 2, 3), f(2, 2, 4), f(2, 3, 4), f(2)),
    case("bilinear", f(3), f(4), f(2, 3, 4), None),
    case("bilinear", f(2, 3), f(1, 4), f(2, 3, 4), None).fails(),
    case("_trilinear", f(2, 3), f(5, 3, 4), f(2, 4), [1, 3], [0], [1, 2], [2, 3], 1),
    *(case("einsum", text, [f(*shape) for shape in shapes]) for text, *shapes in EQUATIONS),
    case("einsum", "ij,jk", [i(2, 3), i(3, 2)]),
    case("einsum", "ij,jk", [f(2, 3), f(2, 3)]).fails(),
    case("einsum", "ij->k", [f(2, 3)]).fails(),
    *(case("tensordot", make(2, 3, 4), make(4, 2, 3), [-1, 1], [0, 2]) for make in (f, i)),
    case("tensordot", f(2, 3), f(1, 4), [1], [0]),
    case("tensordot", f(2, 3), f(2, 4), [1], [0]).fails(),
    case("_compute_linear_combination", f(3, 2, 2), f(4, 3)).against(linear_combination),
    case("chain_matmul", [f(2, 5), f(5, 1), f(1, 4), f(4, 3)]),
    case("chain_matmul", [f(2, 3)]).recorded(),
    case("chain_matmul", [f(2, 3), f(2, 3)]).fails(),
    *(case("cross", make(2, 3, 3), make(2, 3, 3), dim) for make in (f, i) for dim in (1, 2)),
    case("cross", f(2, 3), f(2, 3), 0).fails(),
]

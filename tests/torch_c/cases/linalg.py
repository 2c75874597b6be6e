from math import inf

import numpy as np
from torch_cases import c, case, f, i, t

BOTH = (False, True)
SINGULAR = t([[1.0, 2.0], [2.0, 4.0]])


def d(*shape):
    return f(*shape).to("float64")


def regular(sample):
    """Far from singular."""
    return sample.map(lambda a: a + 5 * np.eye(*a.shape[-2:]))


def definite(sample):
    return sample.map(lambda a: a @ a.conj().swapaxes(-1, -2) + 2 * np.eye(a.shape[-1]))


def public(name, *arguments):
    """For an op whose helper only PyTorch 1.7.1 has."""
    return case(name, *arguments).only(name, name + "_out")


def helper(name, *arguments):
    return case(name, *arguments).only(f"_{name}_helper").order(0).recorded()


def lower_factor(torch, a, upper):
    """Later versions call it by another name."""
    return torch.linalg.cholesky(a, upper=upper) if hasattr(a, "mH") else torch.cholesky(a, upper)


def inverse(a):
    """PyTorch 1.7.1's `_out` form does not size its destination, nor does that of `cholesky`."""
    return public("inverse", a).against(lambda torch, x: torch.inverse(x))


def named_norm(*arguments):
    """PyTorch 1.7.1 refuses the dtype that C always passes."""
    return case("linalg_norm", *arguments).against(
        lambda torch, x, *rest: torch.linalg.norm(x.to(rest[-1]), *rest[:-1])
    )


def by_columns(make, rows, columns):
    """PyTorch 1.7.1's `ormqr` reads any matrix in this layout, which is that of `geqrf`."""
    return make(columns, rows).then("t")


def exponential(torch, a):
    """PyTorch 1.7.1 gives NaN for complex matrices."""
    values, vectors = np.linalg.eig(a.numpy().astype(complex))
    return torch.tensor((vectors * np.exp(values) @ np.linalg.inv(vectors)).astype("complex64"))


def pivots(*rows):
    return t(list(rows), "int32")


SOLVING = [
    *(inverse(regular(make(2, 3, 3))) for make in (f, d)),
    inverse(regular(c(2, 2))).order(0),
    inverse(f(0, 0)),
    *(inverse(a).fails() for a in (SINGULAR, f(2, 3), i(2, 2))),
    helper("inverse", regular(f(2, 2))),
    public("solve", f(2, 2, 1), regular(f(2, 2))).recorded(),
    public("solve", d(3, 1), regular(d(3, 3))).recorded(),
    *(public("solve", b, SINGULAR).fails().recorded() for b in (f(2, 1), f(2))),
    helper("solve", f(2, 1), regular(f(2, 2))),
    *(
        public("triangular_solve", f(2, 3, 2), regular(f(3, 3)), *flags).order(0)
        for flags in [(True, False, False), (False, True, True)]
    ),
    *(
        public("triangular_solve", f(2, 1), regular(f(2, 2)), *flags).recorded()
        for flags in [(True, True, False), (False, False, True)]
    ),
    public("triangular_solve", f(2, 1), t([[1.0, 1.0], [0.0, 0.0]])).fails().recorded(),
    helper("triangular_solve", f(2, 1), regular(f(2, 2)), True, False, False),
    *(public("cholesky_solve", f(2, 3, 2), regular(f(3, 3)), upper).order(0) for upper in BOTH),
    *(public("cholesky_solve", f(2, 1), regular(f(2, 2)), upper).recorded() for upper in BOTH),
    helper("cholesky_solve", f(2, 1), regular(f(2, 2)), False),
    *(case("cholesky_inverse", regular(f(3, 3)), upper).order(0) for upper in BOTH),
    public("lu_solve", f(2, 3, 2), regular(f(3, 3)), pivots(3, 3, 3)).order(0),
    public("lu_solve", f(2, 1), regular(f(2, 2, 2)), pivots([2, 2], [1, 2])).order(0),
    public("lu_solve", f(2, 1), regular(f(2, 2)), t([1, 2])).fails(),
    helper("lu_solve", f(2, 1), regular(f(2, 2)), pivots(2, 2)),
    *(
        case("lstsq", b, regular(a)).order(0).recorded()
        for b, a in [(f(4, 2), f(4, 2)), (d(2, 1), d(2, 3)), (f(2), f(2, 2))]
    ),
    case("lstsq", f(3, 1), f(2, 2)).fails().recorded(),
    *(case("pinverse", regular(a), 1e-15) for a in (d(2, 4, 2), d(2, 3))),
    case("pinverse", SINGULAR, 1e-4).order(0),
]

FUNCTIONS = [
    *(case(name, regular(a)) for name in ("det", "logdet") for a in (f(2, 3, 3), d(4, 4))),
    *(case(name, a).order(0) for name in ("det", "logdet") for a in (SINGULAR, f(0, 0))),
    case("logdet", t([[0.0, 1.0], [2.0, 0.0]])).order(0),
    case("slogdet", d(3, 4, 4)).recorded().order(0),
    case("slogdet", t([[0.5, 1.0], [2.0, 0.25]])).recorded(),
    *(case(name, f(2, 3)).fails() for name in ("det", "logdet", "slogdet", "matrix_exp")),
    *(case("matrix_exp", a) for a in (f(2, 3, 3), d(3, 3), f(2, 2, low=-0.1, high=0.1))),
    case("matrix_exp", t([[[0.0, 0.0], [0.0, 0.0]], [[-9.0, 20.0], [-20.0, 3.0]]], "float64")),
    case("matrix_exp", c(2, 2)).against(exponential).order(0),
    case("matrix_exp_backward", d(2, 3, 3), d(2, 3, 3)),
    *(case("matrix_power", regular(f(2, 2, 2)), n) for n in (-3, 0, 1, 6)),
    case("matrix_power", f(2, 3), 2).fails(),
    *(case("matrix_rank", a, False).recorded() for a in (SINGULAR, f(2, 3))),
    case("matrix_rank", t([[-1.0, 0.0], [7.0, 0.01]]), 0.1, True).recorded(),
    *(case("linalg_norm", f(2, 4), p, [1], False, "float32") for p in (0, 1, 2, 3.5, -1, inf)),
    *(case("linalg_norm", d(2, 3, 2), p, [1, 0], True, "float64") for p in (1, -2, 2, -inf)),
    named_norm(f(2, 3, 2), "fro", [0, 2], False, "float32"),
    named_norm(d(2, 3, 2), "nuc", [2, 1], True, "float64"),
    case("linalg_norm", t([[0.0, 0.0], [3.0, 0.0]]), 2, [1], False, "float32").order(1),
    case("linalg_norm", f(2, 2), 3, [0, 1], False, "float32").fails(),
    named_norm(f(2, 2), "nuc", [0], False, "float32").fails(),
    *(case("nuclear_norm", d(2, 3), keep) for keep in BOTH),
    case("nuclear_norm", d(3, 2, 2), [0, 2], True),
    case("nuclear_norm", f(3), False).fails(),
]

# The signs of singular vectors and eigenvectors are free, so test_torch_linalg.py checks those.
FACTORING = [
    *(case("cholesky", definite(f(2, 3, 3)), upper).against(lower_factor) for upper in BOTH),
    case("cholesky", regular(d(2, 2)), True).only("cholesky").recorded(),
    *(case("cholesky", a, False).fails().recorded() for a in (SINGULAR, t([[-1.0]]), t([[0.0]]))),
    *(case("_cholesky_helper", regular(f(2, 2)), upper).order(0).recorded() for upper in BOTH),
    *(case("_lu_with_info", a, True, False).order(0) for a in (f(2, 3, 3), f(2, 3), SINGULAR)),
    case("_lu_with_info", f(2, 2), False, True).fails(),
    *(public("qr", regular(a), True).recorded() for a in (f(3, 2), d(2, 2))),
    *(public("qr", a, False).order(0).recorded() for a in (f(2, 3, 2), f(2, 3))),
    helper("qr", f(3, 2), True),
    *(case("geqrf", a).order(0) for a in (f(4, 3), d(2, 3))),
    *(case("orgqr", f(4, 3), f(k)).order(0) for k in (2, 3)),
    case("orgqr", f(2, 3), f(2)).fails(),
    *(case("ormqr", by_columns(f, 3, 3), f(3), f(3, 2), True, flag).order(0) for flag in BOTH),
    *(case("ormqr", by_columns(d, 3, 2), d(2), d(4, 3), False, flag).order(0) for flag in BOTH),
    *(public("svd", f(2, 4, 3), some, True).uninitialized() for some in BOTH),
    public("svd", f(2, 3), True, False).order(0).recorded(),
    helper("svd", f(2, 3), True, False),
    *(public("symeig", f(2, 3, 3), False, upper).order(0).recorded() for upper in BOTH),
    public("symeig", f(3, 3), True, True).uninitialized().recorded(),
    helper("symeig", f(2, 2), False, True),
    case("eig", t([[0.0, 1.0], [-2.0, 1.0]], "float64"), False).order(0).recorded(),
    case("eig", f(3, 3), True).uninitialized().recorded(),
    case("eig", f(2, 3), True).fails().recorded(),
]

CASES = SOLVING + FUNCTIONS + FACTORING

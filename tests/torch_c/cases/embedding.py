from torch_cases import case, f, index, t

REPEATED = t([[1, 3, 1], [0, 1, 3]])

LOOKUPS = [
    case("embedding", f(5, 3), index(5, 2, 4), -1, False, False),
    case("embedding", f(5, 3), REPEATED, 3, False, False),
    case("embedding", f(5, 3), REPEATED, 0, True, False).order(1),
    case("embedding", f(5, 3), t(2), -1, False, False),
    *(case("embedding", f(5, 3), bad, -1, False, False).fails() for bad in (t([5]), t([-1]), f(2))),
    case("embedding_dense_backward", f(2, 3, 2), REPEATED, 5, -1, False),
    case("embedding_dense_backward", f(2, 3, 2), REPEATED, 5, 0, True).order(0),
    *(case("embedding_renorm_", f(5, 3), REPEATED, 1.5, p).order(0) for p in (1, 2)),
    case("embedding_renorm_", f(3, 3), REPEATED, 1.5, 2).fails(),
]

CASES = LOOKUPS

from math import nan

from torch_cases import case, f, t

WITH_NAN = t([2.0, nan, -1.0, 5.0])

RANKS = [
    *(
        case(name, x, dim, descending)
        for name in ("sort", "argsort")
        for x, dim in ((f(3, 4, 2), 1), (WITH_NAN, 0), (t([3, -1, 7], "int8"), -1), (f(), 0))
        for descending in (False, True)
    ),
    case("sort", f(2, 0), 1, True),
    case("sort", f(2), 1, False).fails(),
    *(case("topk", f(2, 7), k, 1, largest, True) for k in (0, 1, 3) for largest in (False, True)),
    case("topk", f(40, 2), 5, 0, True, True),
    case("topk", WITH_NAN, 2, 0, True, True),
    case("topk", f(3), 4, 0, True, True).fails(),
    case("kthvalue", f(2, 5), 2, -1, False),
    case("kthvalue", WITH_NAN, 4, 0, True),
    case("kthvalue", f(), 1, 0, False),
    case("kthvalue", f(3), 0, 0, False).fails(),
    case("median", f(2, 3)),
    case("median", t([1.0, 2.0, 2.0, 3.0, 0.0])),
    case("median", t([1.0, nan, 2.0])).recorded(),
    case("median", f(0)).fails().recorded(),
    case("median", f(4, 3), 0, True),
    case("median", t([[5, 1, 3]]), 1, False),
]

CASES = RANKS

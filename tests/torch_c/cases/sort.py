from math import inf, nan

from torch_cases import b, case, f, i, index, t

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

QUANTILES = [
    *(
        made
        for name in ("quantile", "nanquantile")
        for made in (
            case(name, f(3, 5), 0.3, 1, False),
            case(name, f(4, 2).to("float64"), 0.3, 0, True),
            case(name, f(2, 4, 3), t([0.1, 0.9, 0.5]), 1, True),
            case(name, f(5), t([0.0, 1.0]).const(), 0, False),
            case(name, f(), t(0.5), 0, False),
            case(
                name, t([[1.0, nan, 4.0], [nan, nan, nan], [3.0, 1.0, 2.0]]), 0.25, 1, False
            ).order(0),
            case(name, f(3), 1.5, 0, False).fails(),
            case(name, f(3), t([0.5, -0.5]), 0, False).fails(),
            case(name, i(3), 0.5, 0, False).fails(),
            case(name, f(0), 0.5, 0, False).fails(),
        )
    ),
    case("mode", t([[1, 2, 2, 1, 3], [3, 3, 3, 1, 3], [5, 4, 3, 2, 1]]), 1, False).recorded(),
    case("mode", t([[1.5, 2.0], [0.5, 2.0], [1.5, -1.0]]), 0, True).recorded(),
    case("mode", f(), 0, False).recorded(),
    case("mode", f(2, 0), 1, False).only("mode").fails(),
]

BOUNDARIES = t([1.0, 2.0, 2.0, 5.0, 7.0])
SOUGHT = t([[2.0, 0.0, 7.0], [6.0, inf, nan]])
SORTED_ROWS = i(2, 7, low=0, high=6).map(lambda rows: [sorted(row) for row in rows])

SEARCHES = [
    *(
        made
        for right in (False, True)
        for made in (
            case("searchsorted", BOUNDARIES, SOUGHT, False, right),
            case("searchsorted", SORTED_ROWS, i(2, 12, low=-1, high=7), True, right),
            case("searchsorted", t([[1.0, 2.0], [6.0, 8.0]]), SOUGHT, False, right),
            case("searchsorted", t([1, 2, 3]), 2.5, False, right),
            case("bucketize", SOUGHT, BOUNDARIES, True, right),
            case("bucketize", 2, BOUNDARIES, False, right),
        )
    ),
    case("searchsorted", f(2, 0), f(2, 3), False, False),
    case("searchsorted", SORTED_ROWS, i(3, 2), False, False).fails(),
    case("bucketize", i(2, 2), SORTED_ROWS, False, False).fails(),
]

COUNTS = [
    case("bincount", index(5, 12), None, 0),
    case("bincount", index(5, 12).to("uint8"), f(12).const(), 7),
    case("bincount", index(5, 12), i(12), 0),
    case("bincount", index(5, 0), None, 3),
    *(case("bincount", bad, None, 0).fails() for bad in (t([1, -1]), f(3), index(3, 2, 2))),
    case("bincount", index(5, 3), f(2), 0).fails(),
    case("histc", f(5, 6), 4),
    case("histc", t([-1.0, 0.0, 1.0, 2.5, 3.0]), 4),
    case("histc", t([2.0, 2.0]), 3),
    case("histc", f(3), 0).fails(),
    case("histc", t([1.0, inf]), 2).fails(),
]

ROWS = t([[3, 1, 1], [3, 1, 1], [0, 2, 2], [3, 0, 0], [3, 1, 1]])

DISTINCT = [
    *(case("_unique", x, True, True) for x in (ROWS, b(5), t(2), index(2, 0))),
    case("_unique", t([2.5, -1.0, 2.5]), True, False),
    *(
        case("_unique2", ROWS, True, inverse, counts)
        for inverse, counts in ((True, True), (False, False))
    ),
    case("_unique2", ROWS, True, False, True).recorded(),
    *(
        made
        for dim in (0, 1)
        for made in (
            case("unique_dim", ROWS, dim, True, True, True),
            case("unique_dim_consecutive", ROWS, dim, True, True),
            case("unique_consecutive", ROWS, True, True, dim),
        )
    ),
    case("unique_dim", index(2, 6, 1, 2).to("float32"), 0, True, False, False).recorded(),
    case("unique_dim", f(0, 3), 0, True, True, True).recorded(),
    case("unique_dim", f(2, 0), 0, True, True, True).fails(),
]

CASES = RANKS + QUANTILES + SEARCHES + COUNTS + DISTINCT

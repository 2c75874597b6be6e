from math import nan

from torch_cases import case, f, i, t

CASES = [
    case("relu", f(2, 3)),
    case("relu", i(4)),
    case("relu", t([0.0, nan, -1.0])),
    case("sigmoid", f(2, 3)),
]

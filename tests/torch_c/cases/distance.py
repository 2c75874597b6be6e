from math import inf

import numpy as np
from torch_cases import case, f, i, t

ORDERS = (0, 0.5, 1, 2, 3, inf)
POINTS = [[0.0, 1.0], [3.0, 5.0], [0.0, 1.0], [-1.0, 0.5]]
OTHERS = [[0.0, 1.0], [2.0, -2.5]]


def distances(a, b, p):
    return np.linalg.norm(np.array(a)[:, None] - np.array(b), p, axis=-1)


def backward(p):
    """Two of the points coincide."""
    across = t(distances(POINTS, OTHERS, p).tolist())
    within = t(distances(POINTS, POINTS, p)[np.triu_indices(4, 1)].tolist())
    return [
        case("_cdist_backward", f(4, 2), t(POINTS), t(OTHERS), p, across).order(0).recorded(),
        case("_pdist_backward", f(6), t(POINTS), p, within).order(0),
    ]


CASES = [
    *(case("cdist", f(3, 4), f(2, 4), p, 0) for p in ORDERS),
    case("cdist", f(2, 1, 3, 2), f(2, 4, 2), 1.5, 2),
    case("cdist", t(POINTS), t(OTHERS), 2, 2),
    case("cdist", f(3, 4), f(2, 2, 4), 2, 1).order(1),
    case("cdist", f(30, 8), f(2, 8), 2, 0).order(1),
    case("cdist", f(70, 130).to("float64"), f(120, 130).to("float64"), 1, 0).order(1),
    case("cdist", f(0, 3), f(2, 3), 1, 0).order(0),
    case("cdist", f(2, 0), f(2, 0), 1, 0).order(0),
    case("cdist", f(2, 3), f(2, 4), 2, 0).fails(),
    case("cdist", f(2, 3), f(2, 3), -1, 0).fails(),
    case("cdist", i(2, 3), i(2, 3), 2, 0).fails(),
    case("_euclidean_dist", f(3, 4), f(2, 4)).order(1),
    *(case("pdist", f(4, 3), p) for p in ORDERS),
    case("pdist", t(POINTS), 2),
    case("pdist", f(1, 3), 2).order(0),
    case("pdist", f(3), 2).fails(),
    *(made for p in (1, 2, 3, inf) for made in backward(p)),
    case("dist", f(2, 3), f(3)),
    case("dist", t([1.0, 2.0]), t([1.0, 2.0])).order(1),
    case("dist", i(3), i(3)).fails(),
    *(case("pairwise_distance", f(3, 4), f(4), p, 1e-2, p == 1) for p in (1, 2, 3)),
    case("pairwise_distance", f(2, 3, 2), f(2, 3, 2), 2, 1e-6, False).recorded(),
    case("cosine_similarity", f(3, 4), f(3, 4), 1, 1e-8),
    case("cosine_similarity", f(2, 3, 4), f(1, 3, 4), -1, 1e-8),
    case("cosine_similarity", t([[1e-6, 0.0], [0.0, 0.0]]), t([[1e-6, 0.0], [1.0, 2.0]]), 1, 1e-3)
    .order(1)
    .recorded(),
]

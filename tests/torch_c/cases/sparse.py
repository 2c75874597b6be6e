"""Values are compared as dense tensors; test_torch_sparse.py checks the entries themselves."""

import numpy as np
from torch_cases import case, f, i, index, t

PLACES = t([[1, 0, 1, 2], [2, 1, 2, 0]])


def thinned(sample):
    return sample.map(lambda a: a * (np.arange(a.size).reshape(a.shape) % 5 % 2))


def s(*shape):
    return thinned(f(*shape)).then("to_sparse")


def hybrid(sparse_dim, *shape):
    return (
        f(*shape).map(lambda a: np.concatenate([a[:1] * 0, a[1:]])).then("to_sparse1", sparse_dim)
    )


def coo(torch, *arguments):
    """The factories' operators need a layout, which C does not pass."""
    *given, dtype, _ = arguments
    return torch.sparse_coo_tensor(*given, dtype=dtype)


def coo_with_dims(torch, sparse_dim, dense_dim, size, *rest):
    empty = torch.zeros(sparse_dim, 0, dtype=torch.int64), torch.zeros(0, *size[sparse_dim:])
    return torch.sparse_coo_tensor(*(rest[:-2] or empty), size, dtype=rest[-2])


def norm_in(torch, x, p, dim, keepdim, dtype):
    """PyTorch refuses the dtype that C always passes."""
    return torch.norm(x.to_dense().to(dtype), p)


# It has two entries at one place.
REPEATED = PLACES.then("sparse_coo_tensor2", f(4), [3, 3], "float32", -1).then("clone")
SOFTMAXES = ("_sparse_softmax", "_sparse_log_softmax")

CASES = [
    case("sparse_coo_tensor", [2, 3], "float64").against(coo),
    case("sparse_coo_tensor", PLACES, f(4, 2), "float32").against(coo).order(0),
    *(
        case(name, PLACES, f(4), [3, 4], "float32").against(coo).order(0)
        for name in ("sparse_coo_tensor", "_sparse_coo_tensor_unsafe")
    ),
    *(
        case("sparse_coo_tensor", *bad, "float32").against(coo).fails().recorded()
        for bad in [(PLACES, f(4), [2, 3]), (PLACES, f(3), [3, 3]), (t([[-1]]), f(1))]
    ),
    case("_sparse_coo_tensor_with_dims", 1, 1, [2, 3], "int64").against(coo_with_dims),
    case("_sparse_coo_tensor_with_dims_and_tensors", 2, 1, [3, 3, 2], PLACES, f(4, 2), "float32")
    .against(coo_with_dims)
    .order(0),
    *(case("to_sparse", thinned(x)).order(0) for x in (f(2, 3), i(4), f(0, 2))),
    case("to_sparse", f(2, 2)).order(1),
    case("to_sparse", f()).order(0),
    case("to_sparse", thinned(f(3, 2, 2)), 2).order(0),
    case("to_sparse", f(2, 2), 3).fails(),
    *(case("to_dense", x).recorded() for x in (s(2, 3), hybrid(1, 3, 2), REPEATED)),
    case("to_dense", f(2)).fails().recorded(),
    case("to_dense_backward", f(3, 3), REPEATED).order(0).recorded(),
    *(case("coalesce", x).order(1) for x in (s(2, 3), REPEATED)),
    *(case("_coalesced_", s(2, 3), flag).order(0) for flag in (False, True)),
    *(case(name, s(2, 3)).order(1) for name in ("indices", "values", "_indices", "_values")),
    *(case(name, REPEATED).order(0) for name in ("_indices", "_values")),
    *(case(name, REPEATED).fails() for name in ("indices", "values")),
    *(case("sparse_mask", f(3, 2), mask.const()).order(1) for mask in (s(3, 2), hybrid(1, 3, 2))),
    case("sparse_mask", f(3, 3), s(3, 2)).fails(),
    case("copy_sparse_to_sparse_", s(3, 3), REPEATED, False).order(0),
    case("sparse_resize_", s(2, 3), [3, 5], 2, 0).order(0),
    *(case("sparse_resize_", s(2, 3), *bad).fails() for bad in [([2, 2], 2, 0), ([2, 3], 1, 1)]),
    case("sparse_resize_and_clear_", s(2, 3), [1, 2, 2], 1, 2).order(0),
    case("sparse_resize_and_clear_", s(2, 3), [1, 2], 1, 2).fails(),
    *(case("_sparse_mm", x, f(3, 2)).order(1) for x in (s(2, 3), REPEATED)),
    case("_sparse_mm", s(2, 3), f(2, 2)).fails(),
    case("_sparse_addmm", f(2, 2), s(2, 3), f(3, 2)).order(1),
    case("hspmm", REPEATED, f(3, 2)).order(0).into("sparse"),
    case("smm", REPEATED, f(3, 2)).order(0),
    case("sspaddmm", s(3, 2), REPEATED, f(3, 2)).order(0).into("sparse"),
    *(case("_sparse_sum", REPEATED, *dtype).order(1) for dtype in [(), ("float64",)]),
    *(case("_sparse_sum", hybrid(2, 3, 2, 2), d).order(1) for d in ([0], [2], [0, 1], [1, -1])),
    case("_sparse_sum", s(2, 3), [1], "float64").order(0),
    case("_sparse_sum", thinned(i(2, 3)).then("to_sparse"), [0, 1]),
    case("_sparse_sum_backward", f(2), hybrid(2, 3, 2, 2), [0, 1]).order(0),
    case("_sparse_sum_backward", s(3), hybrid(2, 3, 2, 2), [1, 2]).order(0),
    case("native_norm", REPEATED).order(0),
    case("native_norm", REPEATED, 3, [0, 1], False, "float64").against(norm_in).order(0),
    *(
        case(name, x, dim, last).order(1)
        for name in SOFTMAXES
        for x, dim, last in [
            (s(3, 4), 0, False),
            (s(2, 5), 1, "float32"),
            (hybrid(1, 3, 2), 1, False),
        ]
    ),
    *(case(name + "_backward_data", s(2, 5), s(2, 5), 1, s(2, 5)).order(0) for name in SOFTMAXES),
    case("_gather_sparse_backward", f(2, 3), 1, index(3, 2, 2), f(2, 2)).order(0),
]

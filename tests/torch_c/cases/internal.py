from torch_cases import case, f, i


def batch_first(torch, x, dim, level):
    """A batched tensor is read with its batch in front."""
    return torch._remove_batch_dim(torch._add_batch_dim(x, dim, level), level, x.shape[dim], 0)


def dense_zeros(torch, sizes, dtype, device):
    """A meta tensor is read as zeros."""
    return torch.zeros(sizes, dtype=dtype)


CASES = [
    case("_add_batch_dim", f(2, 3, 4), 1, 1).order(0).against(batch_first),
    case("_add_batch_dim", f(2), 1, 1).against(batch_first).fails(),
    case("_remove_batch_dim", f(2, 3), 1, 4, 0),
    case("empty_meta", [2, 3], "float64").against(dense_zeros),
    *(
        made
        for name in ("_test_optional_intlist", "_test_optional_filled_intlist")
        for made in (case(name, i(2).to("int32"), [3, -4]), case(name, i(2), [3, 4]).fails())
    ),
    case("_test_serialization_subcmul", f(2, 3), f(3)),
]

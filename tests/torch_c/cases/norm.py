from torch_cases import case, f, i, pos, t

IMAGES = f(3, 4, 2, 3)
AFFINE = (f(4), f(4))
RUNNING = (f(4).const(), pos(4).const())
NEITHER = (None, None)


def without_statistics(torch, *arguments):
    """Outside training they are undefined in PyTorch 1.7.1, and a graph cannot return those."""
    return torch.batch_norm(*arguments, False), None, None


CASES = [
    case("batch_norm", IMAGES, *AFFINE, *RUNNING, True, 0.1, 1e-5, False),
    case("batch_norm", IMAGES, *AFFINE, *RUNNING, False, 0.1, 1e-5, False),
    case("batch_norm", f(5, 4), *NEITHER, *NEITHER, True, 0.1, 1e-3, True),
    case("batch_norm", f(2, 4, 3), None, f(4), *RUNNING, False, 0.1, 0.0, False),
    case(
        "batch_norm",
        f(2, 3, 2).to("float64"),
        f(3).to("float64"),
        None,
        *NEITHER,
        True,
        0.5,
        0.1,
        False,
    ),
    case("batch_norm", f(0, 4, 2), *AFFINE, *RUNNING, True, 0.1, 1e-5, False).order(0),
    case("batch_norm", IMAGES, *AFFINE, *NEITHER, False, 0.1, 1e-5, False).fails(),
    case("batch_norm", IMAGES, f(3), None, *RUNNING, True, 0.1, 1e-5, False).fails(),
    case("batch_norm", IMAGES.to("float64"), *AFFINE, *RUNNING, True, 0.1, 1e-5, False).fails(),
    case("batch_norm", i(2, 4), *NEITHER, *NEITHER, True, 0.1, 1e-5, False).fails(),
    case("native_batch_norm", IMAGES, *AFFINE, *RUNNING, True, 0.3, 1e-2),
    case("native_batch_norm", f(2, 4), *AFFINE, *RUNNING, False, 0.3, 1e-2).against(
        without_statistics
    ),
    case("batch_norm_update_stats", IMAGES, *RUNNING, 0.2).order(0),
    case("batch_norm_update_stats", f(5, 2), *NEITHER, 0.2).order(0),
    case("instance_norm", IMAGES, *AFFINE, *RUNNING, True, 0.1, 1e-5, False),
    case("instance_norm", IMAGES, *AFFINE, *RUNNING, False, 0.1, 1e-5, False),
    case("instance_norm", f(2, 3, 5), *NEITHER, *NEITHER, True, 0.1, 1e-5, False),
    case("instance_norm", IMAGES, *NEITHER, *NEITHER, False, 0.1, 1e-5, False).fails(),
    case("group_norm", IMAGES, 2, *AFFINE),
    case("group_norm", f(3, 8), 2, *NEITHER, 0.1),
    case("group_norm", IMAGES, 3, *NEITHER).fails(),
    case("group_norm", IMAGES, 2, f(2), None).fails(),
    case("native_group_norm", IMAGES, *AFFINE, 3, 4, 6, 2, 1e-3).order(0),
    case("native_group_norm", f(1, 4, 2), *AFFINE, 1, 4, 2, 2, 1e-3).order(1).recorded(),
    case("layer_norm", IMAGES, [2, 3], f(2, 3), f(2, 3)),
    case("layer_norm", f(5, 2).to("float64").then("t"), [5], *NEITHER, 0.0),
    case("layer_norm", f(0, 4), [4], *AFFINE).order(0),
    case("layer_norm", IMAGES, [2], *NEITHER).fails(),
    case("layer_norm", IMAGES, [2, 3], f(6), None).fails(),
    case("native_layer_norm", f(2, 1, 4), *AFFINE, 2, 4, 1e-3).recorded(),
    *(case("norm_except_dim", f(2, 3, 4), 2, dim) for dim in (0, 1, 2, -1, -2)),
    case("norm_except_dim", f(3, 4), 1, 1),
    case("norm_except_dim", f(3), 3, 0).order(1),
    case("norm_except_dim", t([[0.0, 0.0], [3.0, 4.0]])).order(1),
    case("_weight_norm", f(3, 2, 4), f(3, 1, 1)).order(1),
    case("_weight_norm", f(3, 2, 4), f(1, 2, 1), 1),
    case("_weight_norm_differentiable_backward", f(3, 4), f(3, 4), f(3, 1), pos(3, 1), 0),
    case(
        "_weight_norm_differentiable_backward", f(2, 3, 4), f(2, 3, 4), f(1, 1, 4), pos(1, 1, 4), 2
    ),
]

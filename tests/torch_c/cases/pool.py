import numpy as np
from torch_cases import case, f, i, index, t, unit

LINES = f(2, 3, 7)
IMAGES = f(2, 3, 6, 7)
VOLUMES = f(2, 2, 4, 5, 4)
TIED = i(2, 3, 6, 7, low=0, high=2).to("float32")
# Wide enough for the gradient's kernel to work in several bands of lines.
TIED_AND_WIDE = i(1, 17, 14, 90, low=0, high=2).to("float32")
WITH_NAN = t([[[[1.0, np.nan, 2.0, 0.0], [3.0, 4.0, -np.inf, 1.0]]]])
DISTINCT = t([[[[5, 0], [11, 7]], [[1, 2], [3, 10]]]])

MAXIMA_2D = [
    (IMAGES, 2),
    (TIED, 3, 2, 1),
    (TIED, [3, 2], 2, [1, 0], 1, True),
    (TIED, 2, 1, 1, [2, 3]),
    (f(3, 5, 5).to("float64"), 2, 2, 1, 1, True),
    (WITH_NAN, 2),
]
BAD_MAXIMA_2D = [(IMAGES, 7), (IMAGES, 2, 0), (IMAGES, 2, 2, 2), (f(4, 4), 2), (f(1, 0, 4, 4), 2)]

CASES = [
    *(
        made
        for name in ("max_pool2d", "max_pool2d_with_indices")
        for made in (
            *(case(name, *arguments) for arguments in MAXIMA_2D),
            *(case(name, *arguments).fails() for arguments in BAD_MAXIMA_2D),
        )
    ),
    case("max_pool2d", TIED_AND_WIDE, 3, 1, 1).order(1),
    case("max_pool2d", f(0, 2, 4, 4), 2).against(lambda torch, *_: torch.zeros(0, 2, 2, 2)),
    case("max_pool2d", f(1, 1, 2, 2), 1, 2, 0, 1, True).order(0).recorded(),
    case("max_pool1d", LINES, 3, 2, 1, 1, True),
    case("max_pool1d_with_indices", LINES, 2, 1, 1, 2),
    case("max_pool3d", VOLUMES.map(np.round), [2, 3, 2], [1, 2, 2], [1, 1, 0]),
    case("max_pool3d_with_indices", VOLUMES.map(np.round), 2, 2, 0, [1, 2, 1], True),
    case(
        "max_pool2d_with_indices_backward",
        f(2, 3, 3, 4),
        IMAGES,
        3,
        2,
        1,
        1,
        False,
        index(42, 2, 3, 3, 4),
    ).order(0),
    case(
        "max_pool2d_with_indices_backward",
        f(2, 3, 3, 3),
        IMAGES,
        3,
        2,
        1,
        1,
        False,
        index(42, 2, 3, 3, 3),
    ).fails(),
    case(
        "max_pool2d_with_indices_backward",
        f(1, 2, 2, 2),
        f(1, 2, 4, 4),
        2,
        2,
        0,
        1,
        False,
        DISTINCT,
    ),
    case(
        "max_pool3d_with_indices_backward",
        f(2, 2, 2, 2, 2),
        VOLUMES,
        2,
        2,
        0,
        1,
        False,
        index(80, 2, 2, 2, 2, 2),
    ),
    case("avg_pool1d", LINES, 3, 2, 1),
    case("avg_pool1d", LINES, 2, 2, 0, True, False),
    # C must give a divisor, so the other ways to count are those of `avg_pool1d`.
    case("avg_pool1d", f(2, 3, 6), 3, 2, 1, True, True),
    case("avg_pool1d", f(2, 3, 6), 3, 2, 1, True, False),
    case("avg_pool1d", f(2, 3, 5), 2, 2, 1, True, True),
    case("avg_pool1d", f(1, 1, 4), 1, 2, 0, True, True).order(0).recorded(),
    case("avg_pool2d", IMAGES, 2, 2, 0, False, True, 4),
    case("avg_pool2d", f(3, 6, 7), [3, 2], [2, 2], [1, 0], True, False, -5),
    case("avg_pool2d", i(2, 3, 6, 7), 3, 1, 1, False, True, 3),
    case("avg_pool2d", IMAGES, 2, 2, 0, False, True, 0).fails(),
    case("avg_pool2d", IMAGES, 2, 2, 2, False, True, 1).fails(),
    case("avg_pool3d", VOLUMES, [2, 3, 2], [1, 2, 2], [1, 1, 0], True, True, 7),
    case("avg_pool2d_backward", f(2, 3, 4, 4), IMAGES, 3, 2, 1, True, False, 2),
    case("avg_pool2d_backward", f(2, 3, 3, 4), IMAGES, 3, 2, 1, True, False, 2).fails(),
    case("avg_pool3d_backward", f(2, 2, 2, 2, 2), VOLUMES, 2, 2, 0, False, True, 8),
    case("adaptive_avg_pool1d", LINES, 3),
    case("adaptive_avg_pool2d", IMAGES, 1),
    case("adaptive_avg_pool2d", IMAGES, [3, 7]),
    case("adaptive_avg_pool2d", f(3, 5, 3).to("float64"), [3, 5]),
    case("adaptive_avg_pool2d", IMAGES, [0, 2]).order(0),
    case("adaptive_avg_pool2d", f(1, 1, 0, 2), 2).fails(),
    case("adaptive_avg_pool2d", i(1, 1, 4, 4), 2).fails(),
    case("adaptive_avg_pool3d", VOLUMES, [3, 2, 1]),
    case("_adaptive_avg_pool2d_backward", f(2, 3, 4, 3), IMAGES),
    case("adaptive_avg_pool3d_backward", f(1, 1, 2, 1, 2), f(1, 1, 3, 2, 2)).recorded(),
    case("adaptive_max_pool1d", LINES, 3),
    case("adaptive_max_pool2d", TIED, [4, 3]),
    case("adaptive_max_pool2d", f(2, 3, 2), [1, 5]),
    case("adaptive_max_pool2d", f(3, 2), 1).fails(),
    case("adaptive_max_pool3d", VOLUMES, [3, 2, 2]),
    case("adaptive_max_pool2d_backward", f(2, 3, 4, 3), IMAGES, index(42, 2, 3, 4, 3)),
    case("adaptive_max_pool3d_backward", f(2, 2, 1, 2, 3), VOLUMES, index(80, 2, 2, 1, 2, 3)),
    case("fractional_max_pool2d", TIED, [2, 3], [4, 3], unit(2, 3, 2).const()),
    case("fractional_max_pool2d", f(2, 6, 7), 2, [1, 5], unit(1, 2, 2).const()),
    case("fractional_max_pool2d", IMAGES, 3, 5, unit(2, 3, 2)).fails(),
    case("fractional_max_pool3d", f(2, 2, 6, 7, 8), 2, [3, 4, 5], unit(2, 2, 3).const()),
    case("fractional_max_pool2d_backward", f(2, 3, 4, 3), IMAGES, 2, [4, 3], index(42, 2, 3, 4, 3)),
    case(
        "fractional_max_pool3d_backward",
        f(2, 2, 2, 3, 2),
        VOLUMES,
        2,
        [2, 3, 2],
        index(80, 2, 2, 2, 3, 2),
    ),
    case("max_unpool2d", f(1, 2, 2, 2), DISTINCT, [3, 4]),
    case("max_unpool2d", f(1, 1, 1, 3), t([[[[2, 0, 2]]]]), [1, 4]).order(1),
    case("max_unpool2d", f(1, 2, 2, 2), DISTINCT, [3, 3]).fails(),
    case("max_unpool2d", f(1, 1, 1, 1), t([[[[-1]]]]), 2).fails(),
    case("max_unpool3d", f(1, 1, 2, 2, 2), DISTINCT.map(lambda a: [a]), [2, 3, 2], 1, 0).order(1),
    case("max_unpool2d_backward", f(1, 2, 3, 4), f(1, 2, 2, 2), DISTINCT, [3, 4]).recorded(),
    case(
        "max_unpool3d_backward",
        f(1, 1, 2, 3, 2),
        f(1, 1, 1, 2, 2),
        index(12, 1, 1, 1, 2, 2),
        [2, 3, 2],
        1,
        0,
    ).recorded(),
]

from torch_cases import case, f, i, t

IMAGES = f(2, 3, 4, 5)
VOLUMES = f(2, 2, 3, 2, 4)
TINY = f(1, 1, 3, 4)
# They reach well outside the images.
GRID = f(2, 3, 4, 2, low=-3.5, high=3.5).map(lambda a: a * abs(a) / 3)
GRID_3D = f(2, 2, 3, 2, 3, low=-1.8, high=1.8)
MODES = [(mode, edge, align) for mode in (0, 1) for edge in (0, 1, 2) for align in (False, True)]

# C must give scales, and one that is not positive stands for none.
CASES = [
    case("upsample_nearest1d", f(2, 3, 5), 12, 0),
    case("upsample_nearest1d", f(2, 3, 5), 8, 1.7),
    case("upsample_nearest2d", IMAGES, [8, 15], 2, 3),
    case("upsample_nearest2d", IMAGES, [3, 2], -1, -1),
    case("upsample_nearest2d", i(1, 2, 2, 3, low=0).to("uint8"), [3, 7], 0, 0),
    case("upsample_nearest2d", TINY, [3, 8], 1.3, 2.2).recorded(),
    case("upsample_nearest2d", IMAGES, [0, 2], 0, 0).fails(),
    case("upsample_nearest2d", f(3, 4, 5), 2, 0, 0).fails(),
    case("upsample_nearest3d", VOLUMES, [4, 5, 3], 0, 0, 0),
    case("upsample_nearest1d_backward", f(2, 3, 8), 8, [2, 3, 5], 1.7),
    case("upsample_nearest2d_backward", f(2, 3, 8, 3), [8, 3], [2, 3, 4, 5], 0, 0),
    case("upsample_nearest2d_backward", f(2, 3, 8, 4), [8, 3], [2, 3, 4, 5], 0, 0).fails(),
    case("upsample_nearest3d_backward", VOLUMES, [3, 2, 4], [2, 2, 2, 3, 2], 0, 0, 0),
    *(
        made
        for align in (False, True)
        for made in (
            case("upsample_linear1d", f(2, 3, 5), 8, align, 1.7),
            case("upsample_linear1d_backward", f(2, 3, 8), 8, [2, 3, 5], align, 1.7),
            case("upsample_bilinear2d", IMAGES, [7, 3], align, 0, 0),
            case("upsample_bilinear2d", TINY, [1, 1], align, 0, 0).recorded(),
            case("upsample_bilinear2d_backward", IMAGES, [4, 5], [2, 3, 3, 7], align, 0, 0),
            case("upsample_trilinear3d", VOLUMES, [5, 2, 6], align, 1.8, 1, 1.5),
            case(
                "upsample_trilinear3d_backward", VOLUMES, [3, 2, 4], [2, 2, 2, 3, 2], align, 0, 0, 0
            ),
            case("upsample_bicubic2d", IMAGES, [9, 3], align, 2.3, 0),
            case("upsample_bicubic2d", TINY, [3, 1], align, 1.2, 0).recorded(),
            case("upsample_bicubic2d_backward", IMAGES, [4, 5], [2, 3, 3, 7], align, 0, 0),
        )
    ),
    case("upsample_bilinear2d", TINY, [3, 5], False, 1.2, 1.3).recorded(),
    case("upsample_bilinear2d", TINY.to("float64"), [6, 8], False, 2, 2),
    case("upsample_bilinear2d", i(1, 1, 2, 2), 4, False, 0, 0).fails(),
    case("pixel_shuffle", f(2, 8, 2, 3), 2),
    case("pixel_shuffle", i(1, 9, 1, 2), 3),
    case("pixel_shuffle", f(1, 2, 1, 2), 1).recorded(),
    case("pixel_shuffle", f(1, 6, 2, 2), 2).fails(),
    *(case("grid_sampler_2d", IMAGES, GRID, *mode).order(1) for mode in MODES),
    *(case("grid_sampler_3d", VOLUMES, GRID_3D, *mode).order(1) for mode in MODES),
    case("grid_sampler_2d", TINY, t([[[[-0.5, 0.1], [0.5, 0.1]]]]), 1, 0, False).order(0),
    case(
        "grid_sampler_3d",
        f(1, 1, 1, 1, 4),
        t([[[[[-0.5, 0, 0], [0.5, 0, 0], [-1, 0, 0]]]]]),
        1,
        0,
        False,
    )
    .order(0)
    .recorded(),
    case("grid_sampler", IMAGES.to("float64"), GRID.to("float64"), 0, 1, False).order(1),
    case("grid_sampler", VOLUMES, GRID_3D, 0, 0, True).order(1),
    case("grid_sampler", f(2, 1, 1, 1), GRID, 0, 2, True).order(1),
    case("grid_sampler", IMAGES, f(1, 3, 4, 2), 0, 0, False).fails(),
    case("grid_sampler", IMAGES, f(2, 3, 4, 3), 0, 0, False).fails(),
    case("grid_sampler", IMAGES, GRID.to("float64"), 0, 0, False).fails(),
    case("grid_sampler_2d_backward", f(1, 1, 2, 2), TINY, f(1, 2, 2, 2), 0, 2, False)
    .order(0)
    .recorded(),
    case(
        "grid_sampler_3d_backward",
        f(1, 1, 1, 2, 2),
        f(1, 1, 2, 2, 2),
        f(1, 1, 2, 2, 3),
        0,
        1,
        False,
    )
    .order(0)
    .recorded(),
    case("affine_grid_generator", f(2, 2, 3), [2, 1, 3, 4], False),
    case("affine_grid_generator", f(2, 2, 3).to("float64"), [2, 1, 1, 4], True),
    case("affine_grid_generator", f(1, 3, 4), [1, 2, 2, 3, 4], False),
    case("affine_grid_generator", f(2, 2, 3), [2, 1, 3], False).fails(),
    case("affine_grid_generator", f(2, 3, 4), [2, 1, 3, 4], False).fails(),
    case("affine_grid_generator_backward", f(1, 2, 3, 2), [1, 1, 2, 3], True).recorded(),
]

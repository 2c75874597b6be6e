from torch_cases import case, f, i

IMAGES = f(2, 4, 5, 4)
VOLUMES = f(2, 2, 3, 4, 3)
PLAIN = (IMAGES, f(6, 2, 3, 2), f(6), [2, 1], [1, 0], [1, 2], False, [0, 0], 2)
TRANSPOSED = (IMAGES, f(4, 3, 3, 2), f(6), [2, 3], [1, 0], [1, 2], True, [1, 2], 2)
PATCHES = ([2, 3], [2, 1], [1, 1], [1, 2])


# Without a batch, PyTorch 1.7.1 gives one to the argument itself.
def im2col_of_one(torch, image, *window):
    return torch.ops.aten.im2col(image[None], *window)[0]


def col2im_of_one(torch, columns, *window):
    return torch.ops.aten.col2im(columns[None], *window)[0]


CASES = [
    case("conv1d", f(2, 4, 9), f(6, 2, 3), f(6), 2, 1, 2, 2),
    case("conv1d", f(0, 2, 5), f(3, 2, 3), f(3)).order(0),
    case("conv1d", f(2, 5), f(3, 2, 3), None).fails().recorded(),
    case("conv2d", f(2, 3, 6, 5), f(4, 3, 3, 2), f(4), [2, 1], [1, 0], 1, 1),
    case("conv2d", f(1, 2, 4, 4), f(2, 1, 3, 3), None, 1, 1, 1, 2),
    case("conv2d", f(1, 4, 3, 2).then("permute", [0, 3, 1, 2]), f(3, 2, 2, 2), None),
    case("conv2d", f(1, 2, 4, 4).to("float64"), f(2, 2, 3, 3).to("float64"), None),
    case("conv2d", i(1, 2, 4, 4), i(2, 2, 3, 3), i(2)),
    case("conv2d", f(1, 2, 4, 4), f(2, 3, 3, 3), None, 1, 1, 1, 1).fails(),
    case("conv2d", f(1, 2, 4, 4), f(3, 1, 3, 3), None, 1, 1, 1, 2).fails(),
    case("conv2d", f(1, 2, 4, 4), f(2, 2, 3, 3), f(3)).fails(),
    case("conv2d", f(1, 2, 4, 4), f(2, 2, 3, 3).to("float64"), None).fails(),
    case("conv2d", f(1, 2, 2, 4), f(2, 2, 3, 3), None).fails(),
    case("conv2d", f(1, 2, 4, 4), f(2, 2, 3, 3), None, 0).fails(),
    case("conv2d", f(1, 2, 4, 4), f(2, 2, 1, 1), None, 1, -1).fails(),
    case("conv3d", f(1, 2, 3, 4, 4), f(3, 2, 2, 2, 2), f(3), 1, 0, 1, 1),
    case("conv_transpose1d", f(2, 4, 5), f(4, 3, 3), f(6), 3, 2, 1, 2, 2),
    case("conv_transpose1d", f(1, 2, 5), f(2, 1, 2), None, 2, 3),
    case("conv_transpose2d", IMAGES, f(4, 3, 4, 4), None, 2, 1),
    case("conv_transpose2d", i(1, 2, 3, 3), i(2, 1, 2, 2), None).recorded(),
    case("conv_transpose2d", IMAGES, f(3, 3, 2, 2), None).fails(),
    case(
        "conv_transpose2d", IMAGES.to("float64"), f(4, 3, 2, 2).to("float64"), None, 2, 0, 2
    ).fails(),
    case("conv_transpose2d", IMAGES.to("float64"), f(4, 3, 2, 2).to("float64"), None, 1, 3).fails(),
    case("conv_transpose3d", VOLUMES, f(2, 3, 2, 1, 2), f(3), [1, 2, 2], [0, 1, 0], [0, 1, 1]),
    case("convolution", *PLAIN),
    case("convolution", *TRANSPOSED),
    case("convolution", f(2, 3, 6), f(2, 3, 2), None, [2], [1], [1], False, [0], 1),
    case("convolution", f(2, 3), f(2, 3), None, [1], [0], [1], False, [0], 1).fails(),
    case("_convolution", *PLAIN, False, False, True),
    case("_convolution", *TRANSPOSED, False, False, True, True),
    case(
        "_convolution_nogroup",
        f(1, 2, 3, 3),
        f(2, 2, 2, 2),
        f(2),
        [1, 1],
        [1, 0],
        [1, 1],
        False,
        [0, 0],
    ).recorded(),
    case("slow_conv3d", VOLUMES, f(3, 2, 2, 3, 1), [2, 3, 1], f(3), [1, 2, 1], [1, 0, 1]),
    case("slow_conv3d", VOLUMES, f(2, 1, 2, 2, 2), 2, None).order(1),
    case("slow_conv_dilated2d", IMAGES, f(3, 4, 2, 2), 2, f(3), [2, 1], 1, 2),
    case("slow_conv_dilated2d", f(2, 4, 4), f(3, 2, 2, 2), 2, None).order(0),
    case("slow_conv_dilated2d", IMAGES, f(3, 4, 2, 2), 3, None).fails(),
    case("slow_conv_dilated3d", VOLUMES, f(3, 2, 2, 2, 2), 2, f(3), 1, 1, [1, 2, 1]),
    case("slow_conv_transpose2d", IMAGES, f(4, 2, 2, 3), [2, 3], f(2), 2, 1, 1, [2, 1]),
    case("slow_conv_transpose3d", VOLUMES, f(2, 3, 2, 2, 2), 2, f(3), 2, 1, 1, 1),
    case("conv_tbc", f(5, 2, 3), f(3, 3, 4), f(4), 1),
    case("conv_tbc", f(5, 2, 3), f(3, 2, 4), f(4)).fails(),
    case("conv_tbc_backward", f(5, 2, 4), f(5, 2, 3), f(3, 3, 4), f(4), 1).order(0),
    case("im2col", IMAGES, *PATCHES).only("im2col", "im2col_out"),
    case("im2col", f(2, 3, 3), 2, 1, 0, 1).against(im2col_of_one),
    case("im2col", f(1, 1, 2, 2), 3, 1, 0, 1).only("im2col").fails(),
    case("col2im", f(2, 12, 10), [5, 4], *PATCHES).only("col2im", "col2im_out"),
    case("col2im", f(4, 4), 3, 2, 1, 0, 1).against(col2im_of_one),
    case("col2im", f(1, 4, 5), 3, 2, 1, 0, 1).only("col2im").fails(),
    case("col2im", f(1, 5, 4), 3, 2, 1, 0, 1).only("col2im").fails(),
    case("col2im_backward", f(1, 1, 3, 3), *PATCHES).recorded(),
    case("im2col_backward", f(1, 6, 6), 3, *PATCHES).recorded(),
]

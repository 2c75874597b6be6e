from torch_cases import case, f

IMAGES, WEIGHT, GRADIENT = f(2, 3, 5, 4), f(2, 3, 3, 2), f(2, 2, 5, 3)


# NNPACK is absent on some processors, and rounds coarsely. Its calls equal these.
def convolution(torch, images, weight, bias, padding, stride):
    return torch.conv2d(images, weight, bias, stride, padding)


def input_gradient(torch, images, gradient, weight, padding):
    return torch.nn.grad.conv2d_input(images.shape, weight, gradient, padding=padding)


def weight_gradient(torch, images, sizes, gradient, padding):
    return torch.nn.grad.conv2d_weight(images, sizes, gradient, padding=padding)


NNPACK = "_nnpack_spatial_convolution"
CASES = [
    case("_baddbmm_mkl_", f(2, 3, 2), f(2, 3, 4), f(2, 4, 2)).order(0).recorded(),
    case(NNPACK, IMAGES, WEIGHT, f(2), [1, 0], [2, 1]).against(convolution),
    case(NNPACK, IMAGES, f(2, 2, 3, 2), None, 0).against(convolution).fails(),
    case(f"{NNPACK}_backward_input", IMAGES, GRADIENT, WEIGHT, [1, 0]).against(input_gradient),
    case(f"{NNPACK}_backward_weight", IMAGES, [2, 3, 3, 2], GRADIENT, [1, 0]).against(
        weight_gradient
    ),
]

from torch_cases import case, f

CASES = [
    case("conv1d", f(2, 4, 9), f(6, 2, 3), f(6), 2, 1, 2, 2),
    case("conv2d", f(2, 3, 6, 5), f(4, 3, 3, 2), f(4), [2, 1], [1, 0], 1, 1),
    case("conv2d", f(1, 2, 4, 4), f(2, 1, 3, 3), None, 1, 1, 1, 2),
    case("conv2d", f(1, 2, 4, 4), f(2, 3, 3, 3), None, 1, 1, 1, 1).fails(),
    case("conv3d", f(1, 2, 3, 4, 4), f(3, 2, 2, 2, 2), f(3), 1, 0, 1, 1),
]

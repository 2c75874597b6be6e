from torch_cases import case, f, i

CASES = [
    case("detach", f(2, 3)),
    case("detach_", f(2, 3)),
    case("data", f(2, 3)).against(lambda torch, x: x.data),
    case("grad", f(2)).against(lambda torch, x: x.grad),
    case("requires_grad_", f(2), True).against(lambda torch, x, on: x.requires_grad_(on)).order(0),
    case("requires_grad_", i(2), True).against(lambda torch, x, on: x.requires_grad_(on)).fails(),
]

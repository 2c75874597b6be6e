from math import nan

import numpy as np
from torch_cases import c, case, f, i, pos, t, unit

WIDE = f(2, 4, low=-5, high=5)
SMOOTH = ("celu", "elu", "gelu", "log_sigmoid", "selu", "sigmoid", "silu", "softplus")
KINKED = ("hardshrink", "hardsigmoid", "hardswish", "hardtanh", "leaky_relu", "relu", "softshrink")
KINKS = t([-3.0, -1.0, -0.5, 0.0, 0.5, 1.0, 3.0])
# What log_sigmoid and softplus keep of POINTS for their derivatives.
POINTS = np.array([-2.0, -0.5, 0.25, 3.0])
BUFFER = t((1 + np.exp(-abs(POINTS))).round(7).tolist()).const()
SOFTPLUS = t((np.log1p(np.exp(2 * POINTS)) / 2).round(7).tolist()).const()

CASES = [
    *(case(name, WIDE) for name in SMOOTH + KINKED),
    *(case(name, t([-100.0, 0.0, 25.0, 100.0])).order(1) for name in SMOOTH),
    *(case(name, KINKS).order(1).recorded() for name in KINKED),
    *(case(name, f(3).to("float64")) for name in ("gelu", "selu", "softplus")),
    *(case(name, i(2)).fails() for name in ("elu", "gelu", "leaky_relu", "softplus")),
    *(case(name, i(4)) for name in ("relu", "hardtanh")),
    case("relu", t([0.0, nan, -1.0])),
    case("relu", c(2)).fails(),
    case("sigmoid", c(3)).order(0),
    case("_add_relu", f(2, 3), f(3)),
    case("threshold", t([-1.0, 0.5, 2.0, nan]), 0.5, -7),
    case("threshold", i(5), 1, -3),
    case("threshold_backward", f(2, 3), f(2, 3), 0.5),
    case("leaky_relu_backward", f(6), f(6), 0.2, False),
    case("leaky_relu_backward", f(2), f(2), -0.2, True).fails(),
    case("prelu", f(2, 3, 2), f(3)),
    case("prelu", f(5), f(1)),
    case("prelu", f(2, 3), f(2)).fails(),
    case("prelu_backward", f(2, 2), f(2, 2), f(2)).recorded(),
    case("prelu_backward", f(3), f(3), f(1)).recorded(),
    case("elu_backward", f(4), 1.5, 2, 0.5, t([-1.0, -0.25, 0.1, 2.0])).recorded(),
    case("elu_backward", f(1), 1.5, 2, 0.5, t([0.0])).order(0).recorded(),
    *(
        case(name + "_backward", f(2, 4), WIDE)
        for name in ("gelu", "infinitely_differentiable_gelu", "hardsigmoid", "hardswish", "silu")
    ),
    case("sigmoid_backward", f(2, 3), unit(2, 3)),
    case("glu", f(2, 4), -1),
    case("glu", f(4, 3), 0),
    case("glu", f(2, 3), 1).fails(),
    case("glu", f(), 0).fails(),
    case("glu_backward", f(2, 3), f(4, 3), 0),
    case("log_sigmoid_backward", f(4), t(POINTS.tolist()), BUFFER).recorded(),
    case("softplus_backward", f(4), t(POINTS.tolist()), 2, 5, SOFTPLUS).recorded(),
    case("hardtanh_backward", f(7), KINKS, -1, 0.5),
    *(case(name + "_backward", pos(7), KINKS, 0.5) for name in ("hardshrink", "softshrink")),
]

"""A packed weight is opaque in PyTorch, and the matrix itself here, so the references pack it.

PyTorch's int8 products saturate in 16 bits on some processors, which small weights avoid.
"""

import numpy as np
from torch_cases import case, f, t

ZERO_POINT = 3


def layer(rows, columns):
    """The weight, the packed weight and the offsets."""
    weight = np.arange(rows * columns).reshape(rows, columns) * 37 % 101 - 50
    offsets = (weight - ZERO_POINT).sum(1)
    return t(weight.tolist(), "int8"), t(weight.tolist(), "int8"), t(offsets.tolist(), "int32")


def packing(name, *positions):
    def reference(torch, *arguments):
        arguments = list(arguments)
        for at in positions:
            weight = arguments[at]
            if weight.is_floating_point():
                arguments[at] = torch.fbgemm_pack_gemm_matrix_fp16(weight.float())
            else:
                arguments[at] = torch.fbgemm_pack_quantized_matrix(weight)
        return getattr(torch, name)(*arguments)

    return reference


def packed(name, positions, *arguments):
    return case(name, *arguments).against(packing(name, *positions)).order(0).recorded()


def int8_linear(x):
    return packed("fbgemm_linear_int8_weight", [2], x, *layer(2, 5), 0.02, ZERO_POINT, f(2))


def cell(name, gates, state):
    weights, packs, offsets = zip(layer(2 * gates, 3), layer(2 * gates, 2))
    biases, scales, zeros = (f(2 * gates), f(2 * gates)), (0.02, 0.01), (ZERO_POINT, ZERO_POINT)
    arguments = f(2, 3), state, *weights, *biases, *packs, *offsets, *scales, *zeros
    return packed(f"quantized_{name}_cell", [6, 7], *arguments)


CASES = [
    case("fbgemm_pack_gemm_matrix_fp16", t([[1e6, 0.1234567]]))
    .against(lambda torch, w: w.clamp(-65504, 65504).half())
    .order(0),
    *(
        case("fbgemm_pack_quantized_matrix", layer(2, 3)[0], *sizes).against(
            lambda torch, w, *_: w.clone()
        )
        for sizes in [(), (3, 2)]
    ),
    packed("fbgemm_linear_fp16_weight", [1], f(2, 2, 3), f(2, 3).to("float16"), f(2)),
    packed("fbgemm_linear_fp16_weight", [1], f(2, 4), f(2, 3).to("float16"), f(2)).fails(),
    *map(int8_linear, [f(2, 2, 5), f(1, 5, low=1), t([[0.0] * 5])]),
    int8_linear(f(2, 4)).fails(),
    cell("rnn_relu", 1, f(2, 2)),
    cell("rnn_tanh", 1, f(2, 2)),
    cell("gru", 3, f(2, 2)),
    cell("lstm", 4, [f(2, 2), f(2, 2)]),
]

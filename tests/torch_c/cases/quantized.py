from torch_cases import case, f, i, pos, t

TYPES = {"quint8": "uint8", "qint8": "int8", "qint32": "int32"}
SCALES = t([0.1, 0.03], "float64")
ZEROS = t([3, 100])


def q(*shape, dtype="quint8"):
    return f(*shape).const().then("quantize_per_tensor", 0.05, 30, dtype)


CHANNELS = f(3, 2).const().then("quantize_per_channel", SCALES, ZEROS, 1, "qint8")
LEARNED = t([0.3]), t([1.6])
LEARNED_CHANNELS = t([0.3, 0.5]), t([2.0, 3.0]), 1

CASES = [
    *(case("quantize_per_tensor", f(3, 5), 0.01, 20, dtype).order(0) for dtype in TYPES),
    case("quantize_per_tensor", f(2), 0.1, 300, "quint8").fails(),
    case("quantize_per_tensor", f(2).to("float64"), 0.1, 3, "quint8").fails(),
    case("quantize_per_tensor", f(2), 0.1, 3, "uint8").fails(),
    case("quantize_per_tensor", [f(2), f(3)], SCALES, ZEROS, "qint8").order(0),
    case("quantize_per_channel", f(2, 3), SCALES, ZEROS, 0, "qint8").order(0),
    case("quantize_per_channel", f(3, 2), pos(2), pos(2), 1, "quint8").order(0),
    case("quantize_per_channel", f(2, 3), SCALES, ZEROS, 1, "qint8").fails(),
    *(case(name, q(2, 3, dtype=d)) for name in ("dequantize", "int_repr") for d in TYPES),
    *(case(name, q(2, 3).then("t")) for name in ("dequantize", "int_repr")),
    *(case(name, CHANNELS).order(0) for name in ("dequantize", "int_repr")),
    case("dequantize", [q(2), q(3, dtype="qint8")]),
    case("int_repr", f(2)).fails(),
    *(case(f"q_per_channel_{name}", CHANNELS).order(0) for name in ("scales", "zero_points")),
    *(case(f"q_per_channel_{name}", q(2)).fails() for name in ("scales", "zero_points")),
    *(case("_make_per_tensor_quantized_tensor", i(4).to(d), 0.5, 2) for d in TYPES.values()),
    case("_make_per_tensor_quantized_tensor", i(4), 0.5, 2).fails(),
    case("_make_per_channel_quantized_tensor", i(2, 3).to("int8"), SCALES, ZEROS, 0).order(0),
    case("_empty_affine_quantized", [2, 3], "qint8", 0.5, 1).uninitialized(),
    case("_empty_per_channel_affine_quantized", [2, 3], SCALES, ZEROS, 0, "quint8").uninitialized(),
    case("empty_quantized", [3, 1], q(2)).uninitialized(),
    case("quantized_batch_norm", q(2, 2, 2, 3), f(2), f(2), f(2), pos(2), 1e-5, 0.1, 90).order(0),
    case("quantized_batch_norm", q(1, 2, 2, 2), None, None, f(2), pos(2), 1e-5, 0.1, 9).fails(),
    case("quantized_max_pool1d", q(2, 2, 7), [3], [2], [1], [1], False),
    case("quantized_max_pool2d", q(1, 2, 5, 6, dtype="qint8"), [2, 3], [], [1, 0], [2, 1], False),
    case("fake_quantize_per_tensor_affine", f(12), 0.3, 2, 0, 6).order(1),
    case("fake_quantize_per_tensor_affine", f(3), 0.3, 9, 0, 6).fails(),
    case("fake_quantize_per_tensor_affine", f(3), 0.3, 2, 6, 0).fails(),
    case("fake_quantize_per_tensor_affine_backward", f(8), f(8), 0.3, 2, 0, 6).order(0).recorded(),
    case("fake_quantize_per_channel_affine", f(4, 2), t([0.3, 0.1]), t([1, 3]), 1, 0, 6)
    .order(1)
    .recorded(),
    case(
        "fake_quantize_per_channel_affine_backward",
        f(2, 4),
        f(2, 4),
        t([0.3, 0.1]),
        t([1, 3]),
        0,
        0,
        6,
    )
    .order(0)
    .recorded(),
    *(
        made.recorded()
        for name, grid in [("tensor", LEARNED), ("channel", LEARNED_CHANNELS)]
        for op in [f"_fake_quantize_learnable_per_{name}_affine"]
        for made in [
            case(op, f(6, 2), *grid, 0, 6).order(1),
            case(op + "_backward", f(6, 2), f(6, 2), *grid, 0, 6).order(0),
        ]
    ),
    case("_saturate_weight_to_fp16", t([[1e6, -7e4, 0.1234567]])).order(0).recorded(),
]

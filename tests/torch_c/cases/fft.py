from torch_cases import c, case, f, i, pos

BOTH = (False, True)
WINDOWS = [f"{name}_window" for name in ("bartlett", "blackman", "hamming", "hann", "kaiser")]


def d(*shape):
    return f(*shape).to("float64")


def older(name, *arguments):
    """Later versions lack the transforms on pairs of reals."""
    return case(name, *arguments).recorded()


def with_size(x, flags, sizes, onesided, output):
    norms = (False, 1, 2)
    return [
        older("_fft_with_size", x, 1, *flags, sizes, n, onesided, output).order(0) for n in norms
    ]


def on_pairs(name):
    """The older transform of one dimension, through `torch.fft`."""

    def reference(torch, x, *_):
        z = x if name == "rfft" else torch.view_as_complex(x)
        return torch.view_as_real(getattr(torch.fft, name)(z))

    return reference


ONE_DIMENSION = [("fft_fft", c), ("fft_ifft", c), ("fft_irfft", c), ("fft_hfft", c)]
ONE_DIMENSION += [("fft_fft", f), ("fft_rfft", f), ("fft_ihfft", f)]
SEVERAL = [("fft_fftn", c), ("fft_ifftn", f), ("fft_rfftn", f), ("fft_irfftn", c)]

CASES = [
    *(
        case(name, make(3, 4), *rest)
        for name, make in ONE_DIMENSION
        for rest in [(5, -1, "backward"), (2, 0, "ortho"), (8, 1, "forward")]
    ),
    *(case(name, make(2, 3, 4), [3, 4], [2, 0], "ortho") for name, make in SEVERAL),
    *(case(name, make(3, 4), [-1, -1], [0, 1], "backward") for name, make in SEVERAL),
    case("fft_fft", i(4), 4, 0, "backward"),
    *(case(name, d(2, 4), 7, 1, "backward") for name in ("fft_irfft", "fft_hfft")),
    case("fft_fft", f(4), 0, 0, "backward").fails(),
    case("fft_fft", f(4), 4, 0, "neither").fails(),
    case("fft_rfft", c(4), 4, 0, "backward").fails(),
    case("fft_fftn", f(2, 2), [2, 2], [0, 0], "backward").fails(),
    *(older(name, f(3, 2), 1, False) for name in ("fft", "ifft")),
    *(older(name, d(2, 3, 2), 2, True).order(0) for name in ("fft", "ifft")),
    *(older("fft", *bad).fails() for bad in [(f(3, 3), 1), (f(3, 2), 2), (i(3, 2), 1)]),
    # A small length, one that splits, a prime, and one that splits into both.
    *(
        case(name, d(2, n, *pair), 1).against(on_pairs(name)).order(1)
        for name, pair in [("fft", [2]), ("ifft", [2]), ("rfft", [])]
        for n in (12, 96, 37, 82)
    ),
    *(older("rfft", f(2, 3), 2, flag, flag) for flag in BOTH),
    older("rfft", d(2, 2, 2), 3, False, True).order(0),
    older("irfft", f(3, 2), 1, False, True, []),
    older("irfft", d(2, 3, 2), 2, True, True, [2, 4]).order(0),
    older("irfft", f(4).then("rfft", 1, False, False), 1, False, False, []).order(1),
    older("irfft", f(3, 2), 1, False, True, [6]).fails(),
    *with_size(f(1, 3, 2), (True, True, True), [3], False, [1, 3, 2]),
    *with_size(f(1, 4), (False, True, False), [4], True, [1, 3, 2]),
    *with_size(f(1, 3, 2), (True, False, True), [4], True, [1, 4]),
    older("stft", f(8), 4, 2, 3, pos(3), False, True, False),
    older("stft", d(2, 5), 3, 2, 3, None, True, False, False).order(0),
    older("stft", f(6), 4, 2, 4, None, False, True, True).order(0),
    older("stft", c(5), 3, 2, 3, c(3), False, False, True).order(0),
    older("stft", f(3), 4, 2, 4, None, False, True, False).fails(),
    older("stft", f(8), 4, 2, 3, pos(4), False, True, False).fails(),
    older("istft", f(3, 3, 2), 4, 2, 4, pos(4), True, False, True, 9, False),
    older("istft", d(2, 3, 2, 2), 3, 1, 3, None, False, True, False, 3, False).order(0),
    older("istft", c(3, 2), 3, 2, 3, pos(3), False, False, False, 5, True).order(0),
    older("istft", f(3, 2, 2), 4, 2, 2, None, False, False, True, 6, False).fails(),
    older("istft", f(2, 2, 2), 4, 2, 4, None, True, False, True, 2, False).fails(),
    *(case(name, n, "float32") for name in WINDOWS for n in (0, 1, 6)),
    *(case(name, 7, periodic, "float64") for name in WINDOWS for periodic in BOTH),
    *(case(name, *bad).fails() for name in WINDOWS for bad in [(-1, "float32"), (3, "int64")]),
    *(case(name, 5, False, 0.7, "float32") for name in ("hamming_window", "kaiser_window")),
    case("hamming_window", 5, True, 0.7, 0.2, "float32"),
]

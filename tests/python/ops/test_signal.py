"""Transforms on pairs of reals, and window functions, against NumPy in double precision."""

import numpy as np
import pytest

import treadle.core as mx
from support import check, check_derivatives, sample, to_mx

KINDS = ["fft", "ifft", "rfft", "irfft"]


def as_pairs(z):
    return np.stack([z.real, z.imag], -1) if np.iscomplexobj(z) else z


def signal(kind, *shape):
    real, imaginary = sample(2, *shape, dtype=np.float64)
    return real if kind == "rfft" else real + 1j * imaginary


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("shape", "lengths", "axes"),
    [
        ((19, 60), [60], [1]),
        ((3, 2000), [2003], [-1]),
        ((600, 3), [514], [0]),
        ((2, 101, 11), [101], [1]),
        ((5, 6, 7), [8, 5], [2, 0]),
    ],
)
def test_pairs_keep_their_precision(kind, dtype, shape, lengths, axes):
    z = signal(kind, *shape)
    expected = as_pairs(getattr(np.fft, kind + "n")(z, lengths, axes, "ortho"))
    x = to_mx(as_pairs(z).astype(dtype))
    tolerance = 50 * np.finfo(dtype).eps
    # The same values, with the two parts far apart in memory.
    strided = mx.moveaxis(mx.contiguous(mx.moveaxis(x, -1, 0)), 0, -1)
    for given in (x, strided):
        check(
            mx.fft.transform_pairs(given, kind, lengths, axes, "ortho"),
            expected,
            tolerance,
            x.dtype,
        )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("length", [6, 7])
def test_pairs_under_transforms(kind, length, tmp_path):
    def transform(a):
        return mx.fft.transform_pairs(a, kind, [length], [0])

    x = as_pairs(signal(kind, 5, 3))
    check_derivatives(transform, x)
    expected = np.array(transform(to_mx(x)))
    check(mx.vmap(transform, 1, 1)(to_mx(x)), expected, 1e-14)
    path = str(tmp_path / "pairs.mlxfn")
    mx.export_function(path, transform, to_mx(x))
    check(mx.import_function(path)(to_mx(x))[0], expected)


@pytest.mark.parametrize("onesided", [True, False])
@pytest.mark.parametrize("hop", [5, 16])
def test_stft_in_pairs_keeps_float64(onesided, hop):
    x, window = sample(2, 96, dtype=np.float64), np.hamming(16)
    frames = np.lib.stride_tricks.sliding_window_view(x, 16, -1)[:, ::hop] * window
    expected = as_pairs((np.fft.rfft if onesided else np.fft.fft)(frames).swapaxes(1, 2))
    options = {"window": to_mx(window), "center": False, "onesided": onesided, "in_pairs": True}
    check(mx.fft.stft(to_mx(x), 16, hop, **options), expected, 1e-13, mx.float64)
    check(mx.fft.istft(to_mx(expected), 16, hop, **options), x, 1e-13, mx.float64)
    check_derivatives(lambda spectra: mx.fft.istft(spectra, 16, hop, **options), expected)


def test_istft_recovers_a_complex_signal():
    z = signal("fft", 64).astype(np.complex64)
    window = to_mx(np.exp(1j * np.arange(16)).astype(np.complex64))
    spectra = mx.fft.stft(to_mx(z), 16, window=window)
    found = mx.fft.istft(spectra, window=window, onesided=False, return_complex=True)
    check(found, z, 1e-5, mx.complex64)


@pytest.mark.parametrize(
    ("window", "reference"),
    [
        *((getattr(mx, n), getattr(np, n)) for n in ("bartlett", "blackman", "hamming", "hanning")),
        (lambda m, **options: mx.kaiser(m, 8.6, **options), lambda m: np.kaiser(m, 8.6)),
        (lambda m, **options: mx.general_cosine(m, [0.42, 0.5, 0.08], **options), np.blackman),
    ],
)
def test_windows(window, reference):
    for length in (0, 1, 8, 9):
        check(window(length), reference(length), 1e-7, mx.float32)
    check(window(8, sym=False, dtype=mx.float64), reference(9)[:-1], 1e-14, mx.float64)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mx.fft.transform_pairs(mx.ones((4, 3))), "imaginary part"),
        (lambda: mx.fft.transform_pairs(mx.ones((4, 2), mx.float16)), "float32 or float64"),
        (lambda: mx.fft.transform_pairs(mx.ones((4, 2)), "dct"), "kind"),
        (lambda: mx.fft.transform_pairs(mx.ones((4, 2)), axes=[1]), "axis"),
        (lambda: mx.fft.istft(mx.ones((5, 2)), in_pairs=True), "frames, 2"),
        (lambda: mx.fft.istft(mx.ones((5, 2)), return_complex=True), "two-sided"),
        (lambda: mx.hanning(4, dtype=mx.int32), "floating"),
        (lambda: mx.general_cosine(4, []), "weight"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()

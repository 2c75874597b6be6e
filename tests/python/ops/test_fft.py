"""The Fourier transforms against NumPy in double precision."""

import numpy as np
import pytest

import treadle.core as mx
from support import check, check_engine_works, sample, to_numpy

KINDS = ["fft", "ifft", "rfft", "irfft"]
NORMS = ["backward", "ortho", "forward"]


def signal(name, *shape, seed=0):
    """An input for the transform `name`."""
    real = sample(*shape, seed=seed)
    return real if name.startswith("rfft") else real + 1j * sample(*shape, seed=seed + 1)


def wide(x):
    return x.astype(np.complex128 if np.iscomplexobj(x) else np.float64)


def check_spectrum(actual, expected):
    """Every error is a few roundings of the values' root mean square."""
    assert actual.shape == expected.shape
    assert actual.dtype == (mx.complex64 if np.iscomplexobj(expected) else mx.float32)
    error = np.abs(to_numpy(actual) - expected).max()
    assert error <= 2e-6 * np.sqrt(np.mean(np.abs(expected) ** 2))


def check_transform(name, x, **options):
    expected = getattr(np.fft, name)(wide(x), **options)
    check_spectrum(getattr(mx.fft, name)(mx.array(x), **options), expected)


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("rows", [2, 19])
def test_every_short_length(name, rows):
    for n in [*range(1, 135), *range(250, 275), *range(508, 530)]:
        check_transform(name, signal(name, rows, n // 2 + 1 if name == "irfft" else n), n=n)


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("n", [4099, 2 * 4099, 101 * 103, 3**9, 44100, 2**17, 65537])
def test_long_rows(name, n):
    check_transform(name, signal(name, 1, n // 2 + 1 if name == "irfft" else n), n=n)


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("norm", NORMS)
def test_each_axis_cut_or_padded(name, norm):
    x = signal(name, 9, 10, 3)
    for axis in range(-3, 3):
        for n in [None, 2, 15, 600]:
            check_transform(name, x, n=n, axis=axis, norm=norm)


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("norm", NORMS)
def test_several_axes(name, norm):
    x = signal(name, 5, 12, 21)
    check_transform(name + "2", x, norm=norm)
    check_transform(name + "n", x, norm=norm)
    check_transform(name + "2", x, s=(7, 30), axes=(2, 0), norm=norm)
    check_transform(name + "n", x, s=(4, 3, 9), axes=(1, -1, 0), norm=norm)


def test_lengths_with_no_axes_mean_the_last_axes():
    x = signal("fft", 3, 4, 5)
    check_spectrum(mx.fft.fftn(mx.array(x), s=(6, 2)), np.fft.fftn(wide(x), (6, 2), (1, 2)))


@pytest.mark.parametrize("name", KINDS)
def test_views(name):
    x = signal(name, 18, 20)
    views = [
        lambda _, v: v[::-1],
        lambda _, v: v[:, ::-2],
        lambda _, v: v[1::2, 3:14],
        lambda _, v: v.T,
        lambda _, v: v.reshape(3, 6, 20)[:, :4],
        lambda module, v: module.broadcast_to(v[0], (17, 20)),
    ]
    for view in views:
        for axis in [0, -1]:
            expected = getattr(np.fft, name)(wide(view(np, x)), axis=axis)
            check_spectrum(getattr(mx.fft, name)(view(mx, mx.array(x)), axis=axis), expected)


@pytest.mark.parametrize("dtype", ["bool_", "int8", "int64", "float16", "bfloat16", "float64"])
def test_other_dtypes_are_converted(dtype):
    x = mx.array(sample(3, 10, low=0, high=9)).astype(getattr(mx, dtype))
    for name in KINDS:
        check_spectrum(getattr(mx.fft, name)(x), getattr(np.fft, name)(wide(to_numpy(x))))


def test_a_real_transform_ignores_imaginary_parts():
    x = signal("fft", 12)
    check_spectrum(mx.fft.rfft(mx.array(x)), np.fft.rfft(wide(x.real)))


@pytest.mark.parametrize("n", [15, 16, 101])
def test_nan_stays_in_its_own_row(n):
    x = sample(20, n)
    x[4, 3] = np.nan
    spoiled = np.isnan(to_numpy(mx.fft.irfft(mx.fft.rfft(mx.array(x)), n))).any(axis=1)
    assert spoiled.nonzero()[0].tolist() == [4]


def test_empty_arrays():
    check(mx.fft.rfft(mx.zeros((0, 6))), np.zeros((0, 4)), dtype=mx.complex64)
    check(mx.fft.fft(mx.zeros((2, 0)), n=3), np.zeros((2, 3)))
    check(mx.fft.fftshift(mx.zeros((0, 3))), np.zeros((0, 3)))


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("lengths", [(4, 6), (3, 7), (5, 4)])
def test_derivatives_are_the_map_and_its_adjoint(name, lengths):
    def function(v):
        return getattr(mx.fft, name + "n")(v, lengths, (1, 0), "ortho")

    x = mx.array(signal(name, 5, 4))
    tangent = signal(name, 5, 4, seed=2)
    (y,), (change,) = mx.jvp(function, [x], [mx.array(tangent)])
    check(change, to_numpy(function(mx.array(tangent))), 1e-6)

    cotangent = signal("rfft" if name == "irfft" else "fft", *y.shape, seed=4)
    _, (gradient,) = mx.vjp(function, [x], [mx.array(cotangent)])
    expected = np.zeros(x.shape, tangent.dtype)
    for place in np.ndindex(x.shape):
        for unit in [1] if name == "rfft" else [1, 1j]:
            basis = np.zeros_like(wide(tangent))
            basis[place] = unit
            image = getattr(np.fft, name + "n")(basis, lengths, (1, 0), "ortho")
            expected[place] += unit * np.vdot(image, cotangent).real
    check(gradient, expected, 1e-5, x.dtype)


@pytest.mark.parametrize("name", KINDS)
def test_vmap_and_compile(name):
    x = signal(name, 4, 3, 6)
    function = getattr(mx.fft, name + "2")
    expected = getattr(np.fft, name + "2")(wide(x), axes=(0, 2))
    check_spectrum(mx.vmap(function, 1, 1)(mx.array(x)), expected)
    compiled = mx.compile(lambda v: function(v), shapeless=True)
    for part in [x, x[:2, :2, :4]]:
        check_spectrum(compiled(mx.array(part)), getattr(np.fft, name + "2")(wide(part)))


@pytest.mark.parametrize("n", [1, 2, 7, 10])
def test_frequencies_and_shifts(n):
    check(mx.fft.fftfreq(n, 0.3), np.fft.fftfreq(n, 0.3).astype(np.float32), dtype=mx.float32)
    check(mx.fft.rfftfreq(n), np.fft.rfftfreq(n).astype(np.float32), dtype=mx.float32)
    x = sample(3, n)
    for axes in [None, 0, [-1], (1, 0)]:
        check(mx.fft.fftshift(mx.array(x), axes), np.fft.fftshift(x, axes))
        check(mx.fft.ifftshift(mx.array(x), axes), np.fft.ifftshift(x, axes))


@pytest.mark.parametrize("n_fft", [15, 16])
@pytest.mark.parametrize("onesided", [True, False])
def test_stft_transforms_each_frame_and_istft_undoes_it(n_fft, onesided):
    x = sample(2, 50)
    window = sample(12, low=0.5, high=1)
    options = {"hop_length": 3, "window": mx.array(window), "onesided": onesided, "norm": "ortho"}
    padded = np.pad(wide(x), [(0, 0), (n_fft // 2, n_fft // 2)], "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, n_fft, axis=1)[:, ::3]
    weights = np.pad(window, ((n_fft - 12) // 2, (n_fft - 11) // 2))
    expected = (np.fft.rfft if onesided else np.fft.fft)(frames * weights, norm="ortho")
    spectra = mx.fft.stft(mx.array(x), n_fft, **options)
    check_spectrum(spectra, expected.swapaxes(1, 2))
    check(mx.fft.istft(spectra, n_fft, length=50, **options), x, 1e-5, mx.float32)


def test_stft_defaults_and_gradient():
    def round_trip(v):
        return mx.fft.istft(mx.fft.stft(v, 8))

    x, weights = mx.array(sample(40)), sample(40, seed=1)
    assert mx.fft.stft(x, 8).shape == (5, 21)
    assert mx.fft.stft(x * 1j, 8, center=False).shape == (8, 17)
    (y,), (gradient,) = mx.vjp(round_trip, [x], [mx.array(weights)])
    check(y, to_numpy(x), 1e-5)
    check(gradient, weights, 1e-5)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda x: mx.fft.fft(x[0, 0]), r"\[fft\].*at least one axis"),
        (lambda x: mx.fft.ifft(x, n=0), r"\[ifft\].*at least one point, got 0"),
        (lambda x: mx.fft.rfft(x, n=-3), "got -3"),
        (lambda x: mx.fft.irfft(x[:, :1]), "at least one point"),
        (lambda x: mx.fft.fft(x, n=2**62), "too many elements"),
        (lambda x: mx.fft.fft(x, axis=2), r"\[fft\].*axis"),
        (lambda x: mx.fft.fft(x, norm="both"), "got 'both'"),
        (lambda x: mx.fft.fftn(x, axes=(0, -2)), r"\[fftn\]"),
        (lambda x: mx.fft.fftn(x, s=(2, 2, 2)), "one length for each axis"),
        (lambda x: mx.fft.fft2(x[0]), r"\[fft2\]"),
        (lambda x: mx.fft.fftshift(x, 2), r"\[fftshift\]"),
        (lambda _: mx.fft.fftfreq(0), "at least one sample"),
        (lambda _: mx.fft.rfftfreq(4, 0), "must not be zero"),
        (lambda x: mx.fft.stft(x, 8, center=False), "too short"),
        (lambda x: mx.fft.stft(x, 2), "hop_length must be positive"),
        (lambda x: mx.fft.stft(x, 4, win_length=5), "from 1 to n_fft"),
        (lambda x: mx.fft.stft(x, 4, window=x), "one axis"),
        (lambda x: mx.fft.istft(x[0]), "frequencies, frames"),
        (lambda x: mx.fft.istft(x, hop_length=2**62), r"\[istft\].*too many elements"),
    ],
)
def test_refusals(action, message):
    with pytest.raises(ValueError, match=message):
        action(mx.ones((3, 4)))


def test_a_transform_too_large_for_memory_raises():
    with pytest.raises(MemoryError):
        mx.eval(mx.fft.fft(mx.ones(4), n=2**45))
    check_engine_works()

"""Every other primitive against the CPU's, by each of the paths that its shapes choose."""

import numpy as np
import pytest

import treadle.core as mx
from comparison import REALS, WHOLES, Case, assert_close, results, results_on_gpu, with_gradients
from support import labelled
from treadle import nn

HALVES = "float16 bfloat16"
EXACT = {"ulps": 0, "others": f"{REALS} {WHOLES}", "extremes": True}
MOVED = {**EXACT, "others": "uint8 float16 float64 complex64"}
SUMS = {"others": f"{REALS} uint8 int32 int64"}


def places(*shape, below, dtype=np.int32):
    low = 0 if np.dtype(dtype).kind == "u" else -below
    return mx.array(np.random.default_rng(below).integers(low, below, shape).astype(dtype))


def assigned(x, where, values):
    x = mx.array(x)
    x[where] = values
    return x


COPIES = [
    Case("transpose", lambda x: mx.contiguous(x.mT), [(3, 70, 90)], **MOVED),
    Case("reshape", lambda x: x.swapaxes(0, 1).reshape(-1), [(3, 5, 8)], **MOVED),
    Case("concatenate", lambda x, y: mx.concatenate([x, y, x], 1), [(4, 3), (4, 6)], **MOVED),
    Case("slice update", lambda x, y: assigned(x, np.s_[1:3, ::2], y), [(4, 8), (4,)], **MOVED),
    Case("pad", lambda x: mx.pad(x, [(1, 0), (2, 3)], constant_values=1), [(4, 3)], **MOVED),
    Case("arange", lambda x: mx.arange(3, 100, 7, dtype=x.dtype), [()], "int32", "uint8 int64", 0),
    Case("arange of reals", lambda x: mx.arange(0.5, 40, 0.3, dtype=x.dtype), [()], ulps=0),
    Case("random", lambda: mx.random.randint(0, 99, (7, 51), key=mx.random.key(3)), [], others=""),
]

REDUCTIONS = [
    Case("sum of rows", lambda x: x.sum(-1), [(37, 75)], **SUMS),
    Case("sum of all", lambda x: x.sum(), [(300, 256)], "bfloat16", bounds=(0, 1), **SUMS),
    Case("sum of columns", lambda x: x.sum(0), [(700, 24)], **SUMS),
    Case("sum around an axis", lambda x: x.sum((0, 2)), [(5, 6, 7)], **SUMS),
    Case("product", lambda x: x.prod(1), [(5, 9)], "int32", bounds=(0.6, 2), **SUMS),
    Case("extremes", lambda x: (x.max(0), x.min(1)), [(9, 6)], "float16", **EXACT),
    Case("all and any", lambda x: (x.all(0), x.any(1)), [(3, 4)], "bool_", **EXACT),
    Case("argmax", lambda x: x.argmax(-1), [(2, 40000)], "bfloat16", f"{REALS} {WHOLES}", 0),
    Case("argmin", lambda x: x.argmin(0), [(9, 33)], **EXACT),
    Case("logsumexp", lambda x: mx.logsumexp(x, -1), [(9, 7)], extremes=True),
    Case("logsumexp of a long row", lambda x: mx.logsumexp(x, -1), [(1, 40000)]),
    Case("cumsum", lambda x: x.cumsum(-1), [(3, 5000)], bounds=(0, 1), **SUMS),
    Case("cumsum back", lambda x: x.cumsum(0, reverse=True, inclusive=False), [(19, 5)], **SUMS),
    Case("cummax", lambda x: x.cummax(0), [(70, 3)], "int16", **EXACT),
    Case("logcumsumexp", lambda x: mx.logcumsumexp(x, 1), [(4, 20)], extremes=True),
]

ORDER = [
    Case("sort", lambda x: mx.sort(x, 0), [(37, 21)], **EXACT),
    Case("argsort by merges", lambda x: mx.argsort(x), [(2, 4500)], "bfloat16", **EXACT),
    Case("topk", lambda x: mx.sort(mx.topk(x, 5)), [(3, 100)], **EXACT),
    Case("searchsorted", lambda x, y: mx.searchsorted(mx.sort(x), y), [(50,), (9, 4)], **EXACT),
]

INDEXING = [
    Case("take rows", lambda x: x[places(3, 5, below=9)], [(9, 16)], **MOVED),
    Case("take", lambda x: x[:, places(4, below=5, dtype=np.uint8), places(4, below=7)],
         [(3, 5, 7)], **MOVED),
    Case("assign", lambda x, y: assigned(x, places(20, below=9), y), [(9, 3), (20, 3)], **MOVED),
    Case("add at", lambda x, y: x.at[:, places(3000, below=6)].add(y), [(2, 6), (2, 3000)], **SUMS),
    Case("maximum at", lambda x, y: x.at[places(20, below=9)].maximum(y), [(9,), (20,)], **EXACT),
]  # fmt: skip


def rope(dims, traditional=False, offset=5, **angles):
    angles = {"base": 1e4, "scale": 1.0} | angles
    return lambda x: mx.fast.rope(x, dims, traditional=traditional, offset=offset, **angles)


def entropy(x):
    return nn.losses.cross_entropy(x, mx.abs(places(len(x), below=x.shape[1] - 1)))


def layer_norm(x, weight, bias):
    return mx.fast.layer_norm(x, weight, bias, 1e-5)


def rms_norm(x, weight=None):
    return mx.fast.rms_norm(x, weight, 1e-5)


ROWS = [
    Case("softmax", lambda x: mx.softmax(x, -1), [(13, 9)], extremes=True),
    Case("softmax of long rows", lambda x: mx.softmax(x * 8, -1), [(2, 9000)], "bfloat16"),
    Case("cross entropy", with_gradients(entropy), [(7, 300)]),
    Case("layer norm", with_gradients(layer_norm), [(3, 13, 40), (40,), (40,)]),
    Case("rms norm", with_gradients(rms_norm), [(5, 1024), (1024,)], "bfloat16"),
    Case("rms norm of odd rows", rms_norm, [(5, 77)]),
    Case("rope", rope(16, offset=100000), [(2, 3, 5, 16)], "bfloat16"),
    Case("rope of a part", rope(6, True, mx.array([3, 9]), scale=0.5), [(2, 40, 30, 10)]),
    Case("rope by periods", rope(8, base=None, freqs=mx.array([1, 3, 9, 50.0])), [(1, 7, 8)]),
]


def attend(**options):
    return lambda q, k, v, extra=None: mx.fast.scaled_dot_product_attention(
        q, k, v, scale=0.2, **{key: extra if x is None else x for key, x in options.items()}
    )


def heads(batch, count, shared, queries, keys, width, value_width=None):
    k, v = ((batch, shared, keys, each) for each in (width, value_width or width))
    return [(batch, count, queries, width), k, v]


SEEN = mx.array(np.random.default_rng(0).random((2, 1, 70, 90)) < np.arange(70)[:, None] / 20)
ATTENTION = [
    Case("decoding", attend(), heads(1, 4, 2, 1, 70, 128), "bfloat16"),
    Case("decoding in parts", attend(), heads(1, 4, 1, 1, 900, 64), "float16"),
    Case("decoding a batch", attend(), heads(8, 16, 4, 1, 1100, 8), "", REALS),
    Case("few queries", attend(mask="causal", sinks=None), [*heads(2, 2, 2, 3, 9, 10, 7), (2,)]),
    Case("few masked queries", attend(mask=None), [*heads(1, 2, 1, 2, 9, 256), (2, 9)]),
    Case("causal tiles", with_gradients(attend(mask="causal")), heads(1, 2, 1, 130, 150, 32),
         "bfloat16", HALVES),
    Case("masked tiles", with_gradients(attend(mask=SEEN)), heads(2, 1, 1, 70, 90, 16, 32),
         "float16", HALVES),
    Case("wide tiles", with_gradients(attend(mask="causal")), heads(2, 4, 2, 300, 300, 128), ""),
    Case("usual tiles", with_gradients(attend()), heads(2, 4, 4, 256, 256, 64), ""),
    Case("widest tiles", attend(sinks=None), [*heads(1, 2, 1, 70, 70, 256), (2,)], ""),
    Case("scores in pieces", with_gradients(attend(mask="causal")), heads(2, 4, 2, 200, 220, 6)),
]  # fmt: skip

PICKS = mx.abs(places(5, below=2)), mx.abs(places(5, below=3))
PRODUCTS = [
    Case("matmul", with_gradients(mx.matmul), [(3, 17, 40), (40, 23)], "float32 bfloat16"),
    Case("batches", lambda a, b: a @ b.mT, [(2, 1, 5, 9), (3, 7, 9)], "float64"),
    Case("vectors", lambda a, b: (a @ b, b @ b), [(6, 9), (9,)]),
    Case("bias", lambda c, a, b: mx.addmm(c, a, b.T), [(24,), (5, 16), (24, 16)], "float16"),
    Case("addmm", lambda c, a, b: mx.addmm(c, a, b, 0.5, -2), [(5, 1), (5, 9), (9, 7)]),
    Case("gather_mm", lambda a, b: mx.gather_mm(a, b, *PICKS), [(3, 4, 9), (4, 9, 6)]),
]


def convolve(**options):
    return with_gradients(lambda x, w: mx.conv_general(x, w, **options))


WINDOWS = [
    Case("conv2d", convolve(padding=1), [(2, 9, 8, 8), (12, 3, 3, 8)]),
    Case("conv2d in pieces", convolve(stride=2), [(9, 50, 50, 8), (8, 3, 3, 8)], "bfloat16"),
    Case("conv of one tap", convolve(), [(2, 5, 5, 8), (4, 1, 1, 8)]),
    Case("conv1d", convolve(stride=2, padding=3, kernel_dilation=2, input_dilation=3, groups=3,
                            flip=True), [(2, 11, 6), (9, 4, 2)]),
    Case("conv3d", convolve(padding=1), [(1, 4, 5, 3, 3), (2, 2, 3, 2, 3)]),
    Case("max pool", with_gradients(lambda x: nn.MaxPool2d(3, 2, 1)(x.round())), [(2, 9, 8, 8)]),
    Case("average pool", with_gradients(nn.AvgPool1d(3, 2, 1)), [(2, 11, 3)], "float16"),
]  # fmt: skip


def on_cpu(name, call, shapes):
    return Case(name, call, shapes, others="", on_cpu=(name,))


LEFT_TO_CPU = [
    on_cpu("FFT", lambda x: mx.fft.rfft(x + 1), [(3, 16)]),
    on_cpu("Hadamard", lambda x: mx.hadamard_transform(x + 1) + 1, [(3, 16)]),
    on_cpu("BlockMaskedMM", lambda x: mx.block_masked_mm(x, x, 32, mx.array([[True]])), [(9, 9)]),
    on_cpu("SegmentedMM", lambda x: mx.segmented_mm(x, x, mx.array([[0, 4]])), [(9, 9)]),
    Case("complex", mx.exp, [(9,)], "complex64", "", on_cpu=("Exp",)),
]

CASES = COPIES + REDUCTIONS + ORDER + INDEXING + ROWS + ATTENTION + PRODUCTS + WINDOWS + LEFT_TO_CPU


@pytest.mark.parametrize(
    ("case", "dtype"),
    labelled((f"{c.name} {dtype}", c, dtype) for c in CASES for dtype in c.all_dtypes()),
)
def test_agrees_with_the_cpu(case, dtype):
    for inputs in case.trials(dtype):
        actual = results_on_gpu(case.call, *inputs, on_cpu=case.on_cpu)
        is_half = dtype in HALVES.split()
        precision = getattr(mx, dtype) if is_half else None
        assert_close(actual, results(mx.cpu, case.call, *inputs), case.ulps, precision)

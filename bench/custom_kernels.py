"""Metal kernels on the CPU, beside the built-in ops that do the same."""

import argparse
import importlib.util
import statistics
import tempfile
import time
from collections.abc import Callable

import treadle.core as mx
from processes import call
from report import Report

ROWS, WIDTH = 4096, 1024
EACH = "uint i = thread_position_in_grid.x; out[i] = "
SOFTMAX = f"""
    uint row = thread_position_in_grid.y * {WIDTH};
    uint first = row + thread_position_in_grid.x * {WIDTH // 32}, last = first + {WIDTH // 32};
    float top = -INFINITY, total = 0;
    for (uint i = first; i < last; ++i) top = max(top, x[i]);
    top = simd_max(top);
    for (uint i = first; i < last; ++i) total += out[i] = exp(x[i] - top);
    total = simd_sum(total);
    for (uint i = first; i < last; ++i) out[i] /= total;"""
STRIDED_SOFTMAX = f"""
    uint row = thread_position_in_grid.y * {WIDTH};
    uint first = row + thread_position_in_grid.x, last = row + {WIDTH};
    float top = -INFINITY, total = 0;
    for (uint i = first; i < last; i += 32) top = max(top, x[i]);
    top = simd_max(top);
    for (uint i = first; i < last; i += 32) total += out[i] = exp(x[i] - top);
    total = simd_sum(total);
    for (uint i = first; i < last; i += 32) out[i] /= total;"""
SOFTMAXES = {
    "softmax, lanes side by side": STRIDED_SOFTMAX,
    "softmax, a run for each lane": SOFTMAX,
}
BITNET_WIDTH = 2560
ELEMENTWISE: dict[str, tuple[str, Callable[[mx.array], mx.array]]] = {
    "exp": (EACH + "metal::exp(x[i]);", mx.exp),
    "2x + 1": (EACH + "2 * x[i] + 1;", lambda x: 2 * x + 1),
    "tanh": (EACH + "tanh(x[i]);", mx.tanh),
    "sin": (EACH + "sin(x[i]);", mx.sin),
    "exp in CUDA": (
        "int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < x_shape[0] * x_shape[1])"
        " out[i] = expf(x[i]);",
        mx.exp,
    ),
}


def seconds(step: Callable[[], mx.array]) -> float:
    start = time.perf_counter()
    mx.eval(step())
    return time.perf_counter() - start


def measure(name: str) -> dict[str, float]:
    source, built_in = ELEMENTWISE.get(name) or (SOFTMAXES[name], lambda x: mx.softmax(x, -1))
    define = mx.fast.cuda_kernel if "CUDA" in name else mx.fast.metal_kernel
    x = mx.random.normal((ROWS, WIDTH))
    mx.eval(x)
    kernel = define("measured", ["x"], ["out"], source)

    def custom() -> mx.array:
        return kernel(
            inputs=[x],
            output_shapes=[x.shape],
            output_dtypes=[x.dtype],
            grid=(x.size, 1, 1) if name in ELEMENTWISE else (32, ROWS, 1),
            threadgroup=(256, 1, 1),
        )[0]

    first = seconds(custom)
    if not mx.allclose(custom(), built_in(x), atol=1e-6).item():
        raise SystemExit(f"the kernel for {name} differs from the built-in op")
    pairs = [(seconds(custom), seconds(lambda: built_in(x))) for _ in range(100)]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    return {"first": first, "custom": ours, "built-in": theirs}


def measure_bitnet(dtype_name: str, rows: int) -> list[float]:
    """The seconds of mlx-lm's BitNet layer, and of a 4-bit linear layer of its size."""
    from mlx.nn import QuantizedLinear
    from mlx_lm.models.bitlinear_layers import BitLinear

    dtype = getattr(mx, dtype_name)
    ternary = BitLinear(BITNET_WIDTH, BITNET_WIDTH, bias=False)
    ternary.weight = mx.random.randint(0, 256, ternary.weight.shape).astype(mx.uint8)
    quantized = QuantizedLinear(BITNET_WIDTH, BITNET_WIDTH, bias=False)
    for layer in (ternary, quantized):
        layer.set_dtype(dtype)
    x = mx.random.normal((rows, BITNET_WIDTH)).astype(dtype)
    mx.eval(ternary(x), quantized(x))
    pairs = [(seconds(lambda: ternary(x)), seconds(lambda: quantized(x))) for _ in range(30)]
    return [statistics.median(times) for times in zip(*pairs, strict=True)]


def report_bitnet(report: Report, args: argparse.Namespace) -> None:
    report.table("BitNet's layer, ms", "Kernel", "4-bit layer", "Ratio", "Target")
    for dtype in ("bfloat16", "float16"):
        for rows in (1, 64):
            runs = [call("custom_kernels.measure_bitnet", dtype, rows) for _ in range(args.rounds)]
            ours, theirs = (1e3 * min(times) for times in zip(*runs, strict=True))
            name = f"{rows} by {BITNET_WIDTH} in {dtype}"
            report.row(
                name,
                *(f"{figure:.2f}" for figure in (ours, theirs, ours / theirs)),
                report.verdict(f"BitNet's layer on {name}", ours / theirs, most=6),
            )


def report_speed(report: Report, args: argparse.Namespace) -> None:
    columns = ("Kernel", "Built-in", "Ratio", "Target", "First call", "When cached", "Target")
    report.table("Custom kernel on 4M floats, ms", *columns)
    for name in [*ELEMENTWISE, *SOFTMAXES]:
        with tempfile.TemporaryDirectory() as cache:
            cold, *warm = (
                call("custom_kernels.measure", name, TREADLE_KERNEL_CACHE=cache)
                for _ in range(1 + args.rounds)
            )
        ours, theirs, cached = (
            1e3 * min(run[figure] for run in warm) for figure in ("custom", "built-in", "first")
        )
        report.row(
            name,
            *(f"{figure:.2f}" for figure in (ours, theirs, ours / theirs)),
            report.verdict(
                f"kernel {name}", ours / theirs, most=2 if name in ELEMENTWISE else None
            ),
            f"{1e3 * cold['first']:.0f}",
            f"{cached:.1f}",
            report.verdict(f"first call of {name}", cached, most=50),
        )
    if importlib.util.find_spec("mlx_lm"):
        report_bitnet(report, args)

"""The measurements of architectures.py, through unmodified mlx-lm.

Each model has a published shape, with fewer layers, a small vocabulary and random weights.
"""

import importlib
import time
from collections.abc import Callable
from typing import Any

from mlx_lm.generate import generate_step
from mlx_lm.models.cache import make_prompt_cache
from mlx_lm.tuner.trainer import default_loss
from mlx_lm.tuner.utils import linear_to_lora_layers

import treadle.core as mx
from treadle import nn
from treadle.utils import tree_flatten

VOCABULARY, PROMPT = 8192, 256
CONFIGS: dict[str, dict[str, Any]] = {
    "plain": {
        "model_type": "qwen3", "hidden_size": 1024, "num_hidden_layers": 16,
        "intermediate_size": 3072, "num_attention_heads": 16, "num_key_value_heads": 8,
        "head_dim": 128, "rms_norm_eps": 1e-6, "max_position_embeddings": 40960, "rope_theta": 1e6,
    },
    "gated_delta": {
        "model_type": "qwen3_5", "hidden_size": 1024, "num_hidden_layers": 12,
        "intermediate_size": 3584, "num_attention_heads": 8, "num_key_value_heads": 2,
        "head_dim": 256, "linear_num_value_heads": 16, "linear_num_key_heads": 16,
        "linear_key_head_dim": 128, "linear_value_head_dim": 128,
    },
    "mamba2": {
        "model_type": "mamba2", "hidden_size": 1024, "num_hidden_layers": 32,
        "intermediate_size": 2048, "num_heads": 32, "head_dim": 64, "state_size": 128,
        "layer_norm_epsilon": 1e-5, "conv_kernel": 4, "n_groups": 1, "use_bias": False,
        "use_conv_bias": True, "time_step_limit": (0.0, float("inf")), "time_step_rank": "auto",
    },
    "windowed": {
        "model_type": "gemma3_text", "hidden_size": 1152, "num_hidden_layers": 6,
        "intermediate_size": 6912,
    },
}  # fmt: skip


class Model:
    def __init__(self, name: str, mode: str = "affine", bits: int = 4, **changes: int) -> None:
        config = CONFIGS[name] | {"vocab_size": VOCABULARY, "tie_word_embeddings": True} | changes
        module = importlib.import_module(f"mlx_lm.models.{config['model_type']}")
        self.net = module.Model(module.ModelArgs.from_dict(config))
        self.net.set_dtype(mx.bfloat16)
        layers = [layer.parameters() for layer in self.net.layers]
        self.weights: int = sum(weight.size for weight in dict(tree_flatten(layers)).values())
        nn.quantize(self.net, {"affine": 64, "nvfp4": 16}.get(mode, 32), bits, mode=mode)
        stored = dict(tree_flatten(self.net.parameters()))
        self.bytes: int = sum(weight.nbytes for weight in stored.values())
        mx.eval(stored)
        self.net.eval()

    def rates(self, prompt: int, tokens: int = 16, **options: int) -> dict[str, float]:
        """Prefill in weights multiplied a second, and decoding in bytes read a second."""
        ids = mx.random.randint(0, VOCABULARY, (prompt,))
        mx.synchronize()
        start = time.perf_counter()
        steps = generate_step(ids, self.net, max_tokens=tokens + 1, **options)
        times = [time.perf_counter() - start for _ in steps]
        return {
            "prefill": self.weights * prompt / times[0],
            "decode": self.bytes * tokens / (times[-1] - times[0]),
        }


def seconds(compute: Callable[..., Any], *args: Any, **options: Any) -> float:
    start = time.perf_counter()
    mx.eval(compute(*args, **options))
    return time.perf_counter() - start


def best_over_best(turns: list[tuple[dict[str, float], dict[str, float]]]) -> dict[str, float]:
    return {
        phase: max(a[phase] for a, _ in turns) / max(b[phase] for _, b in turns)
        for phase in turns[0][0]
    }


def shares(name: str, mode: str, bits: int, rounds: int) -> dict[str, float]:
    model, plain = Model(name, mode, bits), Model("plain")
    prompt = 2048 if name == "windowed" else PROMPT
    return best_over_best([(model.rates(prompt), plain.rates(PROMPT)) for _ in range(rounds)])


def few_tokens(counts: list[int]) -> dict[int, float]:
    """The bound is the longer of a pass of one token, and that many tokens at prefill's rate."""
    net = Model("plain").net
    times = {
        count: min(
            seconds(net, mx.arange(count)[None], cache=make_prompt_cache(net)) for _ in range(5)
        )
        for count in [1, *counts, PROMPT]
    }
    return {n: max(times[1], times[PROMPT] * n / PROMPT) / times[n] for n in counts}


def quantized_cache(length: int, rounds: int) -> float:
    model = Model("plain", num_hidden_layers=4)
    turns = [
        (model.rates(length, 64, kv_bits=8, quantized_kv_start=0), model.rates(length, 64))
        for _ in range(rounds)
    ]
    return best_over_best(turns)["decode"]


def window(size: int, length: int) -> float:
    """The window is an array of booleans, as mlx-lm passes it."""
    q, k, v = (mx.random.normal((1, heads, length, 64), mx.bfloat16) for heads in (32, 8, 8))
    behind = mx.arange(length)[:, None] - mx.arange(length)
    visible = (behind >= 0) & (behind < size)
    mx.eval(q, k, v, visible)
    attend = mx.fast.scaled_dot_product_attention
    windowed, causal = (
        min(seconds(attend, q, k, v, scale=0.125, mask=mask) for _ in range(5))
        for mask in (visible, "causal")
    )
    return windowed / causal


def lora(name: str) -> dict[str, float]:
    """A step on four layers: weights a second, and the peak of memory above the model's."""
    model = Model(name, num_hidden_layers=4)
    model.net.freeze()
    linear_to_lora_layers(model.net, 4, {"rank": 8, "scale": 20.0, "dropout": 0.0})
    model.net.train()
    step = nn.value_and_grad(model.net, default_loss)
    batch = mx.random.randint(0, VOCABULARY, (1, PROMPT + 1)), mx.array([[0, PROMPT]])
    mx.eval(step(model.net, *batch))
    mx.reset_peak_memory()
    before = mx.get_active_memory()
    rate = model.weights / min(seconds(step, model.net, *batch) for _ in range(2))
    return {"rate": rate, "bytes": mx.get_peak_memory() - before}

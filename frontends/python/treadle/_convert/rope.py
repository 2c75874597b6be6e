"""GGUF's ways to scale rotary positions, as the `rope_scaling` of a config."""

import math
from typing import Any

from treadle._convert.source import Metadata


def scaling(settings: Metadata, base: float, divisors: list[float] | None) -> dict[str, Any] | None:
    """`divisors` are the file's `rope_freqs`, one for each frequency."""
    context = settings.positive("context_length", int)
    keys = settings.under("rope.scaling")
    kind = keys.get("type", str, "linear")
    if kind not in ("none", "linear", "yarn"):
        raise ValueError(f"the RoPE scaling {kind!r} is not supported, only linear and yarn")
    keys.require("attn_factor", 1)
    # Zero stands for no factor.
    factor = keys.get("factor", float, settings.get("rope.scale_linear", float, 0.0)) or 1.0
    if factor < 0:
        raise ValueError(f"the factor of RoPE scaling must be positive, got {factor:g}")
    if kind == "none" or factor == 1:
        return None if divisors is None else _per_frequency(divisors, base, context)
    if divisors is not None:
        raise ValueError(f"{kind} RoPE scaling together with 'rope_freqs' is not supported")
    if kind == "linear":
        return {"rope_type": "linear", "factor": factor}
    return _yarn(keys, factor, context)


def _yarn(keys: Metadata, factor: float, context: int) -> dict[str, Any]:
    keys.require("yarn_log_multiplier", 0)
    keys.require("yarn_ext_factor", 1)
    result = {
        "rope_type": "yarn",
        "factor": factor,
        "original_max_position_embeddings": keys.positive("original_context_length", int, context),
        "beta_fast": keys.positive("yarn_beta_fast", float, 32.0),
        "beta_slow": keys.positive("yarn_beta_slow", float, 1.0),
    }
    if "yarn_attn_factor" in keys:
        # mlx-lm has no key for the gain itself, and makes it as 1 + mscale * log(factor) / 10.
        gain = keys.positive("yarn_attn_factor", float)
        result |= {"attention_factor": gain, "mscale": 10 * (gain - 1) / math.log(factor)}
    return result


def _per_frequency(divisors: list[float], base: float, context: int) -> dict[str, Any]:
    if not all(0 < divisor < math.inf for divisor in divisors):
        raise ValueError("tensor 'rope_freqs.weight' is damaged: its values must be positive")
    factor, trained, low, high = max(divisors), 8192, 1.0, 4.0

    def llama3_divisor(index: int) -> float:
        turns = trained / (2 * math.pi * math.pow(base, index / len(divisors)))
        unscaled = min(max((turns - low) / (high - low), 0), 1)
        return 1 / (unscaled + (1 - unscaled) / factor)

    if all(math.isclose(d, llama3_divisor(i), rel_tol=1e-4) for i, d in enumerate(divisors)):
        return {
            "rope_type": "llama3",
            "factor": factor,
            "low_freq_factor": low,
            "high_freq_factor": high,
            "original_max_position_embeddings": trained,
        }
    # LongRoPE takes any divisors, and has no gain if the context is the original one.
    return {
        "rope_type": "longrope",
        "factor": 1.0,
        "short_factor": divisors,
        "long_factor": divisors,
        "original_max_position_embeddings": context,
    }

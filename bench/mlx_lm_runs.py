"""Measurements through unmodified mlx-lm. Each is meant to have a new process to itself."""

import json
import statistics
import time
from itertools import pairwise
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from mlx_lm.generate import generate_step
from mlx_lm.models import llama
from mlx_lm.models.cache import make_prompt_cache
from mlx_lm.utils import load, load_model, save_model

import treadle.core as mx
from llama_shapes import SHAPES
from processes import process_bytes
from treadle import nn
from treadle.utils import tree_flatten


def new_model(name: str, bits: int = 4) -> tuple[Any, dict[str, Any]]:
    shape = SHAPES[name]
    config: dict[str, Any] = {
        "model_type": "llama",
        "hidden_size": shape.width,
        "num_hidden_layers": shape.layers,
        "intermediate_size": shape.hidden,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "vocab_size": shape.vocab,
        "rms_norm_eps": 1e-5,
    }
    model = llama.Model(llama.ModelArgs.from_dict(config))
    model.set_dtype(mx.bfloat16)
    if bits < 16:
        nn.quantize(model, group_size=64, bits=bits)
        config["quantization"] = {"group_size": 64, "bits": bits}
    return model, config


def write_model(folder: str, name: str, bits: int = 4) -> None:
    model, config = new_model(name, bits)
    save_model(folder, model)
    Path(folder, "config.json").write_text(json.dumps(config), encoding="utf-8")


def random_prompt(model: Any, length: int) -> mx.array:
    return mx.array(np.random.default_rng(0).integers(0, model.args.vocab_size, length))


def token_times(model: Any, prompt: mx.array, tokens: int, cache: Any = None) -> list[float]:
    """Seconds from the start to the first token, and to each of `tokens` more."""
    mx.synchronize()
    start = time.perf_counter()
    steps = generate_step(prompt, model, max_tokens=tokens + 1, prompt_cache=cache)
    return [time.perf_counter() - start for _ in steps]


def speed(folder: str, prompt_length: int, tokens: int) -> dict[str, float]:
    """Tokens/s in each phase."""
    model, _ = load_model(Path(folder))
    prompt = random_prompt(model, prompt_length)
    token_times(model, prompt, 0)  # llama-bench warms up on the prompt too.
    times = token_times(model, prompt, tokens)
    return {"prefill": prompt_length / times[0], "decode": tokens / (times[-1] - times[0])}


def batch_speed(folder: str, batch: int, prompt_length: int, tokens: int) -> float:
    """Tokens/s of decoding several sequences together."""
    model, _ = load_model(Path(folder))
    cache = make_prompt_cache(model)
    model(random_prompt(model, batch * prompt_length).reshape(batch, -1), cache)
    mx.eval([layer.state for layer in cache])
    latest = random_prompt(model, batch)[:, None]
    start = time.perf_counter()
    for _ in range(tokens):
        latest = model(latest, cache).argmax(-1)
        mx.eval(latest)
    return batch * tokens / (time.perf_counter() - start)


def divergence(name: str, dtype: str, bits: int) -> list[float]:
    """The mean KL divergence of a real model's next token, in prefill and in decoding.

    The reference has the same quantized weights and float32 activations. The text is the page on
    the execution model in Python's reference manual.
    """
    prompt, steps = 256, 64
    model, tokenizer = load(name)
    model.set_dtype(getattr(mx, dtype))
    nn.quantize(model, group_size=64, bits=bits)
    ids = mx.array(tokenizer.encode(topics["execmodel"][:4000])[: prompt + steps])[None]
    cache = make_prompt_cache(model)
    pieces = [model(ids[:, :prompt], cache=cache)]
    pieces += [model(ids[:, i : i + 1], cache=cache) for i in range(prompt, prompt + steps)]
    logits = mx.concatenate(pieces, axis=1).astype(mx.float32)
    model.set_dtype(mx.float32)
    by_token = nn.losses.kl_div_loss(nn.log_softmax(logits), nn.log_softmax(model(ids)))[0]
    return [by_token[:prompt].mean().item(), by_token[prompt:].mean().item()]


def memory(folder: str, prompt_length: int, tokens: int) -> dict[str, int]:
    """Bytes: the resident peak of loading and generating, above the imports, and what needs it."""
    after_imports = process_bytes("VmRSS")
    model, _ = load_model(Path(folder))
    cache = make_prompt_cache(model)
    token_times(model, random_prompt(model, prompt_length), tokens, cache)
    return {
        "peak": process_bytes("VmHWM") - after_imports,
        "weights": sum(weight.nbytes for weight in dict(tree_flatten(model.parameters())).values()),
        "cache": sum(layer.nbytes for layer in cache),
    }


def token_cost(folder: str, capacity: int, tokens: int) -> dict[str, float]:
    """The median seconds a token after a short prompt, with room for `capacity` in the cache.

    Attention reads the same few positions at any capacity, so only a copy can make it matter.
    """
    model, _ = load_model(Path(folder))
    cache = make_prompt_cache(model)
    for layer in cache:
        layer.step = capacity
    times = token_times(model, random_prompt(model, 8), tokens, cache)
    return {
        "seconds": statistics.median(after - before for before, after in pairwise(times)),
        "cache": sum(layer.nbytes for layer in cache),
    }

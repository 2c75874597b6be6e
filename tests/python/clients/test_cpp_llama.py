"""The C++ example on a tiny random Llama, judged by the same model in float64 NumPy."""

import json
import subprocess

import numpy as np
import pytest

import tiny_llama
import treadle.core as mx
from support import native_program

WEIGHTS = tiny_llama.random_weights()
PROMPT = [5, 17, 99, 3, 42, 8, 61]


def write(folder, weights, **settings):
    """In two files, as a large model comes."""
    names = list(weights)
    for part in range(2):
        shard = {name: mx.array(weights[name]) for name in names[part::2]}
        mx.save_safetensors(str(folder / f"model-{part}.safetensors"), shard)
    (folder / "config.json").write_text(json.dumps(tiny_llama.CONFIG | settings))


def run(folder, count, prompt=PROMPT):
    command = [native_program("examples/llama"), folder, *map(str, [count, *prompt])]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def generate(folder, count):
    done = run(folder, count)
    assert (done.returncode, done.stderr) == (0, "")
    return [int(word) for word in done.stdout.split()]


def check_nearly_greedy(weights, tokens, slack):
    """Rounding may choose between tokens that are about equally likely."""
    rows = tiny_llama.logits(weights, PROMPT + tokens[:-1])[len(PROMPT) - 1 :]
    assert (rows.max(1) - rows[np.arange(len(tokens)), tokens]).max() <= slack


def test_float32_past_the_first_room_of_the_cache(tmp_path):
    write(tmp_path, WEIGHTS)
    tokens = generate(tmp_path, 270)
    assert len(tokens) == 270
    check_nearly_greedy(WEIGHTS, tokens, 1e-3)


@pytest.mark.parametrize("bits", [None, 4])
def test_bfloat16(bits, tmp_path):
    stored = {name: mx.array(value).astype(mx.bfloat16) for name, value in WEIGHTS.items()}
    for name in [name for name, value in stored.items() if bits and value.ndim == 2]:
        names = [name.replace("weight", part) for part in ("weight", "scales", "biases")]
        stored.update(zip(names, mx.quantize(stored[name], 32, bits), strict=True))
    write(tmp_path, stored, quantization={"group_size": 32, "bits": bits})
    exact = {
        name: np.array(value if value.dtype == mx.uint32 else value.astype(mx.float32))
        for name, value in stored.items()
    }
    tokens = generate(tmp_path, 12)
    assert len(tokens) == 12
    check_nearly_greedy(tiny_llama.dequantized(exact, bits), tokens, 0.25)


def test_tied_embeddings_and_the_end_of_the_text(tmp_path):
    tied = WEIGHTS | {"lm_head.weight": WEIGHTS["model.embed_tokens.weight"]}
    [first] = tiny_llama.greedy(tied, PROMPT, 1)
    write(tmp_path, WEIGHTS, tie_word_embeddings=True, eos_token_id=[0, first])
    assert generate(tmp_path, 5) == [first]


@pytest.mark.parametrize(
    ("reason", "settings", "prompt"),
    [
        ("not 'llama'", {"model_type": "gpt2"}, PROMPT),
        ("unknown rope scaling", {"rope_scaling": {"type": "yarn", "factor": 2}}, PROMPT),
        ("must have shape", {"intermediate_size": 64}, PROMPT),
        ("out of bounds", {}, [128]),
        ("got 'five'", {}, ["five"]),
    ],
)
def test_bad_input(reason, settings, prompt, tmp_path):
    write(tmp_path, WEIGHTS, **settings)
    done = run(tmp_path, 1, prompt)
    assert done.returncode == 1 and reason in done.stderr

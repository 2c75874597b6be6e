"""Unmodified mlx-lm on a tiny random Llama, judged by the same model in float64 NumPy."""

import contextlib
import copy
import http.client
import json
import os
import re
import socket
import subprocess
import sys
import time

import mlx.core as mx
import numpy as np
import pytest

import tiny_llama
from tiny_llama import greedy, log_softmax, logits, text_of

pytest.importorskip("mlx_lm", reason="mlx-lm is not installed; it needs Python 3.11")

from mlx_lm import batch_generate, load
from mlx_lm.generate import generate_step
from mlx_lm.models import cache as caches
from mlx_lm.sample_utils import make_logits_processors, make_sampler
from safetensors.numpy import load_file

WEIGHTS = tiny_llama.random_weights()
PROMPT = [5, 17, 99, 3, 42, 8, 61, 17, 110, 23, 7]
OFFLINE = {**os.environ, "HF_HUB_OFFLINE": "1", "COLUMNS": "100"}
FLOAT32_ERROR = 1e-4  # In log-probabilities, which reach about -15.


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    tiny_llama.write(folder, WEIGHTS)
    return folder


@pytest.fixture
def model(folder):
    return load(str(folder))[0]


@pytest.fixture(scope="module")
def quantized_folder(folder, tmp_path_factory):
    target = tmp_path_factory.mktemp("converted") / "4bit"
    command("convert", "--hf-path", folder, "--mlx-path", target, "-q")
    return target


def command(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "mlx_lm", *map(str, arguments)],
        env=OFFLINE,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", done.stdout)  # It writes colours to a pipe too.


def generate(model, prompt, count, **options):
    steps = list(generate_step(mx.array(prompt), model, max_tokens=count, **options))
    assert len(steps) == count
    rows = [np.array(row.astype(mx.float32)) for _, row in steps]
    return [token for token, _ in steps], np.stack(rows)


def expected_rows(tokens, weights=WEIGHTS, visible=None):
    """The log-probabilities from which each of `tokens` was drawn after `PROMPT`."""
    return log_softmax(logits(weights, PROMPT + tokens[:-1], visible))[len(PROMPT) - 1 :]


def rms(x):
    return np.sqrt(np.mean(np.square(x)))


@pytest.mark.parametrize("prefill_step_size", [4, 2048])
def test_generation_matches_the_reference_while_the_cache_grows(model, prefill_step_size):
    tokens, rows = generate(model, PROMPT, 270, prefill_step_size=prefill_step_size)
    assert tokens == rows.argmax(-1).tolist()
    np.testing.assert_allclose(rows, expected_rows(tokens), rtol=0, atol=FLOAT32_ERROR)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_stays_within_its_rounding(model, dtype):
    model.set_dtype(getattr(mx, dtype))
    tokens, rows = generate(model, PROMPT, 20)
    expected = expected_rows(tokens)
    assert rms(rows - expected) < float(mx.finfo(getattr(mx, dtype)).eps) * rms(expected)


def test_the_generate_command(folder):
    options = ["--prompt", text_of(PROMPT), "--max-tokens", 12, "--verbose", "false"]
    answer = command("generate", "--model", folder, *options)
    assert answer.strip() == text_of(greedy(WEIGHTS, PROMPT, 12))


@pytest.mark.parametrize(
    ("options", "keeps"),
    [
        ({}, lambda p: p > 0),
        ({"top_k": 5}, lambda p: p >= np.sort(p)[-5]),
        ({"min_p": 0.2}, lambda p: p >= 0.2 * p.max()),
        ({"top_p": 0.6}, lambda p: (p * (p > p[:, None])).sum(-1) < 0.6),
    ],
    ids=["temperature", "top_k", "min_p", "top_p"],
)
def test_samplers_draw_from_the_right_distribution(options, keeps):
    draws, temperature = 20_000, 0.8
    row = log_softmax(logits(WEIGHTS, PROMPT)[-1])
    expected = np.exp(row / temperature) * keeps(np.exp(row))
    expected /= expected.sum()
    mx.random.seed(1)
    batch = mx.array(np.tile(row.astype(np.float32), (draws, 1)))
    counts = np.bincount(np.array(make_sampler(temperature, **options)(batch)), minlength=len(row))
    assert not counts[expected == 0].any()
    assert (abs(counts - draws * expected) < 5 * np.sqrt(draws * expected) + 3).all()


def test_sampling_follows_the_seed_and_moves_on(model):
    sampler = make_sampler(1.0, top_p=0.95, xtc_probability=0.5, xtc_special_tokens=[0])
    mx.random.seed(3)
    first, second = (generate(model, PROMPT, 16, sampler=sampler)[0] for _ in range(2))
    mx.random.seed(3)
    assert generate(model, PROMPT, 16, sampler=sampler)[0] == first != second


@pytest.mark.parametrize(
    ("options", "adjust"),
    [
        ({"logit_bias": {9: 2.5}}, lambda x, n: x + 2.5 * (np.arange(len(x)) == 9)),
        ({"repetition_penalty": 2.0}, lambda x, n: np.where(n, np.minimum(x / 2, x * 2), x)),
        ({"presence_penalty": 1.5}, lambda x, n: x - 1.5 * (n > 0)),
        ({"frequency_penalty": 0.7}, lambda x, n: x - 0.7 * n),
    ],
    ids=["bias", "repetition", "presence", "frequency"],
)
def test_penalties_move_the_logits_of_recent_tokens(model, options, adjust):
    tokens, rows = generate(model, PROMPT, 16, logits_processors=make_logits_processors(**options))
    for step, row in enumerate(rows):
        seen = PROMPT + tokens[:step]
        counts = np.bincount(seen[-20:], minlength=len(row))
        expected = log_softmax(adjust(logits(WEIGHTS, seen)[-1], counts))
        np.testing.assert_allclose(row, expected, rtol=0, atol=FLOAT32_ERROR)


def test_convert_quantizes_and_the_result_generates(quantized_folder):
    stored = load_file(quantized_folder / "model.safetensors")
    assert stored["lm_head.weight"].dtype == np.uint32
    weights = tiny_llama.dequantized(stored, bits=4)
    for name, original in WEIGHTS.items():
        assert abs(weights[name] - original).max() <= np.ptp(original) / 15, name

    tokens, rows = generate(load(str(quantized_folder))[0], PROMPT, 20)
    np.testing.assert_allclose(rows, expected_rows(tokens, weights), rtol=0, atol=FLOAT32_ERROR)


@pytest.mark.parametrize("bits", [4, 8])
def test_a_quantized_cache_errs_by_about_its_step(model, bits):
    cache = caches.make_prompt_cache(model)
    options = {"prompt_cache": cache, "kv_bits": bits, "quantized_kv_start": 0}
    tokens, rows = generate(model, PROMPT, 20, **options)
    assert all(isinstance(layer, caches.QuantizedKVCache) for layer in cache)
    assert rms(rows - expected_rows(tokens)) < 4 / 2**bits


def test_a_rotating_cache_sees_the_first_tokens_and_the_latest(model):
    size, kept = 16, 4
    cache = [caches.RotatingKVCache(size, keep=kept) for _ in model.layers]
    tokens, rows = generate(model, PROMPT, 40, prompt_cache=cache)
    query, key = np.indices(2 * [len(PROMPT) + len(tokens) - 1])
    visible = (key <= query) & ((key < kept) | (query - key < size - kept))
    expected = expected_rows(tokens, visible=visible)
    np.testing.assert_allclose(rows, expected, rtol=0, atol=FLOAT32_ERROR)


@pytest.mark.parametrize(
    "make_layer",
    [caches.KVCache, lambda: caches.RotatingKVCache(8), lambda: caches.QuantizedKVCache(bits=8)],
    ids=["plain", "rotating", "quantized"],
)
def test_a_saved_or_copied_cache_continues_like_the_original(model, tmp_path, make_layer):
    cache = [make_layer() for _ in model.layers]
    generate(model, PROMPT, 3, prompt_cache=cache)
    path = str(tmp_path / "prompt.safetensors")
    caches.save_prompt_cache(path, cache, {"note": "naïve 織"})
    copied = copy.deepcopy(cache)
    _, expected = generate(model, [1, 2], 10, prompt_cache=cache)

    loaded, metadata = caches.load_prompt_cache(path, return_metadata=True)
    assert metadata == {"note": "naïve 織"}
    for twin in (loaded, copied):
        np.testing.assert_array_equal(generate(model, [1, 2], 10, prompt_cache=twin)[1], expected)


def test_a_batch_of_uneven_prompts_matches_each_alone(folder):
    prompts, counts = [PROMPT, PROMPT[3:5], PROMPT[::-1] * 3, [77]], [9, 14, 4, 11]
    response = batch_generate(*load(str(folder)), prompts, max_tokens=counts)
    assert response.texts == [
        text_of(greedy(WEIGHTS, prompt, count))
        for prompt, count in zip(prompts, counts, strict=True)
    ]


def test_lora_learns_and_checkpointing_changes_nothing(quantized_folder, tmp_path):
    sentences = [list(range(start, start + 12)) for start in (10, 40, 70, 100)]
    lines = "".join(json.dumps({"text": text_of(sentence)}) + "\n" for sentence in sentences)
    for name in ("train", "valid"):
        (tmp_path / f"{name}.jsonl").write_text(lines)

    def train(name, *options):
        output = command(
            *("lora", "--train", "--model", quantized_folder, "--data", tmp_path),
            *("--adapter-path", tmp_path / name, "--num-layers", 2, "--batch-size", 4),
            *("--iters", 30, "--steps-per-report", 1, "--learning-rate", 2e-4, *options),
        )
        return [float(loss) for loss in re.findall(r"^ +\d+ +(\d+\.\d+) ", output, re.MULTILINE)]

    losses = train("checkpointed", "--grad-checkpoint")
    assert len(losses) == 30
    assert losses[-1] < losses[0] / 10
    np.testing.assert_allclose(losses, train("plain"), rtol=0, atol=2e-3)  # Printed to 1e-3.

    tuned, _ = load(str(quantized_folder), adapter_path=str(tmp_path / "checkpointed"))
    assert generate(tuned, sentences[1][:3], 9)[0] == sentences[1][3:]


@contextlib.contextmanager
def server(folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = ["--model", folder, "--host", "127.0.0.1", "--port", str(port)]
    process = subprocess.Popen([sys.executable, "-m", "mlx_lm", "server", *options], env=OFFLINE)
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        deadline = time.monotonic() + 120
        while connection.sock is None:
            assert process.poll() is None, "the server stopped"
            assert time.monotonic() < deadline, "the server did not start"
            time.sleep(0.2)
            with contextlib.suppress(ConnectionRefusedError):
                connection.connect()
        yield connection
    finally:
        connection.close()
        process.kill()
        process.wait()


def test_the_server_completes_a_prompt(folder):
    request = {"prompt": text_of(PROMPT), "max_tokens": 8, "temperature": 0.0}
    with server(folder) as connection:
        connection.request("POST", "/v1/completions", json.dumps(request))
        response = connection.getresponse()
        body = response.read()
    assert response.status == 200, body
    assert json.loads(body)["choices"][0]["text"].strip() == text_of(greedy(WEIGHTS, PROMPT, 8))

"""Run on every rank by test_distributed.py: unmodified mlx-lm on the tiny Llama in a folder."""

import json
import sys
from pathlib import Path

import mlx.core as mx
from mlx_lm import load, lora
from mlx_lm.generate import generate_step
from mlx_lm.utils import sharded_load

import tiny_llama
from mpi_jobs import run_checks

FOLDER = Path(sys.argv[1])
SENTENCES = [list(range(start, start + 12)) for start in (10, 40, 70, 100)]


def generate(model, prompt, count):
    return [token for token, _ in generate_step(mx.array(prompt), model, max_tokens=count)]


def check_tensor_parallel_tokens():
    model, _ = sharded_load(str(FOLDER))
    assert model.layers[0].mlp.up_proj.weight.shape == (tiny_llama.HIDDEN // 2, tiny_llama.WIDTH)
    prompt = [5, 17, 99, 3, 42]
    tokens = generate(model, prompt, 20)
    assert tokens == generate(load(str(FOLDER))[0], prompt, 20)
    assert tokens == tiny_llama.greedy(tiny_llama.random_weights(), prompt, 20)


def check_lora_learns_the_sentences_of_both_ranks():
    data = FOLDER / f"data{mx.distributed.init().rank()}"
    data.mkdir()
    lines = "".join(json.dumps({"text": tiny_llama.text_of(s)}) + "\n" for s in SENTENCES)
    for name in ("train", "valid"):
        (data / f"{name}.jsonl").write_text(lines)
    sys.argv[1:] = [
        *("--train", "--model", str(FOLDER), "--data", str(data), "--num-layers", "2"),
        *("--adapter-path", str(FOLDER / "adapters"), "--batch-size", "4", "--iters", "40"),
        *("--learning-rate", "2e-4"),
    ]
    lora.main()
    mx.eval(mx.distributed.all_sum(0))  # The first rank has saved the adapters.
    tuned, _ = load(str(FOLDER), adapter_path=str(FOLDER / "adapters"))
    for sentence in SENTENCES:
        assert generate(tuned, sentence[:3], 9) == sentence[3:]


run_checks(globals())

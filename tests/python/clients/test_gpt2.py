"""A real model: GPT-2 through unmodified mlx-lm, against `transformers` on PyTorch."""

import mlx.core as mx
import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
mlx_lm = pytest.importorskip("mlx_lm", reason="mlx-lm is not installed")

PROMPT = "The first machine to follow a stored pattern was a loom, and"
TOKENS = 64


@pytest.fixture(scope="module")
def folder():
    from huggingface_hub import snapshot_download

    try:
        return snapshot_download(
            "openai-community/gpt2",
            allow_patterns=["config.json", "model.safetensors", "tokenizer*.json"],
        )
    except OSError as error:
        pytest.skip(f"GPT-2 is not in the cache and cannot be downloaded: {error}")


def test_greedy_tokens_equal_those_of_transformers(folder):
    from mlx_lm.generate import generate_step
    from transformers import GPT2LMHeadModel

    model, tokenizer = mlx_lm.load(folder)
    assert model.model.wte.weight.dtype == mx.float32
    prompt = tokenizer.encode(PROMPT)
    steps = list(generate_step(mx.array(prompt), model, max_tokens=TOKENS))

    reference = GPT2LMHeadModel.from_pretrained(folder, dtype=torch.float32).generate(
        torch.tensor([prompt]),
        attention_mask=torch.ones(1, len(prompt), dtype=torch.long),
        do_sample=False,
        max_new_tokens=TOKENS,
        eos_token_id=None,
        output_logits=True,
        return_dict_in_generate=True,
    )
    assert len(steps) == TOKENS
    assert [token for token, _ in steps] == reference.sequences[0, len(prompt) :].tolist()
    # The logits lie near -100, where float32 resolves about 1e-5.
    expected = torch.cat(reference.logits).double().log_softmax(-1).numpy()
    np.testing.assert_allclose([np.array(row) for _, row in steps], expected, rtol=0, atol=1e-3)

"""`treadle convert`: what mlx-lm computes from the folder, against the model before GGUF."""

import json

import gguf
import numpy as np
import pytest

import treadle.core as mx
from support import check, sample

pytest.importorskip("mlx_lm", reason="mlx-lm is not installed; it needs Python 3.11")

from mlx_lm import generate, load
from mlx_lm.utils import load_model

from tiny_gguf import Type, make
from treadle._convert import run, shards

ARCHITECTURES = ["llama", "qwen3", "qwen35", "gemma3"]
KEPT = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K MXFP4"
WIDENED = "IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S IQ4_NL IQ4_XS TQ1_0 TQ2_0 NVFP4"
TOKENS = np.random.default_rng(0).integers(0, 256, (1, 24))
DOWN = "model.layers.0.mlp.down_proj"
LINEAR = {"rope.scaling.type": "linear", "rope.scaling.factor": 8.0}
YARN = {"rope.scaling.type": "yarn", "rope.scaling.factor": 4.0}
YARN["rope.scaling.original_context_length"] = 16
YARN_CONFIG = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16}


def error_of(folder, original):
    """The logits' distance from the original's, as a share of their size."""
    expected = original(mx.array(TOKENS))
    logits = load_model(folder)[0](mx.array(TOKENS))
    return float(mx.linalg.norm(logits - expected) / mx.linalg.norm(expected))


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


@pytest.mark.parametrize(
    ("architecture", "settings", "changes"),
    [
        *[(name, {}, {"tie_word_embeddings": tied}) for name in ARCHITECTURES for tied in (0, 1)],
        ("llama", {}, {"attention_bias": True, "mlp_bias": True}),
        ("llama", LINEAR, {"rope_scaling": {"type": "linear", "factor": 8.0}}),
        ("llama", {"rope.scale_linear": 2.0}, {"rope_scaling": {"type": "linear", "factor": 2.0}}),
        ("llama", LINEAR | {"rope.scaling.type": "none"}, {}),
        ("qwen3", YARN, {"rope_scaling": YARN_CONFIG}),
        (
            "qwen3",
            YARN | {"rope.scaling.yarn_attn_factor": 1.0},
            {"rope_scaling": YARN_CONFIG | {"mscale": 0}},
        ),
        ("qwen35", {}, {"linear_num_value_heads": 2}),
        ("qwen35", {"full_attention_interval": None, "attention.recurrent_layers": [1, 0]}, {}),
        ("gemma3", LINEAR, {"rope_scaling": {"type": "linear", "factor": 8.0}}),
        ("gemma3", {"rope.freq_base_swa": 50.0}, {"rope_local_base_freq": 50.0}),
        ("gemma3", {"attention.sliding_window_pattern": 3}, {"sliding_window_pattern": 3}),
        ("gemma3", {"attention.sliding_window_pattern": [1, 0] * 3}, {"sliding_window_pattern": 2}),
        ("gemma3", {"attention.sliding_window": None}, {"sliding_window_pattern": 1}),
        ("gemma3", {"attention.scale": 0.1}, {"query_pre_attn_scalar": 100}),
        ("gemma3", {}, {"num_hidden_layers": 62, "query_pre_attn_scalar": 16}),
    ],
)
def test_a_float32_file_gives_the_originals_logits(tmp_path, architecture, settings, changes):
    original, file = make(architecture, settings, **changes)
    assert error_of(file.convert(tmp_path), original) < 1e-4


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_quantized_file_runs_in_half_precision(tmp_path, architecture):
    original, file = make(architecture)
    file.quantize(Type.Q8_0)
    folder = file.convert(tmp_path)
    assert error_of(folder, original) < 0.04
    model, tokenizer = load(folder)
    assert model(mx.array(TOKENS)).dtype == (mx.bfloat16 if "gemma" in architecture else mx.float16)
    assert isinstance(generate(model, tokenizer, "ab", max_tokens=1), str)
    written = sum(path.stat().st_size for path in folder.glob("*.safetensors"))
    assert written < 1.1 * (tmp_path / "model.gguf").stat().st_size


@pytest.mark.parametrize(("trained", "kind"), [(8192, "llama3"), (32, "longrope")])
def test_rope_freqs_scale_each_frequency(tmp_path, trained, kind):
    scaling = {"type": "llama3", "factor": 32.0, "original_max_position_embeddings": trained}
    original, file = make("llama", rope_scaling=scaling)
    scaled = np.array(original.layers[0].self_attn.rope._freqs)
    file.tensors["rope_freqs.weight"] = (scaled / 5000 ** (np.arange(16) / 16)).astype(np.float32)
    folder = file.convert(tmp_path)
    assert config_of(folder)["rope_scaling"]["rope_type"] == kind
    assert error_of(folder, original) < 1e-5


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_fused_matrices_are_parted(tmp_path, architecture):
    original, file = make(architecture, attention_bias=architecture == "llama")
    file.fuse("attn_qkv_gate", "attn_qkv", "attn_gate")
    file.fuse("ssm_beta_alpha", "ssm_beta", "ssm_alpha")
    file.fuse("attn_qkv", "attn_q", "attn_k", "attn_v")
    assert error_of(file.convert(tmp_path), original) < 1e-4


def test_a_missing_bias_is_zero(tmp_path):
    original, file = make("llama", attention_bias=True)
    original.layers[1].self_attn.o_proj.bias *= 0
    del file.tensors["blk.1.attn_output.bias"]
    assert error_of(file.convert(tmp_path), original) < 1e-4


def test_layers_that_draft_tokens_are_left_out(tmp_path):
    original, file = make("qwen35", {"block_count": 3, "nextn_predict_layers": 1})
    file.tensors["blk.2.nextn.eh_proj.weight"] = sample(64, 128)
    file.tensors["blk.2.attn_norm.weight"] = sample(64)
    assert error_of(file.convert(tmp_path), original) < 1e-4


@pytest.mark.parametrize(
    ("name", "size"), [("Q5_0", 16), ("Q4_1", 32), ("Q5_1", 64), ("MXFP4", 32)]
)
def test_value_heads_move_with_their_codes(tmp_path, name, size):
    _, file = make("qwen35", linear_value_head_dim=size)
    blocks = gguf.quantize(file.tensors["blk.0.ssm_out.weight"], Type[name])
    file.tensors["blk.0.ssm_out.weight"] = (blocks, Type[name])
    layer = load_model(file.convert(tmp_path, dtype="float32"))[0].layers[0].linear_attn.out_proj
    heads = gguf.dequantize(blocks, Type[name]).reshape(64, 6, size)[:, [0, 2, 4, 1, 3, 5]]
    check(layer(mx.eye(6 * size)).T, heads.reshape(64, -1), 1e-6)


@pytest.mark.parametrize("named", [1, 3])
def test_any_part_stands_for_a_split_model(tmp_path, named):
    original, file = make("llama")
    file.write(tmp_path / "model.gguf", split_max_tensors=8, small_first_shard=True)
    run(tmp_path / f"model-0000{named}-of-00004.gguf", tmp_path / "folder")
    assert error_of(tmp_path / "folder", original) < 1e-4


def test_a_large_model_is_written_in_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 200_000)
    original, file = make("qwen3")
    folder = file.convert(tmp_path)
    index = json.loads((folder / "model.safetensors.index.json").read_text())["weight_map"]
    files = list(folder.glob("*.safetensors"))
    assert len(files) > 2
    assert index == {name: path.name for path in files for name in mx.load(path)}
    assert error_of(folder, original) < 1e-4


@pytest.mark.parametrize(("name", "dtype"), [("F16", mx.float16), ("BF16", mx.bfloat16)])
def test_a_file_of_halves_keeps_its_dtype(tmp_path, name, dtype):
    original, file = make("llama")
    file.quantize(Type[name])
    folder = file.convert(tmp_path)
    assert {array.dtype for array in mx.load(folder / "model.safetensors").values()} == {dtype}
    assert error_of(folder, original) < 0.02


def test_an_mxfp4_embedding_keeps_the_activations_in_half_precision(tmp_path):
    _, file = make("llama")
    file.quantize(Type.MXFP4)
    assert load_model(file.convert(tmp_path))[0](mx.array(TOKENS)).dtype == mx.bfloat16


def random_blocks(kind):
    """64 rows of 256 values, with any codes and with scales of a usual size."""
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.random.default_rng(kind).integers(0, 256, (1 << 15, size), np.uint8)
    with np.errstate(all="ignore"):
        largest = np.abs(gguf.dequantize(blocks, kind)).max(axis=1)
    usual = blocks[(largest > 0.01) & (largest < 100)]
    return usual[: 64 * 256 // elements].reshape(64, -1)


def converted_matrix(folder, blocks, kind, dtype=None):
    _, file = make("llama")
    file.tensors["blk.0.ffn_down.weight"] = (blocks, kind)
    folder = file.convert(folder, dtype=dtype)
    layer = load_model(folder)[0].layers[0].mlp.down_proj
    return np.array(layer(mx.eye(256)).T), config_of(folder)["quantization"][DOWN]


def largest_error(values, expected):
    return (np.abs(values - expected).max(axis=1) / np.abs(expected).max(axis=1)).max()


@pytest.mark.parametrize(("dtype", "bound"), [("float32", 2**-22), (None, 2**-9)])
@pytest.mark.parametrize("name", KEPT.split())
def test_blocks_keep_their_codes(tmp_path, capsys, name, dtype, bound):
    blocks = random_blocks(Type[name])
    values, form = converted_matrix(tmp_path, blocks, Type[name], dtype)
    assert form == {
        "bits": int(name.lstrip("MXFPQ")[0]),
        "group_size": 16 if name in ("Q2_K", "Q3_K", "Q6_K") else 32,
        "mode": "mxfp4" if name == "MXFP4" else "affine",
    }
    assert largest_error(values, gguf.dequantize(blocks, Type[name])) <= bound
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("name", WIDENED.split())
def test_other_blocks_take_eight_bits(tmp_path, capsys, name):
    blocks = random_blocks(Type[name])
    values, form = converted_matrix(tmp_path, blocks, Type[name], "float32")
    assert form["bits"] == 8
    assert largest_error(values, gguf.dequantize(blocks, Type[name])) <= 2**-22
    assert f"{name} is stored at 8 bits" in capsys.readouterr().err

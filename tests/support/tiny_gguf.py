"""Tiny random models as Hugging Face stores them, and as GGUF does."""

import copy
import importlib
import re
from dataclasses import dataclass, field

import gguf
import numpy as np
from tokenizers.pre_tokenizers import ByteLevel

import treadle.core as mx
from treadle._convert import run
from treadle.utils import tree_flatten

Type = gguf.GGMLQuantizationType
BYTES = sorted(ByteLevel.alphabet())
TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.content }}<|im_end|>{% endfor %}"

_SHARED = {
    "vocab_size": 288,
    "hidden_size": 64,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": 64,
    "rms_norm_eps": 1e-5,
    "rope_theta": 5000.0,
    "tie_word_embeddings": False,
}
_CONFIGS = {
    "llama": {"model_type": "llama"},
    "qwen3": {"model_type": "qwen3"},
    "gemma3": {
        "model_type": "gemma3_text",
        "num_hidden_layers": 6,
        "sliding_window": 5,
        "query_pre_attn_scalar": 32,
        "tie_word_embeddings": True,
    },
    "qwen35": {
        "model_type": "qwen3_5",
        "full_attention_interval": 2,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 6,
        "linear_key_head_dim": 16,
        "linear_value_head_dim": 32,
        "linear_conv_kernel_dim": 4,
        "rope_parameters": {"type": "default", "rope_theta": 5000.0, "partial_rotary_factor": 0.25},
    },
}
_KEYS = {
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "attention.sliding_window": "sliding_window",
    "rope.freq_base": "rope_theta",
    "full_attention_interval": "full_attention_interval",
    "ssm.group_count": "linear_num_key_heads",
    "ssm.time_step_rank": "linear_num_value_heads",
    "ssm.state_size": "linear_key_head_dim",
    "ssm.conv_kernel": "linear_conv_kernel_dim",
}


@dataclass
class File:
    """A tensor is an array of elements, or blocks and their type."""

    metadata: dict
    tensors: dict = field(default_factory=dict)

    def set_tokenizer(self, **values):
        self.metadata |= {f"tokenizer.ggml.{key}": value for key, value in values.items()}

    def quantize(self, kind):
        for name, x in self.tensors.items():
            if x.ndim == 2 and x.shape[1] % 32 == 0:
                self.tensors[name] = (gguf.quantize(x, kind), kind)

    def fuse(self, fused, *parts):
        for name in [name for name in self.tensors if f".{parts[0]}." in name]:
            stacked = [self.tensors.pop(name.replace(parts[0], part)) for part in parts]
            self.tensors[name.replace(parts[0], fused)] = np.concatenate(stacked)

    def write(self, path, **splitting):
        metadata = {key: value for key, value in self.metadata.items() if value is not None}
        writer = gguf.GGUFWriter(path, metadata.pop("general.architecture"), **splitting)
        for key, value in metadata.items():
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
        for name, x in self.tensors.items():
            data, kind = x if isinstance(x, tuple) else (x, None)
            writer.add_tensor(name, np.ascontiguousarray(data), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path

    def convert(self, parent, **options):
        run(self.write(parent / "model.gguf"), parent / "folder", **options)
        return parent / "folder"


def _checkpoint(model, config):
    rng = np.random.default_rng(0)
    weights = {}
    for name, parameter in tree_flatten(model.parameters()):
        name, shape = name.removeprefix("language_model."), parameter.shape
        if name == "lm_head.weight" and config["tie_word_embeddings"]:
            continue
        if name.endswith("conv1d.weight"):
            shape = (shape[0], 1, shape[1])
        deviation = 0.3 if len(shape) != 2 or "embed" in name else 0.5 * shape[1] ** -0.5
        is_gain = name.endswith("norm.weight") and not _is_shifted(name, config)
        weights[name] = rng.normal(is_gain, deviation, shape).astype(np.float32)
    return weights


def _is_shifted(name, config):
    """Whether a checkpoint holds this gain less one."""
    is_norm = name.endswith("norm.weight") and "linear_attn" not in name
    return is_norm and config["model_type"] in ("gemma3_text", "qwen3_5")


def _dealt(x, config, axis=0):
    """Value heads, from being grouped by key head to taking the key heads in turn."""
    x, keys = np.moveaxis(x, axis, 0), config["linear_num_key_heads"]
    grouped = x.reshape(keys, config["linear_num_value_heads"] // keys, -1, *x.shape[1:])
    return np.moveaxis(grouped.swapaxes(0, 1).reshape(x.shape), 0, axis)


def _as_gguf_holds(name, x, config):
    if _is_shifted(name, config):
        return x + 1
    if config["model_type"] == "llama" and re.search("[qk]_proj", name):
        halves = x.reshape(-1, 2, config["head_dim"] // 2, *x.shape[1:])
        return halves.swapaxes(1, 2).reshape(x.shape)
    if "linear_attn" not in name or "norm" in name:
        return x
    if "qkv" in name or "conv1d" in name:
        keys = 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"]
        return np.concatenate([x[:keys], _dealt(x[keys:], config)]).reshape(len(x), -1)
    return _dealt(-np.exp(x) if "A_log" in name else x, config, axis=int("out_proj" in name))


def make(architecture, settings=(), **changes):
    """The unquantized model, and its file. `changes` are to its config, `settings` to the file."""
    config = _SHARED | _CONFIGS[architecture] | changes
    module = importlib.import_module(f"mlx_lm.models.{config['model_type']}")
    model = module.Model(module.ModelArgs.from_dict(copy.deepcopy(config)))
    weights = _checkpoint(model, config)
    loaded = model.sanitize({name: mx.array(x) for name, x in weights.items()})
    model.load_weights(list(loaded.items()))
    model.eval()

    keys = {key: config[name] for key, name in _KEYS.items() if name in config}
    if architecture == "qwen35":
        keys["ssm.inner_size"] = config["linear_num_value_heads"] * config["linear_value_head_dim"]
        keys["rope.dimension_count"] = config["head_dim"] // 4
    file = File({f"{architecture}.{key}": value for key, value in (keys | dict(settings)).items()})
    file.metadata |= {"general.architecture": architecture, "tokenizer.chat_template": TEMPLATE}
    file.set_tokenizer(
        model="gpt2",
        pre="qwen35",
        tokens=[*BYTES, "ab", "<|im_start|>", "<|im_end|>"],
        token_type=[1] * 257 + [3, 3],
        merges=["a b"],
        eos_token_id=258,
    )
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], 64)
    for name, x in weights.items():
        theirs = names.get_name(name.replace("dt_bias", "dt_proj.bias"), [".weight", ".bias"])
        file.tensors[theirs] = _as_gguf_holds(name, x, config)
    return model, file

"""For each architecture, mlx-lm's config and the names and layouts of its weights."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import treadle.core as mx
from treadle._convert import rope
from treadle._convert.source import Metadata
from treadle._convert.tensor import Tensor, is_floating


def _rows_of_heads(order: Iterable[int], size: int, first: int = 0) -> list[int]:
    return [first + head * size + row for head in order for row in range(size)]


class Decoder:
    """What the architectures share. It takes each tensor out of `tensors`, and checks its shape."""

    model_type: str
    class_name: str
    default_rope_base = 10_000.0
    # mlx-lm's name for each norm of a layer, and the file's.
    layer_norms: tuple[tuple[str, str], ...] = (
        ("input_layernorm", "attn_norm"),
        ("post_attention_layernorm", "ffn_norm"),
    )
    normalizes_heads = True
    query_heads_per_head = 1
    fits_float16 = True
    prefix = ""

    def __init__(self, settings: Metadata, tensors: dict[str, Tensor]) -> None:
        if settings.get("expert_count", int, 0) > 0:
            raise ValueError(f"{self.model_type} with a mixture of experts is not supported")
        settings.require("attention.causal", True)
        self.settings = settings
        self.tensors = tensors
        self.weights: dict[str, Tensor] = {}
        self.width = settings.positive("embedding_length", int)
        self.mlp_width = settings.positive("feed_forward_length", int)
        self.heads = settings.positive("attention.head_count", int)
        self.kv_heads = settings.positive("attention.head_count_kv", int, self.heads)
        self.head_dim = settings.positive("attention.key_length", int, self.width // self.heads)
        if self.heads % self.kv_heads != 0:
            raise ValueError(f"{self.heads} heads cannot share {self.kv_heads} key heads equally")

        # The last blocks may draft further tokens, which mlx-lm does not use.
        blocks = settings.positive("block_count", int)
        self.layers = blocks - settings.get("nextn_predict_layers", int, 0)
        if not 0 < self.layers <= blocks <= len(tensors):
            raise ValueError(f"{len(tensors)} tensors for {self.layers} layers are no whole model")
        drafts = tuple(f"blk.{index}." for index in range(self.layers, blocks))
        for name in [name for name in tensors if name.startswith(drafts)]:
            del tensors[name]

        embedding = self.find("token_embd.weight")
        self.vocabulary = embedding.shape[0] if embedding.shape else 0
        self.embedding_type = embedding.block_type
        self.config = self.make_config()
        self.add_weights()
        if tensors:
            raise ValueError(f"tensor {min(tensors)!r} is not supported in {self.model_type}")

    def make_config(self) -> dict[str, Any]:
        settings = self.settings
        base = settings.positive("rope.freq_base", float, self.default_rope_base)
        divisors = None
        if "rope_freqs.weight" in self.tensors:
            values = self.take("rope_freqs.weight", self.rotated_dims() // 2).values()
            divisors = [float(value) for value in values]
        return {
            "architectures": [self.class_name],
            "model_type": self.model_type,
            "vocab_size": self.vocabulary,
            "hidden_size": self.width,
            "intermediate_size": self.mlp_width,
            "num_hidden_layers": self.layers,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.kv_heads,
            "head_dim": self.head_dim,
            "max_position_embeddings": settings.positive("context_length", int),
            "rms_norm_eps": settings.positive("attention.layer_norm_rms_epsilon", float),
            "tie_word_embeddings": "output.weight" not in self.tensors,
            "rope_theta": base,
            "rope_scaling": rope.scaling(settings, base, divisors),
        } | self.attention_config()

    def attention_config(self) -> dict[str, Any]:
        self.settings.require("rope.dimension_count", self.head_dim)
        self.settings.require("attention.scale", self.head_dim**-0.5)
        return {}

    def rotated_dims(self) -> int:
        return self.settings.positive("rope.dimension_count", int, self.head_dim)

    def find(self, name: str) -> Tensor:
        if name not in self.tensors:
            raise ValueError(f"the file has no tensor {name!r}")
        return self.tensors[name]

    def take(self, name: str, *shape: int) -> Tensor:
        tensor = self.find(name)
        if tensor.shape != shape or tensor.size == 0:
            raise ValueError(f"tensor {name!r} has shape {tensor.shape}, and should have {shape}")
        if not (tensor.block_type and len(shape) == 2) and not is_floating(tensor.parts[0]):
            kind = tensor.block_type or "integers"
            raise ValueError(f"tensor {name!r} must be floating, but holds {kind}")
        return self.tensors.pop(name)

    def unfuse(self, layer: int, fused: str, **heights: int) -> None:
        """If the file has stacked these matrices or their biases, parts them again."""
        for suffix, columns in ("weight", [self.width]), ("bias", []):
            name = f"blk.{layer}.{fused}.{suffix}"
            if name not in self.tensors:
                continue
            whole, first = self.take(name, sum(heights.values()), *columns), 0
            for part, height in heights.items():
                self.tensors[f"blk.{layer}.{part}.{suffix}"] = whole.rows(
                    range(first, first + height)
                )
                first += height

    def put(self, name: str, tensor: Tensor) -> None:
        self.weights[self.prefix + name] = tensor

    def add_norm(self, target: str, source: str, size: int) -> None:
        self.put(f"{target}.weight", self.take(f"{source}.weight", size))

    def add_linear(self, target: str, source: str, rows: int, columns: int) -> None:
        self.put(f"{target}.weight", self.take(f"{source}.weight", rows, columns))

    def add_weights(self) -> None:
        self.add_linear("model.embed_tokens", "token_embd", self.vocabulary, self.width)
        for layer in range(self.layers):
            target, source = f"model.layers.{layer}", f"blk.{layer}"
            for ours, theirs in self.layer_norms:
                self.add_norm(f"{target}.{ours}", f"{source}.{theirs}", self.width)
            self.add_attention(layer)
            wide, narrow = self.mlp_width, self.width
            self.add_linear(f"{target}.mlp.gate_proj", f"{source}.ffn_gate", wide, narrow)
            self.add_linear(f"{target}.mlp.up_proj", f"{source}.ffn_up", wide, narrow)
            self.add_linear(f"{target}.mlp.down_proj", f"{source}.ffn_down", narrow, wide)
        self.add_norm("model.norm", "output_norm", self.width)
        if "output.weight" in self.tensors:
            self.add_linear("lm_head", "output", self.vocabulary, self.width)

    def add_attention(self, layer: int) -> None:
        target, source = f"model.layers.{layer}.self_attn", f"blk.{layer}"
        outputs, keys = self.heads * self.head_dim, self.kv_heads * self.head_dim
        queries = outputs * self.query_heads_per_head
        self.unfuse(layer, "attn_qkv", attn_q=queries, attn_k=keys, attn_v=keys)
        self.add_linear(f"{target}.q_proj", f"{source}.attn_q", queries, self.width)
        self.add_linear(f"{target}.k_proj", f"{source}.attn_k", keys, self.width)
        self.add_linear(f"{target}.v_proj", f"{source}.attn_v", keys, self.width)
        self.add_linear(f"{target}.o_proj", f"{source}.attn_output", self.width, outputs)
        if self.normalizes_heads:
            self.add_norm(f"{target}.q_norm", f"{source}.attn_q_norm", self.head_dim)
            self.add_norm(f"{target}.k_norm", f"{source}.attn_k_norm", self.head_dim)


class Llama(Decoder):
    model_type = "llama"
    class_name = "LlamaForCausalLM"
    normalizes_heads = False

    def make_config(self) -> dict[str, Any]:
        biased = [name for name in self.tensors if name.endswith(".bias")]
        return super().make_config() | {
            "attention_bias": any(".attn_" in name for name in biased),
            "mlp_bias": any(".ffn_" in name for name in biased),
        }

    def add_linear(self, target: str, source: str, rows: int, columns: int) -> None:
        tensors = {"weight": self.take(f"{source}.weight", rows, columns)}
        # mlx-lm gives biases to all of a block's matrices, or to none.
        has_biases = self.config["attention_bias" if ".attn_" in source else "mlp_bias"]
        if has_biases and source.startswith("blk."):
            name = f"{source}.bias"
            self.tensors.setdefault(name, Tensor(name, "", (rows,), [mx.zeros(rows)], None))
            tensors["bias"] = self.take(name, rows)
        for suffix, tensor in tensors.items():
            if source.endswith(("attn_q", "attn_k")):
                # The file's RoPE turns neighbours in a head, and mlx-lm's its two halves.
                size = self.head_dim
                halves = [*range(0, size, 2), *range(1, size, 2)]
                tensor = tensor.rows(
                    [head + row for head in range(0, rows, size) for row in halves]
                )
            self.put(f"{target}.{suffix}", tensor)


class Qwen3(Decoder):
    model_type = "qwen3"
    class_name = "Qwen3ForCausalLM"


class Gemma3(Decoder):
    model_type = "gemma3_text"
    class_name = "Gemma3ForCausalLM"
    default_rope_base = 1_000_000.0
    layer_norms = (
        ("input_layernorm", "attn_norm"),
        ("post_attention_layernorm", "post_attention_norm"),
        ("pre_feedforward_layernorm", "ffn_norm"),
        ("post_feedforward_layernorm", "post_ffw_norm"),
    )
    fits_float16 = False  # Its residual stream passes 65,504.

    def attention_config(self) -> dict[str, Any]:
        settings = self.settings
        settings.require("rope.dimension_count", self.head_dim)
        settings.require("final_logit_softcapping", 0)
        window = settings.get("attention.sliding_window", int, 0)
        period = _period(settings, "attention.sliding_window_pattern", self.layers, 6)
        if window <= 0:
            window, period = settings.positive("context_length", int), 1
        _require_full_attention(period, self.layers)
        # Files seldom give the scale. It follows the head's size, except with 27B's 62 layers.
        scalar = self.width / self.heads if self.layers == 62 else self.head_dim
        scalar = settings.positive("attention.scale", float, scalar**-0.5) ** -2
        is_whole = math.isclose(scalar, round(scalar), rel_tol=1e-6)
        return {
            "query_pre_attn_scalar": round(scalar) if is_whole else scalar,
            "sliding_window": window,
            "sliding_window_pattern": period,
            "rope_local_base_freq": settings.positive("rope.freq_base_swa", float, 10_000.0),
        }

    def add_norm(self, target: str, source: str, size: int) -> None:
        # The file has the gain, and mlx-lm what it exceeds one by.
        gain = self.take(f"{source}.weight", size)
        self.put(f"{target}.weight", gain.with_values(gain.values() - 1))


class Qwen35(Decoder):
    model_type = "qwen3_5"
    class_name = "Qwen3_5ForConditionalGeneration"
    layer_norms = (
        ("input_layernorm", "attn_norm"),
        ("post_attention_layernorm", "post_attention_norm"),
    )
    query_heads_per_head = 2  # Each is followed by its gate.
    prefix = "language_model."

    def make_config(self) -> dict[str, Any]:
        settings = self.settings
        interval = settings.positive("full_attention_interval", int, 4)
        self.period = _period(settings, "attention.recurrent_layers", self.layers, interval)
        _require_full_attention(self.period, self.layers)
        self.key_heads = settings.positive("ssm.group_count", int)
        self.key_dim = settings.positive("ssm.state_size", int)
        self.value_heads = settings.positive("ssm.time_step_rank", int)
        self.value_dim = settings.positive("ssm.inner_size", int) // self.value_heads
        self.taps = settings.positive("ssm.conv_kernel", int)
        if self.value_heads % self.key_heads != 0:
            raise ValueError(
                f"{self.value_heads} value heads cannot share {self.key_heads} key heads equally"
            )
        text = super().make_config()
        outer = {key: text.pop(key) for key in ("architectures", "model_type")}
        # On text alone, the sections of its multimodal RoPE all have the same position.
        positions = (text.pop("rope_scaling") or {"rope_type": "default"}) | {
            "rope_theta": text.pop("rope_theta"),
            "partial_rotary_factor": self.rotated_dims() / self.head_dim,
        }
        text |= {
            "model_type": "qwen3_5_text",
            "rope_parameters": positions,
            "full_attention_interval": self.period,
            "linear_num_key_heads": self.key_heads,
            "linear_key_head_dim": self.key_dim,
            "linear_num_value_heads": self.value_heads,
            "linear_value_head_dim": self.value_dim,
            "linear_conv_kernel_dim": self.taps,
        }
        return outer | {"tie_word_embeddings": text["tie_word_embeddings"], "text_config": text}

    def attention_config(self) -> dict[str, Any]:
        self.settings.require("attention.scale", self.head_dim**-0.5)
        return {}

    def add_attention(self, layer: int) -> None:
        if (layer + 1) % self.period == 0:
            return super().add_attention(layer)
        heads, width = self.value_heads, self.width
        keys, values = 2 * self.key_heads * self.key_dim, heads * self.value_dim
        self.unfuse(layer, "attn_qkv_gate", attn_qkv=keys + values, attn_gate=values)
        self.unfuse(layer, "ssm_beta_alpha", ssm_beta=heads, ssm_alpha=heads)

        def take(name: str, *shape: int) -> Tensor:
            return self.take(f"blk.{layer}.{name}", *shape)

        def put(name: str, tensor: Tensor) -> None:
            self.put(f"model.layers.{layer}.linear_attn.{name}", tensor)

        qkv = take("attn_qkv.weight", keys + values, width)
        # The file deals value heads to the key heads in turn, and mlx-lm groups them by key head.
        order = [h for key in range(self.key_heads) for h in range(key, heads, self.key_heads)]
        channels = [*range(keys), *_rows_of_heads(order, self.value_dim, first=keys)]
        gate = take("attn_gate.weight", values, width)
        taps = take("ssm_conv1d.weight", keys + values, self.taps).rows(channels)
        decay = take("ssm_a", heads).rows(order)
        put("in_proj_qkv.weight", qkv.rows(channels))
        put("in_proj_z.weight", gate.rows(_rows_of_heads(order, self.value_dim)))
        put("in_proj_b.weight", take("ssm_beta.weight", heads, width).rows(order))
        put("in_proj_a.weight", take("ssm_alpha.weight", heads, width).rows(order))
        # This shape also tells mlx-lm that the norms hold whole weights, as in the file.
        put("conv1d.weight", taps.with_values(taps.values()[..., None]))
        put("A_log", replace(decay.with_values(mx.log(-decay.values())), dtype=mx.float32))
        put("dt_bias", take("ssm_dt.bias", heads).rows(order))
        put("norm.weight", take("ssm_norm.weight", self.value_dim))
        put("out_proj.weight", replace(take("ssm_out.weight", width, values), column_order=order))


def _period(settings: Metadata, key: str, layers: int, default: int) -> int:
    """The distance between layers of full attention. `key` holds that, or flags the others."""
    if not settings.is_list(key):
        return settings.positive(key, int, default)
    flags = settings.list_of(key, bool)[:layers]
    period = [*flags, False].index(False) + 1
    if flags != [(layer + 1) % period != 0 for layer in range(layers)]:
        raise ValueError(f"{settings.prefix + key!r} is irregular, which mlx-lm does not support")
    return period


def _require_full_attention(period: int, layers: int) -> None:
    if period > layers:
        raise ValueError(f"none of the {layers} layers has full attention, and mlx-lm needs one")


_ARCHITECTURES = {"llama": Llama, "qwen3": Qwen3, "qwen35": Qwen35, "gemma3": Gemma3}


def decoder_of(metadata: Metadata, tensors: dict[str, Tensor]) -> Decoder:
    name = metadata.get("general.architecture", str)
    if name not in _ARCHITECTURES:
        raise ValueError(
            f"the architecture {name!r} is not supported, only {', '.join(_ARCHITECTURES)}"
        )
    kind = metadata.get("general.type", str, "model")
    if kind != "model":
        raise ValueError(f"the file is of the type {kind!r}, and only a model can be converted")
    return _ARCHITECTURES[name](metadata.under(name), tensors)

"""`treadle convert`: a GGUF model as a folder that mlx-lm loads, with its codes kept."""

import json
import shlex
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import treadle.core as mx
from treadle._convert import folder, shards, source
from treadle._convert.architectures import Decoder, decoder_of
from treadle._convert.tensor import KEPT_TYPES, Format, dtype_name
from treadle._convert.tokenizer import Vocabulary


def _dtype_for(model: Decoder) -> mx.Dtype:
    """All floats share one dtype, since a mix widens the activations to float32, which is slow."""
    tensors = list(model.weights.values())
    if any(tensor.block_type for tensor in tensors):
        # float16 holds GGUF's scales best, but an mxfp4 embedding gives bfloat16.
        dtype = mx.bfloat16 if model.embedding_type == "MXFP4" else mx.float16
    else:
        dtype = max(tensors, key=lambda tensor: tensor.size).parts[0].dtype
    if dtype == mx.float16 and not model.fits_float16:
        return mx.bfloat16
    return mx.float32 if dtype == mx.float64 else dtype


def _quantization(formats: dict[str, Format]) -> dict[str, Any]:
    if not formats:
        return {}
    [(usual, _)] = Counter(formats.values()).most_common(1)
    layers = {layer: form._asdict() for layer, form in formats.items()}
    return {"quantization": usual._asdict() | layers}


def _notice(text: str) -> None:
    print(f"treadle: note: {text}", file=sys.stderr, flush=True)


def run(path: Path, target: Path, dtype: str | None = None, force: bool = False) -> None:
    folder.check_target(target, path, force)
    replaces = force and target.exists()
    metadata, tensors = source.read(path)
    model = decoder_of(metadata, tensors)
    vocabulary = Vocabulary(metadata)
    if len(vocabulary.tokens) > model.vocabulary:
        raise ValueError(
            f"the file has {len(vocabulary.tokens)} tokens, and embeddings for {model.vocabulary}"
        )
    tokenizer_config = vocabulary.config()
    ids: dict[str, Any] = {
        f"{role}_token_id": vocabulary.roles.get(role) for role in ("bos", "pad")
    }
    ids["eos_token_id"] = vocabulary.end_ids() or None
    floats = getattr(mx, dtype) if dtype else _dtype_for(model)

    size = sum(tensor.size for tensor in model.weights.values())
    print(
        f"Converting {path}: {model.model_type}, {model.layers} layers, {size:,} parameters, "
        f"computing in {dtype_name(floats)}",
        flush=True,
    )
    types = Counter(tensor.block_type for tensor in model.weights.values() if tensor.block_type)
    for name in sorted(types.keys() - KEPT_TYPES):
        _notice(
            f"{name} is stored at 8 bits, since MLX has no such format (tensors: {types[name]})"
        )
    if model.model_type == "qwen3_5" and metadata.get("tokenizer.ggml.pre", str, "") != "qwen35":
        _notice(
            "the file's tokenizer is not Qwen3.5's, but transformers will cut text as that does"
        )
    if "chat_template" not in tokenizer_config:
        _notice("the file has no chat template, so prompts will reach the model as they are")

    with folder.staged(target, replaces) as new:
        index, formats = shards.write(new, model.weights, floats)
        config = model.config | ids | {"dtype": dtype_name(floats)} | _quantization(formats)
        texts = {
            "config.json": json.dumps(config, indent=2),
            "generation_config.json": json.dumps(ids, indent=2),
            "model.safetensors.index.json": json.dumps(index, indent=2),
            "tokenizer.json": vocabulary.tokenizer.to_str(),
            "tokenizer_config.json": json.dumps(tokenizer_config, indent=2),
        }
        for name, text in texts.items():
            (new / name).write_text(text + "\n", encoding="utf-8")
        written = sum(file.stat().st_size for file in new.iterdir())
    command = shlex.join(["mlx_lm.generate", "--model", str(target), "--prompt", "Hello"])
    print(f"Wrote {written / 1e6:,.1f} MB. Try: {command}")

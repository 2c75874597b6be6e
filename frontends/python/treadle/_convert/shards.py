"""Writes a model's weights as safetensors, holding one shard at a time."""

from pathlib import Path
from typing import Any

import treadle.core as mx
from treadle._convert.tensor import Format, Tensor
from treadle._progress import ProgressBar

SHARD_BYTES = 1 << 29


def write(
    folder: Path, weights: dict[str, Tensor], dtype: mx.Dtype
) -> tuple[dict[str, Any], dict[str, Format]]:
    """Gives the index and each quantized layer's format. Empties `weights`, to free them."""
    formats: dict[str, Format] = {}
    shards: list[list[str]] = []
    arrays: dict[str, mx.array] = {}
    count, total = len(weights), sum(tensor.size for tensor in weights.values())
    done = written = 0
    bar = ProgressBar()
    for number, name in enumerate(list(weights)):
        bar.show(done / total, f"tensor {number + 1} of {count}")
        tensor = weights.pop(name).stored(dtype)
        layer = name.removesuffix(".weight")
        arrays |= zip([name, f"{layer}.scales", f"{layer}.biases"], tensor.parts, strict=False)
        if tensor.format is not None:
            formats[layer] = tensor.format
        done += tensor.size
        held = sum(array.nbytes for array in arrays.values())
        if held >= SHARD_BYTES or not weights:
            mx.save_safetensors(folder / f"{len(shards)}.safetensors", arrays, {"format": "mlx"})
            shards.append(list(arrays))
            arrays.clear()
            written += held
    bar.show(1, f"{count} tensors")

    places: dict[str, str] = {}
    for index, names in enumerate(shards):
        suffix = f"-{index + 1:05}-of-{len(shards):05}" if len(shards) > 1 else ""
        file = f"model{suffix}.safetensors"
        (folder / f"{index}.safetensors").rename(folder / file)
        places |= dict.fromkeys(names, file)
    return {"metadata": {"total_size": written}, "weight_map": places}, formats

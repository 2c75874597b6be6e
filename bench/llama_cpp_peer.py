"""Times llama.cpp on a Q4_0 model. Like MLX's 4 bits in groups of 64, that is 4.5 bits a weight."""

import json
import subprocess
from pathlib import Path

import gguf
import numpy as np

from llama_shapes import Shape


def write_model(path: Path, shape: Shape) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(8192)
    writer.add_embedding_length(shape.width)
    writer.add_block_count(shape.layers)
    writer.add_feed_forward_length(shape.hidden)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(shape.vocab)
    writer.add_tokenizer_model("none")
    rng = np.random.default_rng(0)

    def matrix(name: str, rows: int, columns: int) -> None:
        blocks = rng.integers(0, 256, (rows, columns // 32, 18), dtype=np.uint8)
        blocks[..., :2] = np.array([0.002], np.float16).view(np.uint8)
        kind = gguf.GGMLQuantizationType.Q4_0
        writer.add_tensor(f"{name}.weight", blocks.reshape(rows, -1), raw_dtype=kind)

    def norm(name: str) -> None:
        writer.add_tensor(f"{name}.weight", np.ones(shape.width, np.float32))

    width, hidden, kv = shape.width, shape.hidden, shape.width // shape.heads * shape.kv_heads
    matrix("token_embd", shape.vocab, width)
    norm("output_norm")
    for layer in range(shape.layers):
        norm(f"blk.{layer}.attn_norm")
        norm(f"blk.{layer}.ffn_norm")
        for name, rows, columns in [
            ("attn_q", width, width), ("attn_k", kv, width), ("attn_v", kv, width),
            ("attn_output", width, width), ("ffn_gate", hidden, width),
            ("ffn_up", hidden, width), ("ffn_down", width, hidden),
        ]:  # fmt: skip
            matrix(f"blk.{layer}.{name}", rows, columns)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def output_of(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{command[0]} failed: {done.stderr.strip()[-400:]}")
    return done.stdout


def speed(bench: str, model: Path, phase: str, prompt: int, tokens: int, threads: int) -> float:
    """Tokens/s: the better of with and without flash attention."""
    sizes = f"-p {prompt} -n 0" if phase == "prefill" else f"-p 0 -n {tokens} -d {prompt}"
    flags = f"-t {threads} -fa 0,1 -r 1 -o json {sizes}".split()
    return float(
        max(row["avg_ts"] for row in json.loads(output_of([bench, "-m", str(model), *flags])))
    )


def batch_speed(
    bench: str, model: Path, batch: int, prompt: int, tokens: int, threads: int
) -> float | None:
    """The same for several sequences together, if llama-batched-bench stands beside `bench`."""
    program = Path(bench).with_name("llama-batched-bench")
    if not program.exists():
        return None
    sizes = f"-c 4096 -npp {prompt} -ntg {tokens} -npl {batch}"
    flags = f"-t {threads} {sizes} --output-format jsonl".split()
    outputs = (
        output_of([str(program), "-m", str(model), *flags, "-fa", on]) for on in ("on", "off")
    )
    return float(
        max(
            json.loads(text[text.index("{") : text.rindex("}") + 1])["speed_tg"] for text in outputs
        )
    )

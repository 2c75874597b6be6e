"""Times llama.cpp and its fork ik_llama.cpp on a model of Q4_0, Q8_0 or F16.

Those hold as many bits a weight as MLX's 4 and 8 bits in groups of 64, and its bfloat16.
"""

import json
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np

from llama_shapes import Shape


def write_model(path: Path, shape: Shape, bits: int) -> None:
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
        if bits == 16:
            values = rng.standard_normal((rows, columns), np.float32) / 100
            writer.add_tensor(f"{name}.weight", values.astype(np.float16))
            return
        blocks = rng.integers(0, 256, (rows, columns // 32, 2 + 4 * bits), dtype=np.uint8)
        blocks[..., :2] = np.array([0.032 / 2**bits], np.float16).view(np.uint8)
        kind = gguf.GGMLQuantizationType[f"Q{bits}_0"]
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


class Peer(NamedTuple):
    """A build of llama-bench. Each figure is the better of with and without flash attention."""

    bench: str
    is_ik: bool
    threads: int

    def speed(self, model: Path, phase: str, prompt: int, tokens: int) -> float:
        """Tokens/s."""
        if phase == "prefill":
            flags = f"-p {prompt} -n 0"
        elif self.is_ik:
            flags = f"-p 0 -n 0 -gp {prompt},{tokens}"
        else:
            flags = f"-p 0 -n {tokens} -d {prompt}"
        flags += f" -t {self.threads} -fa 0,1 -r 1 -o json"
        if self.is_ik:  # It repacks the weights only if asked, and llama.cpp always.
            flags += " -rtr 1"
        # The fork logs into the middle of its JSON.
        output = output_of([self.bench, "-m", str(model), *flags.split()])
        return max(map(float, re.findall(r'"avg_ts": ([\d.]+)', output)))

    def batch_speed(self, model: Path, batch: int, prompt: int, tokens: int) -> float | None:
        """For several sequences together, if llama.cpp's llama-batched-bench is at hand."""
        program = Path(self.bench).with_name("llama-batched-bench")
        if self.is_ik or not program.exists():
            return None
        sizes = f"-c 4096 -npp {prompt} -ntg {tokens} -npl {batch}"
        flags = f"-t {self.threads} {sizes} --output-format jsonl".split()
        outputs = (
            output_of([str(program), "-m", str(model), *flags, "-fa", on]) for on in ("on", "off")
        )
        rows = (json.loads(text[text.index("{") : text.rindex("}") + 1]) for text in outputs)
        return float(max(row["speed_tg"] for row in rows))

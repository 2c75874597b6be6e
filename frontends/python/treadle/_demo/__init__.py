"""`treadle demo`: a language model's whole life, from random weights to 4-bit text generation."""

import math
import tempfile
import textwrap
import time
from importlib import resources
from pathlib import Path

import treadle
import treadle.core as mx
from treadle import nn, optimizers
from treadle._demo.model import CONTEXT, LAYERS, Transformer, new_caches
from treadle._progress import ProgressBar
from treadle.utils import tree_flatten

DEFAULT_STEPS = 500
DEFAULT_SECONDS = 30
BATCH = 16
PEAK_LEARNING_RATE = 4e-3
PROMPT = "The weaver "
SAMPLE_LENGTH = 400
TEMPERATURE = 0.4


def loss_of(model: Transformer, windows: mx.array) -> mx.array:
    return nn.losses.cross_entropy(model(windows[:, :-1]), windows[:, 1:], reduction="mean")


def loss_on_text(model: Transformer, tokens: mx.array) -> float:
    whole_windows = tokens.size - tokens.size % (CONTEXT + 1)
    return float(loss_of(model, tokens[:whole_windows].reshape(-1, CONTEXT + 1)))


def weights_of(model: Transformer) -> list[mx.array]:
    return list(dict(tree_flatten(model.parameters())).values())


def train(model: Transformer, tokens: mx.array, steps: int, seconds: float) -> None:
    """Stops at `steps` or `seconds`. The learning rate falls to zero for whichever is nearer."""
    optimizer = optimizers.AdamW(PEAK_LEARNING_RATE, betas=[0.9, 0.95], bias_correction=True)
    loss_and_gradients = nn.value_and_grad(model, loss_of)
    bar = ProgressBar()
    step, progress, start = 0, 0.0, time.perf_counter()
    while progress < 1:
        step += 1
        optimizer.learning_rate = PEAK_LEARNING_RATE * min(step / 20, 1) * (1 - progress)
        starts = mx.random.randint(0, tokens.size - CONTEXT, (BATCH, 1))
        loss, gradients = loss_and_gradients(model, tokens[starts + mx.arange(CONTEXT + 1)])
        optimizer.update(model, gradients)
        mx.eval(loss, model.parameters(), optimizer.state)

        elapsed = time.perf_counter() - start
        progress = min(max(step / steps, elapsed / seconds), 1)
        speed = step * BATCH * CONTEXT / elapsed
        bar.show(progress, f"step {step:<4} loss {float(loss):.3f}  {speed:,.0f} tokens/s")


def sample(model: Transformer, prompt: list[int]) -> list[int]:
    caches = new_caches()
    latest, drawn = mx.array([prompt]), []
    for _ in range(SAMPLE_LENGTH):
        latest = mx.random.categorical(model(latest, caches)[:, -1:] / TEMPERATURE)
        drawn.append(int(latest[0, 0]))
    return drawn


def check_output(path: Path) -> None:
    """Finds out before training, rather than after, that the model cannot go there."""
    if path.suffix != ".safetensors":
        raise ValueError(f"the output's name must end in .safetensors, got {path}")
    if path.exists():
        raise FileExistsError(f"{path} exists already")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {path.parent}")


def run(steps: int | None, seed: int, output: Path | None) -> None:
    if output:
        check_output(output)
    start = time.perf_counter()
    threads = "1 thread" if treadle.thread_count() == 1 else f"{treadle.thread_count()} threads"
    print(f"Treadle {treadle.version()}, {treadle.instruction_set()} kernels, {threads}")

    mx.random.seed(seed)
    text = " ".join(resources.files(__name__).joinpath("text.txt").read_text("utf-8").split())
    alphabet = sorted(set(text))
    tokens = mx.array([alphabet.index(character) for character in text])
    model = Transformer(len(alphabet))
    count = sum(weight.size for weight in weights_of(model))
    print(f"\nTraining {LAYERS} layers ({count:,} weights) on a story of {len(text):,} characters")
    train(model, tokens, steps or DEFAULT_STEPS, math.inf if steps else DEFAULT_SECONDS)

    def report(label: str, model: Transformer) -> None:
        kilobytes = sum(weight.nbytes for weight in weights_of(model)) / 1000
        print(f"  {label:<9}{kilobytes:6,.0f} kB   loss {loss_on_text(model, tokens):.3f}")

    print("\nQuantizing, saving and reloading")
    report("float32", model)
    nn.quantize(model, group_size=32, bits=4)
    report("4-bit", model)
    with tempfile.TemporaryDirectory() as folder:
        path = str(output or Path(folder, "demo.safetensors"))
        model.save_weights(path)
        reloaded = Transformer(len(alphabet))
        nn.quantize(reloaded, group_size=32, bits=4)
        reloaded.load_weights(path)
        report("reloaded", reloaded)
    if output:
        print(f"  kept in {output}")

    print("\nSampling from the reloaded model, which knows no English but this story\n", flush=True)
    sampling_start = time.perf_counter()
    drawn = sample(reloaded, [alphabet.index(character) for character in PROMPT])
    speed = len(drawn) / (time.perf_counter() - sampling_start)
    story = PROMPT + "".join(alphabet[token] for token in drawn)
    print(textwrap.indent(textwrap.fill(story, 76), "  "))
    print(f"\nSampled at {speed:,.0f} tokens/s. All done in {time.perf_counter() - start:.1f} s.")

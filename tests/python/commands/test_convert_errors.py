"""`treadle convert`: the command, bad files, and what is left after a failure."""

import signal
import subprocess
import sys

import numpy as np
import pytest

from support import sample

pytest.importorskip("mlx_lm", reason="mlx-lm is not installed; it needs Python 3.11")

from tiny_gguf import BYTES, make
from treadle._convert import run, shards

# The command, which waits on its input once it has written a shard.
PAUSING = """
import sys, treadle.core as mx, treadle._cli
save = mx.save_safetensors
mx.save_safetensors = lambda *arguments: (save(*arguments), print("paused", flush=True), input())
sys.exit(treadle._cli.main())
"""


@pytest.fixture
def model(tmp_path):
    return make("llama")[1].write(tmp_path / "model.gguf")


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def command(*arguments, program=("-m", "treadle")):
    words = [sys.executable, *program, "convert", *arguments]
    return subprocess.run(words, capture_output=True, text=True, timeout=120)


def paused(*arguments):
    words = [sys.executable, "-c", PAUSING, "convert", *arguments]
    process = subprocess.Popen(
        words,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert "paused\n" in process.stdout
    return process


def test_the_command_shows_its_progress_and_replaces_only_if_asked(tmp_path, model):
    folder = tmp_path / "models/tiny"
    done = command(model, folder)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("%") > 5
    assert "100%" in done.stdout
    files = names_in(folder)
    (folder / "notes").touch()
    done = command(model, folder)
    assert done.returncode == 1
    assert done.stderr == f"treadle: {folder} exists; pass --force to replace it\n"
    assert (folder / "notes").exists()
    assert command(model, folder, "--force", "--dtype", "bfloat16").returncode == 0
    assert (names_in(folder), names_in(folder.parent)) == (files, ["tiny"])
    assert '"bfloat16"' in (folder / "config.json").read_text()


def test_a_missing_package_is_named(tmp_path, model):
    program = "import sys, treadle._cli as c; sys.modules['tokenizers'] = None; sys.exit(c.main())"
    done = command(model, tmp_path / "folder", program=("-c", program))
    assert done.returncode == 1
    assert "tokenizers, which the extra treadle[convert] installs" in done.stderr


@pytest.mark.parametrize(
    ("architecture", "key", "value", "words"),
    [
        ("llama", "general.architecture", "mamba\x1b[2J", r"architecture 'mamba\\x1b\[2J' is not"),
        ("llama", "general.type", "adapter", "'adapter'"),
        ("llama", "llama.expert_count", 8, "mixture of experts"),
        ("llama", "llama.block_count", None, "no 'llama.block_count'"),
        ("llama", "llama.block_count", 2**30, "no whole model"),
        ("llama", "llama.block_count", 3, "no tensor 'blk.2.attn_norm.weight'"),
        ("llama", "llama.block_count", 1, "tensor 'blk.1.attn_k.weight' is not supported"),
        ("llama", "llama.attention.head_count", 0, "head_count' must be positive"),
        ("llama", "llama.attention.head_count", [4, 2], "head_count' must hold an integer"),
        ("llama", "llama.attention.head_count_kv", 3, "cannot share 3"),
        ("llama", "llama.feed_forward_length", 128, r"has shape \(256, 64\), and should have"),
        ("llama", "llama.rope.dimension_count", 16, "dimension_count' is 16; only 32"),
        ("llama", "llama.rope.freq_base", float("nan"), "must hold a finite number"),
        ("llama", "llama.rope.scaling.type", "longrope", "scaling 'longrope' is not"),
        ("qwen3", "qwen3.attention.causal", False, "causal' is 0"),
        ("gemma3", "gemma3.final_logit_softcapping", 30.0, "softcapping' is 30"),
        ("gemma3", "gemma3.attention.sliding_window_pattern", 7, "none of the 6 layers"),
        ("qwen35", "qwen35.attention.recurrent_layers", [False, True], "irregular"),
        ("llama", "tokenizer.ggml.model", "bert", "tokenizer 'bert' is not"),
        ("llama", "tokenizer.ggml.model", None, "no 'tokenizer.ggml.model'"),
        ("llama", "tokenizer.ggml.pre", "falcon", "pre-tokenizer 'falcon' is not"),
        ("llama", "tokenizer.ggml.pre", None, "pre-tokenizer 'default' is not"),
        ("llama", "tokenizer.ggml.merges", ["a c"], "merge 'a c'"),
        ("llama", "tokenizer.ggml.token_type", [1, 1], "2 entries for 259 tokens"),
        ("llama", "tokenizer.ggml.eos_token_id", 259, "eos token is 259"),
        ("llama", "tokenizer.chat_template", b"\xff", "must hold text"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(tmp_path, architecture, key, value, words):
    _, file = make(architecture)
    file.metadata[key] = value
    with pytest.raises(ValueError, match=words):
        run(file.write(tmp_path / "model.gguf"), tmp_path / "models/folder")
    assert names_in(tmp_path) == ["model.gguf"]


def test_each_token_needs_an_embedding(tmp_path):
    with pytest.raises(ValueError, match="259 tokens, and embeddings for 256"):
        make("llama", vocab_size=len(BYTES))[1].convert(tmp_path)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (np.full(64, np.nan, np.float32), "is damaged"),
        (sample(64) * 1e6, "range of float16; pass --dtype bfloat16"),
        (np.ones(64, np.int32), "holds integers"),
    ],
)
def test_a_bad_tensor_leaves_the_old_folder(tmp_path, values, words):
    _, file = make("llama")
    before = (file.convert(tmp_path) / "model.safetensors").read_bytes()
    file.tensors["output_norm.weight"] = values
    with pytest.raises(ValueError, match=f"'output_norm.weight'.*{words}"):
        file.convert(tmp_path, dtype="float16", force=True)
    assert names_in(tmp_path) == ["folder", "model.gguf"]
    assert (tmp_path / "folder/model.safetensors").read_bytes() == before


def test_a_download_that_was_cut_short_is_refused(tmp_path, model):
    model.write_bytes(model.read_bytes()[:-1000])
    with pytest.raises(OSError, match="truncated"):
        run(model, tmp_path / "folder")
    assert names_in(tmp_path) == ["model.gguf"]


def test_a_split_model_needs_all_its_parts(tmp_path):
    make("llama")[1].write(tmp_path / "model.gguf", split_max_tensors=8)
    first, second, _ = sorted(tmp_path.iterdir())
    second.unlink()
    with pytest.raises(OSError, match="part 2 of 3 is missing: .*00002-of-00003.gguf"):
        run(first, tmp_path / "folder")


@pytest.mark.parametrize(
    ("name", "words"),
    [("model.gguf", "not a folder"), (".", "holds"), ("home", "other folders"), ("work", "in use")],
)
def test_force_spares_what_was_named_by_mistake(tmp_path, model, monkeypatch, name, words):
    (tmp_path / "home/letters").mkdir(parents=True)
    (tmp_path / "work").mkdir()
    if name == "work":
        monkeypatch.chdir(tmp_path / name)
    with pytest.raises(ValueError, match=words):
        run(model, tmp_path / name, force=True)
    assert names_in(tmp_path) == ["home", "model.gguf", "work"]


def test_an_empty_folder_is_filled_through_a_link(tmp_path, model):
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to("empty")
    run(model, tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert "config.json" in names_in(tmp_path / "empty")


def test_a_folder_that_appears_meanwhile_is_kept(tmp_path, model, monkeypatch):
    write, folder = shards.write, tmp_path / "folder"
    monkeypatch.setattr(
        shards, "write", lambda *given: (folder / "notes").mkdir(parents=True) or write(*given)
    )
    with pytest.raises(OSError, match="folder"):
        run(model, folder)
    assert (names_in(tmp_path), names_in(folder)) == (["folder", "model.gguf"], ["notes"])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_conversion_leaves_nothing(tmp_path, model, stop):
    with paused(model, tmp_path / "folder") as process:
        process.send_signal(stop)
        assert process.wait(60) == 128 + stop
    assert names_in(tmp_path) == ["model.gguf"]


def test_the_next_conversion_clears_up_after_a_killed_one_only(tmp_path, model):
    with paused(model, tmp_path / "live") as live:
        with paused(model, tmp_path / "killed") as killed:
            killed.kill()
        assert [name for name in names_in(tmp_path) if name[0] != "."] == ["model.gguf"]
        run(model, tmp_path / "next")
        live.communicate("\n", timeout=60)
    assert names_in(tmp_path) == ["live", "model.gguf", "next"]

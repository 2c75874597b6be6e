"""`treadle convert`: tokenizers and chat templates, as mlx-lm loads them."""

import io
from pathlib import Path

import pytest

pytest.importorskip("mlx_lm", reason="mlx-lm is not installed; it needs Python 3.11")

import sentencepiece
from mlx_lm import load

import treadle
from tiny_gguf import BYTES, TEMPLATE, make

PROSE = (Path(treadle.__file__).parent / "_demo/text.txt").read_text(encoding="utf-8")
TEXTS = [*PROSE.split("\n\n")[:20], "", " ", "  two   three\n\n\tx ", "織機 🧵 é", "a<table>b  12"]


def streamed(tokenizer, ids):
    detokenizer = tokenizer.detokenizer
    for token in ids:
        detokenizer.add_token(token)
    detokenizer.finalize()
    return detokenizer.text


def loaded(folder, architecture="llama", template=TEMPLATE, **values):
    _, file = make(architecture, vocab_size=max(288, len(values.get("tokens", []))))
    file.set_tokenizer(**values)
    file.metadata["tokenizer.chat_template"] = template
    return load(file.convert(folder))[1]


@pytest.mark.parametrize(
    ("architecture", "adds_space", "symbols"),
    [("llama", True, []), ("gemma3", False, ["<table>", "\n", "\n\n", "▁▁", "▁▁▁"])],
)
def test_pieces_are_those_of_sentencepiece(tmp_path, architecture, adds_space, symbols):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(PROSE.splitlines()),
        model_writer=model,
        model_type="bpe",
        vocab_size=600,
        byte_fallback=True,
        add_dummy_prefix=adds_space,
        user_defined_symbols=symbols,
        remove_extra_whitespaces=False,
        normalization_rule_name="identity",
        minloglevel=2,
    )
    original = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    ids = list(range(600))
    tokenizer = loaded(
        tmp_path,
        architecture,
        model="llama",
        tokens=original.id_to_piece(ids),
        scores=original.get_score(ids),
        token_type=[2, 3, 3, *[4] * len(symbols), *[6] * 256, *[1] * 600][:600],
        merges=None,
        eos_token_id=2,
        add_space_prefix=None if adds_space else False,
    )
    for text in TEXTS:
        assert tokenizer.encode(text) == original.encode(text, add_bos=True)
        assert tokenizer.decode(original.encode(text)) == text
        assert streamed(tokenizer, original.encode(f"a{text}")) == f"a{text}"


@pytest.mark.parametrize(
    ("pre", "expected"),
    [
        ("gpt-2", "He|'|S| 1234| camelCase|./|\n| e|\u0301|x|\u0302"),
        ("smollm", "He|'|S| |1|2|3|4| camelCase|./|\n| e|\u0301|x|\u0302"),
        ("llama-bpe", "He|'S| |123|4| camelCase|./\n| e|\u0301x|\u0302"),
        ("qwen2", "He|'S| |1|2|3|4| camelCase|./\n| éx|\u0302"),
        ("qwen35", "He|'S| |1|2|3|4| camelCase|./\n| éx\u0302"),
        ("tekken", "He|'S| |1|2|3|4| camel|Case|./\n| e\u0301x\u0302"),
    ],
)
def test_text_is_cut_as_the_pre_tokenizer_does(tmp_path, pre, expected):
    backend = loaded(tmp_path, pre=pre).backend_tokenizer
    text = "He'S 1234 camelCase./\n e\u0301x\u0302"
    text = backend.normalizer.normalize_str(text) if backend.normalizer else text
    words = [text[start:end] for _, (start, end) in backend.pre_tokenizer.pre_tokenize_str(text)]
    assert words == expected.split("|")


@pytest.mark.parametrize(("pre", "word"), [("qwen2", ["a", "bc"]), ("llama-bpe", ["abc"])])
def test_merges_apply_in_their_order(tmp_path, pre, word):
    tokens = [*BYTES, "ab", "bc", "<|im_end|>", "abc"]
    tokenizer = loaded(tmp_path, pre=pre, tokens=tokens, token_type=None, merges=["b c", "a b"])
    assert tokenizer.tokenize("abc") == word


@pytest.mark.parametrize("architecture", ["llama", "qwen3", "qwen35", "gemma3"])
def test_added_tokens_keep_their_ids_and_roles(tmp_path, architecture):
    added = ["ab", "<|im_start|>", "<|im_end|>", "<think>", "<|endoftext|>", "[PAD261]", "<stop>"]
    kinds = [1] * 257 + [1, 3, 4, 3, 4, 3]
    tokenizer = loaded(
        tmp_path, architecture, tokens=BYTES + added, token_type=kinds, eot_token_id=262
    )
    chat = tokenizer.apply_chat_template([{"role": "user", "content": "<think>ab"}])
    assert chat == [257, 259, 256, 258]
    assert tokenizer.decode(chat, skip_special_tokens=True) == "<think>ab"
    assert tokenizer.eos_token_ids == {258, 260, 262}
    assert 261 not in tokenizer.encode("[PAD261]")
    for text in TEXTS[-2:]:
        assert streamed(tokenizer, tokenizer.encode(text)) == text


@pytest.mark.parametrize("bos", [False, True])
@pytest.mark.parametrize("eos", [False, True])
def test_the_file_says_what_frames_a_text(tmp_path, bos, eos):
    tokens = [*BYTES, "ab", "$A start:1", "<|im_end|>"]
    tokenizer = loaded(
        tmp_path, tokens=tokens, bos_token_id=257, add_bos_token=bos, add_eos_token=eos
    )
    assert tokenizer.encode("ab") == [257] * bos + [256] + [258] * eos


def test_a_repeated_token_leaves_no_gap(tmp_path):
    tokenizer = loaded(tmp_path, tokens=[*BYTES, "ab", "ab", "<|im_end|>"])
    assert sorted(tokenizer.get_vocab().values()) == list(range(259))
    assert tokenizer.encode("ab") == [256]


def test_named_templates_stay_text(tmp_path):
    _, file = make("llama")
    file.metadata["tokenizer.chat_template.../../tools"] = 'Say "ab"\\ {{ 1 + 1 }}'
    tokenizer = load(file.convert(tmp_path))[1]
    chat = [{"role": "user", "content": "x"}]
    assert tokenizer.apply_chat_template(chat, tokenize=False) == "<|im_start|>x<|im_end|>"
    other = tokenizer.apply_chat_template(chat, tokenize=False, chat_template="../../tools")
    assert other == 'Say "ab"\\ 2'
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder", "model.gguf"]


def test_a_missing_template_gets_a_notice(tmp_path, capsys):
    assert loaded(tmp_path, template=None).chat_template is None
    assert "no chat template" in capsys.readouterr().err

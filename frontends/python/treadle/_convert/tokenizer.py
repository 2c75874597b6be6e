"""A GGUF vocabulary as the tokenizer files of Hugging Face."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
)

from treadle._convert.source import Metadata


class Kind(IntEnum):
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


@dataclass(frozen=True)
class Splitting:
    """How a byte-level tokenizer cuts text before it merges. A file gives only a name for it."""

    pattern: str | None = None  # None is GPT-2's.
    splits_digits: bool = False
    composes: bool = False  # To Unicode's form NFC.
    prefers_whole_words: bool = False
    adds_bos: bool = False  # Unless the file says.


def _pattern(words: str, digits: str, not_sign: str = "", after_signs: str = "") -> str:
    signs = rf" ?[^\s\p{{L}}{not_sign}\p{{N}}]+[\r\n{after_signs}]*"
    return rf"{words}|{digits}|{signs}|\s*[\r\n]+|\s+(?!\S)|\s+"


_LEAD = r"[^\r\n\p{L}\p{N}]?"
_WORD = rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|{_LEAD}"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED_WORDS = f"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*"
_GPT4 = _pattern(_WORD + r"\p{L}+", r"\p{N}{1,3}")
_LLAMA3 = Splitting(_GPT4, prefers_whole_words=True, adds_bos=True)
_QWEN2 = Splitting(_pattern(_WORD + r"\p{L}+", r"\p{N}"), composes=True)
_SPLITTINGS = {
    "gpt-2": Splitting(),
    "smollm": Splitting(splits_digits=True),
    "starcoder": Splitting(splits_digits=True),
    "refact": Splitting(splits_digits=True),
    "llama-bpe": _LLAMA3,
    "llama-v3": _LLAMA3,
    "llama3": _LLAMA3,
    "smaug-bpe": Splitting(_GPT4),
    "qwen2": _QWEN2,
    "deepseek-r1-qwen": _QWEN2,
    "qwen35": Splitting(_pattern(_WORD + r"[\p{L}\p{M}]+", r"\p{N}", r"\p{M}"), composes=True),
    "tekken": Splitting(
        _pattern(_CASED_WORDS, r"\p{N}", after_signs="/"), prefers_whole_words=True, adds_bos=True
    ),
}

_SPACE = "\u2581"
_ROLES = {"bos": "bos", "eos": "eos", "unk": "unknown", "pad": "padding"}
# A file names one end token, where a chat model may stop at several.
_ENDS = {"<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<end_of_turn>"}
_ENDS |= {"<|endoftext|>", "<|end_of_text|>", "<eos>"}
# Files of fine-tuned models may call these ordinary, and a chat would then spell them out.
_MARKS = _ENDS | {"<|im_start|>", "<start_of_turn>"}


class Vocabulary:
    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata
        self._keys = keys = metadata.under("tokenizer.ggml")
        model = keys.get("model", str)
        if model not in ("gpt2", "llama"):
            raise ValueError(
                f"the tokenizer {model!r} is not supported, "
                "only gpt2 (byte-level BPE) and llama (SentencePiece)"
            )
        self.tokens = keys.list_of("tokens", str)
        self._kinds = self._for_each_token("token_type", int, Kind.NORMAL)
        self._number_tokens(spells_spaces=model == "llama")
        self.roles = {
            role: index for role, key in _ROLES.items() if (index := self._id(key)) is not None
        }
        if model == "gpt2":
            splitting = self._splitting()
            self.tokenizer, adds_bos = self._byte_level(splitting), splitting.adds_bos
        else:
            # SentencePiece's own ids, where a file leaves them out.
            for role, token in ("unk", "<unk>"), ("bos", "<s>"), ("eos", "</s>"):
                if token in self._ids:
                    self.roles.setdefault(role, self._ids[token])
            self.tokenizer, adds_bos = self._sentencepiece(), True
        self._add_whole_tokens()
        self._frame(
            keys.get("add_bos_token", bool, adds_bos), keys.get("add_eos_token", bool, False)
        )

    def end_ids(self) -> list[int]:
        named = [self.roles.get("eos"), self._id("eot"), self._id("eom")]
        known = sorted(self._ids[token] for token in _ENDS & self._ids.keys())
        return list(dict.fromkeys(index for index in named + known if index is not None))

    def config(self) -> dict[str, Any]:
        config: dict[str, Any] = {
            # A model's own class would build its usual tokenizer, and not this one.
            "tokenizer_class": "PreTrainedTokenizerFast",
            "clean_up_tokenization_spaces": False,
        }
        config |= {f"{role}_token": self.tokens[index] for role, index in self.roles.items()}
        named = self._metadata.under("tokenizer.chat_template")
        templates = {name: named.get(name, str) for name in named.names()}
        if default := self._metadata.get("tokenizer.chat_template", str, ""):
            templates["default"] = default
        if list(templates) == ["default"]:
            config["chat_template"] = default
        elif templates:
            config["chat_template"] = [{"name": n, "template": t} for n, t in templates.items()]
        return config

    def _for_each_token(self, key: str, kind: Any, default: Any) -> list[Any]:
        if key not in self._keys:
            return [default] * len(self.tokens)
        values = self._keys.list_of(key, kind)
        if len(values) != len(self.tokens):
            name = self._keys.prefix + key
            raise ValueError(f"{name!r} has {len(values)} entries for {len(self.tokens)} tokens")
        return values

    def _id(self, role: str) -> int | None:
        index = self._keys.get(f"{role}_token_id", int, -1)
        if index in (-1, 2**32 - 1):
            return None
        if not 0 <= index < len(self.tokens):
            raise ValueError(
                f"the {role} token is {index}, and there are {len(self.tokens)} tokens"
            )
        return index

    def _number_tokens(self, spells_spaces: bool) -> None:
        """Gives each id a text of its own, since mlx-lm needs a vocabulary without gaps."""
        self._ids: dict[str, int] = {}
        for index, token in enumerate(self.tokens):
            if self._kinds[index] == Kind.NORMAL and token in _MARKS:
                self._kinds[index] = Kind.CONTROL
            elif self._kinds[index] == Kind.USER_DEFINED:
                if token == f"[PAD{index}]":  # It only fills the embedding's spare rows.
                    self._kinds[index] = Kind.UNUSED
                elif spells_spaces and not token.strip(_SPACE):  # It is sought in the raw text.
                    token = " " * len(token)
            while not token or token in self._ids:
                token, self._kinds[index] = f"{token}[{index}]", Kind.UNUSED
            self.tokens[index] = token
            self._ids[token] = index

    def _splitting(self) -> Splitting:
        name = self._keys.get("pre", str, "default")
        if name not in _SPLITTINGS:
            raise ValueError(
                f"the pre-tokenizer {name!r} is not supported, only {', '.join(_SPLITTINGS)}"
            )
        return _SPLITTINGS[name]

    def _byte_level(self, splitting: Splitting) -> Tokenizer:
        merges = []
        for merge in self._keys.list_of("merges", str):
            left, _, right = merge.partition(" ")
            if not all(token in self._ids for token in (left, right, left + right)):
                raise ValueError(f"the merge {merge!r} has a token that the vocabulary lacks")
            merges.append((left, right))
        model = models.BPE(self._ids, merges, ignore_merges=splitting.prefers_whole_words)
        tokenizer = Tokenizer(model)
        if splitting.composes:
            tokenizer.normalizer = normalizers.NFC()
        steps: list[Any] = []
        if splitting.splits_digits:
            steps.append(pre_tokenizers.Digits(individual_digits=True))
        if splitting.pattern is not None:
            steps.append(pre_tokenizers.Split(Regex(splitting.pattern), "isolated"))
        steps.append(
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=splitting.pattern is None)
        )
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
        tokenizer.decoder = decoders.ByteLevel()
        return tokenizer

    def _sentencepiece(self) -> Tokenizer:
        self._keys.require("remove_extra_whitespaces", False)
        scores = self._for_each_token("scores", float, 0.0)
        pieces = {token for token, index in self._ids.items() if self._kinds[index] == Kind.NORMAL}
        # It joins the neighbours that make the best piece, so each way to cut a piece is a merge.
        merges = [
            (piece[:cut], piece[cut:])
            for piece in sorted(pieces, key=lambda p: (-scores[self._ids[p]], self._ids[p]))
            for cut in range(len(piece) - 1, 0, -1)
            if piece[:cut] in pieces and piece[cut:] in pieces
        ]
        unknown = {"unk_token": self.tokens[self.roles["unk"]]} if "unk" in self.roles else {}
        tokenizer = Tokenizer(
            models.BPE(self._ids, merges, fuse_unk=True, byte_fallback=True, **unknown)
        )
        encoding: list[Any] = [normalizers.Replace(" ", _SPACE)]
        # mlx-lm knows these very decoders, and streams with them.
        decoding = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
        if self._keys.get("add_space_prefix", bool, True):
            encoding.insert(0, normalizers.Prepend(_SPACE))
            decoding.append(decoders.Strip(" ", 1, 0))
        tokenizer.normalizer = normalizers.Sequence(encoding)
        tokenizer.decoder = decoders.Sequence(decoding)
        return tokenizer

    def _add_whole_tokens(self) -> None:
        """Those that are found in the text before it is cut up."""
        self.tokenizer.add_tokens(
            [
                AddedToken(token, normalized=False, special=kind != Kind.USER_DEFINED)
                for token, kind in zip(self.tokens, self._kinds, strict=True)
                if kind in (Kind.UNKNOWN, Kind.CONTROL, Kind.USER_DEFINED)
            ]
        )

    def _frame(self, adds_bos: bool, adds_eos: bool) -> None:
        before = ["bos"] if adds_bos and "bos" in self.roles else []
        after = ["eos"] if adds_eos and "eos" in self.roles else []
        # The template names roles, since its syntax cannot hold every token's text.
        self.tokenizer.post_processor = processors.TemplateProcessing(
            single=[*before, "$A", *after],
            pair=[*before, "$A", *after, *before, "$B", *after],
            special_tokens=[
                {"id": role, "ids": [self.roles[role]], "tokens": [self.tokens[self.roles[role]]]}
                for role in before + after
            ],
        )

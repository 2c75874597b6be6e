"""A tiny random Llama in the Hugging Face layout, and its forward pass in float64 NumPy."""

import json

import numpy as np

VOCABULARY, WIDTH, HIDDEN, LAYERS, HEADS, KV_HEADS, HEAD_SIZE = 128, 128, 192, 2, 4, 2, 64
WORDS = [f"w{index}" for index in range(VOCABULARY - 1)] + ["<end>"]
EPSILON, ROPE_BASE = 1e-5, 10000
CONFIG = {
    "model_type": "llama",
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": HIDDEN,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "head_dim": HEAD_SIZE,
    "rms_norm_eps": EPSILON,
    "rope_theta": ROPE_BASE,
    "tie_word_embeddings": False,
    "eos_token_id": VOCABULARY - 1,
}


def random_weights():
    rng = np.random.default_rng(0)

    def matrix(rows, columns):
        return rng.normal(0, columns**-0.5, (rows, columns))

    weights = {
        "model.embed_tokens": rng.normal(0, 1, (VOCABULARY, WIDTH)),
        "model.norm": rng.uniform(0.5, 1.5, WIDTH),
        "lm_head": 2 * matrix(VOCABULARY, WIDTH),
    }
    weights["lm_head"][-1] = 0  # Greedy generation never ends early.
    for index in range(LAYERS):
        layer = {
            "input_layernorm": rng.uniform(0.5, 1.5, WIDTH),
            "self_attn.q_proj": matrix(HEADS * HEAD_SIZE, WIDTH),
            "self_attn.k_proj": matrix(KV_HEADS * HEAD_SIZE, WIDTH),
            "self_attn.v_proj": matrix(KV_HEADS * HEAD_SIZE, WIDTH),
            "self_attn.o_proj": matrix(WIDTH, HEADS * HEAD_SIZE),
            "post_attention_layernorm": rng.uniform(0.5, 1.5, WIDTH),
            "mlp.gate_proj": matrix(HIDDEN, WIDTH),
            "mlp.up_proj": matrix(HIDDEN, WIDTH),
            "mlp.down_proj": matrix(WIDTH, HIDDEN),
        }
        weights |= {f"model.layers.{index}.{name}": value for name, value in layer.items()}
    return {f"{name}.weight": value.astype(np.float32) for name, value in weights.items()}


def write(folder, weights):
    import tokenizers
    import transformers
    from safetensors.numpy import save_file

    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    numbers = {word: index for index, word in enumerate(WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(numbers, unk_token=WORDS[0]))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    wrapper = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=WORDS[-1])
    wrapper.save_pretrained(folder)


def text_of(tokens):
    return " ".join(WORDS[token] for token in tokens)


def log_softmax(x):
    x = x - x.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def rotate(x):
    half = HEAD_SIZE // 2
    angles = np.arange(x.shape[1])[:, None] * ROPE_BASE ** (-np.arange(half) / half)
    turned = (x[..., :half] + 1j * x[..., half:]) * np.exp(1j * angles)
    return np.concatenate([turned.real, turned.imag], -1)


def logits(weights, tokens, visible=None):
    """One row a position. `visible[i, j]` lets position i attend to j; the default is causal."""
    visible = np.tri(len(tokens), dtype=bool) if visible is None else visible

    def project(name, x):
        return x @ weights[f"{name}.weight"].T

    def normalize(name, x):
        return weights[f"{name}.weight"] * x / np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON)

    def heads(name, x):
        split = project(name, x).reshape(len(tokens), -1, HEAD_SIZE).swapaxes(0, 1)
        return np.repeat(split, HEADS // len(split), 0)

    x = weights["model.embed_tokens.weight"][tokens].astype(np.float64)
    for index in range(LAYERS):
        layer = f"model.layers.{index}"
        h = normalize(f"{layer}.input_layernorm", x)
        q, k, v = (heads(f"{layer}.self_attn.{letter}_proj", h) for letter in "qkv")
        scores = rotate(q) @ rotate(k).swapaxes(1, 2) / np.sqrt(HEAD_SIZE)
        mixed = np.exp(log_softmax(np.where(visible, scores, -np.inf))) @ v
        x = x + project(f"{layer}.self_attn.o_proj", mixed.swapaxes(0, 1).reshape(len(tokens), -1))
        h = normalize(f"{layer}.post_attention_layernorm", x)
        gate, up = project(f"{layer}.mlp.gate_proj", h), project(f"{layer}.mlp.up_proj", h)
        x = x + project(f"{layer}.mlp.down_proj", up * gate / (1 + np.exp(-gate)))
    return project("lm_head", normalize("model.norm", x))


def greedy(weights, prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(logits(weights, tokens)[-1].argmax()))
    return tokens[len(prompt) :]


def dequantized(weights, bits):
    """Unpacks affine codes, whose bits fill each row's words from the low end."""
    plain = {name: value for name, value in weights.items() if name.endswith(".weight")}
    for name, packed in plain.items():
        if packed.dtype == np.uint32:
            stream = np.unpackbits(packed.view(np.uint8), axis=1, bitorder="little")
            codes = stream.reshape(len(packed), -1, bits) @ 2.0 ** np.arange(bits)
            scales, biases = (
                weights[name.replace("weight", part)] for part in ("scales", "biases")
            )
            groups = codes.reshape(*scales.shape, -1) * scales[..., None] + biases[..., None]
            plain[name] = groups.reshape(len(packed), -1)
    return plain

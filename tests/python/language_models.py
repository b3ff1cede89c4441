"""Tiny Hugging Face folders with random weights, written with NumPy alone."""

import json
import struct
from itertools import pairwise

import numpy as np

from helpers import normal

BOS, EOS, USER = 256, 257, 258
"""The ids before these stand for bytes."""

LLAMA = {
    "model_type": "llama",
    "vocab_size": 261,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 600,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "tie_word_embeddings": False,
}
VOCABULARY, CONTEXT = LLAMA["vocab_size"], LLAMA["max_position_embeddings"]


def random_tokens(length, seed=0):
    return np.random.default_rng([length, seed]).integers(256, size=length).tolist()


def write_json(path, value):
    path.write_text(json.dumps(value))


def write_safetensors(path, tensors):
    header, end = {}, 0
    for name, tensor in tensors.items():
        start, end = end, end + tensor.nbytes
        dtype = {"float32": "F32", "float16": "F16"}[tensor.dtype.name]
        header[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    data = b"".join(tensor.tobytes() for tensor in tensors.values())
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def llama_weights(**changes):
    """Scaled so that each token of a prompt bears on the next one."""
    config = LLAMA | changes
    width, inner, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    layer = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    table = (config["vocab_size"], width)
    shapes = {"model.embed_tokens": table, "model.norm": (width,)}
    for i in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{i}.{name}": shape for name, shape in layer.items()}
    if not config["tie_word_embeddings"]:
        shapes["lm_head"] = table
    return {
        f"{name}.weight": normal(*shape, seed=seed) / shape[-1] ** 0.5 + (len(shape) == 1)
        for seed, (name, shape) in enumerate(shapes.items())
    }


def reciting(tokens):
    """The weights of a model that follows each of these tokens with the next."""
    weights = llama_weights()
    for name in weights:
        if name.endswith(("o_proj.weight", "down_proj.weight", "lm_head.weight")):
            weights[name][...] = 0
    for token, successor in pairwise(tokens):
        weights["lm_head.weight"][successor] += weights["model.embed_tokens.weight"][token]
    return weights


def write_llama(folder, weights=None, shards=1, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / "config.json", LLAMA | changes)
    weights = weights or llama_weights(**changes)
    if shards == 1:
        write_safetensors(folder / "model.safetensors", weights)
        return folder
    files = [f"model-{i + 1:05}-of-{shards:05}.safetensors" for i in range(shards)]
    places = {name: files[i % shards] for i, name in enumerate(weights)}
    write_json(folder / "model.safetensors.index.json", {"weight_map": places})
    for file in files:
        write_safetensors(folder / file, {n: w for n, w in weights.items() if places[n] == file})
    return folder


def write_tokenizer(folder, spaces="ByteLevel", **changes):
    """A token for each byte, after `<s>`. With "Metaspace", words have spaces as in Llama 2."""
    if spaces == "ByteLevel":
        unprintable = [*range(33), *range(127, 161), 173]
        names = [chr(256 + unprintable.index(b) if b in unprintable else b) for b in range(256)]
        splitter = decoder = {"type": spaces, "add_prefix_space": False, "trim_offsets": False}
    else:
        names = ["▁" if b == 32 else chr(b) if 32 < b < 127 else f"<0x{b:02X}>" for b in range(256)]
        splitter = {"type": spaces, "replacement": "▁", "prepend_scheme": "first", "split": False}
        steps = [
            {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
            {"type": "ByteFallback"},
            {"type": "Fuse"},
            {"type": "Strip", "content": " ", "start": 1, "stop": 0},
        ]
        decoder = {"type": "Sequence", "decoders": steps}
    specials = ["<s>", "</s>", "<user>"]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    opened = [
        {"SpecialToken": {"id": "<s>", "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
    ]
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": token, "content": text, "special": True, **flags}
            for token, text in enumerate(specials, start=BOS)
        ],
        "pre_tokenizer": splitter,
        "decoder": decoder,
        "post_processor": {
            "type": "TemplateProcessing",
            "single": opened,
            "pair": [*opened, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {"<s>": {"id": "<s>", "ids": [BOS], "tokens": ["<s>"]}},
        },
        "model": {
            "type": "BPE",
            "vocab": {name: token for token, name in enumerate([*names, *specials, "<0x20>"])},
            "merges": [],
            "byte_fallback": spaces == "Metaspace",
        },
    }
    write_json(folder / "tokenizer.json", tokenizer | changes)
    return folder

"""Writes a Hugging Face folder of the Llama family as llama.cpp's GGUF, in f32.

The model's tokenizer is left out. Each token is spelt as one character of its own instead, so
llama.cpp reads exactly the ids that graft is given, whatever the kind of tokenizer.
"""

import json
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

ALIGNMENT = 32
DTYPES: dict[str, Any] = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
NAMES = {
    "embed_tokens": "token_embd",
    "input_layernorm": "attn_norm",
    "q_proj": "attn_q",
    "k_proj": "attn_k",
    "v_proj": "attn_v",
    "o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "gate_proj": "ffn_gate",
    "up_proj": "ffn_up",
    "down_proj": "ffn_down",
    "norm": "output_norm",
    "lm_head": "output",
}


def spell(tokens: Iterable[int]) -> str:
    return "".join(chr(0x10000 + token) for token in tokens)


def read_safetensors(path: Path) -> Iterator[tuple[str, Array]]:
    data = np.memmap(path, mode="r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if name != "__metadata__":
            first, last = entry["data_offsets"]
            values = data[start + first : start + last].view(DTYPES[entry["dtype"]])
            yield name, values.reshape(entry["shape"])


def read_weights(folder: Path, head_size: int) -> dict[str, Array]:
    weights = {}
    for shard in sorted(folder.glob("model*.safetensors")):
        for name, values in read_safetensors(shard):
            *path, module, kind = name.split(".")
            if module in ("q_proj", "k_proj"):
                # transformers rotates a head's two halves together, and llama.cpp its neighbours.
                halves = values.reshape(-1, 2, head_size // 2, *values.shape[1:])
                values = halves.swapaxes(1, 2).reshape(values.shape)
            if module != "rotary_emb":
                block = f"blk.{path[2]}." if "layers" in path else ""
                weights[f"{block}{NAMES[module]}.{kind}"] = values
    return weights


def rope_divisors(rope: dict[str, Any], head_size: int) -> Array | None:
    """By how much the scaling slows each frequency."""
    match rope.get("rope_type", rope.get("type", "default")):
        case "default":
            return None
        case "linear":
            return np.full(head_size // 2, rope["factor"])
        case "llama3":
            frequencies = rope["rope_theta"] ** -(np.arange(0, head_size, 2) / head_size)
            turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
            band = rope["low_freq_factor"], rope["high_freq_factor"]
            return np.asarray(1 / np.interp(turns, band, [1 / rope["factor"], 1]))
        case kind:
            raise ValueError(f"cannot convert the rope scaling '{kind}' for llama.cpp")


def encode(value: bool | int | float | str | list[str]) -> tuple[int, bytes]:
    """GGUF's number for the value's type, and its bytes."""
    if isinstance(value, list):
        return 9, struct.pack("<IQ", 8, len(value)) + b"".join(encode(each)[1] for each in value)
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value.encode())) + value.encode()
    number, layout = {bool: (7, "<?"), int: (4, "<I"), float: (6, "<f")}[type(value)]
    return number, struct.pack(layout, value)


def write(path: Path, facts: dict[str, Any], weights: dict[str, Array]) -> None:
    with path.open("wb") as file:
        file.write(struct.pack("<4sIQQ", b"GGUF", 3, len(weights), len(facts)))
        for key, value in facts.items():
            number, data = encode(value)
            file.write(encode(key)[1] + struct.pack("<I", number) + data)
        offset = 0
        for name, x in weights.items():
            place = struct.pack(f"<I{x.ndim}QIQ", x.ndim, *x.shape[::-1], 0, offset)
            file.write(encode(name)[1] + place)
            offset += 4 * x.size + -4 * x.size % ALIGNMENT
        for x in weights.values():
            file.write(bytes(-file.tell() % ALIGNMENT) + x.astype("<f4").tobytes())
        file.write(bytes(-file.tell() % ALIGNMENT))


def convert(folder: Path, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    if (kind := config.get("model_type")) not in ("llama", "mistral", "qwen2"):
        raise ValueError(f"cannot convert '{kind}' for llama.cpp: it is not of the Llama family")
    heads = config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    rope = {"rope_theta": config.get("rope_theta", 1e4)}
    rope |= config.get("rope_parameters") or config.get("rope_scaling") or {}
    weights = read_weights(folder, head_size)
    if (divisors := rope_divisors(rope, head_size)) is not None:
        weights["rope_freqs.weight"] = divisors
    facts = {
        "general.architecture": "llama",
        "llama.context_length": config["max_position_embeddings"],
        "llama.block_count": config["num_hidden_layers"],
        "llama.embedding_length": config["hidden_size"],
        "llama.feed_forward_length": config["intermediate_size"],
        "llama.attention.head_count": heads,
        "llama.attention.head_count_kv": config.get("num_key_value_heads") or heads,
        "llama.attention.key_length": head_size,
        "llama.attention.value_length": head_size,
        "llama.attention.layer_norm_rms_epsilon": float(config["rms_norm_eps"]),
        "llama.rope.freq_base": float(rope["rope_theta"]),
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": list(spell(range(config["vocab_size"]))),
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.ggml.add_space_prefix": False,
    }
    write(path, facts, weights)

"""Embeds a few sentences with a published model, and prints how similar they are.

Without the model hub, it runs a small model made on the spot instead.
"""

import time
from collections.abc import Mapping
from typing import Any

import huggingface_hub as hub
import numpy as np
from numpy.typing import NDArray
from onnx import numpy_helper, parser
from tokenizers import Padding, Tokenizer

import graft

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "A cat is sleeping on the sofa.",
    "The kitten naps on the couch.",
    "The central bank raised interest rates.",
    "Borrowing money has become more expensive.",
]

Array = NDArray[Any]


def fetch(filename: str) -> str | None:
    """The path of one of the model's files, or None if it is neither cached nor reachable."""
    if isinstance(cached := hub.try_to_load_from_cache(REPOSITORY, filename), str):
        return cached
    try:
        # A download retries, and the environment overrides its timeout. This gives up promptly.
        hub.get_hf_file_metadata(hub.hf_hub_url(REPOSITORY, filename), timeout=5)
        print(f"Downloading {filename} of {REPOSITORY}", flush=True)
        return hub.hf_hub_download(REPOSITORY, filename)
    except Exception as error:  # The hub's client lets through whatever its transport raises.
        reason = str(error).partition("\n")[0] or type(error).__name__
        print(f"Offline: cannot download {REPOSITORY} ({reason})")
        return None


def timed_run(model: str | bytes, inputs: Mapping[str, Array]) -> Array:
    """Gives the model's output, and prints how long the first run and a later one take."""
    start = time.perf_counter()
    session = graft.Session(model)
    session.run(None, inputs)
    ready = time.perf_counter()
    (output,) = session.run(None, inputs)
    done = time.perf_counter()
    compiled = session.stats()["kernels_compiled"]
    print(f"First result in {ready - start:.2f} s (kernels compiled: {compiled})")
    print(f"Next result in {(done - ready) * 1000:.2f} ms")
    return output


def embed_with_minilm(model: str, vocabulary: str) -> Array:
    print(f"Embedding {len(SENTENCES)} sentences with {REPOSITORY}", flush=True)
    rows = Tokenizer.from_file(vocabulary).compile().encode_batch(SENTENCES, padding=Padding())
    inputs = {
        "input_ids": np.array([row.ids for row in rows], np.int64),
        "attention_mask": np.array([row.attention_mask for row in rows], np.int64),
        "token_type_ids": np.array([row.type_ids for row in rows], np.int64),
    }
    tokens = timed_run(model, inputs)
    return np.asarray((tokens * inputs["attention_mask"][..., None]).sum(axis=1))


def embed_with_small_model() -> Array:
    """Projects letter counts at random, which compares spelling and knows nothing of meaning."""
    print("Running a small model made on the spot instead: it compares letters, not meanings")
    model = parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        letters (float[batch, 26] counts) => (float[batch, 64] embedding) {
            projected = MatMul(counts, weights)
            embedding = Tanh(projected)
        }""")
    weights = np.random.default_rng(0).normal(0, 0.1, (26, 64)).astype(np.float32)
    model.graph.initializer.append(numpy_helper.from_array(weights, "weights"))
    counts = [[text.lower().count(chr(ord("a") + i)) for i in range(26)] for text in SENTENCES]
    return timed_run(model.SerializeToString(), {"counts": np.array(counts, np.float32)})


def print_similarities(embeddings: Array) -> None:
    units = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    print("\nCosine similarity of each sentence to each:")
    for sentence, row in zip(SENTENCES, units @ units.T, strict=True):
        print(*(f"{similarity:5.2f}" for similarity in row), "", sentence)


def main() -> None:
    if (model := fetch("onnx/model.onnx")) and (vocabulary := fetch("tokenizer.json")):
        print_similarities(embed_with_minilm(model, vocabulary))
    else:
        print_similarities(embed_with_small_model())


if __name__ == "__main__":
    main()

"""Compares the Generator with llama.cpp, and many concurrent requests with one.

Exits with 1 if a perplexity at 16 bits is not llama.cpp's.
"""

import argparse
import json
import math
import os
import random
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from tokenizers import Tokenizer

import graft
from cases import cpu_has_bf16
from compare import assignment, positive
from graft._text.folder import find_folder
from latency import alternate, ratio, wait_until_idle
from llama_cpp_peer import LlamaCpp, find_programs, shown
from machine import cpu_name
from report import Row, table, three_digits
from worker import EngineFailed

PROMPT, SHORT_PROMPT, NEW, CONCURRENT, WINDOW = 512, 4, 128, 16, 512
PERPLEXITY_BOUND = 0.01
FIGURES = {"prefill": (PROMPT, 0), "decode": (0, NEW)}


@dataclass(frozen=True)
class Width:
    weights: str
    formats: tuple[str, ...]
    """llama.cpp's. The fastest counts, for each figure."""


WIDTHS = {
    "16": Width("keep", ("F16", "BF16")),
    "8": Width("int8", ("Q8_0",)),
    "4": Width("int4", ("Q4_0",)),
}


def read_windows(model: Path, file: Path | None, count: int) -> list[list[int]]:
    """Each starts with the special tokens that the model expects before a text."""
    if file:
        text = file.read_text()
    else:
        text = " ".join((topics["execmodel"] + topics["types"] + topics["specialnames"]).split())
    tokenizer = Tokenizer.from_str((model / "tokenizer.json").read_text()).compile()
    start, tokens = tokenizer.encode("").ids, tokenizer.encode(text, add_special_tokens=False).ids
    size = WINDOW - len(start)
    if not 2 <= count <= len(tokens) // size:
        raise ValueError(f"--windows must be from 2 to those in the text, {len(tokens) // size}")
    return [start + tokens[i * size : (i + 1) * size] for i in range(count)]


def perplexity(generator: graft.Generator, windows: list[list[int]]) -> float:
    """As llama-perplexity counts it: over the tokens after the middle one of each window."""
    return math.exp(-np.mean([generator.score(window)[WINDOW // 2 :] for window in windows]))


def speed(generator: graft.Generator, vocabulary: int, count: int, length: int, new: int) -> float:
    """In tokens a second: those of the prompt if just one is generated, else the new ones."""
    # Random, as llama-bench's are. A prompt that was seen before would be found in the cache.
    waking, *prompts = (random.choices(range(vocabulary), k=length) for _ in range(count + 1))
    generator.generate([waking], min(new, 2), stop_tokens=[])
    start = time.perf_counter()
    outputs = generator.generate(prompts, new, stop_tokens=[])
    seconds = time.perf_counter() - start
    wait_until_idle()
    if [len(output) for output in outputs] != [new] * count:
        raise EngineFailed("graft", f"a request did not give {new} tokens")
    return count * (length if new == 1 else new) / seconds


def open_generators(model: Path, bits: str, options: dict[str, Any]) -> dict[str, graft.Generator]:
    variants: dict[str, dict[str, Any]] = {f"{bits} bits": {}}
    if bits == "16" and cpu_has_bf16():  # llama.cpp rounds its activations too.
        variants["16 bits, mixed_bf16"] = {"precision": "mixed_bf16"}
    room = 2 * CONCURRENT * (SHORT_PROMPT + NEW)
    common: dict[str, Any] = {
        "weights": WIDTHS[bits].weights,
        "cache_dtype": "f16",
        "cache_tokens": room,
    }
    return {name: graft.Generator(model, **common | options | x) for name, x in variants.items()}


def measure(
    bits: str,
    model: Path,
    peer: LlamaCpp | None,
    windows: list[list[int]],
    arguments: argparse.Namespace,
) -> tuple[list[Row], list[Row], bool]:
    """The rows against llama.cpp, those for concurrency, and whether the outputs are right."""
    options = {"threads": arguments.threads} | dict(arguments.set)
    generators = open_generators(model, bits, options)
    vocabulary = json.loads((model / "config.json").read_text())["vocab_size"]
    formats = WIDTHS[bits].formats
    settings = {f: peer.best_settings(formats, *FIGURES[f]) for f in FIGURES} if peer else {}
    shapes = {"prefill": (1, PROMPT, 1), "decode": (1, SHORT_PROMPT, NEW)}
    if arguments.concurrent:
        shapes["concurrent"] = CONCURRENT, SHORT_PROMPT, NEW

    turns: dict[str, Callable[[], float]] = {}
    for figure, shape in shapes.items():
        if peer and figure in FIGURES:
            turns[figure] = partial(peer.speed, settings[figure], *FIGURES[figure])
        for name, generator in generators.items():
            turns[f"{name} {figure}"] = partial(speed, generator, vocabulary, *shape)
    wait_until_idle()
    rounds = alternate(turns, arguments.rounds)
    cells = {turn: three_digits(statistics.median(each)) for turn, each in rounds.items()}

    rows, concurrent, is_right = [], [], True
    for name, generator in generators.items():
        row = {"weights": name}
        for figure in FIGURES:
            row[f"{figure}, tokens/s"] = cells[f"{name} {figure}"]
            if peer:
                row[f"llama.cpp's {figure}"] = cells[figure]
                row[f"{figure} ratio"] = ratio(rounds[figure], rounds[f"{name} {figure}"])
        if windows:
            ours = perplexity(generator, windows)
            row["perplexity"] = f"{ours:.2f}"
            if peer:
                theirs = peer.perplexity(formats[0], windows)
                row["llama.cpp's"] = f"{theirs:.2f}"
                if bits == "16" and not math.isclose(ours, theirs, rel_tol=PERPLEXITY_BOUND):
                    row["perplexity"] += " WRONG"
                    is_right = False
        rows.append(row)
        if arguments.concurrent:
            one, many = f"{name} decode", f"{name} concurrent"
            row = {"weights": name, "one request, tokens/s": cells[one]}
            row |= {f"{CONCURRENT} requests": cells[many]}
            concurrent.append(row | {"ratio": ratio(rounds[one], rounds[many])})
    for figure, best in settings.items():
        print(f"llama.cpp's {figure}: {shown(best)}", flush=True)
    return rows, concurrent, is_right


def open_peer(model: Path, arguments: argparse.Namespace) -> LlamaCpp:
    peer = LlamaCpp(arguments.llama_cpp or find_programs(), model, arguments.threads)
    formats = [name for bits in arguments.bits for name in WIDTHS[bits].formats]
    peer.convert(formats)
    version, features = peer.describe(formats[0])
    print(f"llama.cpp {version}, compiled with {', '.join(features)}")
    if "avx2" in Path("/proc/cpuinfo").read_text().split() and "AVX2" not in features:
        print("That build does not use this CPU's AVX2, so the ratios flatter graft.")
        print("Build llama.cpp here, and pass --llama-cpp DIR.")
    return peer


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a folder or a hub's name")
    add("--bits", nargs="+", choices=WIDTHS, default=list(WIDTHS), help="the weights' widths")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    add("--rounds", type=positive, default=3, help="turns for each engine (default: 3)")
    add("--set", type=assignment, action="append", default=[], help="OPTION=VALUE, for graft")
    add("--llama-cpp", type=Path, metavar="DIR", help="the folder with llama-bench")
    add("--text", type=Path, metavar="FILE", help="for perplexity (default: Python's reference)")
    add("--windows", type=positive, default=4, help=f"of {WINDOW} tokens of that (default: 4)")
    for part in ("peer", "perplexity", "concurrent"):
        add(f"--no-{part}", dest=part, action="store_false")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    try:
        model = find_folder(arguments.model)
        windows = []
        if arguments.perplexity:
            windows = read_windows(model, arguments.text, arguments.windows)
        print(f"{arguments.model} on {cpu_name()}, threads: {arguments.threads}")
        peer = open_peer(model, arguments) if arguments.peer else None
        results = [measure(bits, model, peer, windows, arguments) for bits in arguments.bits]
    except (OSError, ValueError, EngineFailed, graft.Error) as error:
        print(error, file=sys.stderr)
        return 1
    rows, concurrent, are_right = zip(*results, strict=True)
    for groups in (rows, concurrent):
        if any(groups):
            print(f"\n{table([row for group in groups for row in group])}")
    return 0 if all(are_right) else 1


if __name__ == "__main__":
    sys.exit(main())

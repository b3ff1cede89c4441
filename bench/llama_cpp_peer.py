"""Running llama.cpp's programs on one model, at the settings that suit it best."""

import hashlib
import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gguf_file
from machine import cpu_name
from worker import EngineFailed

BUILD = Path(__file__).resolve().parents[1] / "build"
Settings = dict[str, str]
"""Flags of llama-bench."""

# Batches under 32 tokens go to llama.cpp's own kernels, and larger ones to any BLAS that it has.
PREFILL_CHOICES = {"-ub": ["512", "128", "16"], "-fa": ["1", "0"]}
DECODE_CHOICES = {"-fa": ["1", "0"]}


def find_programs() -> Path:
    if found := shutil.which("llama-bench"):
        return Path(found).parent
    prefix = BUILD / "llama.cpp"
    if not (prefix / "bin" / "llama-bench").exists():
        if not shutil.which("micromamba"):
            raise ValueError(
                "llama.cpp is not on PATH, and neither is micromamba, which would install it: "
                "install either, or pass --llama-cpp DIR or --no-peer"
            )
        print(f"Installing conda-forge's llama.cpp in {prefix}", file=sys.stderr)
        create = ["micromamba", "create", "-qy", "-p", str(prefix), "--override-channels"]
        if subprocess.call([*create, "-c", "conda-forge", "llama.cpp=*=cpu*"], stdout=sys.stderr):
            raise ValueError("micromamba failed: pass --llama-cpp DIR or --no-peer")
    return prefix / "bin"


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


class LlamaCpp:
    def __init__(self, programs: Path, model: Path, threads: int) -> None:
        self.programs, self.model, self.threads = programs.resolve(), model, threads
        files = [*sorted(model.glob("*.safetensors")), model / "config.json"]
        stamps = [(file.resolve(), file.stat().st_mtime) for file in files]
        self.folder = BUILD / "gguf" / digest(stamps)
        self.folder.mkdir(parents=True, exist_ok=True)

    def _run(
        self, program: str, *words: object, check: bool = True, limit: float | None = None
    ) -> tuple[str, str]:
        command = [str(self.programs / program), *map(str, words)]
        variables = os.environ | {"MKL_NUM_THREADS": str(self.threads)}
        done = subprocess.run(
            command, env=variables, capture_output=True, errors="replace", timeout=limit
        )
        if check and done.returncode:
            raise EngineFailed(program, done.stderr[-2000:])
        return done.stdout, done.stderr

    def _remembered(self, name: str, facts: object, find: Callable[[], Any]) -> Any:
        program = self.programs / "llama-bench"
        key = digest(program, program.stat().st_mtime, cpu_name(), self.threads, facts)
        path = self.folder / f"{name}.{key}.json"
        if not path.exists():
            path.write_text(json.dumps(find()))
        return json.loads(path.read_text())

    def convert(self, formats: Sequence[str]) -> None:
        if missing := [name for name in formats if not self.file(name).exists()]:
            print(f"Converting to {', '.join(missing)} in {self.folder}", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                source, unfinished = Path(scratch, "source"), Path(scratch, "result")
                gguf_file.convert(self.model, source)
                for name in missing:
                    self._run("llama-quantize", source, unfinished, name, self.threads)
                    unfinished.replace(self.file(name))

    def file(self, format_name: str) -> Path:
        return self.folder / f"{format_name}.gguf"

    def describe(self, format_name: str) -> tuple[str, list[str]]:
        """Its version, and the features that its CPU kernels were compiled with."""
        version = re.search(r"version: (.*)", "".join(self._run("llama-perplexity", "--version")))
        # With no text, it prints them and gives up.
        words = "-m", self.file(format_name), "--no-warmup"
        log = "".join(self._run("llama-perplexity", *words, check=False))
        line = log.partition("system_info:")[2].partition("\n")[0].partition("CPU :")[2]
        return version[1] if version else "", re.findall(r"(\w+) = 1 ", line)

    def _speeds(
        self, settings: Settings, prompt: int, new: int, *more: object, limit: float | None = None
    ) -> list[float]:
        flags = settings | {"-m": str(self.file(settings["-m"]))}
        words = [word for pair in flags.items() for word in pair]
        sizes = "-p", prompt, "-n", new, "-t", self.threads
        report, _ = self._run(
            "llama-bench", *words, *sizes, "-ngl", 0, "-o", "json", *more, limit=limit
        )
        return list(json.loads(report)[0]["samples_ts"])

    def speed(self, settings: Settings, prompt: int, new: int) -> float:
        """In tokens a second, after a warm-up. One of the two counts must be zero."""
        return self._speeds(settings, prompt, new, "-r", 1)[0]

    def best_settings(self, formats: Sequence[str], prompt: int, new: int) -> Settings:
        """Varies one flag at a time, for each format, since the whole grid takes too long."""
        choices = PREFILL_CHOICES if prompt else DECODE_CHOICES
        new = min(new, 48)  # Enough to rank the settings.
        seconds: dict[str, float] = {}

        def attempt(settings: Settings) -> float:
            if (name := shown(settings)) in seconds:
                return seconds[name]
            # One that takes thrice as long as the fastest is not waited for.
            limit = 6 * min(seconds.values()) + 2 if seconds else None
            try:
                speed = max(
                    self._speeds(settings, prompt, new, "-r", 2, "--no-warmup", limit=limit)
                )
                seconds[name], outcome = (prompt + new) / speed, f"{speed:.1f} tokens/s"
            except subprocess.TimeoutExpired:
                seconds[name], outcome = math.inf, "too slow"
            print(f"Tried llama.cpp with {name}: {outcome}", file=sys.stderr)
            return seconds[name]

        def search(format_name: str) -> Settings:
            best = {"-m": format_name} | {flag: values[0] for flag, values in choices.items()}
            for flag, values in choices.items():
                best = min((best | {flag: value} for value in values), key=attempt)
            return best

        facts = formats, prompt, new, choices
        return dict(
            self._remembered("settings", facts, lambda: min(map(search, formats), key=attempt))
        )

    def perplexity(self, format_name: str, windows: list[list[int]]) -> float:
        def measure() -> float:
            size = len(windows[0])
            with tempfile.NamedTemporaryFile() as text:
                text.write("".join(map(gguf_file.spell, windows)).encode())
                text.flush()
                words = "-m", self.file(format_name), "-f", text.name, "-c", size, "-b", size
                log = "".join(self._run("llama-perplexity", *words, "-t", self.threads, "-ngl", 0))
            if not (found := re.search(r"Final estimate: PPL = (\S+)", log)):
                raise EngineFailed("llama-perplexity", log[-2000:])
            return float(found[1])

        return float(self._remembered("perplexity", (format_name, windows), measure))


def shown(settings: Settings) -> str:
    return " ".join(f"{flag} {value}" for flag, value in settings.items()).removeprefix("-m ")

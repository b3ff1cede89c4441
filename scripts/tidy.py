"""Runs clang-tidy on our C and C++, skipping files that passed before and have not changed.

Most of its time goes into the headers that every file includes. So the engine's files are checked
several at a time, as one unit, and alone only if that fails.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CHECKED = ("src", "devices", "python", "bench", "examples", "tests")
LARGEST_BATCH = 12


def is_ours(source: Path) -> bool:
    return any(source.is_relative_to(ROOT / top) for top in CHECKED)


def fingerprint(entry: dict[str, str], rules: bytes) -> str:
    """Hashes what a verdict depends on: the rules, the command, the file and its own headers."""
    command = shlex.split(entry["command"])
    output = command.index("-o")
    del command[output : output + 2]
    rule = subprocess.run(
        [*command, "-MM"], cwd=entry["directory"], capture_output=True, text=True, check=False
    ).stdout
    digest = hashlib.sha256(rules + entry["command"].encode())
    for name in re.findall(r"(?:\\ |[^\s\\])+", rule)[1:]:
        digest.update(Path(entry["directory"], name.replace("\\ ", " ")).read_bytes())
    return digest.hexdigest()


@dataclass
class Unit:
    file: Path
    flags: list[str]
    record: Path
    """Exists once it has passed."""
    names: set[str] | None
    """Those that it may define for itself, or None if it must be alone."""


def unit_of(entry: dict[str, str], build: Path, rules: bytes) -> Unit:
    file, command = Path(entry["file"]).resolve(), shlex.split(entry["command"])
    text = file.read_text()
    unindented = re.findall(
        r"^(?!namespace)[A-Za-z][^(=:{\n]*(?:::[^(=:{\n]*)*", text, re.MULTILINE
    )
    names = {
        found[1] for line in unindented if (found := re.search(r"[ &*](\w+)(\[.*\])? *$", line))
    }
    leaks = re.search(r"^(using namespace|#define)", text, re.MULTILINE)
    is_alone = leaks or file.suffix != ".cpp" or not file.is_relative_to(ROOT / "src")
    record = build / "tidy" / fingerprint(entry, rules)
    return Unit(file, command[1 : command.index("-o")], record, None if is_alone else names)


def in_batches(units: list[Unit]) -> list[list[Unit]]:
    def fits(a: Unit, b: Unit) -> bool:
        return (
            a.names is not None
            and b.names is not None
            and not a.names & b.names
            and a.flags == b.flags
            and a.file.relative_to(ROOT).parts[:2] == b.file.relative_to(ROOT).parts[:2]
        )

    batches: list[list[Unit]] = []
    for unit in units:
        roomy = (batch for batch in batches if len(batch) < LARGEST_BATCH)
        if batch := next((b for b in roomy if all(fits(unit, other) for other in b)), None):
            batch.append(unit)
        else:
            batches.append([unit])
    return sorted(batches, key=len, reverse=True)


def check(batch: list[Unit]) -> None:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        print(*(f'#include "{unit.file}"' for unit in batch), sep="\n", file=joined, flush=True)
        source = joined.name if len(batch) > 1 else str(batch[0].file)
        command = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", source]
        result = subprocess.run([*command, "--", *batch[0].flags], capture_output=True, text=True)
    if result.returncode != 0 and len(batch) > 1:
        check(batch[: len(batch) // 2])
        check(batch[len(batch) // 2 :])
        return
    verdict = "ok" if result.returncode == 0 else f"failed\n{result.stdout}{result.stderr}"
    print("clang-tidy", *(unit.file.relative_to(ROOT) for unit in batch), verdict, flush=True)
    if result.returncode == 0:
        for unit in batch:
            unit.record.touch()


def main(build: Path) -> int:
    entries = json.loads((build / "compile_commands.json").read_text())
    ours = {entry["file"]: entry for entry in entries if is_ours(Path(entry["file"]).resolve())}
    rules = (
        subprocess.check_output(["clang-tidy", "--version"]) + (ROOT / ".clang-tidy").read_bytes()
    )
    (build / "tidy").mkdir(exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        units = list(pool.map(lambda entry: unit_of(entry, build, rules), ours.values()))
        list(pool.map(check, in_batches([unit for unit in units if not unit.record.exists()])))
    clean = sum(unit.record.exists() for unit in units)
    print(f"clang-tidy: {clean} of {len(units)} files are clean")
    return 0 if clean == len(units) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))

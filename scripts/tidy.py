"""Runs clang-tidy on our C and C++, skipping files that passed before and have not changed."""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CHECKED = ("src", "devices", "python", "bench", "examples", "tests")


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


def passes(entry: dict[str, str], build: Path, rules: bytes) -> bool:
    record = build / "tidy" / fingerprint(entry, rules)
    if record.exists():
        return True
    result = subprocess.run(
        ["clang-tidy", "--quiet", "-p", build, entry["file"]],
        capture_output=True,
        text=True,
        check=False,
    )
    verdict = "ok" if result.returncode == 0 else f"failed\n{result.stdout}{result.stderr}"
    print(f"clang-tidy {Path(entry['file']).resolve().relative_to(ROOT)}: {verdict}", flush=True)
    if result.returncode == 0:
        record.touch()
    return result.returncode == 0


def main(build: Path) -> int:
    entries = json.loads((build / "compile_commands.json").read_text())
    ours = {entry["file"]: entry for entry in entries if is_ours(Path(entry["file"]).resolve())}
    rules = (
        subprocess.check_output(["clang-tidy", "--version"]) + (ROOT / ".clang-tidy").read_bytes()
    )
    (build / "tidy").mkdir(exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(lambda entry: passes(entry, build, rules), ours.values()))
    print(f"clang-tidy: {sum(verdicts)} of {len(verdicts)} files are clean")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))

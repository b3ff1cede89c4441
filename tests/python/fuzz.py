"""Runs the fuzzers, one on each core. Their corpora, logs and findings stay in build-fuzz."""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from fuzz_seeds import READERS, write_seeds
from helpers import ROOT

BUILD = ROOT / "build-fuzz"
IN_MEMORY = os.environ | {"TMPDIR": "/dev/shm"}
LIMITS = ["-max_len=65536", "-timeout=25", "-rss_limit_mb=4096"]
# Weighing inputs by their rarity takes most of the time, in a program with so many branches.
SCHEDULE = "-entropic=0"


def is_clean(reader, seconds):
    corpus, log = BUILD / "corpus" / reader, BUILD / f"{reader}.log"
    if not corpus.exists():
        write_seeds(reader, corpus)
    command = [BUILD / "bin/graft_fuzz", f"--{reader}", corpus, f"-max_total_time={seconds}"]
    quietly = ["-close_fd_mask=2", "-print_funcs=0", f"-artifact_prefix={BUILD}/{reader}-"]
    with log.open("w") as file:
        status = subprocess.call(
            [*command, *LIMITS, SCHEDULE, *quietly], stderr=file, env=IN_MEMORY
        )
    done = re.search(r"^Done (.*)", log.read_text(errors="replace"), re.M)
    print(f"{reader}: {f'clean, {done[1]}' if status == 0 else f'FAILED, see {log}'}", flush=True)
    return status == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--readers", nargs="+", choices=READERS, default=list(READERS))
    parser.add_argument("--seconds", type=int, default=600, help="for each")
    given = parser.parse_args()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(lambda reader: is_clean(reader, given.seconds), given.readers))
    sys.exit(0 if all(verdicts) else 1)

"""Time to the first result, and peak memory, each measured in a process of its own."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import astuple, dataclass
from pathlib import Path

from engines import OPENERS, Options, read_inputs

REPEATS = 3


@dataclass(frozen=True)
class Startup:
    seconds: float
    peak_bytes: int


def measure_startups(model: Path, options: Options) -> dict[str, Startup]:
    """graft with an empty kernel cache and with a full one, and ONNX Runtime."""
    with tempfile.TemporaryDirectory() as cache:
        options = options | {"cache_dir": cache}
        cold = in_fresh_process("graft", model, options)
        pairs = [
            [in_fresh_process(engine, model, options) for engine in ("graft", "onnxruntime")]
            for _ in range(REPEATS)
        ]
    warm, rival = (
        Startup(statistics.median(s.seconds for s in runs), max(s.peak_bytes for s in runs))
        for runs in zip(*pairs, strict=True)
    )
    return {"graft_cold": cold, "graft_warm": warm, "onnxruntime": rival}


def in_fresh_process(engine: str, model: Path, options: Options) -> Startup:
    command = [sys.executable, __file__, engine, str(model), json.dumps(options)]
    return Startup(*json.loads(subprocess.check_output(command)))


def in_this_process(engine: str, model: Path, options: Options) -> Startup:
    open_session, inputs = OPENERS[engine](), read_inputs(model)
    start = time.perf_counter()
    session = open_session(model, options)
    session.run(None, inputs)
    seconds = time.perf_counter() - start
    for _ in range(2):  # Arenas may reach their final size only after the first run.
        session.run(None, inputs)
    # ru_maxrss would not do: it starts from the parent's peak.
    peak_kib = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return Startup(seconds, int(peak_kib) * 1024)


if __name__ == "__main__":
    engine, model, options = sys.argv[1:]
    print(json.dumps(astuple(in_this_process(engine, Path(model), json.loads(options)))))

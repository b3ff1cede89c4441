"""Driving an engine in a process of its own.

In one process, engines would share thread pools, pinning and allocators, and an environment.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from engines import Outputs, read_outputs
from job import Job, Startup

PEER_PACKAGES = {
    "openvino": "openvino",
    "openvino_bf16": "openvino",
    "eager": "torch",
    "compile": "torch",
    "backend": "torch",
    "paddle": "paddle",
}
"""What the engines need that run in the peers' Python. The others run in this one."""

# PyTorch allocates every tensor anew, and glibc would have the system fault in each one's pages.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}


class EngineFailed(Exception):
    def __init__(self, engine: str, cause: str) -> None:
        super().__init__(f"{engine} failed: {cause}")
        self.engine = engine


def is_installed(package: str, python: Path) -> bool:
    """Looks without importing."""
    probe = f"import importlib.util as u, sys; sys.exit(u.find_spec('{package}') is None)"
    return python.exists() and subprocess.call([python, "-c", probe]) == 0


class Worker:
    """Has the model open, and has run it. Between requests, its threads are asleep."""

    version: str
    startup: Startup

    def __init__(self, engine: str, job: Job, peer_python: Path) -> None:
        self.engine = engine
        package = PEER_PACKAGES.get(engine)
        self._process = subprocess.Popen(
            [peer_python if package else sys.executable, Path(__file__).with_name("serve.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ
            | (KEEP_FREED_MEMORY if package == "torch" and not job.spares_memory else {}),
        )
        self.version, self.startup = self._ask((engine, job))

    def take_turn(self) -> float:
        return float(self._ask("turn"))

    def outputs(self) -> Outputs:
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            self._ask(Path(file.name))
            return read_outputs(Path(file.name))

    def close(self) -> None:
        if self._process.returncode is None:
            self._process.communicate()

    def _ask(self, request: object) -> Any:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        answer = None
        with suppress(BrokenPipeError, EOFError):
            requests.write(pickle.dumps(request))
            requests.flush()
            answer = pickle.load(answers)
            if not isinstance(answer, str):
                return answer
        self.close()
        cause = answer or f"its process ended with status {self._process.returncode}"
        raise EngineFailed(self.engine, cause)

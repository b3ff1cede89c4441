"""What the machine can do at best, as limits.c measures it."""

import platform
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from work import Work


@dataclass(frozen=True)
class Machine:
    cpu: str
    threads: int
    flops_per_second: float
    bytes_per_second: float

    def least_seconds(self, work: Work) -> float:
        return max(work.flops / self.flops_per_second, work.weight_bytes / self.bytes_per_second)


def measure_machine(threads: int) -> Machine:
    source = Path(__file__).with_name("limits.c")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "limits")
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
        subprocess.check_call(["cc", *flags, source, "-o", program])
        flops, bandwidth = map(float, subprocess.check_output([program, str(threads)]).split())
    return Machine(cpu_name(), threads, flops, bandwidth)


def cpu_name() -> str:
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if "model name" not in facts or "cpu family" not in facts:
        return platform.machine()
    # A virtual machine's name for its CPU often leaves out the generation.
    return f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"

"""Running a function on each rank of a job. As a script, this is one such rank."""

import importlib
import os
import pickle
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from helpers import GRAFT

LONGEST = 900


def free_port():
    """The next one is most likely free too."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1] - 20_000


def launcher(name, count):
    if name == "graft":
        return [GRAFT, "launch", "-n", str(count), sys.executable]
    if name == "mpirun":
        return [
            shutil.which(name),
            "--allow-run-as-root",
            "--oversubscribe",
            "-n",
            str(count),
            sys.executable,
        ]
    meeting = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    return [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={count}", *meeting]


class Errand:
    def __init__(self, function, *arguments):
        self.folder = tempfile.TemporaryDirectory()
        task = Path(self.folder.name, "task")
        module = sys.modules[function.__module__]
        task.write_bytes(
            pickle.dumps(
                (str(Path(module.__file__).parent), module.__name__, function.__name__, arguments)
            )
        )
        self.words = [__file__, str(task)]

    def results(self):
        """By rank."""
        with self.folder:
            found = [
                pickle.loads(file.read_bytes()) for file in Path(self.folder.name).glob("result-*")
            ]
        return [result for _, result in sorted(found, key=lambda pair: pair[0])]


def on_ranks(count, function, *arguments, by="graft", flags=(), **variables):
    errand = Errand(function, *arguments)
    command = [*launcher(by, count), *flags, *errand.words]
    subprocess.run(command, env=os.environ | variables, timeout=LONGEST, check=True)
    results = errand.results()
    assert len(results) == count
    return results


def by_hand(environments, function, *arguments, prefixes=None):
    """Starts a process for each, with no launcher. Gives the results of those that end."""
    errand = Errand(function, *arguments)
    with ExitStack() as stack:
        processes = []
        for i, own in enumerate(environments):
            command = [*(prefixes[i] if prefixes else ()), sys.executable, *errand.words]
            variables = os.environ | {name: str(value) for name, value in own.items()}
            processes.append(stack.enter_context(subprocess.Popen(command, env=variables)))
            stack.callback(processes[-1].kill)
        # The last may have been told to stall.
        for process in processes[:-1]:
            process.wait(LONGEST)
        if not environments[-1].get("STALLS"):
            processes[-1].wait(LONGEST)
    return errand.results()


def as_torchrun(count, **more):
    shared = {"WORLD_SIZE": count, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), **more}
    return [shared | {"RANK": rank, "LOCAL_RANK": rank} for rank in range(count)]


def main():
    import graft

    task = Path(sys.argv[1])
    folder, module, name, arguments = pickle.loads(task.read_bytes())
    sys.path.insert(0, folder)
    result = getattr(importlib.import_module(module), name)(*arguments)
    try:
        rank = int(os.environ["RANK"]) if "RANK" in os.environ else graft.distributed.rank()
    except graft.Error:
        rank = 0
    task.with_name(f"result-{os.getpid()}").write_bytes(pickle.dumps((rank, result)))


if __name__ == "__main__":
    main()

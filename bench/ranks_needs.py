"""One rank of ranks.py's check of `explain`. The figures are the operating system's."""

import ctypes
import json
import os
import re
import socket
import struct
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

import graft
from engines import read_inputs


def resident_bytes() -> int:
    """Without mapped files, and without what malloc only keeps for later."""
    ctypes.CDLL(None).malloc_trim(0)
    return int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def sent_bytes() -> int:
    graft.distributed.barrier()
    total = 0
    for path in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if path.is_socket():
                with socket.socket(fileno=os.dup(int(path.name))) as each:
                    info = each.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 128)
                total += struct.unpack_from("Q", info, 120)[0]  # tcpi_bytes_acked
    return total


def main() -> None:
    model, strategy, folder = (
        Path(sys.argv[1]),
        graft.Strategy(**json.loads(sys.argv[2])),
        sys.argv[3],
    )
    batch = {n: np.concatenate([x] * strategy.micro_batches) for n, x in read_inputs(model).items()}
    labels = batch.pop("labels")
    trainer = graft.Trainer(model, strategy=strategy)
    trainer.save(folder)
    idle = resident_bytes()
    # Loading makes the state and nothing else, unless the model has yet to be cut up.
    trainer.load(folder)
    state = resident_bytes() - idle if strategy.pipeline == strategy.tensor == 1 else None
    trainer.step(batch, labels)
    before = sent_bytes()
    trainer.step(batch, labels)
    print(
        json.dumps(
            {"state": state, "sent": sent_bytes() - before, "memory": resident_bytes() - idle}
        )
    )
    graft.distributed.barrier()


if __name__ == "__main__":
    main()

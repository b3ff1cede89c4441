"""The `graft` script of a wheel, which hands over to the program inside the package."""

import os
import sys
from pathlib import Path

from graft._plugins import announce_packaged


def main() -> None:
    program = str(Path(__file__).parent / "bin" / "graft")
    os.environ.setdefault("GRAFT_PYTHON", sys.executable)
    announce_packaged()
    os.execv(program, [program, *sys.argv[1:]])

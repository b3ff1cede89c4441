"""The `graft` script of a wheel, which hands over to the program inside the package."""

import os
import sys
from pathlib import Path


def main() -> None:
    program = str(Path(__file__).parent / "bin" / "graft")
    os.environ.setdefault("GRAFT_PYTHON", sys.executable)
    os.execv(program, [program, *sys.argv[1:]])

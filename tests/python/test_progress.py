"""A long wait shows progress on a terminal, and erases it afterwards."""

import os
import pty
import select
import shutil
import subprocess

from helpers import GRAFT


def read_until(terminal, wanted):
    shown = b""
    while wanted not in shown:
        assert select.select([terminal], [], [], 60)[0], f"the terminal shows only {shown}"
        shown += os.read(terminal, 4096)
    return shown


def test_a_slow_compiler_shows_progress(classifier, tmp_path):
    # This compiler stalls on kernels until the test has seen the progress line.
    gate, compiler = tmp_path / "gate", tmp_path / "cc"
    compiler.write_text(f"""#!/bin/sh
        case "$*" in *-shared*) until [ -e '{gate}' ]; do sleep 0.05; done ;; esac
        exec '{shutil.which("cc")}' "$@"
    """)
    compiler.chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CC": str(compiler)}
    command = [GRAFT, "run", classifier, "--set", f"cache_dir={tmp_path / 'cache'}"]

    terminal, stderr = pty.openpty()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=stderr) as run:
        try:
            read_until(terminal, b"compiling")
        finally:
            gate.touch()
        assert run.communicate()[0].startswith(b"logits")
    os.write(stderr, b"$ ")
    assert read_until(terminal, b"$ ").endswith(b"\r\033[K$ ")
    os.close(terminal)
    os.close(stderr)

"""`graft conform` on the kernels for each instruction set, under qemu if need be."""

import json
import subprocess

import pytest

from helpers import GRAFT, ROOT

EMULATED = ["--device", ROOT / "build" / "lib" / "emulated.so"]

TARGETS = {
    "avx2": ["--set", "cpu.isa=avx2"],
    "portable": ["--set", "cpu.isa=portable"],
    "avx2 on an emulated Haswell": [*EMULATED, "--set", "emulated.isa=avx2"],
    "neon with gcc": EMULATED,
    "neon with clang": [*EMULATED, "--set", "emulated.compiler=clang"],
}


def count_passes(target, among):
    command = [GRAFT, "conform", "--json", *TARGETS[target], "--filter", among]
    result = subprocess.run(command, capture_output=True, text=True, timeout=3600)
    if "cannot find" in result.stderr or "this processor lacks" in result.stderr:
        pytest.skip(result.stderr.strip())
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert [case for case in report["cases"] if case["result"] == "failed"] == []
    return report["passed"]


@pytest.mark.parametrize("target", TARGETS)
def test_a_sample(target):
    assert count_passes(target, "generated/matmul.weights/f") > 0


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_every_op(target):
    # Under emulation, every type and size would take ten minutes for each target.
    assert count_passes(target, "/f32/varying/hard") >= 100

"""What users and vendors have written against this interface keeps working."""

import subprocess

import graft
from helpers import CLASSIFIER, ROOT, assert_close, classify, normal
from surface import LISTING, surface


def test_the_public_surface_is_as_listed():
    listed, found = set(LISTING.read_text().splitlines()), set(surface())
    assert listed - found == set(), "users may rely on these"
    assert found - listed == set(), "make these private, or run tests/python/surface.py"


def test_a_plugin_of_the_first_abi_runs_and_conforms(tmp_path, cli):
    """It is built against its own copy of the header."""
    plugin, sources = tmp_path / "libgraft_first.so", (ROOT / "tests/data/plugin-1").glob("*.c")
    subprocess.check_call(["cc", "-O1", "-shared", "-fPIC", *sources, "-o", plugin, "-lm"])
    session, x = graft.Session(CLASSIFIER, device=plugin, fallback="error"), normal(3, 4)
    assert_close(session.run(None, {"x": x})[0], classify(x))
    cli("conform", "--device", plugin, "--filter", "memory/")

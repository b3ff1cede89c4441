"""The code blocks of the pages that use PyTorch work as they are written."""

import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["pytorch.md", "custom-ops.md"])
def test_the_examples(name, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / name).read_text()
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    assert "graft.Session" in code
    subprocess.check_call([sys.executable, "-c", code], cwd=tmp_path)


def test_importing_graft_does_not_look_for_pytorch():
    code = """
import sys
class Watch:
    def find_spec(self, name, *_):
        assert name != "torch"
sys.meta_path.insert(0, Watch())
import graft
"""
    subprocess.check_call([sys.executable, "-c", code])

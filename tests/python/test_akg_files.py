"""Real kernels from AKG's repository, if they lie beside the checkout, match the reference."""

import json
import os
import re
from pathlib import Path

import pytest

import graft
from akg_kernels import check, random_feed
from helpers import ROOT

FOLDER = Path(os.environ.get("GRAFT_TEST_AKG", ROOT.parent / "shared" / "data" / "akg-info"))
FILES = sorted(FOLDER.rglob("*.info"))
RARE = re.compile(r'complex64|"(OneHot|StridedSlice|(Un)?PadAkg|Concat|ElemAny|ReduceMax)"')

pytestmark = pytest.mark.skipif(not FILES, reason=f"there are no .info files in {FOLDER}")


def cases():
    for i, path in enumerate(FILES):
        text = path.read_text()
        is_quick = RARE.search(text) or (i % 10 == 0 and '"MatMul"' not in text)
        yield pytest.param(path, id=path.stem[-60:], marks=[] if is_quick else [pytest.mark.slow])


@pytest.mark.parametrize("device", ["cpu", "simnpu"])
@pytest.mark.parametrize("path", list(cases()) or [None])
def test_a_real_kernel(path, device):
    kernel = json.loads(path.read_text())
    session = graft.Session(path, device=device, fallback="allow")
    # Positive inputs keep roots and logarithms from being NaN; the others take both branches.
    for low in (0.5, -2):
        check(kernel, session, random_feed(kernel, low))

"""The option `profile`: its trace, and its summary."""

import csv
import json
from collections import defaultdict
from itertools import pairwise

import pytest

from helpers import set_all
from simnpu_models import RESNET, images


@pytest.fixture
def profile(cli, save, tmp_path):
    def run(**options):
        cli("bench", *save(RESNET, images(2)), "--runs=4", *set_all(profile="on", **options))
        folder = tmp_path / "graft-debug/rank0"
        summary = csv.DictReader((folder / "summary.csv").read_text().splitlines())
        return json.loads((folder / "trace.json").read_text())["traceEvents"], list(summary)

    return run


def test_a_trace_has_streams_copies_compilation_and_memory(profile):
    events, _ = profile(device="simnpu", precision="mixed_fp16")
    tracks = {event["args"]["name"] for event in events if event["ph"] == "M"}
    assert {"runs", "compiling", "compiling kernels"} < tracks
    assert {"simnpu: kernels", "simnpu: uploads", "simnpu: downloads"} < tracks
    assert max(event["args"]["bytes"] for event in events if event["ph"] == "C") > 0

    rows = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            rows[event["tid"]].append(event)
    for spans in rows.values():
        assert all(a["ts"] + a["dur"] <= b["ts"] + 0.01 for a, b in pairwise(spans))


@pytest.mark.parametrize("device", ["cpu", "simnpu"])
def test_the_summary_speaks_of_the_models_nodes(profile, device):
    events, summary = profile(device=device, precision="mixed_fp16")
    nodes = {row["node"]: row for row in summary}
    assert {"stem", "narrow", "depthwise", "widen", "head"} < nodes.keys()
    assert int(nodes["widen"]["launches"]) % 5 == 0
    assert any(row["fused_into"] for row in summary)
    assert sum(float(row["share"]) for row in summary) == pytest.approx(1, abs=0.01)

    runs = [event for event in events if event.get("cat") == "runs"]
    assert len(runs) == 5
    for step in (event for event in events if "nodes" in event.get("args", {})):
        assert any(0 <= step["ts"] - run["ts"] <= run["dur"] - step["dur"] + 0.01 for run in runs)

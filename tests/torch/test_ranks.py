"""PyTorch's own launcher, and its DDP over graft's backend."""

import copy
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.parallel import DistributedDataParallel

sys.path.append(str(Path(__file__).parents[1] / "python"))

import graft
from cluster_models import make, train
from graft import torch_backend
from jobs import on_ranks
from test_strategies import DEVICES, ON_EIGHT, ON_TWO, assert_as_alone, outcomes, slowly
from torch_helpers import assert_close, compiled


@pytest.mark.parametrize(
    ("count", "cases", "device"),
    [(2, ON_TWO[:1], "cpu"), slowly(8, ON_EIGHT, "cpu"), slowly(8, ON_EIGHT, "simnpu")],
)
def test_under_torchrun(count, cases, device):
    assert_as_alone(cases, on_ranks(count, outcomes, cases, DEVICES[device], by="torchrun"))


def restarting(folder, dies_at):
    trainer, attempt = make("cnn", {"sharding": 1}), os.environ["TORCHELASTIC_RESTART_COUNT"]
    if folder.exists():
        trainer.load(folder)
    first = trainer.progress.batches
    for steps in range(first + 1, 11):
        train(trainer, "cnn", steps)
        if (steps, attempt, graft.distributed.rank()) == (dies_at, "0", 1):
            os.kill(os.getpid(), signal.SIGKILL)
        trainer.save(folder)
    return first, trainer.parameters()


def test_torchrun_restarts_a_job_from_its_checkpoint(tmp_path):
    how = {"by": "torchrun", "flags": ["--max-restarts=2"]}
    (_, whole), _ = on_ranks(2, restarting, tmp_path / "whole", None, **how)
    (first, broken), _ = on_ranks(2, restarting, tmp_path / "broken", 6, **how)
    assert first == 5 and all(np.array_equal(whole[name], broken[name]) for name in whole)


class Branching(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first, self.extra, self.last = (torch.nn.Linear(width, width) for _ in range(3))

    def forward(self, x, uses_extra):
        x = self.first(x).tanh()
        return self.last(self.extra(x).relu() if uses_extra else x)


def ddp(width):
    torch.distributed.init_process_group("gloo")
    rank, results = torch.distributed.get_rank(), []
    torch.manual_seed(rank)
    module, batches = Branching(width), torch.randn(3, 4, width)
    for compiles in (False, True):
        model = DistributedDataParallel(
            copy.deepcopy(module), find_unused_parameters=True, bucket_cap_mb=1
        )
        call = compiled(model, device=f"simnpu:{rank}", fallback="allow") if compiles else model
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for x in batches:
            optimizer.zero_grad()
            call(x, rank == 0).square().mean().backward()
            optimizer.step()
        results.append([each.detach() for each in model.parameters()])
    torch.distributed.destroy_process_group()
    return results, torch_backend.explain()["device"]


@pytest.mark.parametrize("width", [8, slowly(600)])
def test_ddp_matches_eager_with_a_parameter_that_one_rank_leaves_unused(width):
    """If the weights fill several buckets, PyTorch cuts the graph between them."""
    (first, _), (second, device) = on_ranks(2, ddp, width)
    assert device == "simnpu:1"
    for ours in (first[1], second[1]):
        assert_close(ours, first[0])

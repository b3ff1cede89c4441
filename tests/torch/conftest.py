"""These tests run in the environment that has PyTorch."""

import os
from pathlib import Path

import pytest
import torch

os.environ.setdefault("GRAFT_CACHE_DIR", str(Path(__file__).parents[2] / "build" / "torch-kernels"))


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    torch.manual_seed(0)

"""The Trainer follows PyTorch, in f64, on models that PyTorch has exported."""

import io

import numpy as np
import pytest
import torch
from torch import nn

import graft

pytestmark = pytest.mark.filterwarnings("ignore")


class Idle(nn.Module):
    """Its parameter is in the graph, but no gradient reaches it."""

    def __init__(self, *shape):
        super().__init__()
        self.threshold = nn.Parameter(torch.randn(shape) - 2)

    def forward(self, x):
        return x * (x > self.threshold)


class Cnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 3, 2, 1, bias=False),
            nn.BatchNorm2d(8),
            nn.ReLU(),
            nn.MaxPool2d(3, 2, 1),
        )
        self.block = nn.Sequential(
            nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.SiLU(), nn.Conv2d(8, 8, 1), Idle(8, 1, 1)
        )
        self.head = nn.Linear(8, 5)

    def forward(self, x):
        x = self.stem(x)
        return self.head((x + self.block(x)).mean((2, 3)))

    @staticmethod
    def batch():
        return torch.randn(6, 3, 12, 12, dtype=torch.float64)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.norm = nn.Embedding(11, 16), nn.LayerNorm(16)
        self.qkv = nn.Linear(16, 48, bias=False)
        self.mlp = nn.Sequential(
            nn.LayerNorm(16), nn.Linear(16, 24), nn.GELU(), Idle(24), nn.Linear(24, 16)
        )
        self.head = nn.Linear(16, 5)

    def forward(self, ids):
        x = self.words(ids)
        q, k, v = self.qkv(self.norm(x)).reshape(-1, 7, 3, 4, 4).permute(2, 0, 3, 1, 4)
        x = x + ((q @ k.transpose(2, 3) / 2).softmax(-1) @ v).transpose(1, 2).reshape(-1, 7, 16)
        return self.head((x + self.mlp(x))[:, 0])

    @staticmethod
    def batch():
        return torch.randint(11, (6, 7))


class Lamb(torch.optim.Optimizer):
    """Algorithm 2 of You et al., "Large Batch Optimization for Deep Learning", in NumPy."""

    def __init__(self, parameters, lr, weight_decay):
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    def step(self):
        (group,) = self.param_groups
        for parameter in group["params"]:
            if parameter.grad is None:
                continue
            x, g = parameter.detach().numpy(), parameter.grad.numpy()
            t, m, v = self.state[parameter].get("all", (0, 0, 0))
            t, m, v = t + 1, 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
            self.state[parameter]["all"] = t, m, v
            r = m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-6) + group["weight_decay"] * x
            size = np.linalg.norm(x)
            x -= group["lr"] * (size / np.linalg.norm(r) if size > 0 else 1) * r


OPTIMIZERS = [
    ("SGD", {"lr": 0.05}),
    ("SGD", {"lr": 0.05, "momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.002, "momentum": 0.9, "nesterov": True, "maximize": True}),
    ("Adam", {"lr": 0.01, "weight_decay": 0.1}),
    ("Adam", {"lr": 0.01, "betas": (0.8, 0.7), "amsgrad": True}),
    ("AdamW", {"lr": 0.01}),
    ("LAMB", {"lr": 0.01, "weight_decay": 0.1}),
]


def exported(network):
    file = io.BytesIO()
    how = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}, "do_constant_folding": False}
    torch.onnx.export(
        network,
        (network.batch(),),
        file,
        dynamo=False,
        training=torch.onnx.TrainingMode.TRAINING,
        **how,
    )
    return file.getvalue()


def assert_follows(kind, name, keywords, accumulate=1, clip_norm=None, schedule=None):
    network = kind().double()
    how = {"accumulate": accumulate, "clip_norm": clip_norm, "schedule": schedule}
    optimizer = getattr(graft.optim, name)(**keywords)
    trainer = graft.Trainer(exported(network), optimizer=optimizer, fallback="error", **how)
    first = trainer.parameters()
    theirs = getattr(torch.optim, name, Lamb)(network.parameters(), **keywords)
    rates = torch.optim.lr_scheduler.LambdaLR(theirs, schedule or (lambda _: 1))
    for _ in range(20):
        theirs.zero_grad()
        for _ in range(accumulate):
            x, labels = network.batch(), torch.randint(5, (6,))
            loss = nn.functional.cross_entropy(network(x), labels)
            (loss / accumulate).backward()
            assert trainer.step({"x": x}, labels) == pytest.approx(loss.item(), abs=1e-6)
        if clip_norm:
            assert nn.utils.clip_grad_norm_(network.parameters(), clip_norm) > clip_norm
        theirs.step()
        rates.step()

    ours = trainer.parameters()
    assert ours.keys() == dict(network.named_parameters()).keys()
    for key, parameter in network.named_parameters():
        np.testing.assert_allclose(ours[key], parameter.detach(), rtol=0, atol=1e-6, err_msg=key)
        assert (ours[key] == first[key]).all() == key.endswith("threshold")
    np.testing.assert_allclose(trainer.predict({"x": x})[0], network.eval()(x).detach(), atol=1e-6)


@pytest.mark.parametrize("kind", [Cnn, Transformer])
@pytest.mark.parametrize(("name", "keywords"), OPTIMIZERS, ids=str)
def test_each_optimizer(kind, name, keywords):
    assert_follows(kind, name, keywords)


@pytest.mark.parametrize("kind", [Cnn, Transformer])
def test_accumulation_clipping_and_a_schedule(kind):
    schedule = graft.optim.schedule("cosine", 20, warmup=3)
    assert_follows(kind, "SGD", {"lr": 0.5, "momentum": 0.5}, 3, 0.05, schedule)


@pytest.mark.parametrize("dynamo", [False, True])
def test_fresh_norms_keep_their_own_weights(dynamo, tmp_path):
    layers = [nn.Conv1d(4, 4, 1), nn.ReLU(), nn.BatchNorm1d(4), nn.LayerNorm(64)]
    layers += [nn.Conv1d(4, 4, 1), nn.ReLU(), nn.BatchNorm1d(4), nn.LayerNorm(64), nn.Tanh()]
    layers += [nn.LayerNorm(64, elementwise_affine=False)] * (not dynamo)
    network, x, y = nn.Sequential(*layers).eval(), torch.randn(5, 4, 64), torch.randn(5, 4, 64)
    torch.onnx.export(network, (x,), tmp_path / "m.onnx", input_names=["x"], dynamo=dynamo)
    trainer = graft.Trainer(tmp_path / "m.onnx", loss="mse", optimizer=graft.optim.SGD(1))
    trainer.step({"x": x}, y)
    nn.functional.mse_loss(network.train()(x), y).backward()
    torch.optim.SGD(network.parameters(), 1).step()
    trainer.export(tmp_path / "tuned.onnx")
    (ours,) = graft.Session(tmp_path / "tuned.onnx").run(None, {"x": x})
    np.testing.assert_allclose(ours, network.eval()(x).detach(), atol=1e-4)


def test_tensors_and_checkpoints_cross_to_pytorch(tmp_path):
    from safetensors.numpy import load_file

    x = torch.randn(3, 4)
    assert torch.equal(torch.from_dlpack(graft.tensor(x.T) * 2), x.T * 2)
    trainer = graft.Trainer(exported(Cnn().double()))
    trainer.save(tmp_path)
    stored = load_file(*tmp_path.glob("*.safetensors"))
    assert all((stored[name] == x).all() for name, x in trainer.parameters().items())

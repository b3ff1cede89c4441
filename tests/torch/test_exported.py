"""Sessions of programs from torch.export."""

import numpy as np
import pytest
import torch
from torch import nn

import graft
from torch_helpers import Function, assert_close


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(8, 600)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x, total, power):
        self.calls += 1
        total += x.sum(0)
        return {"y": self.layer(x) ** power * self.calls, "same": x}


def exported():
    net, batch = Counting(), torch.export.Dim("batch", max=16)
    example = (torch.randn(3, 8), torch.zeros(8), 2)
    return net, torch.export.export(net, example, dynamic_shapes=({0: batch}, None, None))


@pytest.mark.parametrize("from_file", [False, True])
def test_a_program_runs_with_its_state(from_file, tmp_path):
    net, program = exported()
    torch.export.save(program, tmp_path / "model.pt2")
    session = graft.Session(tmp_path / "model.pt2" if from_file else program, fallback="error")
    assert [(port.name, port.shape[-1]) for port in session.get_inputs()] == [
        ("x", 8),
        ("total", 8),
    ]
    ours, theirs = np.zeros(8, np.float32), torch.zeros(8)
    for batch in (3, 7, 1):
        x = torch.randn(batch, 8)
        outputs = session.run(None, {"x": x.numpy(), "total": ours})
        assert not np.shares_memory(outputs[1], x.numpy())
        with torch.no_grad():
            assert_close(list(map(torch.from_numpy, [*outputs, ours])), [net(x, theirs, 2), theirs])
    assert session.stats()["runs"] == 3 and session.stats()["programs"] <= 2
    assert any("matmul" in step["ops"] for step in session.explain()["steps"])
    name = session.get_outputs()[0].name
    (y,) = session.run_on_device([name], {"x": session.to_device(x), "total": theirs})
    assert y.shape == (1, 600)


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({"x": np.zeros((2, 8), np.float32)}, "'total' is missing"),
        ({"xs": 1}, "did you mean 'x'"),
        ({"x": np.zeros((2, 8))}, "must be tensor.float."),
        ({"x": np.zeros((17, 8), np.float32), "total": torch.ones(8)}, "dynamic_shapes"),
    ],
)
def test_bad_inputs(feed, message):
    with pytest.raises(graft.Error, match=message):
        graft.Session(exported()[1]).run(None, feed)


def test_bad_files(tmp_path):
    with pytest.raises(graft.Error, match="cannot read"):
        graft.Session(tmp_path / "model.pt2")
    (tmp_path / "model.pt2").write_text("no archive")
    with pytest.raises(graft.Error, match="PyTorch cannot load it"):
        graft.Session(tmp_path / "model.pt2")


def test_the_guards_of_an_export_are_checked():
    net = Function(lambda x: x * 2 if x.shape[0] % 2 == 0 else x * 3)
    sizes = ({0: torch.export.Dim.AUTO},)
    session = graft.Session(torch.export.export(net, (torch.ones(4),), dynamic_shapes=sizes))
    assert session.run(None, {"x": np.ones(6, np.float32)})[0].tolist() == [2] * 6
    with pytest.raises(graft.Error, match="% 2"):
        session.run(None, {"x": np.ones(5, np.float32)})


def test_sizes_are_checked_without_examples():
    program = exported()[1]
    program.example_inputs = None
    with pytest.raises(graft.Error, match="17"):
        graft.Session(program).run(None, {"x": torch.ones(17, 8), "total": torch.ones(8)})


def test_a_batch_of_one_is_not_squeezed_and_outputs_have_their_own_names():
    net = Function(lambda x: (x.sum(1, keepdim=True).squeeze() + 1,) * 2)
    sizes = ({0: torch.export.Dim.AUTO},)
    session = graft.Session(torch.export.export(net, (torch.ones(4, 3),), dynamic_shapes=sizes))
    assert [y.tolist() for y in session.run(None, {"x": torch.ones(1, 3)})] == [[4], [4]]
    assert len({port.name for port in session.get_outputs()}) == 2


def session_of(function, *example, **options):
    session = graft.Session(torch.export.export(Function(function), example), **options)
    names = [port.name for port in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))


def test_an_op_with_an_effect_runs_in_pytorch():
    a = torch.randn(3, 3) + 3 * torch.eye(3)
    run = session_of(lambda a: torch.linalg.inv(a), a, fallback="allow")
    np.testing.assert_allclose(run(a)[0], torch.linalg.inv(a), atol=1e-5)
    with pytest.raises(graft.Error, match="singular"):
        run(torch.zeros(3, 3))


def test_custom_ops_are_loaded(tmp_path):
    with pytest.raises(graft.Error, match=r"none\.so"):
        session_of(lambda a: a + 1, torch.ones(2), custom_ops=tmp_path / "none.so")


def test_an_input_in_bf16_is_overwritten():
    a = torch.zeros(2, dtype=torch.bfloat16)
    session_of(lambda a: a.add_(1) * 2, a.clone())(a)
    assert a.tolist() == [1, 1]


def test_outputs_share_no_memory_and_a_float_keeps_its_digits():
    a = torch.full((2, 2), 0.1, dtype=torch.float64)
    run = session_of(lambda a: ((y := a + 1), y[0], a.sum().item()), a, fallback="allow")
    whole, row, total = run(a)
    assert not np.shares_memory(whole, row)
    assert total == a.sum().item()


def test_a_string_is_no_output():
    with pytest.raises(graft.Error, match="is a string"):
        session_of(lambda a: (a + 1, "hi"), torch.ones(2))

"""What must be as in eager PyTorch, beside the numbers: mutation, aliasing, strides and state."""

import copy
import gc
import os
import weakref

import pytest
import torch
from torch import nn

import graft
from graft import torch_backend
from torch_helpers import assert_close, assert_trains_alike, compiled, tensors_in

DEVICES = ["cpu", "simnpu"]

VIEWS = {
    "contiguous": lambda x: x[:6, :8].clone(),
    "transposed": lambda x: x[:8, :6].clone().T,
    "with gaps": lambda x: x[1:13:2, 3:27:3],
    "transposed with gaps": lambda x: x[2:10, 5:11].T,
}


def copy_then_add(a, b):
    a.copy_(b)
    b += 1
    return a * 2


def add_at_a_repeated_index(a, b):
    a[[0, 0]] += 2
    return a + b


def read_while_overwritten(a, b):
    a.copy_(a.flip(0) + a.roll(1, 1))
    a[1:] = a[:-1].clone()
    return a + b


def swap(a, b):
    old = a.clone()
    a.copy_(b)
    b.copy_(old)


def write_in_a_fallback(a, b):
    a.add_(b).digamma_().mul_(2)
    return a + 1


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(
    "function",
    [copy_then_add, add_at_a_repeated_index, read_while_overwritten, swap, write_in_a_fallback],
)
def test_mutated_inputs(function, view, device):
    wholes = [torch.rand(16, 32) + 1 for _ in range(2)]
    seen = []
    for call in (function, compiled(function, device=device, fallback="allow")):
        bases = [x.clone() for x in wholes]
        inputs = [VIEWS[view](x) for x in bases]
        seen.append([call(*inputs), inputs, bases])
    assert_close(seen[1], seen[0])


@pytest.mark.parametrize("device", DEVICES)
def test_inputs_that_overlap(device):
    def function(a, b):
        a.mul_(2)
        return b + 1

    x = torch.arange(10.0)
    y = x.clone()
    assert_close([compiled(function, device=device)(x[:6], x[3:]), x], [function(y[:6], y[3:]), y])


def test_an_upload_outlives_its_source():
    weight = torch.ones(3, requires_grad=True)
    function = compiled(lambda x: x * weight, device="simnpu", **{"simnpu.delay": 20000})
    y = function(torch.tensor([1.0, 2.0, 3.0]))
    litter = [torch.full((3,), 9.0) for _ in range(100)]
    y.sum().backward()
    assert y.tolist() == weight.grad.tolist() == [1, 2, 3] != litter[0].tolist()


@pytest.mark.parametrize("device", DEVICES)
def test_outputs_alias_as_in_eager(device):
    def function(x):
        y = x + 1
        return x, x.T, x.clone(), y, y[1], y.view(-1), x + 1, y.clone(), (x * 2).T.expand(2, 3, 2)

    def sharing(tensors):
        storages = [x.untyped_storage().data_ptr() for x in tensors]
        return [(storages.index(s), x.stride()) for s, x in zip(storages, tensors, strict=True)]

    x = torch.randn(2, 3)
    ours, theirs = compiled(function, device=device)(x), function(x)
    assert_close(ours, theirs)
    assert sharing([x, *ours]) == sharing([x, *theirs])


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "view",
    [
        *VIEWS.values(),
        lambda x: x[3].expand(4, 32),
        lambda x: x[0].unfold(0, 5, 2),
        lambda x: x.view(2, 8, 4, 8).contiguous(memory_format=torch.channels_last),
    ],
)
def test_strided_inputs_are_not_copied(view, dynamic, monkeypatch):
    x = view(torch.randn(16, 32))
    function = compiled(lambda x: x.sin() * 2, dynamic)
    assert_close(function(x), x.sin() * 2)
    with torch.profiler.profile() as profile:
        y = function(x)
    assert not {"aten::copy_", "aten::clone"} & {event.name for event in profile.events()}
    assert y.stride() == (x.sin() * 2).stride()


def network():
    layers = [nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(), nn.Linear(576, 30)]
    return nn.Sequential(*layers)


CHANGES = {
    "in place": lambda net: net[4].weight[7, 5].add_(3),
    "through data": lambda net: net[4].weight.data.mul_(2),
    "a bias through data": lambda net: net[0].bias.data[3].add_(1),
    "a buffer": lambda net: net[1].running_var.add_(1),
    "load_state_dict": lambda net: net.load_state_dict(network().state_dict()),
    "new data": lambda net: setattr(net[0].weight, "data", torch.randn(16, 3, 3, 3)),
    "new parameter": lambda net: setattr(net[0], "weight", nn.Parameter(torch.randn(16, 3, 3, 3))),
}


@pytest.mark.parametrize("device", DEVICES)
@torch.no_grad()
def test_weights_are_packed_once_and_again_when_they_change(device):
    net, x = network().eval(), torch.randn(2, 3, 8, 8)
    fast = compiled(net, device=device, precision="keep" if device == "cpu" else "mixed_fp16")
    bound = 1e-4 if device == "cpu" else 1e-2
    for name, change in CHANGES.items():
        before = fast(x)
        programs = torch_backend.stats()["programs"]
        assert torch.equal(fast(x), before) and torch_backend.stats()["programs"] == programs
        change(net)
        assert not torch.equal(fast(x), before), name
        assert_close(fast(x), net(x), bound)
    if device == "simnpu":
        assert torch_backend.explain()["transfers"] == 2


@torch.no_grad()
def test_weights_that_keep_changing_are_no_longer_packed():
    net, x = nn.Linear(8, 8), torch.randn(2, 8)
    fast = compiled(net)
    programs = []
    for _ in range(8):
        net.weight.add_(1)
        assert_close(fast(x), net(x))
        programs.append(torch_backend.stats()["programs"])
    assert programs[-1] == programs[-4]


def test_modules_of_one_class_keep_their_own_weights():
    with torch.inference_mode():
        nets, x = [nn.Sequential(nn.Linear(70, 70)) for _ in range(4)], torch.randn(2, 70)
        for _ in range(2):
            programs = torch_backend.stats()["programs"]
            for net in nets:
                assert_close(compiled(net)(x), net(x))
        assert torch_backend.stats()["programs"] == programs
    weight = weakref.ref(nets[2][0].weight.untyped_storage())
    del nets[2]
    gc.collect()
    assert weight() is None


def test_buffers_are_updated():
    net = network()
    twin = copy.deepcopy(net)
    fast = compiled(twin)
    for grad_mode in (True, True, False, False):
        x = torch.randn(4, 3, 8, 8)
        with torch.set_grad_enabled(grad_mode):
            assert_close([fast(x), list(twin.buffers())], [net(x), list(net.buffers())])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast(dtype):
    net = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.LayerNorm(32), nn.Linear(32, 4))
    with torch.autocast("cpu", dtype):
        assert_trains_alike(net, torch.randn(5, 16), bound=3e-2)


@pytest.mark.parametrize("device", DEVICES)
def test_dropout_repeats_under_a_seed(device):
    drop = nn.Dropout(0.25)
    fast = compiled(lambda x: (drop(x), drop(x)), device=device)
    x = torch.ones(100, 100, requires_grad=True)
    torch.manual_seed(5)
    (a, b), (c, _) = fast(x), fast(x)
    torch.manual_seed(5)
    assert torch.equal(fast(x)[0], a) and not torch.equal(a, b) and not torch.equal(a, c)
    assert float((a == 0).float().mean()) == pytest.approx(0.25, abs=0.02)
    assert_close(torch.autograd.grad(a.sum(), x), a.detach())
    assert a.max().item() == pytest.approx(4 / 3)


def with_a_gap(x):
    return (torch.lgamma(x * 2 + 3).T @ x.exp()).sum()


@pytest.mark.parametrize("device", DEVICES)
def test_an_op_that_we_lack_runs_in_pytorch(device, capfd):
    x = torch.rand(4, 4, requires_grad=True)
    y = compiled(with_a_gap, device=device, fallback="warn")(x)
    assert [(f["op"], f["device"]) for f in torch_backend.explain()["fallbacks"]][-1] == (
        "aten.lgamma",
        "pytorch",
    )
    assert "aten.lgamma" in capfd.readouterr().err
    expected = with_a_gap(x)
    assert_close([y, torch.autograd.grad(y, x)], [expected, torch.autograd.grad(expected, x)], 1e-2)
    with pytest.raises(graft.Error, match=r"aten\.lgamma"):
        compiled(with_a_gap, device=device)(x)


def test_a_fallback_gets_saved_images_in_the_layout_that_was_traced():
    class Net(nn.Conv2d):
        def forward(self, x):
            return super().forward(x).view(2, -1).erfinv()

    assert_trains_alike(Net(3, 4, 1), torch.rand(2, 3, 5, 5) / 9, fallback="allow")


def test_what_is_saved_stays_on_the_device():
    net = nn.Sequential(nn.Linear(32, 64), nn.Tanh(), nn.Linear(64, 16))
    y = compiled(net, device="simnpu", precision="mixed_fp16")(torch.randn(8, 32))
    y.backward(torch.randn(8, 16))
    copies = torch_backend.explain()["copies"]
    assert [copy["tensor"] for copy in copies if copy["direction"] == "upload"] == ["f32[8,16]"]


def test_checkpointing_around_a_compiled_module():
    net, x = nn.Sequential(nn.Linear(16, 16), nn.Tanh()), torch.randn(4, 16, requires_grad=True)
    fast = compiled(net, device="simnpu", precision="mixed_fp16")
    y = torch.utils.checkpoint.checkpoint(fast, x, use_reentrant=False)
    assert_close(torch.autograd.grad(y.sum(), x), torch.autograd.grad(net(x).sum(), x), 1e-2)


def test_numbers_that_vary():
    def function(x, n, scale):
        return x.view(-1, 2).sum(1) * scale / x.shape[0] ** 0.5 + n, x.shape[0] // 2

    fast = compiled(function, dynamic=True)
    for arguments in (
        (torch.randn(6), 3, 0.5),
        (torch.randn(10), -4, 1.5),
        (torch.randn(8), 0, 2.0),
    ):
        ours, theirs = fast(*arguments), function(*arguments)
        assert_close(ours, theirs)
        assert ours[1] == theirs[1]


def test_sizes_that_depend_on_data():
    def function(x):
        return x[x * 2 > 1].exp().sum(), (x + 1).nonzero() * 2

    fast = torch.compile(function, backend="graft", fullgraph=True, options={"fallback": "allow"})
    for x in (torch.randn(9), torch.zeros(9), torch.ones(9)):
        assert_close(fast(x), function(x))


@pytest.mark.parametrize("index", [-1, 5])
def test_a_bad_index_is_an_error(index):
    with pytest.raises(graft.Error, match="out of range"):
        compiled(nn.Embedding(5, 3))(torch.tensor([0, index]))


@pytest.mark.parametrize(
    ("how", "message"),
    [({"options": {"devise": "cpu"}}, "did you mean 'device'"), ({"mode": "max-autotune"}, "mode")],
)
def test_bad_settings(how, message):
    with pytest.raises(graft.Error, match=message):
        torch.compile(torch.nn.ReLU(), backend="graft", **how)(torch.ones(2))


def test_a_forked_child_goes_on():
    fast, x = compiled(lambda x: x * 2), torch.ones(4)
    fast(x)
    if (child := os.fork()) == 0:
        os._exit(int(tensors_in(fast(x))[0].sum()))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 8


def test_a_fused_optimiser_that_changes_one_row_is_seen():
    net, x = nn.Linear(64, 8000, bias=False), torch.randn(2, 64)
    fast, optimizer = compiled(net), torch.optim.Adam(net.parameters(), 0.5, fused=True)
    for _ in range(2):
        with torch.no_grad():
            assert_close(fast(x), net(x))
        net(x)[:, 77].sum().backward()
        optimizer.step()


def test_images_of_several_sizes_after_a_stride():
    net = nn.Sequential(nn.Conv2d(2, 4, 3, 2), nn.Upsample(scale_factor=2), nn.Flatten(2))
    assert_trains_alike(net, torch.randn(2, 2, 12, 10), dynamic=True, device="ref")


def test_an_integer_too_large_for_a_size():
    fast, x = compiled(lambda x, n: x + n + n % 7, dynamic=True, device="ref"), torch.arange(3)
    for n in (3, 1766 * 10**15, -(2**50) - 5):
        assert_close(fast(x, n), x + n + n % 7)


def test_an_assertion_is_no_fallback_and_still_holds():
    fast = compiled(lambda x: nn.functional.one_hot(x, 3), device="ref")
    assert fast(torch.tensor([2, 0])).tolist() == [[0, 0, 1], [1, 0, 0]]
    with pytest.raises(RuntimeError):
        fast(torch.tensor([3, 0]))


def test_more_distributions():
    def draw(x):
        return (
            torch.randint(-2, 3, x.shape),
            torch.empty_like(x).exponential_(2),
            torch.normal(x, 2),
        )

    whole, waits, bell = compiled(draw, device="ref")(torch.ones(20_000))
    assert whole.unique().tolist() == [-2, -1, 0, 1, 2]
    assert_close(
        torch.stack([waits.mean(), bell.mean(), bell.std()]), torch.tensor([0.5, 1, 2]), 0.03
    )


@pytest.mark.parametrize("fault", ["none", "wrong_result"])
def test_diff_names_a_wrong_backward_kernel(fault):
    options = {"device": "simnpu", "diff": "cpu", "simnpu.fault": fault, "simnpu.fault_op": "cos"}
    x = torch.randn(5, 7, requires_grad=True)
    y = compiled(lambda x: torch.sin(x * 2).sum(), **options)(x)
    if fault == "none":
        y.backward()
        assert_close(x.grad, 2 * torch.cos(2 * x.detach()))
    else:
        with pytest.raises(graft.Error, match="its cos is wrong"):
            y.backward()

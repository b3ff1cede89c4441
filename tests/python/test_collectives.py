"""Collectives on tensors, against NumPy: their results and their gradients."""

import json

import numpy as np
import pytest

import graft
from graft import distributed as dist
from jobs import on_ranks

REDUCTIONS = {"sum": np.sum, "max": np.max, "min": np.min, "product": np.prod}


def expected(kind, all, rank, reduction=None):
    total = REDUCTIONS[reduction or "sum"](all, 0).astype(all.dtype)
    parts = np.split(np.arange(all.shape[1]), len(all))
    return {
        "broadcast": all[1],
        "all_reduce": total,
        "reduce": total * (rank == 1),
        "all_gather": np.concatenate(all),
        "reduce_scatter": total[parts[rank]],
        "all_to_all": np.concatenate(all[:, parts[rank]]),
    }[kind]


def applied(kind, x, group, reduction=None):
    how = {"reduction": reduction} if reduction else {}
    if kind in ("broadcast", "reduce"):
        how["root"] = group[1]
    return getattr(dist, kind)(x, group=group, **how)


CASES = [(kind, None) for kind in ("broadcast", "all_gather", "all_to_all")]
CASES += [(kind, r) for kind in ("all_reduce", "reduce", "reduce_scatter") for r in REDUCTIONS]


def check_results(device):
    for group in ([0, 1, 2], [2, 0]):
        if dist.rank() not in group:
            continue
        own = group.index(dist.rank())
        for dtype, width in (("f4", 0), ("f4", 30_001), ("f2", 5), ("f8", 5), ("i8", 5)):
            all = np.random.default_rng(0).integers(-4, 5, (len(group), 6, width)).astype(dtype)
            x = graft.tensor(all[own]).to(device)
            for kind, reduction in CASES:
                y = applied(kind, x, group, reduction)
                assert y.device == x.device
                np.testing.assert_array_equal(
                    y.numpy(), expected(kind, all, own, reduction), strict=True
                )
    dist.barrier()


def check_gradients(device):
    own, chance = dist.rank(), np.random.default_rng(1)
    all, direction = chance.normal(size=(2, 3, 3, 2))
    for kind, reduction in CASES:
        weights = [chance.normal(size=expected(kind, all, 0).shape) for _ in range(3)]

        def loss(x, kind=kind, reduction=reduction, weights=weights):
            return (applied(kind, x, [0, 1, 2], reduction) * weights[own].astype("f4")).sum()

        moved = np.zeros_like(all)
        moved[own] = 1e-6 * direction[own]
        up, down = (
            sum((expected(kind, at, r, reduction) * weights[r]).sum() for r in range(3))
            for at in (all + moved, all - moved)
        )
        for gradient in (graft.grad(loss), graft.jit(graft.grad(loss))):
            found = gradient(graft.tensor(all[own].astype("f4")).to(device)).numpy()
            assert (found * direction[own]).sum() == pytest.approx((up - down) / 2e-6, abs=1e-4), (
                kind
            )


def check_passing(device):
    def loss(x):
        if dist.rank() == 0:
            return dist.send(x * x, to=2)
        return (dist.receive(x, source=0) * 3).sum()

    if dist.rank() != 1:
        for both in (graft.value_and_grad(loss), graft.jit(graft.value_and_grad(loss))):
            value, gradient = both(graft.tensor(np.float32([1, 2])).to(device))
            assert [float(value), *gradient.numpy()] == (
                [0, 6, 12] if dist.rank() == 0 else [15, 0, 0]
            )


def check_order(device):
    @graft.jit
    def twice(x):
        dist.all_reduce(x)
        return dist.all_reduce(x) + dist.all_reduce(x) + dist.all_reduce(np.float32(1))

    x = graft.tensor(np.ones(4, "f4")).to(device)
    assert twice(x).numpy().tolist() == [9] * 4
    steps = [step for step in twice.explain()["steps"] if step["ops"] == ["all_reduce"]]
    assert len(steps) == 4
    return steps[0]["provider"]


def check_all(device):
    device = f"{device}:{dist.local_rank()}" if device == "simnpu" else device
    for check in (check_results, check_gradients, check_passing):
        check(device)
    return check_order(device)


@pytest.mark.parametrize(
    ("device", "own", "provider"),
    [("cpu", "on", "network"), ("simnpu", "on", "collectives"), ("simnpu", "off", "network")],
)
def test_against_numpy(device, own, provider):
    assert (
        on_ranks(3, check_all, device, GRAFT_SIMNPU_COLLECTIVES=own, GRAFT_FALLBACK="allow")
        == [provider] * 3
    )


def test_alone_they_change_nothing():
    x = np.float32([1, 2])
    assert (dist.rank(), dist.size(), dist.role()) == (0, 1, "worker")
    for function in (
        dist.all_reduce,
        dist.reduce,
        dist.broadcast,
        dist.all_gather,
        dist.all_to_all,
    ):
        assert function(x).numpy().tolist() == [1, 2]
    dist.barrier()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dist.all_reduce(1.0, "mean"), "there is no reduction 'mean'"),
        (lambda: dist.all_reduce(1.0, group=[0, 1]), "cannot be among the ranks"),
        (lambda: dist.all_reduce(1.0, group=2), "a list of ranks"),
        (lambda: dist.all_reduce(1.0, group=[]), "this rank, 0, is not in the group"),
        (lambda: dist.broadcast(1.0, root=1), "the root, 1, is not in the group"),
        (lambda: dist.send(1.0, to=0), "different ones"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(graft.Error, match=message):
        call()


def out_of_step():
    with pytest.raises(graft.Error, match="cannot be cut into 2 equal parts"):
        dist.reduce_scatter(np.ones(3))
    with pytest.raises(graft.Error) as caught:
        dist.all_reduce(np.ones(3 + dist.rank(), "f4"))
    return str(caught.value)


def test_ranks_that_disagree_are_told():
    for message in on_ranks(2, out_of_step):
        assert (
            "rank 0 is at all_reduce (sum) of 3 f32, but rank 1 is at all_reduce (sum) of 4"
            in message
        )


def test_conform_tests_a_devices_own(cli):
    command = ["conform", "--json", "--filter", "collectives/", "--device"]
    assert json.loads(cli(*command, "cpu").stdout)["passed"] == 0
    assert json.loads(cli(*command, "simnpu").stdout)["passed"] == 40
    faulty = cli(*command, "simnpu", "--set", "simnpu.fault=lost_term", status=1)
    assert json.loads(faulty.stdout)["failed"] == 24

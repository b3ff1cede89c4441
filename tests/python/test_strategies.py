"""Every strategy ends where one process does."""

import json
import os
import shutil
import subprocess
from functools import cache

import numpy as np
import pytest

import graft
from cluster_models import batch, make, outcome, share, train
from helpers import normal, onnx_bytes
from jobs import as_torchrun, by_hand, on_ranks

SMALL = {"bucket_bytes": 1000}
ALL_THREE = {"data": 2, "pipeline": 2, "tensor": 2}
FANCY = {"optimizer": "LAMB", "clip_norm": 0.5, "accumulate": 2}

ON_TWO = [
    ("cnn", {"data": 2, **SMALL}, {"size": 15}),
    ("gpt", {"sharding": 3, **SMALL}, FANCY),
    ("cnn", {"pipeline": 2}, {}),
    ("gpt", {"pipeline": 2, "micro_batches": 4}, {}),
    ("gpt", {"tensor": 2}, FANCY),
]
MORE_ON_TWO = [
    *((model, {"sharding": level, **SMALL}, {}) for model in ("cnn", "gpt") for level in (1, 2, 3)),
    *(("gpt", {"sharding": level, "micro_batches": 3, **SMALL}, FANCY) for level in range(4)),
    ("cnn", {"tensor": 2}, {}),
    ("cnn", {"pipeline": 2, "micro_batches": 2, "schedule": "gpipe", "cuts": "k1"}, {}),
    ("gpt", {"pipeline": 2, "micro_batches": 4, "schedule": "gpipe"}, {"recompute": True}),
    ("gpt", {"pipeline": 2, "micro_batches": 4}, {"recompute_at": "matmul_*"}),
    ("gpt", {"sharding": 3, **SMALL}, {"recompute": True, "offload": True}),
    ("gpt", {"tensor": 2}, {"freeze": ["words", "qkv0", "up*"]}),
    ("gpt", {"pipeline": 2}, {"train": "*1"}),
]
ON_FOUR = [
    ("gpt", {"pipeline": 4, "micro_batches": 8}, {}),
    ("gpt", {"tensor": 4}, {}),
    ("cnn", {"sharding": 2, "shard_group": 2, **SMALL}, FANCY),
    ("cnn", {"data": 2, "pipeline": 2}, {}),
]
ON_EIGHT = [
    ("gpt", {**ALL_THREE, "micro_batches": 2, "sharding": 3, **SMALL}, FANCY),
    ("cnn", {**ALL_THREE, "micro_batches": 2}, {}),
    ("cnn", ALL_THREE, {}),
    ("gpt", {**ALL_THREE, "micro_batches": 2}, {}),
]
SIMNPU = {"device": "simnpu", "fallback": "allow", "simnpu.delay": 20}
DEVICES = {"cpu": {}, "simnpu": SIMNPU, "staged": SIMNPU | {"simnpu.collectives": "off"}}


def outcomes(cases, options):
    return [outcome(model, strategy=strategy, **how, **options) for model, strategy, how in cases]


@cache
def alone(model, freezes, how):
    how = {name: value for name, value in json.loads(how).items() if "recompute" not in name}
    return outcome(model, **how | ({"freeze": ["mean", "variance"]} if freezes else {}))


def assert_near(ours, theirs, case=None):
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_allclose(
            ours[name], theirs[name], rtol=0, atol=1e-4, err_msg=f"{name} of {case}"
        )


def assert_as_alone(cases, by_rank):
    for i, (model, strategy, how) in enumerate(cases):
        expected = alone(model, model == "cnn" and "micro_batches" in strategy, json.dumps(how))
        assert np.array_equal(by_rank[0][i]["unused"], expected["unused"])
        assert_near(by_rank[0][i], expected, cases[i])
        for own in by_rank[1:]:
            assert all(np.array_equal(own[i][name], by_rank[0][i][name]) for name in expected)


def slowly(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("count", "cases", "device"),
    [
        (2, ON_TWO, "cpu"),
        (2, ON_TWO[:1], "staged"),
        (2, ON_TWO[:1], "simnpu"),
        (8, ON_EIGHT[:1], "cpu"),
        slowly(2, MORE_ON_TWO, "cpu"),
        slowly(2, ON_TWO + MORE_ON_TWO, "simnpu"),
        slowly(2, ON_TWO, "staged"),
        slowly(4, ON_FOUR, "cpu"),
        slowly(8, ON_EIGHT[1:], "cpu"),
        slowly(8, ON_EIGHT, "simnpu"),
    ],
)
def test_ends_where_one_process_does(count, cases, device):
    assert_as_alone(cases, on_ranks(count, outcomes, cases, DEVICES[device]))


@pytest.mark.skipif(not shutil.which("mpirun"), reason="there is no mpirun")
@pytest.mark.parametrize(
    ("count", "cases", "device"),
    [(2, ON_TWO[:1], "cpu"), slowly(8, ON_EIGHT, "cpu"), slowly(8, ON_EIGHT, "simnpu")],
)
def test_under_mpirun(count, cases, device):
    assert_as_alone(cases, on_ranks(count, outcomes, cases, DEVICES[device], by="mpirun"))


@pytest.fixture
def namespaces():
    """Two, joined by a cable: the prefix of a command in each, and the address of the first."""
    names = [f"graft{os.getpid()}{end}" for end in "ab"]

    def ip(line):
        return subprocess.run(["ip", *line.split()], capture_output=True).returncode == 0

    try:
        if not (
            shutil.which("ip")
            and all(ip(f"netns add {name}") for name in names)
            and ip(f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}")
            and ip(f"-n {names[0]} link show wire")
        ):
            pytest.skip("network namespaces cannot be made here")
        for i, name in enumerate(names):
            for line in (
                f"address add 192.0.2.{i + 1}/24 dev wire",
                "link set wire up",
                "link set lo up",
            ):
                assert ip(f"-n {name} {line}")
        yield [["ip", "netns", "exec", name] for name in names], "192.0.2.1"
    finally:
        for name in names if shutil.which("ip") else ():
            ip(f"netns delete {name}")


@pytest.mark.parametrize(
    ("count", "cases", "device"),
    [(2, ON_TWO[:1], "cpu"), slowly(8, ON_EIGHT, "cpu"), slowly(8, ON_EIGHT, "staged")],
)
def test_across_network_namespaces(count, cases, device, namespaces):
    prefixes, address = namespaces
    variables = as_torchrun(count, MASTER_ADDR=address, LOCAL_WORLD_SIZE=count // 2)
    by_rank = by_hand(
        variables,
        outcomes,
        cases,
        DEVICES[device],
        prefixes=[prefixes[2 * rank // count] for rank in range(count)],
    )
    assert len(by_rank) == count
    assert_as_alone(cases, by_rank)


def test_micro_batches_change_nothing_in_one_process():
    assert_near(outcome("gpt", strategy={"micro_batches": 3}), alone("gpt", False, "{}"))


def linear(p, x):
    return x @ p["w"]


def local_sgd(folder):
    """Each rank starts with other weights, and the job is resumed between two averages."""

    def new():
        first = {"w": np.full((3, 1), 1.0 + graft.distributed.rank())}
        return graft.Trainer(
            linear,
            first,
            loss="mse",
            optimizer=graft.optim.SGD(0.1, 0.5),
            strategy=graft.Strategy(local_steps=3),
        )

    trainer, seen = new(), []
    for step in range(7):
        x, y = np.split(np.random.default_rng([step, trainer.replica]).normal(size=(4, 4)), [3], 1)
        trainer.step({"x": x}, y)
        seen.append(trainer.parameters()["w"])
        if step == 3:
            trainer.save(folder)
            (trainer := new()).load(folder)
    return seen


def test_local_sgd_follows_its_definition(tmp_path):
    by_rank = np.array(on_ranks(2, local_sgd, tmp_path))
    w, momentum = np.ones((2, 3, 1)), np.zeros((2, 3, 1))
    for step in range(7):
        for rank in range(2):
            x, y = np.split(np.random.default_rng([step, rank]).normal(size=(4, 4)), [3], 1)
            momentum[rank] = 0.5 * momentum[rank] + x.T @ (x @ w[rank] - y) / 2
        w -= 0.1 * momentum
        if step % 3 == 2:
            w[:] = w.mean(0)
        np.testing.assert_allclose(by_rank[:, step], w, rtol=1e-12)


def with_options():
    def after_a_step(strategy, **how):
        trainer = make("cnn", strategy, **how)
        train(trainer, "cnn", 1)
        return trainer.parameters()["k0"], trainer.explain(), trainer.predict(batch("cnn", 0)[0])[0]

    strategies = {
        "usual": {},
        "half": {"reduce_in": "fp16"},
        "small": SMALL,
        "apart": {"sync_batch_norm": False},
    }
    return {name: after_a_step(each) for name, each in strategies.items()} | {
        "waiting": after_a_step({}, accumulate=2)
    }


def test_each_option_has_its_effect():
    first, second = on_ranks(2, with_options)
    weights, reports, outputs = ({name: each[i] for name, each in first.items()} for i in range(3))
    sent = {name: report["sent_bytes"] for name, report in reports.items()}
    assert sent["half"] < 0.55 * sent["usual"] and sent["waiting"] < 0.05 * sent["usual"]
    assert 0 < np.abs(weights["half"] - weights["usual"]).max() < 1e-4
    assert np.abs(weights["apart"] - weights["usual"]).max() > 1e-4
    assert np.array_equal(outputs["apart"], second["apart"][2])

    ops = [step["ops"] for step in reports["small"]["steps"]]
    last_gradient = max(i for i, each in enumerate(ops) if "conv_weight_gradient" in each)
    assert ops[:last_gradient].count(["all_reduce"]) > 2


def overflowing(device):
    trainer = make(
        "gpt",
        {"pipeline": 2, "micro_batches": 2, "sharding": 2},
        precision="mixed_fp16",
        loss_scale=2**22,
        **DEVICES[device],
    )
    losses = train(trainer, "gpt", 40)
    return trainer.progress, losses


@pytest.mark.parametrize("device", [slowly("cpu"), slowly("simnpu")])
def test_all_ranks_skip_an_update_that_overflows(device):
    (progress, losses), *others = on_ranks(4, overflowing, device)
    assert others == [(progress, losses)] * 3
    assert progress.skipped > 0 and progress.loss_scale == 2 ** (22 - progress.skipped)
    assert losses[-1] < 0.8 * losses[0]


def resumed(folder, steps, strategy):
    trainer = make("gpt", strategy, **FANCY)
    if folder.exists():
        trainer.load(folder)
    train(trainer, "gpt", steps)
    trainer.save(folder)
    return trainer.parameters()


def test_a_checkpoint_loads_under_any_strategy(tmp_path):
    """Two of the saves come in the middle of an update."""
    folder = tmp_path / "run"
    on_ranks(2, resumed, folder, 3, {"sharding": 3, **SMALL})
    assert len(json.loads((folder / "manifest.json").read_text())["shards"]) == 1
    on_ranks(2, resumed, folder, 5, {"tensor": 2})
    resumed(folder, 6, {})
    on_ranks(2, resumed, folder, 8, {"pipeline": 2, "micro_batches": 4})
    ours, expected = resumed(folder, 10, {}), alone("gpt", False, json.dumps(FANCY))
    assert_near(ours, {name: expected[name] for name in ours})

    on_ranks(2, resumed, folder, 10, {"sharding": 3, **SMALL})
    next(folder.glob("*-rank1.safetensors")).write_bytes(b"cut")
    with pytest.raises(graft.Error, match=r"(?s)rank1.safetensors' is damaged.*previous.json"):
        resumed(folder, 10, {})


def measured(strategy):
    trainer = make("gpt", strategy, threads=1)
    train(trainer, "gpt", 2)
    return trainer.explain()


def test_explain_foresees_each_rank():
    strategy = {"pipeline": 2, "micro_batches": 4}
    trainer = make("gpt", threads=1)
    foreseen = trainer.explain(graft.Strategy(**strategy), *share(trainer, *batch("gpt", 0)))
    for ours, real in zip(foreseen["ranks"], on_ranks(2, measured, strategy), strict=True):
        assert all(
            ours[key] == real[key] > 0 for key in ("state_bytes", "memory_bytes", "sent_bytes")
        )
    assert all("words" in stage["parameters"] for stage in foreseen["stages"])


def test_the_splits_that_are_found(capfd):
    trainer, inputs = make("gpt"), batch("gpt", 0)
    (stage,) = trainer.explain(graft.Strategy(tensor=2), *inputs)["stages"]
    pairs = {name + layer for name in ("qkv", "out", "up", "bias", "down") for layer in "01"}
    assert set(stage["split"]) == {"words", *pairs}
    assert "nothing" not in capfd.readouterr().err
    assert trainer.explain(graft.Strategy(tensor=5), *inputs)["stages"][0]["split"] == []
    assert "nothing in gpt can be split 5 ways" in capfd.readouterr().err


def test_1f1b_holds_no_more_for_more_micro_batches():
    def first_stage(count, schedule):
        strategy = graft.Strategy(pipeline=2, micro_batches=count, schedule=schedule)
        return trainer.explain(strategy, *batch("gpt", 0, 4 * count))["ranks"][0]["memory_bytes"]

    trainer = make("gpt")
    assert first_stage(12, "1f1b") < 1.05 * first_stage(4, "1f1b") < 0.7 * first_stage(12, "gpipe")


def test_the_command_explains_a_thousand_ranks(cli, classifier):
    command = ["explain", "model.onnx", "--shape", "x=8x4", "--strategy"]
    whole, sharded = (
        json.loads(cli(*command, text, "--json").stdout)["ranks"]
        for text in ("data=1000", " Data=4, sharding=3,")
    )
    assert (
        len(whole) == 1000
        and whole[999]["state_bytes"] == 4 * sharded[3]["state_bytes"] == 12 * 7 * 48
    )
    assert "ranks 1, 3" in cli(*command, "data=2,pipeline=2").stdout
    for text, message in [
        ("dta=2", "did you mean 'data'"),
        ("data", "has no value"),
        ("data=two", "a whole number"),
        ("sharding=4", "from 0 to 3"),
        ("pipeline=3", "too few for 3 stages"),
        ("pipeline=2,cuts=hidden", "leaves stage 0 with no weights"),
        ("pipeline=2,cuts=score", "did you mean 'scores'"),
        ("micro_batches=9", "cannot be cut into 9"),
        ("data=3,sharding=1,shard_group=2", "do not make shard groups"),
        ("data=9999,tensor=9999", "the limit"),
    ]:
        assert message in cli(*command, text, status=2).stderr


def moving_samples(batch, shape):
    """Dropout sees the samples after the tokens: on an axis of their own, or merged with them."""
    tokens = "t" if batch == "b" else 4
    return onnx_bytes(
        f"""moving (float[{batch}, {tokens}, 6] x, float[{tokens}] places)
                => (float[{batch}, 4, 6] y) {{
            turned = Transpose<perm = [1, 0, 2]>(x)
            product = MatMul(turned, w)
            shaped = Reshape(product, there)
            kept = Dropout(shaped, rate)
            again = Reshape(kept, back)
            z = Transpose<perm = [1, 0, 2]>(again)
            column = Unsqueeze(places, last)
            y = Add(z, column)
        }}""",
        w=normal(6, 6),
        rate=np.float32(0.5),
        there=np.array([n if n != "b" else -1 if batch == "b" else batch for n in shape]),
        back=np.array([4, -1 if batch == "b" else batch, 6]),
        last=np.array([1]),
    )


@pytest.mark.parametrize("shape", [[4, "b", 6], [-1, 6], [4, -1, 3]], ids=str)
@pytest.mark.parametrize("size", ["b", 1, 2])
def test_dropout_finds_the_samples(size, shape):
    def loss(batch, parts):
        model = moving_samples(batch, shape)
        trainer = graft.Trainer(
            model, loss="mse", strategy=graft.Strategy(micro_batches=parts), device="ref"
        )
        inputs = {"x": normal(4, 4, 6), "places": normal(4)}
        return trainer.step(inputs, normal(4, 4, 6, seed=1))

    assert loss(size, 4 if size == "b" else 4 // size) == pytest.approx(loss("b", 1), rel=1e-6)

"""Starting a job under each kind of launcher, and ending it when something goes wrong."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import graft
from graft import distributed as dist
from helpers import GRAFT, ROOT
from jobs import as_torchrun, by_hand, free_port, on_ranks
from trainable import batch, mlp

TABLES = sorted((ROOT.parent / "shared/data/ascend-config/rank-table").glob("*.json"))


def tiny(function=lambda p, x: x @ p["w"], width=1, **how):
    return graft.Trainer(function, {"w": np.ones((2, width), "f4")}, loss="mse", **how)


def step(trainer, x=1.0):
    return trainer.step({"x": np.full((2, 2), x, "f4")}, np.ones((2, 1), "f4"))


def introduced():
    trainer = tiny(device="simnpu")
    step(trainer)
    return (
        dist.rank(),
        dist.all_gather(os.environ["WHO"] == "b").numpy().tolist(),
        trainer.explain()["device"],
    )


def table(rows, **fields):
    devices = [{"device_id": str(device), "rank_id": str(rank)} for rank, device in rows]
    servers = [{"server_id": "127.0.0.1", "device": devices}]
    return {
        "version": "1.0",
        "server_count": "1",
        "server_list": servers,
        "status": "completed",
    } | fields


def old_table(devices):
    pods = [
        {"pod_name": f"pod{i}", "server_id": "127.0.0.1", "devices": [{"device_id": str(i)}]}
        for i in devices
    ]
    group = {"group_name": "", "device_count": "2", "instance_count": "2", "instance_list": pods}
    return {"status": "completed", "group_count": "1", "group_list": [group]}


def seats(kind, port, folder):
    """Of two ranks, on the devices 2 and 3."""
    here = [f"127.0.0.1:{port}", f"127.0.0.1:{port + 1}"]
    for name, content in {"new": table([(1, 3), (0, 2)]), "old": old_table([2, 3])}.items():
        (folder / name).write_text(json.dumps(content))
    for rank in range(2):
        task = {"type": "worker" if rank else "chief", "index": 0}
        yield {"WHO": "ab"[rank]} | {
            "slurm": {
                "SLURM_PROCID": rank,
                "SLURM_NTASKS": 2,
                "SLURM_LOCALID": 2 + rank,
                "SLURM_JOB_ID": port,
                "SLURM_STEP_ID": 0,
                "SLURM_STEP_NODELIST": "127.0.0.[1-2],x",
            },
            "paddle": {
                "PADDLE_TRAINER_ID": rank,
                "PADDLE_TRAINERS_NUM": 2,
                "PADDLE_LOCAL_RANK": 2 + rank,
                "PADDLE_TRAINER_ENDPOINTS": ",".join(here),
            },
            "tensorflow": {
                "ASCEND_DEVICE_ID": 2 + rank,
                "TF_CONFIG": json.dumps(
                    {
                        "cluster": {"chief": here[:1], "worker": here[1:], "ps": here[:1]},
                        "task": task,
                    }
                ),
            },
            "table": {"RANK_TABLE_FILE": folder / "new", "RANK_ID": rank, "JOB_ID": port},
            "old table": {
                "RANK_TABLE_FILE": folder / "old",
                "ASCEND_DEVICE_ID": 2 + rank,
                "JOB_ID": port,
            },
            "chief": {
                "CM_CHIEF_IP": "127.0.0.1",
                "CM_CHIEF_PORT": port,
                "CM_CHIEF_DEVICE": 2,
                "CM_WORKER_SIZE": 2,
                "CM_WORKER_IP": "127.0.0.1",
                "ASCEND_DEVICE_ID": 2 + rank,
            },
        }[kind]


@pytest.mark.parametrize("kind", ["slurm", "paddle", "tensorflow", "table", "old table", "chief"])
def test_starts_under_other_launchers(kind, tmp_path):
    assert by_hand(list(seats(kind, free_port(), tmp_path)), introduced) == [
        (rank, [False, True], f"simnpu:{2 + rank}") for rank in range(2)
    ]


def refusal(monkeypatch, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    with pytest.raises(graft.Error) as caught:
        tiny(timeout=1)
    return str(caught.value)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (
            {"RANK": 0, "RANK_ID": 1, "WORLD_SIZE": 2},
            "RANK says that the rank is 0, but RANK_ID says 1",
        ),
        (
            {"WORLD_SIZE": 2, "OMPI_COMM_WORLD_SIZE": 3},
            "WORLD_SIZE says.*but OMPI_COMM_WORLD_SIZE says 3",
        ),
        (
            {"RANK_TABLE_FILE": "x", "CM_CHIEF_IP": "127.0.0.1"},
            "both RANK_TABLE_FILE and CM_CHIEF_IP",
        ),
        ({"CM_WORKER_SIZE": 2}, "CM_CHIEF_IP is not"),
        ({"RANK": 2, "WORLD_SIZE": 2}, "ranks count from 0"),
        ({"RANK": "one"}, "RANK cannot be 'one'"),
        ({"RANK": 1, "WORLD_SIZE": 2}, "set MASTER_ADDR"),
        ({"TF_CONFIG": "{"}, "TF_CONFIG"),
        ({"TF_CONFIG": '{"task": {"type": "ps", "index": 0}}', "GRAFT_DEVICE": "none"}, "ps task"),
    ],
)
def test_bad_settings_are_named(variables, message, monkeypatch):
    assert re.search(message, refusal(monkeypatch, **variables))


def test_a_strategy_must_fit_the_job():
    with pytest.raises(
        graft.Error, match=r"(?s)needs 4 ranks, and the job has 1.*graft launch -n 4"
    ):
        tiny(strategy=graft.Strategy(data=2, tensor=2))


def evaluated():
    return dist.role(), dist.size(), step(tiny(strategy=graft.Strategy(data=2)))


def test_an_evaluator_joins_no_collective():
    config = {"cluster": {"worker": ["127.0.0.1:1", "127.0.0.1:2"]}, "task": {"type": "evaluator"}}
    assert by_hand([{"TF_CONFIG": json.dumps(config)}], evaluated) == [("evaluator", 1, 1)]


@pytest.mark.parametrize(
    "path",
    TABLES or [pytest.param(None, marks=pytest.mark.skip("no shared data"))],
    ids=lambda path: path and path.name,
)
def test_real_rank_tables_are_read(path, monkeypatch):
    """A size that no table has shows how many ranks were found, without a look at their hosts."""
    count = path.read_text().count('"device_id"')
    message = refusal(monkeypatch, RANK_TABLE_FILE=path, RANK_SIZE=999)
    assert f"is 999, but RANK_TABLE_FILE says {count}" in message


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table([(0, 0), (0, 1)]), "the rank_id 0 is a duplicate"),
        (table([(0, 1), (1, 1)]), "the device_id 1 of '127.0.0.1' is a duplicate"),
        (table([(0, 0), (2, 1)]), "it has the rank_id 2, but not 1"),
        (table([(0, 0)], server_count="2"), "server_count is 2, but 1 are listed"),
        (table([(0, 0)], status="initializing"), "its status is 'initializing'"),
        (table([]), "it lists no device"),
        (old_table([0, 1, 2]), "instance_count is 2, but 3 are listed"),
    ],
)
def test_bad_rank_tables_are_refused(content, message, monkeypatch, tmp_path):
    (tmp_path / "hccl.json").write_text(json.dumps(content), "utf-16")
    said = refusal(monkeypatch, RANK_TABLE_FILE=tmp_path / "hccl.json")
    assert message in said and "hccl.json" in said


def listening():
    dist.all_reduce(1.0)
    sockets = {
        os.path.realpath(path).rpartition(":")[2] for path in Path("/proc/self/fd").iterdir()
    }
    rows = [
        line.split()
        for name in ("tcp", "tcp6")
        if (file := Path("/proc/net", name)).exists()
        for line in file.read_text().splitlines()
    ]
    return {row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"[{row[9]}]" in sockets}


def test_a_job_on_one_machine_listens_on_loopback_only():
    assert set.union(*on_ranks(2, listening)) == {"0100007F"}


def failing(how, device):
    trainer = tiny(device=device)
    step(trainer)
    x = graft.tensor(np.ones(2, "f4")).to(device)
    dist.all_reduce(x)
    if dist.rank() == 2:
        {
            "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
            "stopped": lambda: os.kill(os.getpid(), signal.SIGSTOP),
            "asleep": lambda: time.sleep(600),
            "gone": sys.exit,
        }[how]()
    with pytest.raises(graft.Error) as caught:
        step(trainer) if device == "cpu" else dist.all_reduce(x)
    return str(caught.value)


@pytest.mark.parametrize(
    ("how", "device", "message"),
    [
        ("killed", "cpu", "all_gather for the start of step 2.*rank 2 has died"),
        ("stopped", "cpu", "all_gather for the start of step 2.*rank 2 does not answer"),
        ("gone", "cpu", "all_gather for the start of step 2.*rank 2 has left"),
        ("killed", "simnpu", "all_reduce.*rank 2 has died"),
        ("asleep", "simnpu", "all_reduce.*rank 2 has not come to it"),
    ],
)
def test_the_others_name_a_rank_that_fails(how, device, message):
    results = by_hand(
        as_torchrun(3, GRAFT_TIMEOUT=3, STALLS=1, GRAFT_FALLBACK="allow"), failing, how, device
    )
    assert len(results) == 2
    assert all(re.search(message, said, re.DOTALL) for said in results), results


def test_a_rank_that_never_comes_is_named():
    (said,) = by_hand(as_torchrun(3, GRAFT_TIMEOUT=1)[:1], lonely)
    assert "ranks 1, 2 did not come" in said


def lonely():
    with pytest.raises(graft.Error) as caught:
        dist.rank()
    return str(caught.value)


def disagreeing(folder):
    """The job survives each of these."""
    rank, trainer = dist.rank(), tiny()
    table = graft.Trainer(lambda p, x: p["w"][x], {"w": np.ones((4, 3), "f4")})
    for call, message in [
        (
            lambda: tiny(width=1 + rank),
            r"rank 0 has a model with the weight 'w', f32\[2,1\], but rank 1",
        ),
        (
            lambda: tiny(strategy=graft.Strategy(sharding=rank)),
            "rank 1 has the strategy data=2,sharding=1",
        ),
        (lambda: tiny(strategy=graft.Strategy(data=1 + rank)), "rank 0 has the strategy data=1"),
        (lambda: tiny(optimizer=graft.optim.SGD(1 + rank)), "rank 1 has optimizer"),
        (lambda: step(tiny(lambda p, x: (-x if rank else x) @ p["w"])), "rank 1 has another model"),
        (lambda: step(tiny(schedule=lambda _: 1 + rank)), "the same schedule"),
        (lambda: step(trainer, np.nan if rank else 1), "a NaN or an infinity in the input 'x'"),
        (lambda: trainer.step({"xy"[rank]: np.ones((2, 2), "f4")}, [[1.0], [1.0]]), "no input 'y'"),
        (lambda: trainer.step({"x": np.ones((2, 2), ["f4", object][rank])}, [1.0, 1.0]), "object"),
        (
            lambda: tiny(strategy=graft.Strategy(tensor=2)).predict(
                {"x": np.full((1, 2), rank, "f4")}
            ),
            "different batches",
        ),
        (lambda: table.step({"x": np.array([4 * rank])}, [0]), "the index 4 is out of range"),
        (lambda: table.step({"x": np.array([0])}, [3 * rank]), "is 3, which is out of range"),
    ]:
        with pytest.raises(graft.Error, match=message):
            call()
    sharded = tiny(strategy=graft.Strategy(sharding=1))
    step(sharded)
    with pytest.raises(graft.Error, match="rank 0 does not see what rank 1 has saved"):
        sharded.save(folder / str(rank))
    with pytest.raises(graft.Error, match="were given different batches"):
        tiny(strategy=graft.Strategy(tensor=2)).step({"x": np.ones((1, 2), "f4")}, [[float(rank)]])
    return trainer.progress.batches, step(trainer)


def test_what_goes_wrong_on_one_rank_is_raised_on_all(tmp_path):
    assert on_ranks(2, disagreeing, tmp_path) == [(0, 1.0)] * 2


def test_launch_labels_lines_and_passes_options_and_words_on(cli):
    script = 'printf "%s|" "$RANK/$WORLD_SIZE" "$GRAFT_DEVICE" "$@"; echo oh >&2'
    result = cli("launch", "-n", 2, "--device", "ref", "sh", "-c", script, "sh", "-n", "[a,b]", "")
    assert sorted(result.stdout.splitlines()) == [f"[{i}] {i}/2|ref|-n|[a,b]||" for i in range(2)]
    assert sorted(result.stderr.splitlines()) == ["[0] oh", "[1] oh"]
    assert "cannot run 'nothing'" in cli("launch", "-n2", "--", "nothing", status=2).stderr
    assert "no command" in cli("launch", "-n", 2, status=2).stderr
    assert "-n must be" in cli("launch", "true", status=2).stderr


def test_launch_stops_all_when_one_fails(cli):
    script = 'if [ $RANK = 1 ]; then exit 7; fi; trap "" TERM; sleep 1000 & echo $!; wait'
    result = cli("launch", "-n", 2, "--", "sh", "-c", script, status=1)
    assert "rank 1 exited with status 7" in result.stderr
    state = Path("/proc", result.stdout.split()[1], "stat")
    assert not state.exists() or state.read_text().split()[2] in "ZX"


def test_the_command_trains_on_two_ranks_and_goes_on_after_a_signal(cli, tmp_path):
    (tmp_path / "m.onnx").write_bytes(mlp(0.1))
    inputs, labels = batch(0, size=1011)
    np.savez(tmp_path / "data.npz", **inputs, labels=labels)
    flags = "--data data.npz --optimizer sgd --lr 0.01 --epochs 8 --validation 0.1"
    train = ["train", "m.onnx", *flags.split()]
    cli(*train, "-o", "one.onnx")
    both = [
        "launch",
        "-n",
        "2",
        GRAFT,
        *train,
        "--strategy",
        "sharding=3",
        "--checkpoint",
        "run",
        "-o",
        "two.onnx",
    ]
    with subprocess.Popen(
        [GRAFT, *both], cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout.readline().startswith("[0] epoch 1/8")
        process.send_signal(signal.SIGTERM)
        said = process.communicate()[1]
    assert process.returncode == 0 or len(set(re.findall(r"interrupted after step \d+", said))) == 1
    cli(*both)
    one, two = (
        onnxruntime.InferenceSession(tmp_path / name).run(None, inputs)[0]
        for name in ("one.onnx", "two.onnx")
    )
    np.testing.assert_allclose(two, one, atol=1e-4)


def with_a_child():
    if dist.rank() == 1:
        child = [sys.executable, "-c", "import graft; graft.distributed.rank()"]
        assert "cannot join" in subprocess.run(child, capture_output=True, text=True).stderr
    return float(dist.all_reduce(1.0))


def test_a_child_of_a_rank_is_turned_away():
    assert on_ranks(2, with_a_child) == [2, 2]

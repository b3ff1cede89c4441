"""`graft diff` and the option `diff`: who is blamed, and that the healthy are not."""

import shlex

import numpy as np
import onnx
import pytest

import graft
from helpers import EXPORTED, GRAFT, normal, onnx_bytes, set_all
from jobs import on_ranks
from simnpu_models import KINDS, RESNET, TRANSFORMER, images, sentences
from small_zoo import SMALL_ZOO
from trainable import batch, mlp

MIXED = {"device": "simnpu", "precision": "mixed_fp16"}

LAYERS = onnx_bytes(
    """layers (float[n, 16] x) => (float[n, 16] y) {
        [first] a = MatMul(x, w)
        [bend] b = Tanh(a)
        [second] c = MatMul(b, v)
        [soften] d = Erf(c)
        [third] y = MatMul(d, w)
    }""",
    w=normal(16, 16, seed=1),
    v=normal(16, 16, seed=2),
)


def wrong(op, **more):
    return set_all(simnpu__fault="wrong_result", simnpu__fault_op=op, **more)


def assert_reproduces(cli, result, tmp_path, words):
    command = shlex.split(result.stdout.partition("To reproduce it: graft")[2])
    assert 1 <= len(onnx.load(tmp_path / command[1]).graph.node) <= 5
    assert words in cli(*command, status=1).stderr


@pytest.mark.parametrize("build", SMALL_ZOO)
@pytest.mark.parametrize("options", [{}, MIXED], ids=["cpu", "simnpu"])
def test_a_healthy_device_is_cleared(cli, save, build, options):
    assert "agrees" in cli("diff", *save(*build()), *set_all(**options)).stdout


@pytest.mark.parametrize("kind", KINDS)
def test_drift_is_reported_and_is_no_fault(cli, save, kind):
    flags = set_all(**MIXED, provider=kind)
    drift = float(cli("diff", *save(TRANSFORMER, sentences(2)), *flags).stdout.split()[-1])
    assert 1e-5 < drift < 1e-2


@pytest.mark.parametrize(
    "body",
    [
        "a = Mul(x, big)  b = Add(a, x)  y = Sub(b, a)",
        "a = Mul(x, big)  y = Sin(a)",
        "a = Div(x, x)  b = Mul(a, big)  y = Floor(b)",
        "a = Abs(x)  b = Sub(far, a)  y = Gelu(b)",
        "a = Log(x)  y = Relu(a)",
    ],
)
def test_an_ill_conditioned_node_is_not_blamed(cli, save, body):
    text = f"g (float[4000] x) => (float[4000] y) {{ {body} }}"
    model = onnx_bytes(text, big=np.float32(1e6), far=np.float32(-4))
    cli("diff", *save(model, {"x": normal(4000)}))


@pytest.mark.parametrize("kind", KINDS)
def test_a_wrong_kernel_is_named_with_a_reproducer(cli, save, tmp_path, kind):
    flags = wrong("erf", **MIXED, provider=kind)
    result = cli("diff", *save(LAYERS, {"x": normal(3, 16)}), *flags, "--reproducer=a b", status=1)
    assert "Erf 'soften'" in result.stderr
    assert_reproduces(cli, result, tmp_path, "its erf is wrong")


def test_a_mask_does_not_hide_a_wrong_element(cli, save):
    model = onnx_bytes(
        "g (float[64] x, float[64] m) => (float[64] y) { t = Tanh(x) y = Add(t, m) }"
    )
    feed = {"x": normal(64), "m": np.where(np.arange(64) < 8, 0, -1e9).astype(np.float32)}
    cli("diff", *save(model, feed), "--device=simnpu")
    assert (
        "its tanh"
        in cli("diff", *save(model, feed), *wrong("tanh", device="simnpu"), status=1).stderr
    )


def test_a_wrong_convolution_is_named_through_its_layouts(cli, save):
    result = cli("diff", *save(RESNET, images(2)), *wrong("conv", **MIXED), status=1)
    assert "Conv 'stem'" in result.stderr


def test_one_wrong_element_is_found_in_a_plugin(cli, write_model, faulty):
    model = write_model("g (float[300] a, float[300] b) => (float[300] y) { [sum] y = Add(a, b) }")
    result = cli("diff", model, *set_all(device=faulty, faulty__fault="wrong_kernel"), status=1)
    assert "Add 'sum'" in result.stderr
    assert "at [100]" in result.stderr


@pytest.mark.parametrize("mode", ["ieee", "saturate"])
def test_an_overflow_is_told_from_a_wrong_kernel(cli, save, tmp_path, mode):
    model = onnx_bytes(
        """g (float[n, 16] x) => (float[n, 16] y) {
            [first] a = MatMul(x, w)
            [second] b = MatMul(a, w)
            [third] y = MatMul(b, w) }""",
        w=100 * normal(16, 16),
    )
    flags = set_all(**MIXED, overflow=mode)
    result = cli("diff", *save(model, {"x": normal(3, 16)}), *flags, "--reproducer=r", status=1)
    assert "MatMul 'second'" in result.stderr
    assert_reproduces(cli, result, tmp_path, "overflows f16")


def test_the_option_checks_a_session():
    options = {**MIXED, "simnpu.fault": "wrong_result", "simnpu.fault_op": "tanh"}
    with pytest.raises(graft.Error, match="Tanh 'bend'"):
        graft.Session(LAYERS, diff="cpu", **options).run(None, {"x": normal(3, 16)})


@pytest.mark.parametrize("options", [{}, MIXED], ids=["cpu", "simnpu"])
def test_a_healthy_training_step_is_cleared(cli, tmp_path, options):
    (tmp_path / "model.onnx").write_bytes(mlp(dropout=0.25))
    result = cli("diff", "model.onnx", "--loss=cross_entropy", "--batch=8", *set_all(**options))
    assert "w1" in result.stdout


def test_a_wrong_backward_kernel_is_named(cli, write_model, tmp_path):
    text = """g (float[n, 4] x) => (float[n, 4] y) { a = Mul(x, w)  [wave] y = Sin(a) }"""
    (tmp_path / "model.onnx").write_bytes(onnx_bytes(text, w=normal(4)))
    result = cli("diff", "model.onnx", "--loss=mse", *wrong("cos", device="simnpu"), status=1)
    assert "the gradient of Sin 'wave'" in result.stderr


def test_a_wrong_update_is_named(cli, tmp_path):
    text = "g (float[n, 4] x) => (float[n, 4] y) { y = Mul(x, w) }"
    (tmp_path / "model.onnx").write_bytes(onnx_bytes(text, w=normal(4)))
    result = cli("diff", "model.onnx", "--loss=mse", *wrong("sqrt", device="simnpu"), status=1)
    assert "'w'" in result.stderr


@pytest.mark.parametrize(
    "strategy",
    ["data=2", "data=2,sharding=3", "pipeline=2,micro_batches=2", "data=2,local_steps=2"],
)
def test_healthy_ranks_match_one_process(cli, tmp_path, strategy):
    (tmp_path / "model.onnx").write_bytes(mlp())
    inputs, labels = batch(0)
    np.savez(tmp_path / "data.npz", **inputs, labels=labels)
    command = ["diff", "model.onnx", "--data=data.npz", "--batch=16", f"--strategy={strategy}"]
    assert "agrees" in cli("launch", "-n", 2, GRAFT, *command).stdout


def test_a_model_with_a_fixed_batch_on_two_ranks(cli, tmp_path):
    text = "g (float[3, 4] x) => (float[3, 4] y) { y = Mul(x, w) }"
    (tmp_path / "model.onnx").write_bytes(onnx_bytes(text, w=normal(4)))
    assert (
        "1 collective," in cli("launch", "-n", 2, GRAFT, "diff", "model.onnx", "--loss=mse").stdout
    )


def test_a_wrong_all_reduce_is_named_with_its_rank(cli, tmp_path):
    (tmp_path / "model.onnx").write_bytes(mlp())
    flags = set_all(device="simnpu", fallback="allow", simnpu__fault="lost_term")
    result = cli("launch", "-n", 2, GRAFT, "diff", "model.onnx", "--loss=mse", *flags, status=1)
    assert "the all_reduce (sum)" in result.stderr or "the all_reduce of" in result.stderr
    assert ", rank " in result.stderr


def step_with_a_stray_weight():
    trainer = graft.Trainer(mlp(), check_replicas=True)
    trainer.step(*batch(0))
    if trainer.replica == 1:
        trainer.weight("w1").numpy()[0, 0] += 1
    try:
        trainer.step(*batch(1))
    except graft.Error as error:
        return str(error)


def test_a_checksum_catches_replicas_that_diverge():
    for message in on_ranks(2, step_with_a_stray_weight):
        assert "'w1' differs between rank 0 and rank 1" in message


@pytest.mark.slow
@pytest.mark.parametrize("name", ["minilm", "mobilenet_v2", "resnet50", "llama135m_decode"])
def test_the_zoo_is_cleared(cli, name):
    model = EXPORTED / f"{name}.onnx"
    cli("diff", model, "-i", model.with_suffix(".in.npz"), "--against=cpu")


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["none", "wrong_result"])
def test_bert_on_the_simulator(cli, tmp_path, fault):
    flags = set_all(**MIXED, simnpu__fault=fault, simnpu__fault_op="erf")
    command = ["diff", EXPORTED / "bert_base.onnx", *flags, "--reproducer=r"]
    result = cli(*command, status=int(fault != "none"))
    if fault != "none":
        assert_reproduces(cli, result, tmp_path, "its erf is wrong")

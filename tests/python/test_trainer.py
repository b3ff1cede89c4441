"""The Trainer. tests/torch/test_trainer.py compares its steps with PyTorch's."""

import signal
import subprocess
import sys
import threading
import time

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import graft
import small_zoo
from graft import ops
from graft.optim import LAMB, SGD, Adam, AdamW
from helpers import CLASSIFIER, assert_close, normal, onnx_bytes
from trainable import PARAMETERS, assert_identical, batch, mlp, train

NPU = {"device": "simnpu", "precision": "mixed_fp16", "simnpu.delay": 0}


def assert_exports(trainer, inputs, folder):
    trainer.export(folder / "tuned.onnx")
    onnx.checker.check_model(folder / "tuned.onnx", full_check=True)
    theirs = onnxruntime.InferenceSession(folder / "tuned.onnx").run(None, inputs)
    assert_close(trainer.predict(inputs)[0], theirs[0])
    return {
        w.name: numpy_helper.to_array(w) for w in onnx.load(folder / "tuned.onnx").graph.initializer
    }


@pytest.mark.parametrize(
    "optimizer", [SGD(0.2, 0.9), Adam(0.02), AdamW(0.02), LAMB(0.05)], ids=repr
)
def test_learns_and_exports(optimizer, tmp_path):
    schedule = graft.optim.schedule("cosine", 150)
    trainer = graft.Trainer(mlp(0.1), optimizer=optimizer, schedule=schedule, fallback="error")
    assert trainer.trained == PARAMETERS and set(trainer.parameters()) == set(PARAMETERS)
    train(trainer, 150)
    inputs, labels = batch(999, size=200)
    assert (trainer.predict(inputs)[0].argmax(1) == labels).mean() > 0.85
    assert trainer.evaluate(inputs, labels) < 0.5
    stored = assert_exports(trainer, inputs, tmp_path)
    assert stored["half"] == 0.5 and np.abs(stored["mean"]).max() > 0
    assert trainer.progress == (150, 150, 0, 1)


def test_a_step_is_one_program_that_updates_in_place():
    trainer = graft.Trainer(mlp(), **NPU, fallback="error")
    for size in (32, 20, 48):
        trainer.step(*batch(0, size))
    assert trainer.stats()["programs"] == 1
    # The batch, the labels and the rates go up, and three verdicts come down.
    assert trainer.explain()["transfers"] <= 7
    before = trainer.parameters()
    kept = {name: x.copy() for name, x in before.items()}
    train(trainer, 3)
    assert_identical(before, kept)


@pytest.mark.parametrize("optimizer", [AdamW(), graft.optim.SGD(0.1, momentum=0.9)])
def test_a_step_makes_no_second_copy_of_the_state(optimizer):
    weights = {"w": np.ones((256, 256), np.float32)}
    trainer = graft.Trainer(lambda p, x: x @ p["w"], weights, loss="mse", optimizer=optimizer)
    trainer.step({"x": weights["w"]}, weights["w"])
    report = trainer.explain()
    assert report["peak_bytes"] - report["working_bytes"] < weights["w"].nbytes / 10


def test_frozen_weights_stay(tmp_path):
    trainer = graft.Trainer(mlp(), train="w*", freeze=["w0"], optimizer=AdamW(0.1))
    before = trainer.parameters()
    train(trainer, 3)
    assert [name for name, x in trainer.parameters().items() if (x != before[name]).any()] == ["w1"]
    assert not assert_exports(trainer, batch(0)[0], tmp_path)["mean"].any()


def test_tells_parameters_from_other_floats(tmp_path):
    table = ", ".join(map(str, normal(64)))
    model = onnx_bytes(
        f"""m (float[n, 1, 4, 4] x) => (float[n, 1] y) {{
            large = Constant<value = float[64] {{{table}}}>()
            small = Constant<value = float[2] {{1, 2}}>()
            twin = Identity(ones)
            wide = Resize(x, , scales)
            flat = Flatten(wide)
            mixed = Mul(flat, large)
            scaled = Mul(mixed, ones)
            again = Mul(scaled, twin)
            masked = Add(again, mask)
            shares = Softmax(masked)
            stored = DequantizeLinear<axis = 0>(bytes, steps)
            product = MatMul(shares, stored)
            shifted = Add(product, bias)
            pair = Mul(shifted, small)
            total = ReduceMean(pair, last)
            y = Add(total, epsilon)
        }}""",
        scales=np.float32([1, 1, 2, 2]),
        ones=np.ones(64, np.float32),
        mask=np.float32([0] * 60 + [-1e4] * 4),
        bytes=np.arange(64, dtype=np.int8)[:, None],
        steps=np.full(64, 0.01, np.float32),
        bias=np.float32([0.1]),
        epsilon=np.float32([1e-3]),
        last=np.int64([1]),
        unused=normal(3),
    )
    trainer = graft.Trainer(model, loss="mse")
    assert sorted(trainer.trained) == ["bias", "large", "ones", "twin", "unused"]
    assert "epsilon" in graft.Trainer(model, train=["*", "epsilon"]).parameters()
    trainer.step({"x": normal(3, 1, 4, 4)}, normal(3))
    stored = assert_exports(trainer, {"x": normal(2, 1, 4, 4)}, tmp_path)
    assert (stored["unused"] == normal(3)).all()


@pytest.mark.parametrize(
    ("name", "value"), [("cnn", "sum"), ("cnn", "features"), ("encoder", None)]
)
def test_a_new_head(name, value, tmp_path):
    model, inputs = getattr(small_zoo, name)()
    trainer = graft.Trainer(model, output=value, head=5, optimizer=Adam(0.01))
    labels = np.arange(len(next(iter(inputs.values()))))
    losses = [trainer.step(inputs, labels) for _ in range(30)]
    assert losses[-1] < losses[0] / 2
    assert trainer.trained[-2:] == ["head.weight", "head.bias"]
    assert_exports(trainer, inputs, tmp_path)
    assert (
        "head.weight"
        in graft.Trainer(tmp_path / "tuned.onnx", output="head", train="head.*").trained
    )


def test_says_when_batch_norm_was_folded(capfd):
    model = onnx.load_from_string(small_zoo.cnn()[0])
    graft.Trainer(model.SerializeToString())
    assert capfd.readouterr().err == ""
    model.graph.initializer[1].name = model.graph.node[0].input[2] = "onnx::Conv_7"
    graft.Trainer(model.SerializeToString())
    assert "exported for inference" in capfd.readouterr().err


def test_a_function_with_a_loss_of_its_own(tmp_path):
    def model(p, x):
        return ops.dropout(ops.tanh(x @ p["w0"] + p["b"]), 0.1) @ p["w1"] + p["c"]

    def huber(y, labels):
        error = abs(y[:, 0] - labels)
        return ops.where(error < 1, error**2 / 2, error - 0.5).mean()

    zeros = np.zeros(8, np.float32)
    first = {"w0": 0.3 * normal(16, 8), "b": zeros, "w1": 0.3 * normal(8, 1), "c": zeros[:1]}
    trainer = graft.Trainer(model, first | {"idle": zeros + 1}, loss=huber, optimizer=AdamW(0.02))
    inputs = batch(0)[0]
    losses = [trainer.step(inputs, inputs["x"][:, 0]) for _ in range(100)]
    assert losses[-1] < losses[0] / 4 and not zeros.any()
    assert (trainer.parameters()["idle"] == 1).all()
    with pytest.raises(graft.Error, match="cannot multiply"):
        trainer.step({"x": normal(2, 5)}, [0.0, 1.0])
    assert set(first) <= set(assert_exports(trainer, batch(1, size=5)[0], tmp_path))


def test_dropout_differs_by_step_and_repeats_by_seed():
    def losses(seed):
        trainer = graft.Trainer(mlp(0.5), optimizer=SGD(0), seed=seed)
        return [trainer.step(*batch(0)) for _ in range(3)]

    assert len(set(losses(1))) == 3 and losses(1) == losses(1) != losses(2)


def test_labels_as_chances_ignored_or_after_a_softmax():
    x, labels = {"x": normal(4, 4)}, np.array([0, 2, 1, 1])
    trainer = graft.Trainer(CLASSIFIER)
    loss = trainer.evaluate(x, labels)
    assert trainer.evaluate(x, np.eye(3, dtype=np.float32)[labels]) == pytest.approx(loss)
    assert trainer.evaluate(x, labels[:, None].astype(np.uint8)) == pytest.approx(loss)
    assert trainer.evaluate(x, [0, 2, -100, -100]) == pytest.approx(
        trainer.evaluate({"x": x["x"][:2]}, [0, 2])
    )
    model = onnx.load_from_string(CLASSIFIER)
    model.graph.initializer.append(numpy_helper.from_array(np.int64([2]), "last"))
    model.graph.node.extend(
        [
            onnx.helper.make_node("Unsqueeze", ["logits", "last"], ["tall"]),
            onnx.helper.make_node("Softmax", ["tall"], ["shares"], axis=1),
            onnx.helper.make_node("Flatten", ["shares"], ["chances"]),
        ]
    )
    model.graph.output[0].name = "chances"
    assert graft.Trainer(model.SerializeToString()).step(x, labels) == pytest.approx(loss)


def test_a_loop_is_unrolled_and_a_branch_on_data_refused():
    looped = """m (float[n, 4] x) => (float[n, 4] y) {
        y = Loop<body = b (int64 i, bool go, float[n, 4] h) => (bool on, float[n, 4] next) {
            on = Identity(go)
            next = MatMul(h, w)
        }>(rounds, yes, x)
    }"""
    w, x = 0.5 * normal(4, 4), normal(3, 4)
    model = onnx_bytes(looped, w=w, rounds=np.int64(2), yes=np.bool_(True))
    trainer = graft.Trainer(model, loss="mse", optimizer=SGD(1))
    trainer.step({"x": x}, 0 * x)
    dy = 2 * (x @ w @ w) / x.size
    assert_close(w - trainer.parameters()["w"], (x @ w).T @ dy + x.T @ dy @ w.T)

    def idling(rounds):
        text = looped.replace("next = MatMul(h, w)", "next = Identity(h)")
        text = text.replace("y = Loop", "z = MatMul(x, w) y = Loop").replace("yes, x", "yes, z")
        return graft.Trainer(onnx_bytes(text, w=w, rounds=rounds, yes=np.bool_(True)), loss="mse")

    assert idling(np.int64(4096)).step({"x": x}, 0 * x) == pytest.approx(((x @ w) ** 2).mean())
    with pytest.raises(graft.Error, match="over 4096 rounds"):
        idling(np.int64(4097)).step({"x": x}, x)

    picky = "m (float[n, 4] x) => (int64[2, k] y) { z = MatMul(x, w) y = NonZero(z) }"
    with pytest.raises(graft.Error, match=r"NonZero 'y':\s+a size or a branch depends on data"):
        graft.Trainer(onnx_bytes(picky, w=w), loss="mse").step({"x": x}, x)


def test_half_weights_have_masters_in_f32(tmp_path):
    text = "m (float16[n, 4] x) => (float16[n, 3] y) { y = MatMul(x, w) }"
    trainer = graft.Trainer(onnx_bytes(text, w=np.ones((4, 3), np.float16)), optimizer=SGD(1e-5))
    for _ in range(5):
        trainer.step({"x": normal(8, 4).astype(np.float16)}, np.arange(8) % 3)
    assert 0 < np.abs(trainer.parameters()["w"] - 1).max() < 1e-4 < trainer.progress.loss_scale - 1
    trainer.export(tmp_path / "half.onnx")
    onnx.checker.check_model(tmp_path / "half.onnx", full_check=True)


@pytest.mark.parametrize("provider", ["library", "generated", "graph"])
@pytest.mark.parametrize("overflow", ["ieee", "saturate"])
def test_an_overflow_skips_the_step_and_lowers_the_scale(overflow, provider):
    how = {"overflow": overflow, "provider": provider, "fallback": "error", **NPU}
    trainer = graft.Trainer(mlp(), optimizer=Adam(0.02), loss_scale=2.0**26, **how)
    before = trainer.parameters()
    train(trainer, 1)
    assert trainer.progress == (1, 0, 1, 2.0**25)
    assert_identical(trainer.parameters(), before)
    losses = train(trainer, 100)
    assert np.mean(losses[-10:]) < 0.45

    before, (_, updates, skipped, scale) = trainer.parameters(), trainer.progress
    inputs, labels = batch(0)
    trainer.step({"x": inputs["x"] * 1e6}, labels)
    assert trainer.progress[1:] == (updates, skipped + 1, scale / 2)
    assert_identical(trainer.parameters(), before)
    assert trainer.evaluate(*batch(999)) < 0.5


def test_the_scale_grows_and_endless_overflow_is_an_error():
    x, labels = normal(4, 4), [0, 1, 2, 0]
    trainer = graft.Trainer(CLASSIFIER, loss_scale=4, precision="mixed_fp16")
    for _ in range(2000):
        trainer.step({"x": x}, labels)
    assert trainer.progress.loss_scale == 8
    trainer = graft.Trainer(lambda p, x: x @ p["w"], {"w": normal(4, 3)}, **NPU)
    with pytest.raises(graft.Error, match="at any loss scale"):
        for _ in range(40):
            trainer.step({"x": x * 1e7}, labels)


def test_a_device_without_the_mode_refuses_it():
    with pytest.raises(graft.Error, match="cannot have overflow=saturate"):
        graft.Trainer(mlp(), overflow="saturate")


def deep(layers=8, width=64):
    nodes = "".join(f"s{i} = MatMul(h{i}, w{i}) h{i + 1} = Gelu(s{i}) " for i in range(layers))
    weights = {f"w{i}": normal(width, width, seed=i) * 0.17 for i in range(layers)}
    return onnx_bytes(
        f"m (float[n, {width}] h0) => (float[n, {width}] h{layers}) {{ {nodes} }}", **weights
    )


def test_recomputation_saves_memory_and_changes_no_bit():
    def run(**how):
        trainer = graft.Trainer(deep(16), loss="mse", **how)
        for seed in range(2):
            trainer.step({"h0": normal(2048, 64, seed=seed)}, normal(2048, 64))
        return trainer.parameters(), trainer.explain()["peak_bytes"]

    expected, whole = run()
    for how, share in [
        ({"recompute": True}, 0.5),
        ({"recompute_at": ["h4", "h8", "h12"]}, 0.5),
        ({"recompute": int(whole * 0.7)}, 0.8),
    ]:
        parameters, peak = run(**how)
        assert_identical(parameters, expected)
        assert peak < whole * share
    with pytest.raises(graft.Error, match=r"the budget is 1\.0 MiB"):
        run(recompute="1MiB")
    with pytest.raises(graft.Error, match="matches the checkpoint 'h40'"):
        run(recompute_at="h40")


def test_offload_keeps_the_state_on_the_host():
    def run(offload):
        trainer = graft.Trainer(
            deep(8, 128), loss="mse", offload=offload, loss_scale=8, fallback="error", **NPU
        )
        for _ in range(3):
            trainer.step({"h0": normal(16, 128) * 0.1}, normal(16, 128))
        return trainer.parameters(), trainer.stats()["peak_device_bytes"]

    (expected, whole), (parameters, peak) = run(False), run(True)
    assert peak < whole - 2 * 8 * 128 * 128 * 4
    for name in expected:
        assert_close(parameters[name], expected[name])


X, LABELS = batch(0, size=8)[0]["x"], batch(0, size=8)[1]
WITH_NAN = np.where(np.arange(16) == 3, np.float32("nan"), X)


@pytest.mark.parametrize(
    ("x", "labels", "message"),
    [
        (
            X,
            [0, 1, 2, 4, 0, 0, 0, 0],
            "label 3 of the batch is 4, which is out of range for 4 classes",
        ),
        (X, [-1] * 8, "label 0 of the batch is -1"),
        (X, LABELS[:7], r"labels are i64\[7\], which does not fit the output, f32\[8,4\]"),
        (X, LABELS[:1], "does not fit the output"),
        (X, LABELS * 0.5, "does not fit the output"),
        (
            WITH_NAN,
            LABELS,
            "the loss is NaN, because there is a NaN or an infinity in the input 'x'",
        ),
        (X[:0], LABELS[:0], "the batch is empty"),
        (X[:1], LABELS[:1], "too few values in a channel"),
        (X.astype(np.float64), LABELS, "must be f32"),
    ],
)
def test_a_bad_batch_names_the_step_and_changes_nothing(x, labels, message, tmp_path):
    trainer, twin = graft.Trainer(mlp(0.1)), graft.Trainer(mlp(0.1))
    train(trainer, 2)
    with pytest.raises(graft.Error, match=rf"(?s)step 3.*{message}"):
        trainer.step({"x": x}, labels)
    assert train(trainer, 2, first=2) == train(twin, 4)[2:]
    assert_identical(trainer.parameters(), twin.parameters())


def test_divergence_and_a_bad_gradient_are_told_apart():
    trainer = graft.Trainer(
        lambda p, x: x @ p["w"], {"w": normal(16, 1)}, loss="mse", optimizer=SGD(1e3)
    )
    with pytest.raises(graft.Error, match=r"(?s)step \d+.*diverged.*lower learning rate"):
        for _ in range(50):
            trainer.step({"x": X}, X[:, 0])
    assert np.isfinite(trainer.parameters()["w"]).all()
    trainer = graft.Trainer(lambda p, x: x + ops.sqrt(p["w"]), {"w": 0 * X[0]}, loss="mse")
    with pytest.raises(graft.Error, match="the gradient of 'w' is not finite"):
        trainer.step({"x": X}, 2 * X)


def test_a_loss_of_its_own_does_not_stretch_the_labels_of_one_sample():
    trainer = graft.Trainer(CLASSIFIER, loss=lambda y, labels: ((y - labels) ** 2).mean())
    trainer.evaluate({"x": normal(1, 4)}, normal(1, 3))
    trainer.evaluate({"x": normal(5, 4)}, normal(3))
    for call in (trainer.step, trainer.evaluate):
        with pytest.raises(graft.Error, match="the labels have the length 1, but the output has 5"):
            call({"x": normal(5, 4)}, normal(1, 3))


def test_inputs_of_two_lengths_are_refused():
    text = "m (float[n, 4] a, float[n, 4] b) => (float[n, 4] y) { c = Add(a, b) y = MatMul(c, w) }"
    trainer = graft.Trainer(onnx_bytes(text, w=normal(4, 4)))
    with pytest.raises(
        graft.Error, match=r"step 1:\s+the input 'b' has the length 1, but 'a' has 2"
    ):
        trainer.step({"a": normal(2, 4), "b": normal(1, 4)}, [0, 1])


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"loss": "crossentropy"}, "did you mean 'cross_entropy'"),
        ({"optimizer": "sgd"}, "graft.optim"),
        ({"freeze": "w2"}, "no weight matches 'w2'"),
        ({"freeze": "*"}, "every parameter is frozen"),
        ({"output": "feature"}, "did you mean 'features'"),
        ({"head": -1}, "head cannot be -1"),
        ({"accumulate": 0}, "accumulate cannot be 0"),
        ({"clip_norm": "1"}, "clip_norm cannot be '1'"),
        ({"recompute": "much"}, "recompute cannot be"),
        ({"devise": "cpu"}, "did you mean 'device'"),
    ],
)
def test_bad_settings(how, message):
    with pytest.raises(graft.Error, match=message):
        graft.Trainer(mlp(), **how)


def test_bad_optimizers_and_schedules():
    for make in [
        lambda: SGD(-1),
        lambda: SGD(nesterov=True),
        lambda: Adam(betas=(1, 0.9)),
        lambda: Adam(betas=0.9),
        lambda: graft.optim.schedule("cosine", 5, 5),
    ]:
        with pytest.raises(graft.Error):
            make()
    assert [graft.optim.schedule("linear", 6, 2)(i) for i in range(8)] == [
        0.5,
        1,
        1,
        0.75,
        0.5,
        0.25,
        0,
        0,
    ]


def test_the_feed_uploads_ahead_but_not_far():
    trainer, twin = graft.Trainer(mlp(), **NPU), graft.Trainer(mlp(), **NPU)
    made, x = [], np.empty((32, 16), np.float32)

    def loader():
        for seed in range(6):
            inputs, labels = batch(seed)
            x[...] = inputs["x"]  # A loader may reuse its arrays.
            made.append(seed)
            yield {"x": x}, labels
        raise OSError("the disk is gone")

    losses = []
    with pytest.raises(OSError, match="the disk is gone"):
        for inputs, labels in trainer.feed(loader(), depth=2):
            assert inputs["x"].device == "simnpu"
            losses.append(trainer.step(inputs, labels))
            while len(made) < min(len(losses) + 2, 6):
                time.sleep(0.001)
            assert len(made) <= len(losses) + 2
    assert losses == train(twin, 6)


def test_the_feed_ends_with_its_loop():
    before = threading.active_count()
    for _ in graft.Trainer(mlp()).feed(map(batch, range(10**9))):
        break
    assert threading.active_count() == before


@pytest.mark.parametrize("pause", [0, 1000])
def test_ctrl_c_stops_the_feed(pause, tmp_path):
    (tmp_path / "m.onnx").write_bytes(mlp())
    script = f"""
import graft, numpy, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.
def loader():
    while True:
        yield {{"x": numpy.ones((8, 16), "f4")}}, numpy.zeros(8, int)
        time.sleep({pause})
trainer = graft.Trainer("m.onnx")
for batch in trainer.feed(loader()):
    trainer.step(*batch)
    if trainer.progress.batches == 1: print(flush=True)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        try:
            assert process.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")
        finally:
            process.kill()
    assert process.returncode == -signal.SIGINT


@pytest.mark.slow
def test_published_minilm_learns_a_sentiment(minilm, tmp_path):
    from tokenizers import Padding, Tokenizer

    import embed

    tokenizer = Tokenizer.from_file(embed.fetch("tokenizer.json")).compile()

    def encode(things, good, bad):
        texts = [f"The {thing} was {word}." for thing in things for word in good + bad]
        rows = tokenizer.encode_batch(texts, padding=Padding())
        fields = {
            "input_ids": "ids",
            "attention_mask": "attention_mask",
            "token_type_ids": "type_ids",
        }
        inputs = {name: np.int64([getattr(row, f) for row in rows]) for name, f in fields.items()}
        return inputs, np.array(([1] * len(good) + [0] * len(bad)) * len(things))

    seen = encode(
        ["film", "meal", "hotel"], ["great", "lovely", "superb"], ["awful", "dull", "poor"]
    )
    unseen = encode(["concert", "long trip"], ["wonderful", "excellent"], ["terrible", "boring"])
    trainer = graft.Trainer(minilm, head=2, optimizer=AdamW(1e-4), fallback="error")
    before = trainer.parameters()
    losses = [trainer.step(*seen) for _ in range(25)]
    assert losses[-1] < losses[0] / 3 and len(trainer.trained) == 103
    assert all((x != before[name]).any() for name, x in trainer.parameters().items())
    assert (trainer.predict(unseen[0])[0].argmax(1) == unseen[1]).all()
    assert_exports(trainer, unseen[0], tmp_path)

"""Finding and reading Paddle's files, and refusing other formats. These need no Paddle."""

import json
import pickle
import re
import shutil
import zipfile

import numpy as np
import pytest

import graft
from paddle_files import STORED, VERSIONS, arrays_in, assert_matches_paddle

PROGRAMS = {2: "model.pdmodel", 3: "model.json"}


@pytest.fixture
def folder(version, tmp_path):
    return shutil.copytree(STORED[version], tmp_path / "saved")


def refusal(cli, model):
    return cli("run", model, "--device", "ref", status=2).stderr


@VERSIONS
def test_branches_and_loops(version):
    assert_matches_paddle(STORED[version])


@VERSIONS
def test_by_file_prefix_or_folder(version, folder):
    (folder / "config.json").write_text("{}")
    for name in (PROGRAMS[version], "model", "model.pdiparams", ""):
        assert_matches_paddle(folder, folder / name, device="ref")


@VERSIONS
def test_every_command_takes_it(version, folder, cli, tmp_path):
    given = [folder, "-i", folder / "in0.npz"]
    for command in ("run", "explain", "diff"):
        cli(command, *given)
    cli("bench", *given, "--runs", 1)
    assert "linear_0.w_0" in cli("train", folder, "--list").stdout
    cli("compile", *given, "-o", "model.graft")
    actual = graft.Session(tmp_path / "model.graft").run(None, arrays_in(folder / "in0.npz"))
    np.testing.assert_allclose(actual[0], arrays_in(folder / "out0.npz")["arr_0"], rtol=1e-4)


@pytest.mark.parametrize("version", [3])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_program_that_an_editor_has_saved(folder, encoding):
    program = json.loads((folder / "model.json").read_text())
    text = "// a note\n" + json.dumps(dict(reversed(program.items())), indent=2).replace(
        "\n", "\r\n"
    )
    (folder / "model.json").write_text(text, encoding=encoding, newline="")
    assert_matches_paddle(folder, device="ref")


@VERSIONS
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (None, "model.pdiparams', is missing"),
        (lambda data: b"", "it is empty"),
        (lambda data: data[:-3], "linear_0.w_0.*truncated"),
        (lambda data: data + data, "more than the program's 2 parameters"),
        (lambda data: data[40:] + data[:40], r"declares f32\[4\], but the file has f32\[4,4\]"),
        (lambda data: b"\1" + data, "damaged"),
        (lambda data: pickle.dumps({"StructuredToParameterName@@": {}}), "paddle.jit.save"),
    ],
)
def test_parameters_that_do_not_fit(folder, cli, change, message):
    file = folder / "model.pdiparams"
    file.write_bytes(change(file.read_bytes())) if change else file.unlink()
    assert re.search(message, refusal(cli, folder), re.DOTALL)


@VERSIONS
def test_a_newer_version(version, folder, cli):
    file = folder / PROGRAMS[version]
    data = file.read_bytes()
    # A later field overrides an earlier one.
    newer = data + b"\x22\x05\x08\xc0\x96\xb1\x02"
    file.write_bytes(newer if version == 2 else data.replace(b'"version":4', b'"version":5'))
    assert "its program has version 5" in refusal(cli, folder)


@VERSIONS
def test_unknown_ops_are_all_listed(version, folder, cli):
    file = folder / PROGRAMS[version]
    file.write_bytes(file.read_bytes().replace(b"abs", b"fft").replace(b"less_than", b"less_salt"))
    assert re.search("not supported:\n +fft: node.*\n +less_salt: node", refusal(cli, folder))


@pytest.mark.parametrize("version", [3])
def test_an_unknown_attribute_is_refused_unless_it_is_off(folder, cli):
    file = folder / "model.json"
    text = file.read_text()
    abs_with = '"1.abs","A":[{{"AT":{{"#":"0.a_bool","D":{}}},"N":"squared"}}]'.format
    file.write_text(text.replace('"1.abs","A":[]', abs_with("false")))
    assert_matches_paddle(folder, device="ref")
    file.write_text(text.replace('"1.abs","A":[]', abs_with("true")))
    assert "its attribute 'squared' is not supported" in refusal(cli, folder)


@VERSIONS
def test_two_models_in_a_folder(version, folder, cli):
    shutil.copy(folder / PROGRAMS[version], folder / PROGRAMS[version].replace("model.", "b."))
    assert "several Paddle models" in refusal(cli, folder)


@VERSIONS
def test_a_program_as_bytes(version):
    with pytest.raises(graft.Error, match="give the model's path"):
        graft.Session((STORED[version] / PROGRAMS[version]).read_bytes())


def program_of_doubles(shape, values):
    """One whose output is an `assign_value`."""

    def op(kind, inputs, result, **attributes):
        tensor = {"#": "0.t_dtensor", "D": [{"#": "0.t_f64"}, shape]}
        return {
            "#": f"1.{kind}",
            "I": [{"%": each} for each in inputs],
            "O": [{"%": result, "TT": tensor}],
            "A": [{"N": key, "AT": value} for key, value in attributes.items()],
        }

    def one(kind, value):
        return {"#": f"0.a_{kind}", "D": value}

    lists = {"shape": one("array", [one("i64", size) for size in shape])}
    if values:
        lists["values"] = one("array", [one("f64", value) for value in values])
    ops = [
        op("assign_value", [], 1, dtype=one("dtype", "float64"), **lists),
        op("fetch", [1], 2, col=one("i32", 0), name=one("str", "y")),
    ]
    program = {"regions": [{"blocks": [{"args": [], "ops": ops}]}]}
    return json.dumps({"base_code": {"magic": "pir", "version": 4}, "program": program}).encode()


@pytest.mark.parametrize("device", ["ref", "cpu"])
@pytest.mark.parametrize("count", [0, 2, 5000])
def test_listed_doubles_are_exact(count, device):
    (y,) = graft.Session(program_of_doubles([count], [0.1] * count), device=device).run(None, {})
    np.testing.assert_array_equal(y, np.full(count, 0.1), strict=True)


def test_a_list_without_its_values():
    with pytest.raises(graft.Error, match="cannot reshape"):
        graft.Session(program_of_doubles([3], []), device="ref").run(None, {})


@VERSIONS
def test_damaged_programs_open_or_are_refused(version, folder):
    file = folder / PROGRAMS[version]
    data, random, refused = file.read_bytes(), np.random.default_rng(0), 0
    inputs = arrays_in(folder / "in0.npz")
    for _ in range(300):
        damaged = bytearray(data)
        for at in random.integers(len(data), size=2):
            damaged[at] = data[random.integers(len(data))]
        file.write_bytes(damaged)
        try:
            graft.Session(file, device="ref", timeout=0.5).run(None, inputs)
        except graft.Error:
            refused += 1
    assert 0 < refused < 300


class Trap:
    def __reduce__(self):
        return open, ("unpickled", "w")


def pytorch_archive(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps(Trap()))


def field(number, payload):
    return bytes([number << 3 | 2, len(payload)]) + payload


NODE = field(1, field(1, b"x") + field(2, b"Placeholder"))
SAVED_MODEL = b"\x08\x01" + field(2, field(1, field(4, b"serve")) + field(2, NODE))
OTHER_FORMATS = {
    "saved_model.pb": (SAVED_MODEL, "SavedModel.*tf2onnx.convert --saved-model"),
    "frozen.pb": (NODE * 3, "TensorFlow graph.*--graphdef"),
    "model.tflite": (b"\x1c\0\0\0TFL3" + bytes(40), "TensorFlow Lite.*--tflite"),
    "model.pt": (pytorch_archive, "pickled PyTorch.*torch.onnx.export"),
    "old.pth": (pickle.dumps(0x1950A86A20F9469CFC6C, 2) + bytes(9), "pickled PyTorch"),
    "model.pdparams": (
        pickle.dumps({"w": Trap(), "StructuredToParameterName@@": {}}, 4),
        "Paddle's parameters.*paddle.jit.save",
    ),
    "model.pkl": (pickle.dumps(Trap()), "Python pickle"),
    "model.gguf": (b"GGUF\3\0\0\0" + bytes(40), "GGUF.*graft generate"),
}


@pytest.mark.parametrize("name", OTHER_FORMATS)
def test_other_formats_get_directions(name, cli, tmp_path):
    content, message = OTHER_FORMATS[name]
    content(tmp_path / name) if callable(content) else (tmp_path / name).write_bytes(content)
    assert re.search(message, refusal(cli, name), re.DOTALL)
    assert re.search(message, cli("train", name, "--list", status=2).stderr, re.DOTALL)
    assert not (tmp_path / "unpickled").exists()


def test_the_folder_of_a_saved_model(cli, tmp_path):
    (tmp_path / "saved_model.pb").write_bytes(SAVED_MODEL)
    assert "--saved-model" in refusal(cli, tmp_path)

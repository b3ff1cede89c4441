"""Preprocessing images, against NumPy."""

import re

import numpy as np
import pytest

import graft
from helpers import ascend_files, assert_close, normal, onnx_bytes

BT601 = np.array([[298, 0, 409], [298, -100, -208], [298, 516, 0]])


def model_of(axes):
    return onnx_bytes(f"g (float[{axes}] x) => (float[{axes}] y) {{ y = Identity(x) }}")


def pixels(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def from_nv12(data):
    height = data.shape[1] // 3 * 2
    pairs = data[:, height:].reshape(len(data), height // 2, -1, 2).repeat(2, 1).repeat(2, 2)
    return np.concatenate([data[:, :height, :, None], pairs], -1).astype(np.int64)


def converted(image, matrix, bias):
    return ((image - bias) @ np.transpose(matrix) >> 8).clip(0, 255)


def run(axes, image, **options):
    return graft.Session(model_of(axes), **options).run(None, {"x": image})[0]


@pytest.mark.parametrize("device", ["cpu", "simnpu"])
def test_every_stage(device):
    image = pixels(2, 18, 16)
    stages = {"format": "nv12", "size": "16x12", "swap": "on", "crop": (3, 1, 8, 7)}
    stages |= {"mean": (1, 2, 3), "std": (4, 5, 6), "pad": (1, 2, 0, 1), "pad_value": -1}
    rgb = converted(from_nv12(image)[:, 1:8, 3:11, [0, 2, 1]], BT601, [16, 128, 128])
    expected = np.pad(
        (rgb - [1, 2, 3]) / [4, 5, 6], [(0, 0), (2, 1), (1, 0), (0, 0)], constant_values=-1
    )
    actual = run("n, 3, 10, 9", image, preprocess=stages, device=device, fallback="error")
    assert_close(actual, expected.transpose(0, 3, 1, 2))


@pytest.mark.parametrize(
    ("axes", "stages", "shape", "expected"),
    [
        ("n, h, w, 3", "swap=on", (2, 5, 7, 3), lambda x: x[..., ::-1]),
        ("1, 3, h, w", "format=rgba", (1, 5, 7, 4), lambda x: x[..., :3].transpose(0, 3, 1, 2)),
        ("1, 1, 5, 7", "format=gray,std=2", (1, 5, 7, 1), lambda x: x.reshape(1, 1, 5, 7) / 2),
        ("n, h, w, 3", "format=nv12,colors=yuv", (1, 6, 4), from_nv12),
    ],
)
def test_formats(axes, stages, shape, expected):
    assert_close(run(axes, pixels(*shape), preprocess=stages), expected(pixels(*shape)))


def test_it_is_one_kernel_and_is_compiled_in(cli, tmp_path):
    text = "g (float[1, 3, 8, 8] x) => (float[1, 4, 6, 6] y) { y = Conv(x, w) }"
    (tmp_path / "model.onnx").write_bytes(onnx_bytes(text, w=normal(4, 3, 3, 3)))
    cli("compile", "model.onnx", "--set=preprocess=format=nv12,std=255", "-o", "model.graft")
    session = graft.Session(tmp_path / "model.graft")
    assert session.get_inputs() == [graft.Port("x", [1, 12, 8], "tensor(uint8)")]
    session.run(None, {"x": pixels(1, 12, 8)})
    assert sum(step["origin_ops"] == ["Preprocess"] for step in session.explain()["steps"]) == 1


@pytest.mark.parametrize("path", ascend_files("aipp"), ids=lambda path: path.name)
def test_published_files(path):
    keys = dict(re.findall(r"(\w+)\s*:\s*(\S+)", re.sub("#.*", "", path.read_text())))

    def numbers(pattern, usual=0, among=range(3)):
        return np.array([float(keys.get(pattern.format(i), usual)) for i in among])

    height, width = numbers("src_image_size_{}", 32, "hw").astype(int)
    is_yuv = keys["input_format"] == "YUV420SP_U8"
    data = pixels(1, height * 3 // 2, width) if is_yuv else pixels(1, height, width, 3)
    image = from_nv12(data) if is_yuv else data
    if keys.get("rbuv_swap_switch") == "true":
        image = image[..., ::-1]
    if keys.get("crop") == "true":
        (top, left), (rows, columns) = (
            numbers(key, among="hw").astype(int) for key in ("load_start_pos_{}", "crop_size_{}")
        )
        image = image[:, top : top + rows, left : left + columns]
    if keys.get("csc_switch") == "true":
        matrix = [numbers(f"matrix_r{row}c{{}}").astype(int) for row in range(3)]
        image = converted(image, matrix, numbers("input_bias_{}").astype(int))
    image = (image - numbers("mean_chn_{}") - numbers("min_chn_{}")) * numbers("var_reci_chn_{}", 1)
    sides = numbers("{}_padding_size", among=["top", "bottom", "left", "right"]).astype(int)
    image = np.pad(image, [(0, 0), sides[:2], sides[2:], (0, 0)]).transpose(0, 3, 1, 2)
    assert_close(run(", ".join(map(str, image.shape)), data, aipp=path), image)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(tmp_path, encoding):
    text = (
        '# 均值\r\naipp_op:{input_format:"xrgb8888_u8" ax_swap_switch:True;\r\n\tmin_chn_1 : +2.5 }'
    )
    (tmp_path / "aipp.cfg").write_bytes(text.encode(encoding))
    actual = run("1, 2, 2, 3", pixels(1, 2, 2, 4), aipp=tmp_path / "aipp.cfg")
    assert_close(actual, pixels(1, 2, 2, 4)[..., 1:] - [0, 2.5, 0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "ends where 'aipp_op' should be"),
        ("aipp_op { input_format: RGB888_U8", "ends where a key"),
        ("aipp_op { }", "(?s)input_format.*missing"),
        ("aipp_op { input_format: RGB888_U8\n mean_ch_0: 1 }", "(?s)line 2.*mean_chn_0"),
        ("aipp_op { input_format: RGB888_U8 crop: yes }", "cannot be 'yes'"),
        ("aipp_op { aipp_mode: dynamic }", "not supported"),
        ("aipp_op { input_format: RGB888_U8 related_input_rank: 1 }", "no input '1'"),
        ("aipp_op { input_format: RGB888_U8 src_image_size_w: 9 }", "width is 4, but"),
    ],
)
def test_mistakes_in_a_file(tmp_path, text, message):
    (tmp_path / "aipp.cfg").write_text(text)
    with pytest.raises(graft.Error, match=message):
        graft.Session(model_of("1, 3, 4, 4"), aipp=tmp_path / "aipp.cfg")


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ("maen=1", "did you mean 'mean'"),
        ("mean=1:2", "one for each of three"),
        ("std=0", "divides by 0"),
        ("input=z", "no input 'z'"),
        ("format=gray", "a gray image has one"),
        ("size=4x4,crop=1:0:4:4", "does not lie within an image of 4x4"),
    ],
)
def test_mistakes_in_the_option(stages, message):
    with pytest.raises(graft.Error, match=message):
        run("1, 3, 4, 4", pixels(1, 4, 4, 3), preprocess=stages)


def test_a_trainer_refuses_it(classifier):
    with pytest.raises(graft.Error, match="only a session"):
        graft.Trainer(classifier, preprocess="std=255")

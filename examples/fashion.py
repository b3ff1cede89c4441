"""Writes an untrained CNN and Fashion-MNIST into a folder, for `graft train`.

With --score, it gives the test accuracy of an ONNX file on ONNX Runtime instead.
"""

import argparse
import gzip
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import graft
from graft import Tensor, ops

DATA = Path("/usr/share/datasets/fashion-mnist")
"""Where Debian's package dataset-fashion-mnist puts the images, which are Zalando's."""

SIDE = 28
LAYERS = {
    "conv1": (32, 1, 3, 3),
    "conv2": (64, 32, 3, 3),
    "hidden": (128, 64 * 7 * 7),
    "classes": (10, 128),
}


def cnn(p: dict[str, Tensor], image: Tensor) -> Tensor:
    assert image.shape[1:] == (SIDE, SIDE)  # That also fixes these sizes in the file.
    x = image[:, None].astype("float32") / 255
    for name in ("conv1", "conv2"):
        x = ops.conv(x, p[f"{name}.weight"], padding=1) + p[f"{name}.bias"][:, None, None]
        x = ops.max_pool(ops.relu(x), 2)
    x = ops.relu(x.reshape(x.shape[0], -1) @ p["hidden.weight"].T + p["hidden.bias"])
    return x @ p["classes.weight"].T + p["classes.bias"]


def untrained() -> dict[str, NDArray[Any]]:
    random, parameters = np.random.default_rng(0), {}
    for name, shape in LAYERS.items():
        deviation = (2 / np.prod(shape[1:])) ** 0.5
        parameters[f"{name}.weight"] = random.normal(0, deviation, shape).astype(np.float32)
        parameters[f"{name}.bias"] = np.zeros(shape[0], np.float32)
    return parameters


def read(part: str) -> tuple[NDArray[Any], NDArray[Any]]:
    def numbers(kind: str, header: int) -> NDArray[Any]:
        data = gzip.decompress((DATA / f"{part}-{kind}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header)

    return numbers("images-idx3", 16).reshape(-1, SIDE, SIDE), numbers("labels-idx1", 8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--score", action="store_true")
    arguments = parser.parse_args()
    images, labels = read("t10k")
    if arguments.score:
        import onnxruntime

        (scores,) = onnxruntime.InferenceSession(arguments.path).run(None, {"image": images})
        print(f"On ONNX Runtime: accuracy {(scores.argmax(1) == labels).mean():.2%}")
        return

    arguments.path.mkdir(parents=True, exist_ok=True)
    trainer = graft.Trainer(cnn, untrained())
    trainer.predict({"image": images[:8]})
    trainer.export(arguments.path / "cnn.onnx")
    for name, (image, label) in {"test": (images, labels), "train": read("train")}.items():
        np.savez(arguments.path / f"{name}.npz", image=image, labels=label)


if __name__ == "__main__":
    main()

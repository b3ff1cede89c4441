"""Exports the benchmark's models as NAME.onnx and NAME.in.npz."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import torch

from cases import STAMP, ZOO
from recipes import RECIPES, Positional, Recipe, build

SAME_FILE = dict.fromkeys(["minilm_16tokens", "minilm_512tokens", "minilm_batch8"], "minilm")
"""These only give other inputs to a model whose sizes vary."""

QUANTISED = {"minilm_int8": "dynamic", "resnet50_qdq": "static"}


def write_onnx(recipe: Recipe, model: Path) -> None:
    torch.onnx.export(
        Positional(recipe).eval(),
        tuple(recipe.inputs.values()),
        str(model),
        input_names=list(recipe.inputs),
        output_names=list(recipe.call(recipe.inputs)),
        dynamic_axes=dict.fromkeys(recipe.inputs, recipe.varying or {}),
        opset_version=20,
        dynamo=False,  # Most published ONNX files come from the tracing exporter.
    )


def export(name: str, folder: Path) -> None:
    print(f"Exporting {name}", flush=True)
    recipe, model = build(name), folder / f"{name}.onnx"
    np.savez(model.with_suffix(".in.npz"), **recipe.inputs)
    model.unlink(missing_ok=True)
    if shared := SAME_FILE.get(name):
        model.symlink_to(f"{shared}.onnx")
        if not model.exists():
            export(shared, folder)
        return
    write_onnx(recipe, model)
    if name in QUANTISED:
        from quantise import quantise  # The other models do without ONNX Runtime.

        quantise(model, static=QUANTISED[name] == "static")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "--only", nargs="+", choices=RECIPES, metavar="NAME", help="default: the zoo"
    )
    which.add_argument("--beyond-zoo", action="store_true", help="the models of the other suites")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")  # The tracer warns of every size that it takes as constant.
    torch.set_grad_enabled(False)
    torch.backends.mha.set_fastpath_enabled(False)  # That fused attention op cannot be exported.
    others = [name for name in RECIPES if name not in ZOO]
    for name in arguments.only or (others if arguments.beyond_zoo else ZOO):
        export(name, arguments.folder)
    (arguments.folder / STAMP).touch()


if __name__ == "__main__":
    main()

"""Exports or downloads the models for hub.py that a folder lacks, with inputs of two sizes.

NAME.EXPORTER gives NAME.EXPORTER.onnx, NAME.0.npz and NAME.1.npz. If PyTorch cannot export the
model, NAME.EXPORTER.failed says why.
"""

import argparse
import tempfile
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download

from hub_models import CASES, FILES, NETWORKS, TORCHVISION
from recipes import Positional, Recipe, Tensors, roughen


class Network(NamedTuple):
    module: Any
    call: Callable[[Tensors], Tensors]
    inputs: list[Tensors]
    """The axes on which these differ are exported as varying."""


def images(*shapes: tuple[int, int, int]) -> list[Tensors]:
    return [{"image": torch.rand(count, 3, height, width)} for count, height, width in shapes]


def tokens(*shape: int) -> Any:
    return torch.randint(5, 5000, shape)


def resnet18(repository: str) -> Network:
    module = timm.create_model(f"hf-hub:{repository}", pretrained=True)
    sizes = images((2, 224, 224), (1, 288, 256))
    return Network(module, lambda x: {"logits": module(x["image"])}, sizes)


def vit(repository: str) -> Network:
    module = transformers.ViTForImageClassification.from_pretrained(repository)
    sizes = images((2, 224, 224), (1, 224, 224))
    return Network(module, lambda x: {"logits": module(x["image"]).logits}, sizes)


def detr(repository: str) -> Network:
    module = transformers.DetrForObjectDetection.from_pretrained(repository)

    def call(x: Tensors) -> Tensors:
        found = module(x["image"])
        return {"logits": found.logits, "boxes": found.pred_boxes}

    return Network(module, call, images((1, 320, 416), (1, 384, 288)))


def distilgpt2(repository: str) -> Network:
    module = transformers.GPT2LMHeadModel.from_pretrained(repository)
    layers = range(module.config.n_layer)

    def inputs(new: int, past: int) -> Tensors:
        seen = module.eval()(tokens(1, past)).past_key_values.layers
        given = {"input_ids": tokens(1, new), "mask": torch.ones(1, past + new, dtype=torch.long)}
        for i in layers:
            given |= {f"past_key_{i}": seen[i].keys, f"past_value_{i}": seen[i].values}
        return {name: tensor.contiguous() for name, tensor in given.items()}

    def call(x: Tensors) -> Tensors:
        past = [(x[f"past_key_{i}"], x[f"past_value_{i}"]) for i in layers]
        cache = transformers.DynamicCache(past)
        for layer, pair in zip(cache.layers, past, strict=True):
            layer.keys, layer.values = pair
        found = module(x["input_ids"], attention_mask=x["mask"], past_key_values=cache)
        outputs = {"logits": found.logits}
        for i, layer in enumerate(cache.layers):
            outputs |= {f"present_key_{i}": layer.keys, f"present_value_{i}": layer.values}
        return outputs

    return Network(module, call, [inputs(24, 9), inputs(1, 100)])


def decoding(module: Any) -> Callable[[Tensors], Tensors]:
    def call(x: Tensors) -> Tensors:
        # Given no mask, transformers infers one with an op that the exporter cannot write.
        everything = torch.ones_like(x["decoder_input_ids"])
        return {"logits": module(**x, decoder_attention_mask=everything, use_cache=False).logits}

    return call


def t5(repository: str) -> Network:
    sizes = [
        {
            "input_ids": tokens(batch, source),
            "attention_mask": (torch.arange(source) < source - 3).long().repeat(batch, 1),
            "decoder_input_ids": tokens(batch, target),
        }
        for batch, source, target in [(2, 40, 12), (1, 100, 30)]
    ]
    module = transformers.T5ForConditionalGeneration.from_pretrained(repository)
    return Network(module, decoding(module), sizes)


def whisper(repository: str) -> Network:
    sizes = [
        {"input_features": torch.randn(1, 80, 3000) / 2, "decoder_input_ids": tokens(1, count)}
        for count in (6, 40)
    ]
    module = transformers.WhisperForConditionalGeneration.from_pretrained(repository)
    return Network(module, decoding(module), sizes)


def wav2vec2(repository: str) -> Network:
    module = transformers.Wav2Vec2ForCTC.from_pretrained(repository)
    sizes = [{"audio": torch.randn(1, samples)} for samples in (16000, 27000)]
    return Network(module, lambda x: {"logits": module(x["audio"]).logits}, sizes)


LOADERS = {f.__name__: f for f in (resnet18, vit, detr, distilgpt2, t5, whisper, wav2vec2)}


def untrained(name: str) -> Network:
    task = TORCHVISION[name]
    keywords: dict[str, Any] = {} if task == "classify" else {"weights_backbone": None}
    if task == "detect":  # Untrained, it is sure of nothing, and would find nothing.
        keywords |= {"rpn_score_thresh": 0.0, "box_score_thresh": 0.0, "num_classes": 5}
    module = roughen(torchvision.models.get_model(name, **keywords))

    def call(x: Tensors) -> Tensors:
        if task == "detect":
            return dict(module([x["image"][0]])[0])
        return {"scores": module(x["image"])["out"] if task == "segment" else module(x["image"])}

    # Batch norm needs real statistics, or activations vanish on their way through the layers.
    samples = torch.rand(4, 3, 224, 224)
    if task == "detect":
        samples = module.transform(list(torch.rand(4, 3, 300, 400)))[0].tensors
    torch.optim.swa_utils.update_bn([samples], module.backbone if task == "detect" else module)
    # The tracer takes as constant what Swin and the detector decide from an image's size.
    if name == "swin_t":
        return Network(module, call, images((2, 224, 224), (1, 224, 224)))
    if task == "detect":
        return Network(module, call, images((1, 300, 400), (1, 360, 280)))
    return Network(module, call, images((2, 224, 224), (1, 256, 288)))


def export(network: Network, path: Path, dynamo: bool) -> None:
    first, second = network.inputs
    varying = {
        name: [axis for axis, size in enumerate(x.shape) if size != second[name].shape[axis]]
        for name, x in first.items()
    }
    any_size = tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in varying.values())
    network.module.eval()
    torch.onnx.export(
        Positional(Recipe(network.module, first, network.call)).eval(),
        tuple(first.values()),
        path,
        input_names=list(first),
        output_names=list(network.call(first)),
        dynamo=dynamo,
        **(
            {"dynamic_shapes": (any_size,), "verbose": False}
            if dynamo
            else {"dynamic_axes": varying, "opset_version": 17}
        ),
    )


def file_inputs(name: str, length: int) -> Tensors:
    if name == "piper":
        return {
            "input": torch.randint(3, 60, (1, length)),
            "input_lengths": torch.tensor([length]),
            "scales": torch.tensor([0.0, 1.0, 0.0]),  # The first and last scale the noise.
        }
    if name == "kokoro":
        return {
            "input_ids": torch.randint(43, 69, (1, length // 3)),
            "style": torch.randn(1, 256) / 10,
            "speed": torch.ones(1),
        }
    ids = tokens(1, 2 * length)
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids), "token_type_ids": ids * 0}


def save_inputs(inputs: list[Tensors], stem: Path) -> None:
    for i, tensors in enumerate(inputs):
        np.savez(f"{stem}.{i}.npz", **tensors)


def make(folder: Path, case: str) -> None:
    name, exporter = case.split(".")
    torch.manual_seed(1)
    if name in FILES:
        save_inputs([file_inputs(name, length) for length in (30, 51)], folder / name)
        (folder / f"{case}.onnx").symlink_to(hf_hub_download(*FILES[name]))
        return
    network = LOADERS[name](NETWORKS[name]) if name in NETWORKS else untrained(name)
    save_inputs(network.inputs, folder / name)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        try:
            export(network, Path(scratch, f"{case}.onnx"), dynamo=exporter == "dynamo")
        except Exception:
            (folder / f"{case}.failed").write_text(traceback.format_exc())
            return
        # The model comes after its data, so that an interrupted export is done again.
        for path in sorted(Path(scratch).iterdir(), reverse=True):
            path.rename(folder / path.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="NAME.EXPORTER")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # The tracer warns of every size that it takes as constant.
    torch.set_grad_enabled(False)
    torch.backends.mha.set_fastpath_enabled(False)  # That fused attention op cannot be exported.
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for case in arguments.cases:
        if any((arguments.folder / f"{case}.{end}").exists() for end in ("onnx", "failed")):
            continue
        print(f"Exporting {case}", flush=True)
        make(arguments.folder, case)


if __name__ == "__main__":
    main()

"""Exports the benchmark's models, with seeded random weights, as NAME.onnx and NAME.in.npz.

This is the only part of the project that needs PyTorch. Speed does not depend on what the weights
have learnt, so nothing is downloaded.
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torchvision import models as vision

TOKENS = 128

Tensors = dict[str, Any]


class Recipe(NamedTuple):
    network: Any
    inputs: Tensors
    call: Callable[[Tensors], Tensors]
    """Runs the network, from named inputs to named outputs."""
    varying: dict[int, str] | None = None
    """The axes of every input that may vary."""


def roughen(network: Any) -> Any:
    """Adds noise to any parameter that starts constant, as trained ones are not.

    The exporter would merge equal biases, and a layer of zeros would hide faults before it.
    """
    for parameter in network.parameters():
        if parameter.min() == parameter.max():
            parameter += torch.normal(0.0, 0.03, parameter.shape)
    return network.eval()


def classifier(network: Any) -> Recipe:
    images = torch.randn(8, 3, 224, 224)
    # Batch norm needs real statistics, or activations vanish on their way through the layers.
    torch.optim.swa_utils.update_bn([images], roughen(network))
    return Recipe(network, {"image": images[:1]}, lambda x: {"logits": network(x["image"])})


def some_tokens(network: Any, count: int) -> Any:
    return torch.randint(0, network.config.vocab_size, (1, count))


def encoder(width: int, depth: int, varying: dict[int, str] | None = None) -> Recipe:
    config = transformers.BertConfig(
        hidden_size=width, intermediate_size=4 * width, num_hidden_layers=depth
    )
    network = roughen(transformers.BertModel(config, add_pooling_layer=False))
    inputs = {
        "input_ids": some_tokens(network, TOKENS),
        "attention_mask": (torch.arange(TOKENS) < 0.9 * TOKENS).long()[None],
    }
    return Recipe(network, inputs, lambda x: {"last_hidden_state": network(**x)[0]}, varying)


def small_llama() -> Any:
    """The architecture of SmolLM2-135M."""
    config = transformers.LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
    )
    return transformers.LlamaForCausalLM(config)


def whole_prompt(network: Any) -> Recipe:
    def call(x: Tensors) -> Tensors:
        # Given no mask, transformers infers one with an op that the exporter cannot write.
        everything = torch.ones_like(x["input_ids"])
        return {"logits": network(**x, attention_mask=everything, use_cache=False).logits}

    return Recipe(roughen(network), {"input_ids": some_tokens(network, TOKENS)}, call)


def next_token(network: Any) -> Recipe:
    """One step of generation after a prompt, with keys and values as inputs and outputs."""
    config = network.config
    layers = range(config.num_hidden_layers)
    shape = (1, config.num_key_value_heads, TOKENS, config.head_dim)
    inputs = {"input_ids": some_tokens(network, 1)}
    inputs |= {f"past_{part}_{i}": torch.randn(shape) for i in layers for part in ("key", "value")}

    def call(x: Tensors) -> Tensors:
        past = [(x[f"past_key_{i}"], x[f"past_value_{i}"]) for i in layers]
        cache = transformers.DynamicCache(past)
        # The cache took copies, which would be exported as work that no real decoder does.
        for layer, pair in zip(cache.layers, past, strict=True):
            layer.keys, layer.values = pair
        outputs = {"logits": network(x["input_ids"], past_key_values=cache).logits}
        for i, layer in enumerate(cache.layers):
            outputs |= {f"present_key_{i}": layer.keys, f"present_value_{i}": layer.values}
        return outputs

    return Recipe(roughen(network), inputs, call)


RECIPES: dict[str, Callable[[], Recipe]] = {
    "bert_base": lambda: encoder(width=768, depth=12),
    "gpt2": lambda: whole_prompt(transformers.GPT2LMHeadModel(transformers.GPT2Config())),
    "llama135m": lambda: whole_prompt(small_llama()),
    "llama135m_decode": lambda: next_token(small_llama()),
    "minilm": lambda: encoder(width=384, depth=6, varying={0: "batch", 1: "seq"}),
    "mobilenet_v2": lambda: classifier(vision.mobilenet_v2()),
    "resnet50": lambda: classifier(vision.resnet50()),
    "vit_b16": lambda: classifier(vision.vit_b_16()),
}


class Positional(torch.nn.Module):
    """A recipe as the exporter wants it: a module from tensors to tensors."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.network = recipe.network
        self.recipe = recipe

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        return tuple(self.recipe.call(dict(zip(self.recipe.inputs, tensors, strict=True))).values())


def export(recipe: Recipe, stem: Path) -> None:
    np.savez(f"{stem}.in.npz", **recipe.inputs)
    torch.onnx.export(
        Positional(recipe).eval(),
        tuple(recipe.inputs.values()),
        f"{stem}.onnx",
        input_names=list(recipe.inputs),
        output_names=list(recipe.call(recipe.inputs)),
        dynamic_axes=dict.fromkeys(recipe.inputs, recipe.varying or {}),
        opset_version=20,
        dynamo=False,  # Most published ONNX files come from the tracing exporter.
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=RECIPES, default=list(RECIPES), metavar="NAME")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")  # The tracer warns of every size that it takes as constant.
    torch.set_grad_enabled(False)
    torch.backends.mha.set_fastpath_enabled(False)  # That fused attention op cannot be exported.
    for name in arguments.only:
        print(f"Exporting {name}", flush=True)
        torch.manual_seed(1)
        export(RECIPES[name](), arguments.folder / name)


if __name__ == "__main__":
    main()

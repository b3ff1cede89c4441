"""The benchmark's networks in PyTorch, with seeded random weights.

Speed does not depend on what the weights have learnt, so nothing is downloaded. The seed lets the
PyTorch peers rebuild the very network that was exported.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import transformers
from torch import nn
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


def classifier(network: Any, batch: int = 1) -> Recipe:
    images = torch.randn(8, 3, 224, 224)
    # Batch norm needs real statistics, or activations vanish on their way through the layers.
    torch.optim.swa_utils.update_bn([images], roughen(network))
    return Recipe(network, {"image": images[:batch]}, lambda x: {"logits": network(x["image"])})


def damped_resnet() -> Any:
    """A ResNet-50 whose branches add little to its trunk, as a trained one's do.

    At full strength they amplify the noise of 8 bits until the output says nothing of the input.
    """
    network = vision.resnet50()
    for block in network.modules():
        if isinstance(block, vision.resnet.Bottleneck):
            block.bn3.weight *= 0.2
    return network


class UNet(nn.Module):
    """Four levels below the first, joined by transposed convolutions and concatenation."""

    def __init__(self, width: int = 32, classes: int = 2) -> None:
        super().__init__()
        widths = [width << level for level in range(5)]
        rising = widths[-2::-1]
        self.down = nn.ModuleList(map(self.stage, [3, *widths], widths))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, stride=2) for w in rising)
        self.up = nn.ModuleList(self.stage(2 * w, w) for w in rising)
        self.head = nn.Conv2d(width, classes, 1)

    @staticmethod
    def stage(before: int, after: int) -> Any:
        layers = []
        for channels in (before, after):
            convolution = nn.Conv2d(channels, after, 3, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
        return nn.Sequential(*layers)

    def forward(self, image: Any) -> Any:
        levels = [self.down[0](image)]
        for stage in self.down[1:]:
            levels.append(stage(nn.functional.max_pool2d(levels[-1], 2)))
        x = levels.pop()
        for enlarge, stage in zip(self.enlarge, self.up, strict=True):
            x = stage(torch.cat([levels.pop(), enlarge(x)], dim=1))
        return self.head(x)


def recurrent() -> Recipe:
    """Two bidirectional layers over frames of 80 features, as in a small speech recogniser."""
    lstm = nn.LSTM(80, 320, num_layers=2, bidirectional=True)
    head = nn.Linear(640, 32)
    network = nn.ModuleList([lstm, head]).eval()
    inputs = {"frames": torch.randn(TOKENS, 1, 80)}
    return Recipe(network, inputs, lambda x: {"logits": head(lstm(x["frames"])[0])})


def one_op() -> Recipe:
    network = nn.ReLU()
    return Recipe(network, {"x": torch.randn(1, 8)}, lambda x: {"y": network(x["x"])})


def some_tokens(network: Any, count: int, batch: int = 1) -> Any:
    return torch.randint(0, network.config.vocab_size, (batch, count))


def encoder(width: int, depth: int, batch: int = 1, tokens: int = TOKENS) -> Recipe:
    config = transformers.BertConfig(
        hidden_size=width, intermediate_size=4 * width, num_hidden_layers=depth
    )
    network = roughen(transformers.BertModel(config, add_pooling_layer=False))
    inputs = {
        "input_ids": some_tokens(network, tokens, batch),
        "attention_mask": (torch.arange(tokens) < 0.9 * tokens).long().repeat(batch, 1),
    }
    return Recipe(network, inputs, lambda x: {"last_hidden_state": network(**x)[0]})


def minilm(batch: int = 1, tokens: int = TOKENS) -> Recipe:
    return encoder(384, 6, batch, tokens)._replace(varying={0: "batch", 1: "seq"})


def gpt2() -> Any:
    return transformers.GPT2LMHeadModel(transformers.GPT2Config())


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


def whole_prompt(network: Any, tokens: int = TOKENS) -> Recipe:
    def call(x: Tensors) -> Tensors:
        # Given no mask, transformers infers one with an op that the exporter cannot write.
        everything = torch.ones_like(x["input_ids"])
        return {"logits": network(**x, attention_mask=everything, use_cache=False).logits}

    return Recipe(roughen(network), {"input_ids": some_tokens(network, tokens)}, call)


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
    "convnext_tiny": lambda: classifier(vision.convnext_tiny()),
    "densenet121": lambda: classifier(vision.densenet121()),
    "efficientnet_b0": lambda: classifier(vision.efficientnet_b0()),
    "gpt2": lambda: whole_prompt(gpt2()),
    "gpt2_16tokens": lambda: whole_prompt(gpt2(), tokens=16),
    "gpt2_512tokens": lambda: whole_prompt(gpt2(), tokens=512),
    "llama135m": lambda: whole_prompt(small_llama()),
    "llama135m_decode": lambda: next_token(small_llama()),
    "lstm": recurrent,
    "minilm": minilm,
    "minilm_16tokens": lambda: minilm(tokens=16),
    "minilm_512tokens": lambda: minilm(tokens=512),
    "minilm_batch8": lambda: minilm(batch=8),
    "minilm_int8": minilm,
    "mobilenet_v2": lambda: classifier(vision.mobilenet_v2()),
    "mobilenet_v2_batch8": lambda: classifier(vision.mobilenet_v2(), batch=8),
    "one_op": one_op,
    "resnet50": lambda: classifier(vision.resnet50()),
    "resnet50_batch8": lambda: classifier(vision.resnet50(), batch=8),
    "resnet50_qdq": lambda: classifier(damped_resnet()),
    "swin_t": lambda: classifier(vision.swin_t()),
    "unet": lambda: classifier(UNet()),
    "vit_b16": lambda: classifier(vision.vit_b_16()),
}


def build(name: str) -> Recipe:
    torch.manual_seed(1)
    with torch.no_grad():
        return RECIPES[name]()


class Positional(nn.Module):
    """A recipe as the exporter and the compiler want it: a module from tensors to tensors."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.network = recipe.network
        self.recipe = recipe

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        return tuple(self.recipe.call(dict(zip(self.recipe.inputs, tensors, strict=True))).values())

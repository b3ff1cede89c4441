"""Whole networks from torchvision and transformers, and a stock fine-tuning loop."""

import copy

import pytest
import torch
import transformers
from torchvision import models as vision

import recipes
from cases import ZOO
from graft import torch_backend
from torch_helpers import assert_close, assert_trains_alike, compiled

VISION = {
    "alexnet": {},
    "convnext_tiny": {"stochastic_depth_prob": 0},
    "densenet121": {},
    "efficientnet_b0": {},
    "googlenet": {"init_weights": False, "aux_logits": False},
    "mnasnet0_5": {},
    "mobilenet_v3_small": {},
    "regnet_y_400mf": {},
    "resnet18": {},
    "resnext50_32x4d": {},
    "shufflenet_v2_x0_5": {},
    "squeezenet1_1": {},
    "swin_t": {},
    "lraspp_mobilenet_v3_large": {"weights_backbone": None},
}
SMALL = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 300}
WIDE = SMALL | {"intermediate_size": 96}
GROUPED = WIDE | {"num_key_value_heads": 2, "head_dim": 16}
TEXT = {
    "albert": WIDE,
    "bart": SMALL | {"decoder_layers": 1, "encoder_ffn_dim": 96, "decoder_ffn_dim": 96},
    "bert": WIDE,
    "bloom": SMALL,
    "deberta-v2": WIDE,
    "distilbert": SMALL | {"hidden_dim": 96},
    "gemma2": GROUPED,
    "gpt2": SMALL,
    "gpt_neox": WIDE,
    "llama": GROUPED,
    "mistral": GROUPED,
    "opt": SMALL | {"ffn_dim": 96},
    "qwen3": GROUPED,
    "roberta": WIDE,
    "t5": SMALL | {"d_ff": 96, "num_decoder_layers": 1},
}
TRAINED = {"resnet18", "squeezenet1_1", "shufflenet_v2_x0_5", "mobilenet_v3_small"}


def marked(names, quick):
    return [name if name in quick else pytest.param(name, marks=pytest.mark.slow) for name in names]


def assert_infers_alike(module, *inputs):
    with torch.no_grad():
        assert_close(compiled(module)(*inputs), module(*inputs), 1e-3)


@pytest.mark.parametrize("name", marked(ZOO, ()))
def test_the_zoo(name):
    recipe = recipes.build(name)
    assert_infers_alike(recipes.Positional(recipe).eval(), *recipe.inputs.values())


@pytest.mark.parametrize("name", marked(VISION, {"squeezenet1_1"}))
def test_vision(name):
    images = torch.randn(2, 3, 96, 96)
    with torch.no_grad():
        network = recipes.roughen(vision.get_model(name, **VISION[name]))
        torch.optim.swa_utils.update_bn([images], network)
    assert_infers_alike(network, images)
    if name in TRAINED:
        assert_trains_alike(network, images, bound=1e-3)


class Text(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        config = transformers.AutoConfig.for_model(name, **TEXT[name], use_cache=False)
        with torch.no_grad():
            self.network = recipes.roughen(transformers.AutoModel.from_config(config))

    def forward(self, tokens, mask):
        more = (
            {"decoder_input_ids": tokens[:, :7]} if self.network.config.is_encoder_decoder else {}
        )
        return self.network(tokens, attention_mask=mask, **more).last_hidden_state


def some_text(length, batch=2):
    mask = torch.arange(length) < torch.tensor([length, length - 3] * (batch // 2))[:, None]
    return torch.randint(5, 300, (batch, length)), mask.long()


@pytest.mark.parametrize("name", marked(TEXT, {"llama"}))
def test_text(name):
    network, inputs = Text(name).eval(), some_text(21)
    assert_infers_alike(network, *inputs)
    assert_trains_alike(network, *inputs, bound=1e-3)


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fused_encoder_layer(norm_first):
    layer = torch.nn.TransformerEncoderLayer(32, 4, 48, batch_first=True, norm_first=norm_first)
    assert_infers_alike(layer.eval(), torch.randn(2, 9, 32), None, some_text(9)[1] == 0)


def fine_tune(network, call, batches, rate):
    optimizer, losses = torch.optim.AdamW(network.parameters(), lr=rate), []
    for tokens, mask in batches:
        loss = call(input_ids=tokens, attention_mask=mask, labels=tokens[:, 0] % 2).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return torch.tensor(losses)


NO_DROPOUT = {"dropout": 0.0, "attention_dropout": 0.0, "seq_classif_dropout": 0.0}


def small_classifier():
    config = transformers.DistilBertConfig(
        **TEXT["distilbert"] | {"num_hidden_layers": 1}, **NO_DROPOUT
    )
    return transformers.DistilBertForSequenceClassification(config).train()


@pytest.mark.slow
def test_fine_tuning_follows_eager():
    network = transformers.AutoModelForSequenceClassification.from_pretrained(
        "distilbert/distilbert-base-uncased", **NO_DROPOUT
    ).train()
    twin = copy.deepcopy(network)
    batches = [some_text(16, 4) for _ in range(5)] * 10
    expected = fine_tune(network, network, batches, 2e-5)
    assert expected[-5:].mean() < expected[:5].mean() / 2
    torch.testing.assert_close(
        fine_tune(twin, compiled(twin), batches, 2e-5), expected, rtol=0, atol=2e-3
    )


def test_training_converges_on_simnpu_in_mixed_precision():
    network = small_classifier()
    fast = compiled(network, device="simnpu", precision="mixed_fp16", fallback="allow")
    losses = fine_tune(network, fast, [some_text(8, 8)] * 25, 3e-3)
    assert losses[0] > 0.5 and losses[-1] < 0.05
    steps = torch_backend.explain()["steps"]
    assert any(s["device"] == "simnpu" and s["inputs"][0].startswith("f16") for s in steps)


def test_further_lengths_compile_nothing():
    network = small_classifier()
    fast = compiled(network)
    fine_tune(network, fast, [some_text(12), some_text(20)], 1e-3)
    before = torch_backend.stats()
    with torch.compiler.set_stance("fail_on_recompile"):
        fine_tune(network, fast, [some_text(n) for n in (7, 16, 64, 33, 130)], 1e-3)
    assert torch_backend.stats() == before

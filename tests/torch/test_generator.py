"""`graft.Generator` and `graft generate` against transformers, which computes in f32."""

import json
import subprocess
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers

import graft
from graft._text.chat import conversation
from graft._text.hub import download
from graft._text.tokenizer import Tokenizer

BLOCK, NEW = 16, 20
LENGTHS = [1, BLOCK - 1, BLOCK, BLOCK + 1, 2 * BLOCK, 3 * BLOCK + 5]
SMOL, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
GRAFT = Path(__file__).parents[2] / "build" / "bin" / "graft"

COMMON = {"vocab_size": 211, "num_hidden_layers": 2, "max_position_embeddings": 128}
COMMON |= {"bos_token_id": None, "eos_token_id": None, "pad_token_id": None}
EVEN = {"hidden_size": 64, "intermediate_size": 96, "head_dim": 16}
EVEN |= {"num_attention_heads": 4, "num_key_value_heads": 2}
ODD = {"hidden_size": 57, "intermediate_size": 83, "head_dim": 10}
ODD |= {"num_attention_heads": 3, "num_key_value_heads": 1}
TIED, UNTIED = {"tie_word_embeddings": True}, {"tie_word_embeddings": False}
SMALL_GPT2 = {"hidden_size": 64, "num_attention_heads": 4}
ODD_GPT2 = {"hidden_size": 39, "num_attention_heads": 3, "n_inner": 71}
LATE_WINDOW = {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1}

QUICK_MODELS = {
    "llama": EVEN | UNTIED,
    "qwen2 odd tied": ODD | TIED,
    "gpt2 odd": ODD_GPT2,
}
SLOW_MODELS = {
    "llama tied": EVEN | TIED | {"rms_norm_eps": 0.01},
    "llama odd biased": ODD | UNTIED | {"attention_bias": True, "mlp_bias": True},
    "llama ungrouped": EVEN | {"num_key_value_heads": 4, "head_dim": None},
    "llama wide heads": EVEN | {"num_attention_heads": 8, "head_dim": 128},
    "mistral window": EVEN | UNTIED | {"sliding_window": BLOCK + 3},
    "mistral odd tied narrow window": ODD | TIED | {"sliding_window": 2},
    "mistral no window": EVEN | {"sliding_window": None},
    "qwen2": EVEN | UNTIED,
    "qwen2 unused window": EVEN | LATE_WINDOW | {"use_sliding_window": False},
    "qwen2 late window": EVEN | LATE_WINDOW,
    "qwen3": EVEN | UNTIED,
    "qwen3 odd tied biased": ODD | TIED | {"attention_bias": True},
    "gpt2": SMALL_GPT2 | {"layer_norm_epsilon": 0.01},
    "gpt2 untied": ODD_GPT2 | UNTIED,
    "gpt2 exact gelu": SMALL_GPT2 | {"activation_function": "gelu"},
    "gpt2 scaled by layer": SMALL_GPT2 | {"scale_attn_by_inverse_layer_idx": True},
    "gpt2 unscaled": SMALL_GPT2 | {"scale_attn_weights": False},
}

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32}
LONGROPE = {
    "rope_type": "longrope",
    "short_factor": [1 + i / 8 for i in range(8)],
    "long_factor": [1.5 + i for i in range(8)],
    "original_max_position_embeddings": 96,
}
QUICK_ROPES = {
    "linear": {"rope_type": "linear", "factor": 2.5},
    "llama3": {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 32,
    },
    "yarn": YARN,
}
SLOW_ROPES = {
    "default": {"rope_type": "default"},
    "dynamic": {"rope_type": "dynamic", "factor": 2.0},
    "yarn ramp": YARN | {"beta_fast": 4.0, "beta_slow": 0.5, "truncate": False},
    "yarn mscale": YARN | {"mscale": 1.0, "mscale_all_dim": 0.5},
    "yarn attention": YARN | {"attention_factor": 0.8},
    "longrope": LONGROPE,
    "longrope attention": LONGROPE | {"factor": 4.0, "attention_factor": 1.3},
}


def cases(quick, slow):
    return [pytest.param(name, case, id=name) for name, case in quick.items()] + [
        pytest.param(name, case, id=name, marks=pytest.mark.slow) for name, case in slow.items()
    ]


def random_model(architecture, settings):
    """Transformers' own weights are too small for attention to matter, and its biases are 0."""
    config = transformers.AutoConfig.for_model(architecture, **COMMON | settings)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, weight in model.named_parameters():
        is_gain = weight.ndim == 1 and name.endswith("weight")
        weight.data.normal_(mean=float(is_gain), std=0.15)
    return model


def load(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()


def greedy(model, prompt, count):
    model.generation_config.eos_token_id = None
    ids = torch.tensor([prompt])
    mask = torch.ones_like(ids)
    (tokens,) = model.generate(ids, attention_mask=mask, max_new_tokens=count, do_sample=False)
    return tokens[len(prompt) :].tolist()


@torch.no_grad()
def assert_matches_transformers(folder, prompts=None):
    model, generator = load(folder), graft.Generator(folder, block_size=BLOCK, fallback="error")
    prompts = prompts or [torch.randint(COMMON["vocab_size"], [n]).tolist() for n in LENGTHS]
    expected = [greedy(model, prompt, NEW) for prompt in prompts]
    text = torch.tensor(prompts[-1] + expected[-1])
    logits = model(text[None]).logits[0, :-1]
    scores = logits.log_softmax(-1).gather(1, text[1:, None])[:, 0]
    ours = torch.tensor(generator.score(text.tolist()), dtype=torch.float32)
    torch.testing.assert_close(ours, scores, rtol=0, atol=1e-4 * float(logits.abs().max()))
    assert generator.generate(prompts, NEW, stop_tokens=[]) == expected


@pytest.mark.parametrize(("name", "settings"), cases(QUICK_MODELS, SLOW_MODELS))
def test_an_architecture(tmp_path, name, settings):
    random_model(name.split()[0], settings).save_pretrained(tmp_path)
    assert_matches_transformers(tmp_path)


@pytest.mark.parametrize("spelling", ["rope_parameters", "rope_scaling", "type"])
@pytest.mark.parametrize(("name", "rope"), cases(QUICK_ROPES, SLOW_ROPES))
def test_a_rope_scaling(tmp_path, name, rope, spelling):
    random_model("llama", EVEN | UNTIED).save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    del config["rope_parameters"]
    theta = {"rope_theta": 500.0}
    if spelling == "rope_parameters":
        config["rope_parameters"] = rope | theta
    else:
        key = "type" if spelling == "type" else "rope_type"
        renamed = {key if field == "rope_type" else field: value for field, value in rope.items()}
        config |= theta | {"rope_scaling": renamed}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert_matches_transformers(tmp_path)


@pytest.mark.parametrize(
    ("architecture", "settings", "dtype", "shard"),
    [
        ("llama", EVEN | UNTIED, torch.bfloat16, "50KB"),
        pytest.param("llama", ODD | TIED, torch.float16, "1GB", marks=pytest.mark.slow),
        pytest.param("qwen2", ODD | TIED, torch.bfloat16, "1GB", marks=pytest.mark.slow),
        pytest.param("gpt2", ODD_GPT2, torch.float16, "20KB", marks=pytest.mark.slow),
        pytest.param("gpt2", ODD_GPT2, torch.float32, "20KB", marks=pytest.mark.slow),
    ],
    ids=lambda value: "" if isinstance(value, dict) else str(value),
)
def test_a_kind_of_file(tmp_path, architecture, settings, dtype, shard):
    random_model(architecture, settings).to(dtype).save_pretrained(tmp_path, max_shard_size=shard)
    assert (tmp_path / "model.safetensors.index.json").exists() == (shard != "1GB")
    assert_matches_transformers(tmp_path)


@pytest.mark.slow
def test_tied_weights_that_are_stored_as_the_head(tmp_path):
    model = random_model("llama", EVEN | TIED)
    model.config.save_pretrained(tmp_path)
    safetensors.torch.save_model(model, tmp_path / "model.safetensors")
    assert "model.embed_tokens.weight" not in safetensors.torch.load_file(
        tmp_path / "model.safetensors"
    )
    assert_matches_transformers(tmp_path)


@pytest.mark.slow
def test_mistral_with_a_window_in_some_layers(tmp_path):
    kinds = {"layer_types": ["full_attention", "sliding_attention"], "sliding_window": 5}
    random_model("ministral", EVEN | kinds).save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"model_type": "mistral"}))
    assert_matches_transformers(tmp_path)


def published(name):
    try:
        return download(name)
    except graft.Error as problem:
        pytest.skip(str(problem))


STORY = (
    "The lighthouse stood on a rock two miles from the shore, and for thirty years the same keeper "
    "had climbed its 114 steps each evening. One night in November, as the wind rose and the "
    "fishing boats ran for the harbour, he found that the lamp would not light, and so he"
)


@pytest.mark.slow
@pytest.mark.parametrize("name", [SMOL, GPT2])
def test_a_published_model(name):
    folder = published(name)
    tokens = transformers.AutoTokenizer.from_pretrained(folder).encode(STORY)
    assert_matches_transformers(folder, [tokens[:length] for length in LENGTHS])


@pytest.mark.slow
@pytest.mark.parametrize("system", [None, "Answer in French."])
def test_a_published_chat_template(system):
    folder, prompt = published(SMOL), "Où est le 🦜?\n  {{ 1 }}"
    messages = [{"role": "system", "content": system}] if system else []
    expected = transformers.AutoTokenizer.from_pretrained(folder).apply_chat_template(
        [*messages, {"role": "user", "content": prompt}], add_generation_prompt=True
    )
    text = conversation(folder, prompt, system)
    assert Tokenizer(folder).encode(text, add_special_tokens=False) == expected["input_ids"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "prompt"),
    [(SMOL, "What is the capital of France?"), (GPT2, STORY)],
    ids=["chat", "continuation"],
)
def test_the_command_prints_the_same_text(name, prompt):
    folder = published(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    if tokenizer.chat_template:
        message = {"role": "user", "content": prompt}
        inputs = tokenizer.apply_chat_template(
            [message], add_generation_prompt=True, return_tensors="pt"
        )
    else:
        inputs = tokenizer(prompt, return_tensors="pt")
    (tokens,) = load(folder).generate(**inputs, max_new_tokens=40, do_sample=False)
    expected = tokenizer.decode(tokens[inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    command = [GRAFT, "generate", name, prompt, "--max-new-tokens", "40"]
    printed = subprocess.check_output(command, encoding="utf-8")
    assert printed == expected.removesuffix("\n") + "\n"

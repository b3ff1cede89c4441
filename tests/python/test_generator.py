"""`graft.Generator`: batching, the paged cache, sampling, devices and errors.

tests/torch/test_generator.py checks its numbers against transformers.
"""

import copy
import json
import random
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

import numpy as np
import pytest

import graft
from language_models import (
    CONTEXT,
    LLAMA,
    VOCABULARY,
    llama_weights,
    random_tokens,
    write_json,
    write_llama,
)
from scaffolds import new_plugin

BLOCK, NEW = 16, 20
PROMPTS = [random_tokens(length) for length in (1, 2, 15, 16, 17, 31, 33, 70)]
PROMPT = PROMPTS[4]
TEXT = random_tokens(300)
SAMPLED = {"temperature": 0.9, "top_k": 40, "top_p": 0.95, "seed": 7}
ODD = {"hidden_size": 75, "intermediate_size": 131, "head_dim": 10, "num_attention_heads": 6}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_llama(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="module")
def generator(folder):
    return graft.Generator(folder, cache_tokens=2048)


@pytest.fixture(scope="module")
def cramped(folder):
    """The longest prompt and its answer need all of its 6 blocks."""
    return graft.Generator(folder, cache_tokens=6 * BLOCK - 5)


@pytest.fixture(scope="module")
def alone(generator):
    """The greedy answer to each prompt."""
    return [answer(generator, prompt) for prompt in PROMPTS]


def answer(generator, prompt, count=NEW, **sampling):
    (tokens,) = generator.generate([prompt], count, **sampling)
    return tokens


class Growth:
    """How far a generator's counters have risen since this was made."""

    def __init__(self, generator):
        self.generator, self.before = generator, generator.stats()

    def __getitem__(self, name):
        return self.generator.stats()[name] - self.before[name]


def probabilities_after(generator, prompt):
    return np.exp([generator.score([*prompt, token])[-1] for token in range(VOCABULARY)])


def test_the_model_of_these_tests_heeds_every_block(generator, alone):
    for place in range(0, 70, BLOCK):
        changed = [*PROMPTS[-1][:place], 260, *PROMPTS[-1][place + 1 :]]
        assert answer(generator, changed) != alone[-1]


def test_greedy_tokens_are_the_likeliest(generator, alone):
    probabilities = probabilities_after(generator, PROMPT + alone[4][:-1])
    assert probabilities.sum() == pytest.approx(1, abs=1e-4)
    assert probabilities.argmax() == alone[4][-1]


def test_a_batch_gives_the_same_tokens_in_fewer_steps(generator, alone):
    growth = Growth(generator)
    assert generator.generate(PROMPTS, NEW) == alone
    assert growth["steps"] <= NEW + 1
    assert generator.generate(PROMPTS[::-1] * 2, NEW) == alone[::-1] * 2
    assert generator.generate([], NEW) == []


@pytest.mark.parametrize("sampling", [{}, SAMPLED], ids=["greedy", "sampled"])
def test_preemption_gives_the_same_tokens(generator, cramped, sampling):
    growth = Growth(cramped)
    expected = [answer(generator, prompt, **sampling) for prompt in PROMPTS]
    assert cramped.generate(PROMPTS, NEW, **sampling) == expected
    assert growth["preemptions"] > 0
    assert (cramped.stats()["blocks"], cramped.stats()["blocks_in_use"]) == (6, 0)


@pytest.mark.parametrize("common", [BLOCK - 1, BLOCK, 2 * BLOCK + 1, 3 * BLOCK])
def test_a_shared_prefix_gives_the_same_tokens(folder, generator, common):
    prefix = random_tokens(common, seed=1)
    prompts = [[*prefix, 1], [*prefix, 2, 3], [*prefix, *random_tokens(20)], prefix, prefix]
    expected = [answer(graft.Generator(folder, cache_tokens=128), p) for p in prompts[:4]]
    first = generator.stream(prompts[0], NEW)
    head = next(first)
    growth = Growth(generator)
    assert generator.generate(prompts[1:3], NEW) == expected[1:3]
    assert growth["shared_tokens"] == 2 * (common // BLOCK * BLOCK)
    assert generator.generate(prompts[3:], NEW) == [expected[3]] * 2
    assert [head, *first] == expected[0]


def test_equal_blocks_after_different_ones_are_not_shared(generator, cramped):
    a, b, same = (random_tokens(BLOCK, seed) for seed in (2, 3, 4))
    expected = answer(cramped, [*b, *same, 1])
    generator.generate([[*a, *same, 1], [*b, 1]], 2)
    assert answer(generator, [*b, *same, 1]) == expected


@pytest.mark.parametrize(
    ("step_tokens", "block_size"), [(7, 5), slow(1, 16), slow(16, 1), slow(33, 64), slow(999, 8)]
)
def test_steps_and_blocks_of_any_size_give_the_same_tokens(
    folder, generator, alone, step_tokens, block_size
):
    other = graft.Generator(folder, step_tokens=step_tokens, block_size=block_size)
    growth = Growth(other)
    assert other.generate(PROMPTS, NEW) == alone
    assert growth["steps"] >= sum(map(len, PROMPTS)) / step_tokens
    np.testing.assert_allclose(other.score(TEXT), generator.score(TEXT), rtol=0, atol=1e-4)


def test_streams_advance_together_and_may_join_late(generator, alone):
    growth = Growth(generator)
    early = [generator.stream(prompt, NEW) for prompt in PROMPTS[:4]]
    head = list(islice(early[0], 5))
    late = [generator.stream(prompt, NEW) for prompt in PROMPTS[4:]]
    assert [stream.finish_reason for stream in early + late] == [None] * 8
    answers = [list(stream) for stream in early + late]
    assert [head + answers[0], *answers[1:]] == alone
    assert growth["steps"] <= NEW + 6
    assert {stream.finish_reason for stream in early + late} == {"length"}


def test_cancelling_or_dropping_a_stream_frees_its_blocks(generator, alone):
    cancelled, dropped, kept, unstarted = (generator.stream(p, NEW) for p in PROMPTS[4:])
    unstarted.cancel()
    head = next(cancelled)
    assert generator.stats()["blocks_in_use"] > 0
    cancelled.cancel()
    cancelled.cancel()
    del dropped
    assert ([head, *cancelled], cancelled.finish_reason) == (alone[4][:1], "cancelled")
    assert (list(unstarted), unstarted.finish_reason) == ([], "cancelled")
    assert list(kept) == alone[6]
    kept.cancel()
    assert kept.finish_reason == "length"
    last = generator.stream(PROMPT)
    next(last)
    del last
    assert generator.stats()["blocks_in_use"] == 0


def test_a_stream_outlives_its_generator(folder, alone):
    assert list(graft.Generator(folder).stream(PROMPT, NEW)) == alone[4]


def test_no_block_leaks_over_1000_requests_with_random_cancellations(cramped, alone):
    chance, growth, running = random.Random(0), Growth(cramped), []
    for _ in range(1000):
        which, count = chance.randrange(len(PROMPTS)), chance.randint(1, NEW)
        running.append((cramped.stream(PROMPTS[which], count), alone[which][:count]))
        while len(running) > chance.randrange(12):
            stream, expected = running.pop(chance.randrange(len(running)))
            wanted = chance.choice([0, chance.randint(1, NEW), NEW])
            assert list(islice(stream, wanted)) == expected[:wanted]
            if chance.random() < 0.5:
                stream.cancel()
            del stream
    running.clear()
    assert growth["preemptions"] > 0 and growth["shared_tokens"] > 0
    assert cramped.stats()["blocks_in_use"] == 0
    assert answer(cramped, PROMPTS[-1]) == alone[-1]


def test_threads_share_a_generator(cramped, alone):
    def work(turn):
        which = turn % len(PROMPTS)
        if turn % 3 == 0:
            assert answer(cramped, PROMPTS[which]) == alone[which]
        elif turn % 3 == 1:
            assert list(islice(cramped.stream(PROMPTS[which]), 9)) == alone[which][:9]
        else:
            np.testing.assert_allclose(cramped.score(TEXT[:40]), scores, rtol=0, atol=1e-4)

    scores = cramped.score(TEXT[:40])
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(48)))
    assert cramped.stats()["blocks_in_use"] == 0


@pytest.mark.parametrize("threads", [1, slow(3)])
def test_any_number_of_threads_gives_the_same_tokens(folder, alone, threads):
    assert graft.Generator(folder, threads=threads).generate(PROMPTS, NEW) == alone


def test_no_length_or_batch_size_compiles_after_warm_up(folder, tmp_path):
    fresh = graft.Generator(folder, cache_dir=tmp_path)
    assert fresh.stats()["kernels_compiled"] > 0
    growth = Growth(fresh)
    for length in (*range(1, 20), 63, 255, 256, 257, CONTEXT - 2):
        answer(fresh, random_tokens(length), 2)
    for size in (*range(2, 10), 17, 64, 300):
        fresh.generate([random_tokens(1 + i % 5, seed=i) for i in range(size)], 3, **SAMPLED)
    fresh.score(TEXT)
    assert growth["kernels_compiled"] == 0


def test_sampling_follows_its_seed(generator, alone):
    sampled = generator.generate(PROMPTS, NEW, **SAMPLED)
    assert sampled == [list(generator.stream(prompt, NEW, **SAMPLED)) for prompt in PROMPTS]
    reseeded = generator.generate(PROMPTS, NEW, **SAMPLED | {"seed": 8})
    assert all(a != b != c != a for a, b, c in zip(sampled, reseeded, alone, strict=True))


@pytest.mark.parametrize(
    "sampling",
    [
        {"temperature": 5, "top_k": 1},
        {"temperature": 5, "top_p": 1e-6},
        {"temperature": 1e-30},
        {"temperature": 0, "top_k": 50, "top_p": 0.9, "seed": 3},
    ],
    ids=str,
)
def test_sampling_from_one_candidate_is_greedy(generator, alone, sampling):
    assert answer(generator, PROMPT, **sampling) == alone[4]


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p"),
    [(1, 0, 1), (0.4, 1000, 1), (2, 5, 1), (0.5, 0, 0.4), (0.7, 12, 0.6)],
)
def test_samples_have_the_distribution_of_the_model(generator, temperature, top_k, top_p):
    weights = probabilities_after(generator, [5]).astype(float) ** (1 / temperature)
    order = np.argsort(-weights)[: top_k or None]
    totals = np.cumsum(weights[order]) / weights[order].sum()
    kept = order[: 1 + np.searchsorted(totals, top_p)]
    expected = np.cumsum(weights[kept]) / weights[kept].sum()

    draws, sampling = 1500, {"temperature": temperature, "top_k": top_k, "top_p": top_p}
    streams = [generator.stream([5], 1, seed=seed, **sampling) for seed in range(draws)]
    counts = np.bincount([next(stream) for stream in streams], minlength=VOCABULARY)
    assert counts[kept].sum() == draws
    assert len(kept) > 20 or counts[kept].min() > 0
    # Kolmogorov and Smirnov's bound, which a fair sampler exceeds once in 1,000.
    assert np.abs(np.cumsum(counts[kept]) / draws - expected).max() < 1.95 / np.sqrt(draws)


def test_each_step_draws_anew(generator):
    assert len(set(answer(generator, PROMPT, 100, temperature=1e6))) > 60


def up_to(tokens, *stops):
    return tokens[: 1 + min(map(tokens.index, stops))]


def test_a_stop_token_ends_only_its_own_answer(generator, alone):
    stop = alone[4][6]
    expected = [up_to(tokens, stop) if stop in tokens else tokens for tokens in alone]
    assert generator.generate(PROMPTS, NEW, stop_tokens=[stop]) == expected
    stream = generator.stream(PROMPT, len(expected[4]), stop_tokens=[stop])
    assert (list(stream), stream.finish_reason) == (expected[4], "stop")


def test_the_folder_names_the_default_stop_tokens(tmp_path, alone):
    tokens = alone[4]
    write_llama(tmp_path, eos_token_id=tokens[9])
    assert answer(graft.Generator(tmp_path), PROMPT) == up_to(tokens, tokens[9])
    write_json(tmp_path / "generation_config.json", {"eos_token_id": [tokens[12], tokens[3]]})
    generator = graft.Generator(tmp_path)
    assert answer(generator, PROMPT) == up_to(tokens, tokens[12], tokens[3])
    assert answer(generator, PROMPT, stop_tokens=[]) == tokens


def test_generation_ends_with_the_context_or_the_cache(generator, cramped):
    assert generator.context == CONTEXT
    for engine, room in [(generator, CONTEXT), (cramped, 6 * BLOCK)]:
        for limit in (None, 1000):
            stream = engine.stream(random_tokens(room - 4), limit)
            assert (len(list(stream)), stream.finish_reason) == (4, "length")


def divergence(generator, reference):
    """The root mean square of the errors in the log-probabilities, which spread by about 1."""
    return np.sqrt(np.mean((generator.score(TEXT) - reference.score(TEXT)) ** 2))


def test_an_f16_cache_is_close(folder, generator):
    # A few roundings to 11 bits.
    assert 0 < divergence(graft.Generator(folder, cache_dtype="f16"), generator) < 4 * 2**-11


@pytest.mark.parametrize(
    ("weights", "changes"),
    [
        ("int8", {}),
        ("int4", {}),
        slow("int8", ODD),
        slow("int4", ODD),
        slow("int8", {"tie_word_embeddings": True}),
        slow("int4", ODD | {"tie_word_embeddings": True}),
    ],
    ids=str,
)
def test_integer_weights_are_close(tmp_path, weights, changes):
    folder = write_llama(tmp_path, **changes)
    narrow = graft.Generator(folder, weights=weights)
    # The largest of a block of weights is about 2.4 deviations, and rounding errs by 0.29 steps.
    # The errors of 16 matrices, and of their inputs, add as squares.
    rounding = 2.4 / {"int8": 127, "int4": 7}[weights] * 0.29
    assert rounding / 2 < divergence(narrow, graft.Generator(folder)) < rounding * 32**0.5
    assert narrow.generate(PROMPTS, NEW) == [answer(narrow, prompt) for prompt in PROMPTS]
    steps = narrow.explain()["steps"]
    assert {step["provider"] for step in steps if "block_matmul" in step["ops"]} == {"generated"}


# Its matrix unit takes no f32.
SIMNPU = {"device": "simnpu", "precision": "mixed_fp16"}


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        (SIMNPU, {}),
        ({"device": "acme"}, {}),
        slow(SIMNPU, {"weights": "int8", "cache_dtype": "f16"}),
        slow({"device": "acme"}, {"weights": "int4", "cache_dtype": "f16"}),
    ],
    ids=str,
)
def test_a_device_runs_it_all_and_keeps_the_cache(folder, tmp_path, options, settings):
    tokens, device, host = 512, options["device"], graft.Generator(folder, **settings)
    if device == "acme":
        options = {"device": new_plugin(tmp_path / "acme")}
    there = graft.Generator(folder, fallback="error", cache_tokens=tokens, **options, **settings)
    if settings:
        full = graft.Generator(folder)
        assert divergence(there, full) < 1.5 * divergence(host, full)
    else:
        assert there.generate(PROMPTS[2:6], 4) == host.generate(PROMPTS[2:6], 4)

    keys_of_a_layer = tokens * LLAMA["num_key_value_heads"] * LLAMA["head_dim"] * 2
    for _ in there.stream(random_tokens(20, seed=5), 3):
        report = there.explain()
        assert {step["device"] for step in report["steps"]} == {device}
        assert 0 < sum(copy["bytes"] for copy in report["copies"]) < keys_of_a_layer / 4
    assert there.stats()["device_bytes"] > 4 * keys_of_a_layer


def test_the_cache_stays_on_a_device_that_leaves_products_to_the_host(folder, alone):
    there = graft.Generator(folder, device="simnpu", fallback="allow", cache_tokens=4096)
    assert answer(there, PROMPT) == alone[4]
    report = there.explain()
    assert {s["device"] for s in report["steps"] if "paged_attention" in s["ops"]} == {"simnpu"}
    assert report["fallbacks"] and sum(copy["bytes"] for copy in report["copies"]) < 2**14


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ([], "empty"),
        ([1, VOCABULARY], f"token.* {VOCABULARY}"),
        ([1, -1], "token.* -1"),
        ([2**32 + 1], f"{2**32 + 1}"),
        ([2**70], "token"),
        ([1] * (CONTEXT + 1), f"{CONTEXT + 1} tokens.*context.* {CONTEXT}"),
        ("Hello", "str"),
        ([1.5], "float|1.5"),
    ],
    ids=["empty", "too high", "negative", "wraps", "huge", "too long", "text", "fraction"],
)
def test_a_bad_prompt_is_refused_and_other_requests_go_on(generator, alone, prompt, message):
    other = generator.stream(PROMPT, NEW)
    head, growth = next(other), Growth(generator)
    with pytest.raises(graft.Error, match=message):
        generator.stream(prompt)
    with pytest.raises(graft.Error, match=message):
        generator.score(prompt)
    with pytest.raises(graft.Error, match=message) as refusal:
        generator.generate([[1], [2], prompt, [3]])
    refusal.match("prompt 2")
    assert growth["steps"] == 0
    assert [head, *other] == alone[4]
    assert generator.stats()["blocks_in_use"] == 0


def test_a_prompt_beyond_the_cache_is_refused(cramped):
    with pytest.raises(graft.Error, match=r"(?s)97 tokens.*cache_tokens"):
        cramped.stream(random_tokens(6 * BLOCK + 1))


def test_prompts_may_be_arrays(generator, alone):
    assert generator.generate(np.array([PROMPT, PROMPT], np.int32), NEW) == [alone[4]] * 2


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_new_tokens", -1),
        ("temperature", -1),
        ("temperature", float("nan")),
        ("temperature", "hot"),
        ("top_k", -1),
        ("top_p", 0),
        ("top_p", 1.5),
        ("seed", 0.5),
        ("stop_tokens", ["</s>"]),
    ],
)
def test_bad_sampling_is_refused_by_name(generator, name, value):
    with pytest.raises(graft.Error, match=name):
        generator.stream(PROMPT, **{name: value})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("weights", "int3"),
        ("cache_dtype", "i8"),
        ("cache_tokens", -1),
        ("block_size", 0),
        ("step_tokens", 0),
        ("treads", 2),
    ],
)
def test_a_bad_setting_is_refused_by_name(folder, name, value):
    with pytest.raises(graft.Error, match=name):
        graft.Generator(folder, **{name: value})


SHARD = "model-00002-of-00002.safetensors"


def rewritten(change):
    return lambda folder: (folder / SHARD).write_bytes(change((folder / SHARD).read_bytes()))


def with_header(**fields):
    def change(data):
        (size,) = struct.unpack_from("<Q", data)
        header = json.loads(data[8 : 8 + size])
        header["model.norm.weight"] |= fields
        text = json.dumps(header).encode()
        return struct.pack("<Q", len(text)) + text + data[8 + size :]

    return rewritten(change)


def with_config(**changes):
    return lambda folder: write_json(folder / "config.json", LLAMA | changes)


DAMAGE = {
    "unknown architecture": (with_config(model_type="mamba"), r"(?s)mamba.*llama"),
    "unknown rope": (with_config(rope_scaling={"rope_type": "spiral"}), "spiral"),
    "not causal": (with_config(is_causal=False), "not causal"),
    "heads do not divide": (with_config(num_key_value_heads=3), "heads"),
    "size is text": (with_config(hidden_size="wide"), "hidden_size"),
    "other size": (with_config(intermediate_size=97), r"mlp\.\w+\.weight"),
    "more layers": (with_config(num_hidden_layers=3), r"layers\.2\."),
    "no config": (lambda folder: (folder / "config.json").unlink(), "config.json"),
    "cut config": (lambda folder: (folder / "config.json").write_text("{"), "config.json"),
    "missing shard": (lambda folder: (folder / SHARD).unlink(), SHARD),
    "empty shard": (rewritten(lambda data: b""), SHARD),
    "cut header": (rewritten(lambda data: data[:50]), SHARD),
    "cut data": (rewritten(lambda data: data[:-1]), SHARD),
    "huge header": (rewritten(lambda data: b"\xff" * 8 + data[8:]), SHARD),
    "header is not JSON": (rewritten(lambda data: data[:8] + b"\xff" + data[9:]), SHARD),
    "offsets reversed": (with_header(data_offsets=[256, 0]), "model.norm.weight"),
    "offsets outside": (with_header(data_offsets=[2**40, 2**40 + 256]), "model.norm.weight"),
    "too few bytes": (with_header(data_offsets=[0, 128]), "model.norm.weight"),
    "shape overflows": (with_header(shape=[2**62, 4, 64]), "model.norm.weight"),
    "unknown dtype": (with_header(dtype="F33"), "F33"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_folder_is_refused_and_other_requests_go_on(generator, alone, tmp_path, name):
    damage, message = DAMAGE[name]
    other = generator.stream(PROMPT, NEW)
    head = next(other)
    damage(write_llama(tmp_path, shards=2))
    with pytest.raises(graft.Error, match=message):
        graft.Generator(tmp_path)
    assert [head, *other] == alone[4]


@pytest.mark.parametrize(
    ("layers", "extra", "warning"),
    [
        (1, None, "leaves 9 weights unused, such as 'model.layers.1."),
        (2, "model.layers.0.mlp.down_proj.bias", "leaves 1 weight unused"),
        (2, "model.layers.0.self_attn.rotary_emb.inv_freq", None),
        (2, None, None),
    ],
)
def test_unused_weights_draw_a_warning(tmp_path, capfd, layers, extra, warning):
    weights = llama_weights() | ({extra: np.ones(64, np.float32)} if extra else {})
    graft.Generator(write_llama(tmp_path, weights, num_hidden_layers=layers))
    said = capfd.readouterr().err
    assert warning in said if warning else said == ""


def test_shards_give_the_same_tokens(tmp_path, alone):
    assert answer(graft.Generator(write_llama(tmp_path, shards=2)), PROMPT) == alone[4]


@pytest.mark.parametrize("sampling", [{}, SAMPLED], ids=["greedy", "sampled"])
def test_a_nan_does_not_reach_other_requests_through_the_cache(tmp_path, alone, sampling):
    weights = llama_weights()
    unused = min(set(range(VOCABULARY)) - set(PROMPT + alone[4]))
    weights["model.embed_tokens.weight"][unused] = np.nan
    generator = graft.Generator(write_llama(tmp_path, weights), cache_tokens=3 * BLOCK)
    with suppress(graft.Error):
        answer(generator, [unused] * (3 * BLOCK - 2), 2, **sampling)
    assert answer(generator, PROMPT) == alone[4]


@pytest.mark.parametrize("kind", ["linear", "yarn"])
def test_a_rope_scaling_extends_the_context(tmp_path, kind):
    changes = {"max_position_embeddings": 32, "rope_scaling": {"type": kind, "factor": 4}}
    (tokens,) = graft.Generator(write_llama(tmp_path, **changes)).generate([PROMPT], stop_tokens=[])
    assert len(PROMPT) + len(tokens) == 4 * 32


def test_an_empty_rope_scaling_hides_nothing(tmp_path, alone):
    changes = {"rope_theta": 3, "rope_scaling": {}, "rope_parameters": {"rope_theta": 10000}}
    assert answer(graft.Generator(write_llama(tmp_path, **changes)), PROMPT) == alone[4]


def test_bad_sampling_is_not_blamed_on_a_prompt(generator):
    with pytest.raises(graft.Error, match=r"^top_k"):
        generator.generate([PROMPT], top_k=-1)


def test_a_prompt_needs_an_order_and_stop_tokens_do_not(generator):
    for prompt in ({1, 2}, {1: 2}, bytearray(b"text")):
        with pytest.raises(graft.Error, match="prompt 0 cannot be of type"):
            generator.generate([prompt], 2)
    assert len(generator.generate([PROMPT], 5, stop_tokens=set(range(VOCABULARY)))[0]) == 1


def test_neither_a_generator_nor_a_stream_is_copied(generator):
    for each in (generator, generator.stream(PROMPT, 0)):
        with pytest.raises(graft.Error, match="cannot be pickled or copied"):
            copy.deepcopy(each)

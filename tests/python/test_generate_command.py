"""`graft generate`: tokenizers, chat templates, the hub, and the text that comes out."""

import codecs
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer, SimpleHTTPRequestHandler

import pytest

import graft
from graft._text import console, meter, packages
from graft._text.chat import conversation
from graft._text.command import DEFAULT_NEW_TOKENS, main
from graft._text.tokenizer import Tokenizer
from helpers import GRAFT
from language_models import (
    BOS,
    CONTEXT,
    EOS,
    USER,
    reciting,
    write_json,
    write_llama,
    write_tokenizer,
)

TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<user>{{ m.role[0] }}:{{ m.content }}{% endfor %}"
    "{% if add_generation_prompt %}>{% endif %}"
)
ANSWER = "Né 🦜!"
RATE = r"\d+\.\d tokens/s"


def write_chat(folder):
    config = {"chat_template": TEMPLATE, "bos_token": "<s>"}
    write_json(folder / "tokenizer_config.json", config)
    return write_tokenizer(folder)


@pytest.fixture(scope="module")
def parrot(tmp_path_factory):
    """After ">" it says `ANSWER`, with a special token inside, and stops at "#"."""
    script = [*">Né".encode(), USER, *" 🦜!#".encode()]
    folder = tmp_path_factory.mktemp("parrot")
    return write_chat(write_llama(folder, reciting(script), eos_token_id=ord("#")))


@pytest.fixture(scope="module")
def babbler(tmp_path_factory):
    """It has random weights, and never stops."""
    return write_chat(write_llama(tmp_path_factory.mktemp("babbler")))


def request(model, prompt="Hi", options=(), **flags):
    named = {f"--{name.replace('_', '-')}": value for name, value in flags.items()}
    given = {"MODEL": model, "PROMPT": prompt} | named | dict(options)
    return [str(word) for pair in given.items() for word in pair]


@pytest.fixture
def generate(capfd):
    """Runs the command's Python half in this process, which is quicker, and checks its status."""

    def run(*arguments, status=0, **fields):
        actual, printed = main(request(*arguments, **fields)), capfd.readouterr()
        assert actual == status, printed.err
        return printed

    return run


def test_it_answers_and_ends_with_the_speeds(cli, parrot):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONIOENCODING": "ascii"}
    result = cli("generate", parrot, "Hé", env=ascii_only, encoding="utf-8")
    assert result.stdout == ANSWER + "\n"
    assert re.fullmatch(f"prompt: 8 tokens, {RATE}; generation: 11 tokens, {RATE}\n", result.stderr)


def test_the_flags_reach_the_generator(cli, babbler, tmp_path):
    sampling = {"max_new_tokens": 40, "temperature": 0.8, "top_k": 9, "top_p": 0.7, "seed": 5}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in sampling.items()]
    result = cli("generate", babbler, "Hi", "--system", "Be", *flags, errors=None)
    prompt = [BOS, USER, *b"s:Be", USER, *b"u:Hi>"]
    (tokens,) = graft.Generator(babbler).generate([prompt], **sampling)
    text = bytes(token for token in tokens if token < BOS).decode(errors="replace")
    assert result.stdout.decode() == text.removesuffix("\n") + "\n"
    assert b"warning" not in result.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--weights int3", "int3"),
        ("--cache-dtype i8", "i8"),
        ("--cache-tokens 16 --system " + "x" * 20, "cache"),
        ("--raw --system x", "--raw"),
        ("--device nonesuch", "nonesuch"),
        ("--set fallback=never", "never"),
        ("--config none.json", "none.json"),
        ("--temperature=-1", "temperature"),
        ("--top-k 0.5", "whole number"),
    ],
)
def test_a_bad_flag_gives_status_2(cli, parrot, flags, message):
    result = cli("generate", parrot, "Hi", *flags.split(), status=2)
    assert result.stderr.startswith("graft: ") and message in result.stderr
    assert result.stdout == ""


def test_a_failure_of_the_engine_gives_status_1(generate, parrot):
    printed = generate(parrot, options={"device": "simnpu", "simnpu.memory": "1K"}, status=1)
    assert "memory" in printed.err


def test_the_prompt_may_come_from_standard_input(cli, parrot):
    typed = '\ufeff"Né\r\n'.encode()
    result = cli("generate", parrot, "-", "--raw", input=typed, errors=None)
    assert result.stdout.decode() == " 🦜!\n" and b"prompt: 5 tokens" in result.stderr


def test_a_prompt_must_be_utf8_but_a_path_need_not(cli, parrot, tmp_path):
    odd = shutil.copytree(parrot, tmp_path / os.fsdecode(b"mod\xe8le"))
    assert cli("generate", odd, "Hi", encoding="utf-8").stdout == ANSWER + "\n"
    refusal = cli("generate", odd, os.fsdecode(b"caf\xe9"), status=2).stderr
    assert "the prompt is not UTF-8: byte 3 is 0xe9" in refusal


@pytest.mark.parametrize(
    ("prompt", "typed", "message"),
    [
        ("", b"", "the prompt is empty"),
        ("-", b"\n", "the prompt is empty"),
        ("-", b"a\xff", "the prompt is not UTF-8: byte 1 is 0xff"),
        ("x" * CONTEXT, b"", "context"),
    ],
    ids=["empty", "empty input", "binary input", "too long"],
)
def test_a_bad_prompt_gives_status_2(generate, parrot, monkeypatch, prompt, typed, message):
    monkeypatch.setattr(console, "read", lambda: typed)
    assert message in generate(parrot, prompt, status=2).err


def test_without_a_template_the_prompt_is_continued(generate, parrot, tmp_path):
    plain = shutil.copytree(parrot, tmp_path / "plain", ignore=lambda *_: ["tokenizer_config.json"])
    assert generate(plain, "N").out == "é 🦜!\n"
    assert "has none" in generate(plain, system="Be brief", status=2).err


def test_only_a_continuation_keeps_its_first_space(generate, tmp_path):
    write_chat(write_llama(tmp_path, reciting([*b"> ab", EOS]), eos_token_id=EOS))
    write_tokenizer(tmp_path, "Metaspace")
    assert generate(tmp_path, "x>", raw=True).out == " ab\n"
    assert generate(tmp_path, "x").out == "ab\n"


@pytest.mark.parametrize(
    ("length", "fields", "count", "reason"),
    [
        (1, {}, DEFAULT_NEW_TOKENS, "--max-new-tokens"),
        (CONTEXT - 9, {"max_new_tokens": 50}, 4, f"context of {CONTEXT}"),
        (1, {"cache_tokens": 32}, 26, "--cache-tokens"),
    ],
)
def test_it_says_what_cut_the_text_short(generate, babbler, length, fields, count, reason):
    warning, speeds = generate(babbler, "x" * length, **fields).err.splitlines()
    assert warning.startswith("graft: warning: the text was cut short") and reason in warning
    assert f"generation: {count} tokens" in speeds


def test_the_speeds_leave_out_the_time_of_the_reader(monkeypatch):
    monkeypatch.setattr(meter, "perf_counter", iter([0, 2, 10, 10.25, 20, 20.25, 30]).__next__)
    speeds = meter.Meter(prompt_tokens=7)
    tokens = speeds.timed([4, 5, 6])
    assert (next(tokens), speeds.summary()) == (
        4,
        "prompt: 7 tokens, 3.5 tokens/s; generation: 1 token",
    )
    assert list(tokens) == [5, 6]
    assert speeds.summary().endswith("generation: 3 tokens, 4.0 tokens/s")


def test_a_closed_pipe_gives_status_1(cli, parrot):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed:
        result = cli("generate", parrot, "Hi", status=1, stdout=closed)
    assert result.stderr == "graft: cannot write to standard output: Broken pipe\n"


def test_text_streams_until_ctrl_c(tmp_path):
    write_tokenizer(write_llama(tmp_path, reciting(b"aba"), max_position_embeddings=30_000))
    command = [GRAFT, "generate", tmp_path, "a", "--max-new-tokens", "29000"]
    with started(command) as process:
        assert process.stdout.read(4) == "baba"
        process.send_signal(signal.SIGINT)
        rest, said = process.stdout.read(), process.stderr.read()
    assert process.returncode == 1 and rest.endswith("\n") and len(rest) < 28_000
    assert re.fullmatch(f"prompt: .*{RATE}\ngraft: interrupted\n", said)


def test_ctrl_c_ends_the_loading_at_once(parrot, tmp_path):
    os.mkfifo(tmp_path / "tokenizer.json")
    with started([GRAFT, "generate", tmp_path, "Hi"]) as process:
        with open(tmp_path / "tokenizer.json", "w"):
            process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60) == ("", "")
    assert process.returncode == -signal.SIGINT


def started(command):
    """Heeds Ctrl-C even if the tests run in the background, where a shell has it ignored."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(["env", "--default-signal=INT", *command], **pipes)


def test_it_imports_nothing_that_a_folder_does_not_need(cli, parrot):
    said = cli("generate", parrot, "Hi", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = set(re.findall(r"\| +(\w+)", said))
    assert imported >= {"tokenizers", "jinja2"}
    assert not imported & {"torch", "transformers", "huggingface_hub"}


@pytest.mark.parametrize("package", ["tokenizers", "jinja2", "huggingface_hub"])
def test_a_missing_or_old_package_is_named(generate, parrot, monkeypatch, package):
    model = "graft-tests/parrot" if package == "huggingface_hub" else parrot
    remedy = f"try: {sys.executable} -m pip install '{package}>="
    monkeypatch.setattr(
        packages.importlib.metadata, "version", lambda name: "0.9" if name == package else "9"
    )
    said = generate(model, status=1).err
    assert "0.9 is installed" in said and remedy in said
    monkeypatch.setitem(sys.modules, package, None)
    said = generate(model, status=1).err
    assert f"needs the Python package {package}" in said and remedy in said


@pytest.mark.parametrize("spaces", ["ByteLevel", "Metaspace"])
@pytest.mark.parametrize(
    ("before", "tokens", "pieces"),
    [
        (b"x", "é 🦜  a".encode(), ["é", " ", "🦜", " ", " ", "a"]),
        (b"x", [*b"a", USER, 260, *b" b", EOS], ["a", " ", "b"]),
        (b"x", b"a\xffb", ["a", "\ufffdb"]),
        (b"x", b"a\xc3", ["a", "\ufffd"]),
        ("x\ufffd".encode(), b" a", [" ", "a"]),
        ("日本語".encode(), b"\xe6", ["\ufffd"]),
    ],
    ids=[
        "split characters",
        "special and unknown",
        "stray byte",
        "cut character",
        "odd prompt",
        "cut after a run",
    ],
)
def test_text_comes_in_whole_characters(tmp_path, spaces, before, tokens, pieces):
    tokenizer = Tokenizer(write_tokenizer(tmp_path, spaces))
    assert list(tokenizer.pieces(tokens, after=list(before))) == pieces


def test_a_prompt_has_one_opening_token_and_is_neither_cut_nor_padded(tmp_path):
    truncation = {"max_length": 2, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    padding = {"strategy": {"Fixed": 9}, "direction": "Right", "pad_to_multiple_of": None}
    padding |= {"pad_id": EOS, "pad_type_id": 0, "pad_token": "</s>"}
    tokenizer = Tokenizer(write_tokenizer(tmp_path, truncation=truncation, padding=padding))
    for text in ("abc", "<s>abc"):
        assert tokenizer.encode(text, add_special_tokens=True) == [BOS, *b"abc"]
    assert tokenizer.encode("abc", add_special_tokens=False) == [*b"abc"]


def write_files(folder, files):
    """With the byte order mark of some editors."""
    for name, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / name).write_bytes(codecs.BOM_UTF8 + text.encode(errors="surrogateescape"))


OLD = {"tokenizer_config.json": {"chat_template": "old"}}
NAMED = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}]
TOKENS = {
    "chat_template.jinja": "{{ bos_token }} {{ eos_token }} {{ pad_token is defined }}",
    "special_tokens_map.json": {"bos_token": "old", "eos_token": "E"},
    "tokenizer_config.json": {"bos_token": {"content": "B"}, "pad_token": None},
}


@pytest.mark.parametrize(
    ("files", "text"),
    [
        ({"tokenizer_config.json": {"chat_template": None}}, None),
        (OLD, "old"),
        (OLD | {"chat_template.json": {"chat_template": "json"}}, "json"),
        (OLD | {"chat_template.jinja": "jinja"}, "jinja"),
        ({"tokenizer_config.json": {"chat_template": NAMED}}, "plain"),
        (TOKENS, "B E False"),
    ],
)
def test_the_template_and_its_tokens_are_found(tmp_path, files, text):
    write_files(tmp_path, files)
    assert conversation(tmp_path, "Hi", None) == text


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{{ messages[1] | tojson }}", '{"role": "user", "content": "<é> {{ 1 }}"}'),
        ("{{ {'b': 1, 'a': 2} | tojson(indent=1, sort_keys=true) }}", '{\n "a": 2,\n "b": 1\n}'),
        ("{% for m in messages %}{{ m.role }}{% break %}{% endfor %}", "system"),
        ("{% generation %}{{ messages[0].content }}{% endgeneration %}", "Be"),
        ("  {% if true %}\na\n  {% endif %}\nb", "a\nb"),
        ("{% set n = namespace(a=1) %}{% set n.a = dict(b=n.a + 1) %}{{ n.a.b }}", "2"),
        ("{{ tools is none }} {{ add_generation_prompt }}", "True True"),
        ("{{ strftime_now('%C') }}", datetime.now().strftime("%C")),
    ],
)
def test_a_template_has_what_transformers_offers(tmp_path, template, text):
    write_files(tmp_path, {"chat_template.jinja": template})
    assert conversation(tmp_path, "<é> {{ 1 }}", "Be") == text


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("chat_template.jinja", "{{ raise_exception('No system role') }}", "No system role"),
        ("chat_template.jinja", "{% if %}", "Expected an expression"),
        ("chat_template.jinja", "{{ 1 / 0 }}", "division by zero"),
        ("chat_template.jinja", "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
        ("chat_template.jinja", "{{ messages.__class__.__name__ }}", "unsafe"),
        ("chat_template.jinja", "{{ messages.pop() }}", "unsafe"),
        ("chat_template.jinja", "{{ dict.clear(messages[0]) }}", "no attribute 'clear'"),
        ("chat_template.jinja", "{{ namespace(_a=1) }}", "private name"),
        ("chat_template.jinja", "{% include 'config.json' %}", "no loader"),
        ("chat_template.jinja", "caf\udce9", "not UTF-8"),
        ("chat_template.json", {"chat_template": NAMED[:1]}, "only ['tool_use']"),
        ("chat_template.json", {"chat_template": 3}, "not a string"),
        ("tokenizer_config.json", "{", "not valid JSON"),
        ("tokenizer_config.json", [], "JSON object"),
        ("tokenizer.json", {"model": 3}, "not a tokenizer"),
    ],
)
def test_a_bad_file_is_named(generate, tmp_path, file, content, message):
    write_files(write_tokenizer(tmp_path), {file: content})
    said = generate(tmp_path, status=2).err
    assert file in said and message in said and "\n  try: " in said


def test_every_json_file_may_have_a_byte_order_mark(generate, parrot, tmp_path):
    shutil.copytree(parrot, tmp_path, dirs_exist_ok=True)
    write_files(tmp_path, {path.name: path.read_text() for path in parrot.glob("*.json")})
    assert generate(tmp_path).out == ANSWER + "\n"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("models/lama", "there is no folder 'models/lama'\n  try: did you mean 'models/llama'?"),
        ("./nowhere", "there is no folder './nowhere'"),
        ("no/such/place", "there is no folder 'no/such/place'"),
        ("model.gguf", "'model.gguf' is not a folder"),
        ("models/llama", "there is no tokenizer.json in 'models/llama'"),
    ],
)
def test_a_wrong_path_does_not_go_to_the_hub(generate, tmp_path, monkeypatch, model, message):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models" / "llama").mkdir(parents=True)
    (tmp_path / "model.gguf").touch()
    assert message in generate(model, status=2).err


class RefusingHub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(500 if "down" in self.path else 401)
        for word, code in [("gated", "GatedRepo"), ("absent", "RepoNotFound")]:
            if word in self.path:
                self.send_header("X-Error-Code", code)
        self.end_headers()

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    """The environment for a hub that gives nothing, and whose cache is in the test's folder."""
    with HTTPServer(("127.0.0.1", 0), RefusingHub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        others = {name: text for name, text in os.environ.items() if not name.startswith("HF_")}
        yield others | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "home"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "status", "message"),
    [
        ("absent", 2, "neither a folder nor a model"),
        pytest.param("gated", 2, "accept its terms", marks=pytest.mark.slow),
        pytest.param("down", 1, "cannot be downloaded", marks=pytest.mark.slow),
    ],
)
def test_a_refusal_of_the_hub_is_explained(cli, hub, name, status, message):
    cause, _ = cli("generate", f"tests/{name}", "Hi", env=hub, status=status).stderr.splitlines()
    assert cause.startswith(f"graft: 'tests/{name}' ") and message in cause


@pytest.mark.parametrize("offline", ["1", pytest.param("0", marks=pytest.mark.slow)])
def test_a_cached_model_needs_no_hub(cli, hub, parrot, tmp_path, offline):
    cached, commit = tmp_path / "home" / "hub" / "models--tests--down", "a" * 40
    shutil.copytree(parrot, cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(commit)
    result = cli("generate", "tests/down", "Hi", env=hub | {"HF_HUB_OFFLINE": offline})
    assert result.stdout == ANSWER + "\n" and len(result.stderr.splitlines()) == 1


def test_a_mirror_may_answer_for_a_missing_file_with_a_bare_404(cli, hub, parrot):
    class Mirror(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return str(parrot / path.rpartition("/")[2])

        def end_headers(self):
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(self.path.encode()).hexdigest())
            super().end_headers()

    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        mirrored = hub | {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        assert cli("generate", "tests/parrot", "Hi", env=mirrored).stdout == ANSWER + "\n"
        server.shutdown()

"""Config files: how they may be saved, what is refused, and which source of an option wins."""

import codecs
import json

import pytest

TEXT = '{\n  "threads": 3,\n  "cache_dir": "/tmp/größe"\n}\n'

SPELLINGS = {
    "plain": TEXT.encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": ("// mine\n" + TEXT).replace("\n", "\r").encode(),
    "utf-16": TEXT.encode("utf-16"),
    "utf-16 big-endian": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "utf-16 with no bom": TEXT.encode("utf-16-le"),
    "comments": ("// mine\n" + TEXT.replace(",", ", /* why */ // not\n")).encode(),
    "quoted number": TEXT.replace("3", '" 3"').encode(),
    "float": TEXT.replace("3", "3.0").encode(),
    "capitals": TEXT.replace("threads", "Threads").encode(),
    "null": TEXT.replace("{", '{"device": null,').encode(),
}

MISTAKES = {
    "empty": (b"", ["line 1", "not valid JSON"]),
    "trailing comma": (b'{\n"threads": 2,\n}', ["line 3", "not valid JSON"]),
    "truncated": (b'{\n"threads": ', ["line 2", "not valid JSON"]),
    "latin-1": (TEXT.encode("latin-1"), ["line 3", "UTF-8"]),
    "utf-32": (TEXT.encode("utf-32"), ["UTF-8"]),
    "text after a null byte": (b'{"threads": 2}\0{"threads": 3}', ["UTF-8"]),
    "list": (b"[1]", ["JSON object"]),
    "number": (b"1", ["JSON object"]),
    "unknown name": (b'{\n\n"thread": 2\n}', ["line 3", "did you mean 'threads'"]),
    "bad value": ('{\n"threads": 2.5\n}'.encode("utf-16"), ["line 2", "'2.5'"]),
    "huge number": (b'{"threads": 1e999}', ["line 1", "1e999"]),
    "repeated": (b'{"threads": 1,\n"threads": 2}', ["line 2", "twice"]),
    "nested": (b'{"cpu": {"compiler": "cc"}}', ["'cpu'", "PLUGIN.NAME"]),
    "bottomless": (b'{"cpu": ' + b"[" * 500_000, ["line 1, column 72", "64 deep"]),
    "huge": (b" " * 2_000_000, ["1 MiB"]),
}


def values(cli, *arguments):
    return {o["name"]: o["value"] for o in json.loads(cli("options", "--json", *arguments).stdout)}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_mean_the_same(cli, tmp_path, spelling):
    (tmp_path / "graft.json").write_bytes(SPELLINGS[spelling])
    found = values(cli, "--config", "graft.json")
    assert (found["threads"], found["cache_dir"], found["device"]) == ("3", "/tmp/größe", "cpu")


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistakes_name_the_file_and_a_remedy(cli, tmp_path, mistake):
    content, expected = MISTAKES[mistake]
    (tmp_path / "graft.json").write_bytes(content)
    said = cli("options", "--config", "graft.json", status=2).stderr
    assert [words for words in [*expected, "graft.json", "try:"] if words not in said] == [], said


@pytest.mark.parametrize(
    ("path", "cause"), [("absent.json", "No such file"), (".", "directory"), ("/dev/zero", "1 MiB")]
)
def test_unreadable_files(cli, path, cause):
    assert cause in cli("options", "--config", path, status=2).stderr


def test_explicit_beats_file_beats_environment(cli, tmp_path, monkeypatch):
    (tmp_path / "graft.json").write_text('{"threads": 6}')
    monkeypatch.setenv("GRAFT_THREADS", "5")
    assert values(cli)["threads"] == "5"
    assert values(cli, "--config", "graft.json")["threads"] == "6"
    assert values(cli, "--set", "threads=7", "--config", "graft.json")["threads"] == "7"

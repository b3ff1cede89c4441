"""Kernels are run, so they come only from where nobody else could have put them."""

import os

import pytest

import graft
from helpers import CLASSIFIER, normal

NOBODY = 65534


def compiled_in(folder):
    session = graft.Session(CLASSIFIER, cache_dir=folder, provider="generated")
    session.run(None, {"x": normal(2, 4)})
    return session.stats()["kernels_compiled"]


def give_away(path, user, group):
    if os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    os.chown(path, user, group)
    if group == NOBODY:
        path.chmod(0o770)


OPENINGS = {
    "to all": lambda path: path.chmod(0o777),
    "sticky": lambda path: path.chmod(0o1777),
    "to a group": lambda path: give_away(path, -1, NOBODY),
    "another's": lambda path: give_away(path, NOBODY, -1),
}


@pytest.mark.parametrize("opening", OPENINGS)
@pytest.mark.parametrize("part", [".", "kernels"])
def test_an_open_folder_is_not_used(part, opening, tmp_path, capfd):
    count = compiled_in(tmp_path)
    assert count > 0 and compiled_in(tmp_path) == 0
    stamps = {file: file.stat().st_mtime_ns for file in tmp_path.glob("kernels/*")}
    OPENINGS[opening](tmp_path / part)
    assert compiled_in(tmp_path) == count
    assert capfd.readouterr().err.count("others can write to") == 1
    assert stamps == {file: file.stat().st_mtime_ns for file in tmp_path.glob("kernels/*")}


def test_an_open_entry_is_replaced(tmp_path):
    count = compiled_in(tmp_path)
    for file in tmp_path.glob("kernels/*"):
        file.chmod(0o666)
    assert (compiled_in(tmp_path), compiled_in(tmp_path)) == (count, 0)


def test_a_new_folder_is_private_whatever_the_umask(tmp_path):
    usual = os.umask(0)
    try:
        assert compiled_in(tmp_path / "a/b") > 0
    finally:
        os.umask(usual)
    assert compiled_in(tmp_path / "a/b") == 0


def test_conform_keeps_no_kernel_in_the_working_folder(cli, tmp_path):
    assert "generated" in cli("conform", "--filter", "leak").stdout
    assert not (tmp_path / "kernels").exists()


@pytest.mark.parametrize("cache", ["on", "off", "read"])
def test_conform_keeps_kernels_only_if_told_to(cli, tmp_path, cache):
    options = ["--set", f"cache={cache}", "--set", f"cache_dir={tmp_path / 'cache'}"]
    cli("conform", "--filter", "generated/kernel-threads", *options)
    assert any(tmp_path.glob("cache/kernels/*")) == (cache == "on")

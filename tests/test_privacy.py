"""Nothing that is made from a user's text is more readable than that text."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from minitransformer.files.storage import keep_private
from tests.support import command, merged

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def own(text, tmp_path):
    return [shutil.copyfile(path, tmp_path / path.name) for path in text]


def modes(*places):
    """Of each file, less what a folder between it and its place keeps from the group or from others."""

    def mode(file, place):
        folders = [x.stat().st_mode for x in file.parents if x.is_relative_to(place)]
        shut_out = sum(bits for bits in (0o070, 0o007) if not all(x & bits for x in folders))
        return file.stat().st_mode & 0o777 & ~shut_out

    return {mode(x, place) for place in places for x in (place, *place.rglob("*")) if x.is_file() and x.stat().st_size}


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_all_that_follows_from_a_text_has_its_permissions(mode, own, small, tmp_path):
    public = shutil.copyfile(own[1], tmp_path / "public")
    own[1].chmod(mode)
    data, run, made = tmp_path / "data", tmp_path / "run", tmp_path / "made"
    for arguments in (
        ["train", *merged(*small, "--train", *own), "--steps", 2, "--data-dir", data, "--out", run],
        ["train", "--train", own[0], public, "--init-from", run, "--steps", 1, "--out", made / "tuned"],
        ["export", run, "--format", "marian", "--out", made / "marian"],
        ["attention", run, "A dog.", "--beam", 1, "--out", made / "page.html"],
        ["translate", run, "--input", own[0], "--beam", 1, "--output", made / "output.txt"],
    ):
        assert command(*arguments).status == 0
    assert modes(data) == modes(run) == modes(made) == {mode}


def test_a_run_whose_files_were_closed_one_by_one_stays_private(small, tmp_path):
    flags = [*small, "--out", (run := tmp_path / "run"), "--steps"]
    command("train", *flags, 1)
    for path in filter(Path.is_file, run.rglob("*")):  # as earlier releases left a run of private text
        path.chmod(0o600)
    assert command("train", *flags, 2).status == 0 and modes(run) == {0o600}


def test_a_private_runs_vocabulary_stays_private_beside_a_public_text(trained, own, tmp_path):
    (parent := shutil.copytree(trained, tmp_path / "parent")).chmod(0o700)
    flags = ["--train", *own, "--init-from", parent, "--steps", 1, "--data-dir", tmp_path, "--out", tmp_path / "run"]
    assert command("train", *flags).status == 0
    assert modes(tmp_path / "run") == modes(*tmp_path.glob("prepared/*/tokenizer-*")) == {0o600}


def test_a_translation_is_as_private_as_its_input(trained, tmp_path):
    (source := tmp_path / "source").write_text("A dog.\n")
    source.chmod(0o600)
    command("translate", trained, "--input", source, "--output", tmp_path / "output")
    assert modes(tmp_path / "output") == {0o600}


def test_prepared_data_follows_a_text_that_has_become_private(own, tmp_path):
    flags = ["--text", own[0], "--data-dir", tmp_path / "data"]
    command("prepare", *flags)
    (entry,) = (tmp_path / "data" / "prepared").iterdir()
    shutil.copytree(entry, str(entry).removesuffix("-2"))  # as format 1 names it
    own[0].chmod(0o600)
    command("prepare", *flags)
    assert modes(tmp_path / "data") == {0o600}


def test_a_closed_folder_makes_its_files_private_unless_the_result_is_in_it_too(tmp_path):
    (home := tmp_path / "home").mkdir(0o700)
    for path in (source := home / "text", inside := home / "made", outside := tmp_path / "made"):
        path.write_text("x")
        keep_private(path, [source])
    assert (modes(inside), modes(outside)) == ({0o644}, {0o600})


def test_a_shared_data_folder_serves_its_second_user(own, tmp_path, monkeypatch):
    monkeypatch.setenv("MINITRANSFORMER_DATA", str(tmp_path / "own"))
    (shared := tmp_path / "shared").mkdir()
    shared.chmod(0o1777)
    command("prepare", "--train", *own, "--data-dir", shared)
    assert (shared / "prepared").stat().st_mode & 0o7777 == 0o1777
    (entry,) = (shared / "prepared").iterdir()
    monkeypatch.setattr(os, "access", lambda path, _: os.path.exists(path) and not str(path).startswith(str(entry)))
    assert str(tmp_path / "own") in command("prepare", "--train", *own, "--data-dir", shared).out

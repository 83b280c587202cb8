"""Files in and out of the commands, repeated flags, and what a terminal can do to them."""

import csv
import errno
import io
import os
import shlex
import signal
import sys
from pathlib import Path
from unittest import mock

import pytest

from minitransformer import load
from tests.support import assert_same_run, command, contents, merged, python

LINES = ["The dog sleeps.", "", "A king laughs."]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and file names")


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_spreadsheets_export_and_repeated_files_give_the_run_of_the_clean_files(small, text, here):
    pairs = list(zip(*(path.read_text("utf-8").splitlines() for path in text), strict=True))
    with open("sheet.csv", "w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows([("Phrases", ""), ("English", "German"), *pairs[:9], (), *pairs[9:]])
    Path("part.tsv").write_bytes("".join(f"{a}\t{b}\n" for a, b in pairs[:100]).encode())
    for side in (0, 1):
        Path(f"rest.{side}").write_bytes("".join(f"{pair[side]}\n" for pair in pairs[100:]).encode())
    command("train", *small, "--steps", 3, "--out", "clean")
    for out, files in (("sheet", "--train sheet.csv"), ("parts", "--train part.tsv --train rest.0 rest.1")):
        assert command("train", *small[3:], *files.split(), "--steps", 3, "--out", out).status == 0
        assert_same_run(here / out, here / "clean")


def test_no_repeated_flag_drops_a_value(small, trained, here):
    for name, line in {"hyp": "one two three four", "a": "one two three four", "b": "five six seven eight"}.items():
        Path(name).write_text(f"{line}\n")
    assert "BLEU 100.00  nrefs:2" in command("evaluate", "--hyp", "hyp", "--ref", "a", "--ref", "b").out
    assert "of 2 sentence" in command("evaluate", trained, "--test", "a", "b", "--test", "hyp", "b").out
    assert "--hyp is given twice, as a and as b" in command("evaluate", "--hyp", "a", "--hyp=b", "--ref", "a").refusal()
    assert "--d-model is given twice" in command("train", *small, "--d_model", 32).refusal()
    assert command("train", *small, "--steps", 1, "--steps", 1).status == 0


def test_input_and_output_files(trained, here):
    Path("in.txt").write_bytes("\r\n".join(LINES).encode("utf-8-sig"))
    Path("out.txt").write_text("old")
    for out in ("out.txt", "new/out.txt"):
        assert command("translate", trained, "--input", "in.txt", "--output", out) == (0, "", "")
        assert Path(out).read_bytes().decode() == "".join(f"{x}\n" for x in load(trained).translate(LINES))
    assert "same file" in command("translate", trained, "--input", "in.txt", "--output", "./in.txt").refusal()
    before = contents(here)
    assert "cannot read none" in command("translate", trained, "--input", "none", "--output", "out.txt").refusal()
    assert contents(here) == before and len(before) == 3


@pytest.mark.parametrize("bad", [b"\xe4", b"dog " * 5000, b"x" * 2**21], ids=["not UTF-8", "many tokens", "endless"])
def test_a_bad_line_loses_nothing_before_it_and_replaces_no_good_file(bad, trained, here):
    Path("in.txt").write_bytes(data := b"The dog sleeps.\n" * 50 + bad + b"\nA king laughs.\n")
    expected = f"{load(trained).translate(LINES[:1])[0]}\n" * 50
    result = command("translate", trained, stdin=data)
    assert "line 51" in result.refusal() and result.out == expected
    for name in ("good.txt", "good.txt.partial"):
        Path(name).write_text("good")
    for out, kept in (("new.txt", "new.txt"), ("good.txt", "good.txt.partial1")):
        result = command("translate", trained, "--input", "in.txt", "--output", out)
        assert "line 51" in result.refusal() and kept in result.err and Path(kept).read_text("utf-8") == expected
    assert Path("good.txt").read_text() == Path("good.txt.partial").read_text() == "good"


@pytest.mark.parametrize("arguments", [["plot", "--out", "a.png"], ["attention", "A dog.", "--out", "a.png"]])
def test_a_full_disk_leaves_the_picture_that_was_there(arguments, trained, here, monkeypatch):
    def fills_up(_, path, **options):
        Path(path).write_bytes(b"ha")
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("a.png").write_bytes(b"good")
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", fills_up)
    assert "No space" in command(arguments[0], trained, *arguments[1:]).refusal()
    assert contents(here) == {Path("a.png"): b"good"}


@posix_only
def test_the_closing_command_can_be_pasted_and_a_name_cannot_turn_the_line_around(small, here):
    result = command("train", *small, "--steps", 1, "--out=-my run's $HOME")
    assert load(shlex.split(result.err.splitlines()[-1].partition("translate ")[2].partition("translate ")[2])[0])
    assert "\u202e" not in command("translate", "run\u202etxt.exe").refusal()
    assert "not valid UTF-8" in command("train", *merged(*small, "--out", os.fsdecode(b"run\xe4"))).refusal()


@posix_only
def test_ctrl_c_during_the_imports_gives_no_traceback(here):
    Path("tyro.py").write_text("import os, signal, time\nos.kill(os.getpid(), signal.SIGINT)\ntime.sleep(9)\n")
    assert python("-m", "minitransformer.train", "--steps", 1) == (-signal.SIGINT, "", "")
    assert python("-m", "lessons", "check")[::2] == (130, "Stopped.\n")
    assert "KeyboardInterrupt" in python("-c", "import minitransformer.train").err  # a program keeps its own handler


@posix_only
def test_a_closed_standard_input(trained):
    result = python("-m", "minitransformer.translate", trained, preexec_fn=lambda: os.close(0))
    assert "standard input is closed; give --input" in result.refusal()


def test_a_broken_pipe_on_windows_is_no_error(trained, monkeypatch):
    from minitransformer.translate import main

    monkeypatch.setattr("minitransformer.console.streams.sys", mock.Mock(platform="win32"))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"A dog.\n")))
    monkeypatch.setattr("sys.stdout", mock.Mock(writelines=mock.Mock(side_effect=OSError(errno.EINVAL, "Invalid"))))
    assert main([str(trained)]) == 141


def test_an_unknown_flag_is_named_wherever_it_stands(trained):
    for arguments in (["--device", "cpu", trained, "A dog."], [trained, "--device", "cpu", "A dog."]):
        assert "Unrecognized options: --device" in command("attention", *arguments).refusal()


def test_the_command_that_training_suggests_has_its_plugin(small, tmp_path):
    (plugin := tmp_path / "mine.py").touch()
    last = command("train", *small, "--steps", 1, "--plugin", plugin, "--out", tmp_path / "run").err.splitlines()[-1]
    assert "--plugin" in last and plugin.name in last

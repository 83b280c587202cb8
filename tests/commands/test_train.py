import os
import re
import sys
from contextlib import suppress
from unittest import mock

import pytest

from minitransformer import Trainer
from tests.support import ROOT, command, contents, merged, metrics, start_python


def test_with_no_data_it_learns_the_grammar_offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("socket.socket", None)
    result = command("train", "--device", "cpu")
    assert float(re.search(r"^BLEU (\S+)  nrefs:1", result.out, re.M)[1]) >= 90
    assert "synthetic test set" in result.out and result.out.count("\nmodel  ") == 5
    assert re.search(r"^step \d+/\d+  loss \S+  \S+ tokens/s  \S+ left$", result.err, re.M) and "\x1b" not in result.err
    assert (tmp_path / "runs" / "synthetic-toy" / "model.safetensors").exists()


def test_real_text_trains(data_dir, tmp_path):
    sample = [data_dir / "wmt14-train-sample" / f"europarl-5k-with-blanks.raw.en-de.{x}.gz" for x in ("en", "de")]
    flags = ["--preset", "toy", "--steps", 40, "--warmup", 10, "--out", tmp_path]
    assert "Dropped 28 of 5,000 training pairs" in command("train", "--train", *sample, *flags).err
    assert metrics(tmp_path)[-1]["loss"] < metrics(tmp_path)[0]["loss"] - 0.5


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--heads 3", "--d-model 16 must be a multiple of --heads 3"),
        ("--steps 0", "--steps must be a number above 0"),
        ("--minutes nan", "--minutes must be a number above 0"),
        ("--dropout 1", "--dropout must be at least 0 and below 1"),
        ("--seed -1", "--seed must be 0 or more"),
        ("--threads 0", "--threads must be"),
        ("--vocab-size 100", "--vocab-size 100 cannot hold"),
        ("--vocab-size 99999999999", "--vocab-size must be at most"),
        ("--max-length 2", "all 380 training pairs are longer than --max-length 2"),
        ("--data multi30k-en-de", "--data and --train both"),
        ("--init-from nowhere", "nowhere is not a run folder"),
        ("--valid nowhere.en nowhere.de", "cannot read nowhere.en"),
        ("--steps many", "--steps.*many"),
        ("--preset huge", "huge.*tiny"),
        ("--setps 3", "--setps"),
        ("--valid LICENSE Makefile README.md", "one file of pairs; not 3 files"),
        ("--max-ratio 0.5", "--max-ratio must be"),
        ("--languages de en", "--languages picks from a table or JSON file"),
        ("--d-ff 99999999999999999999", "--d-ff must be at most 65,536"),
        ("--layers 99999999", "--layers must be at most"),
        ("--threads 99999999", "--threads must be at most"),
        (f"--steps {10**400}", "--steps must be at most"),
        ("--pieces characters", "leave out --vocab-size"),
    ],
)
def test_a_mistake_gets_one_line_and_does_not_spoil_the_folder(small, tmp_path, flags, message, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert re.search(message, command("train", *merged(*small, *flags.split()), "--out", tmp_path / "run").refusal())
    assert command("train", *small, "--steps", 1, "--out", tmp_path / "run").status == 0


def test_cuda_without_a_gpu(small, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    message = command("train", *merged(*small, "--device", "cuda"), "--out", tmp_path).refusal()
    assert "needs CuPy" in message and "--device cpu" in message and not contents(tmp_path)


def test_someone_elses_folder_is_not_taken_over(small, tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"mine")
    for out in (tmp_path, tmp_path / "model.safetensors"):
        assert re.search(
            "model.safetensors.* neither an empty folder", command("train", *small, "--out", out).refusal()
        )
    assert list(contents(tmp_path).values()) == [b"mine"]


def test_running_out_of_memory_names_the_flag(small, tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "step", mock.Mock(side_effect=MemoryError))
    assert "--shard-tokens" in command("train", *small, "--out", tmp_path).refusal()


@pytest.mark.parametrize("name", ["train", "translate", "evaluate", "prepare", "plot"])
def test_help(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        __import__(f"minitransformer.{name}", fromlist=["main"]).main(["--help"])
    assert f"minitransformer.{name} [-h]" in capsys.readouterr().out


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_live_display_in_which_users_text_stays_text(small, tmp_path):
    (nasty := tmp_path / "valid.txt").write_bytes(b"[/red] [bold]dog \x1b]0;title\x07\n")
    (other := tmp_path / "other.txt").write_bytes(b"Hund\n")
    screen, terminal = os.openpty()
    flags = [*small, "--valid", nasty, other, "--steps", 20, "--save-every", 5, "--out", tmp_path / "run"]
    environment = {"TERM": "xterm", "COLUMNS": "100", "TTY_INTERACTIVE": "1"}
    with start_python("-m", "minitransformer.train", *flags, stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as stream, suppress(OSError):  # how Linux says that the other end closed
            while chunk := stream.read(4096):
                shown += chunk
    assert process.returncode == 0 and b"\x1b[2K" in shown and b"tokens/s" in shown
    assert b"[/red] [bold]dog" in shown and b"\x1b]0;" not in shown

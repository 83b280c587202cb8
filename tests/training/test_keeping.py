"""Good weights are never replaced by worse, and finished steps are saved before anything can go wrong."""

import errno
import os
import shutil
import signal
import sys
from unittest import mock

import numpy as np
import pytest
from safetensors.numpy import load_file

from minitransformer import Trainer, load
from minitransformer.files import storage
from minitransformer.training.divergence import Watch
from tests.support import command, contents, merged, metrics, start_python
from tests.training.test_run import checkpoint, kept_steps, script_validation


@pytest.fixture
def train(small, tmp_path):
    return lambda *flags: command("train", *merged(*small, "--save-every", 2, "--out", tmp_path, *flags))


def weights(run):
    return load_file(run / "model.safetensors")


@pytest.mark.parametrize("deleted", [[], [2, 6]])
def test_an_extended_run_keeps_its_average_until_it_does_better(deleted, train, tmp_path, monkeypatch):
    script_validation(monkeypatch, [5, 6, 7, 3])
    train("--steps", 6)
    before = weights(tmp_path)
    for step in deleted:
        (tmp_path / "checkpoints" / f"step-{step:07d}.safetensors").unlink()
    script_validation(monkeypatch, [4] * 9)
    result = train("--steps", 10)
    assert "holds the average of steps 2, 4, 6 (validation loss 3.000)" in result.out and "best so" not in result.err
    np.testing.assert_equal(weights(tmp_path), before)
    assert "already finished at step 10" in train("--steps", 10).err
    script_validation(monkeypatch, [2, 4])
    assert "the best checkpoint, step 12" in train("--steps", 12).out


def test_fine_tuning_that_only_does_harm_keeps_the_parents_weights(trained, text, tmp_path, monkeypatch):
    script_validation(monkeypatch, [1, 3, 2, 2])
    result = command(
        "train", "--train", *text, "--init-from", trained, "--steps", 4, "--save-every", 2, "--out", tmp_path
    )
    assert "step 0: validation loss 1.000" in result.err and result.err.count("best so far") == 1
    assert "holds the weights from before fine-tuning" in result.out
    np.testing.assert_equal(weights(tmp_path), weights(trained))


def test_weights_that_a_kill_left_stale_are_put_right_on_resuming(train, tmp_path, monkeypatch):
    script_validation(monkeypatch, [5, 4])
    replace = os.replace

    def dies_at_step_4(old, new):
        if new.name == "model.safetensors" and 4 in kept_steps(tmp_path):
            raise KeyboardInterrupt
        replace(old, new)

    with mock.patch("os.replace", dies_at_step_4):
        assert train("--steps", 9).status == 130
    with mock.patch.object(Trainer, "step", side_effect=KeyboardInterrupt):
        train("--steps", 9)
    np.testing.assert_equal(weights(tmp_path), checkpoint(tmp_path, 4))


@pytest.mark.parametrize("where", ["minitransformer.tasks.Task.samples", "minitransformer.Trainer.validate"])
def test_a_failure_while_validating_or_showing_loses_no_step(where, train, tmp_path):
    with mock.patch(where, side_effect=MemoryError):
        assert "out of memory" in train("--steps", 9).refusal()
    assert kept_steps(tmp_path) == [2]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("interrupted", [True, False])
def test_a_run_whose_reader_has_gone_saves_and_stops(interrupted, small, tmp_path):
    """Ctrl-C under `2>&1 | tee log` ends tee as well."""
    flags = [*small, "--steps", 100_000, "--save-every", 5, "--out", tmp_path]
    with start_python("-m", "minitransformer.train", *flags) as process:
        next(line for line in process.stderr if b"validation loss" in line)
        process.stderr.close()
        if interrupted:
            process.send_signal(signal.SIGINT)
        assert process.wait(60) in (130, 141)
    assert kept_steps(tmp_path)[-1] == metrics(tmp_path)[-1]["step"]


@pytest.mark.parametrize("refusals", [2, len(storage.PAUSES) + 1])
def test_a_file_that_windows_will_not_replace_yet_does_not_end_the_run(refusals, train, tmp_path, monkeypatch):
    replace, left = os.replace, iter(range(refusals))

    def held_open(old, new):
        if new.name == "model.safetensors" and next(left, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(old, new)

    monkeypatch.setattr("time.sleep", lambda _: None)
    monkeypatch.setattr("os.replace", held_open)
    assert train("--steps", 4).status == 0 and load(tmp_path).weights


@pytest.mark.skipif(sys.platform == "win32", reason="needs flock")
@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_still_keeps_a_second_run_out(number, train, tmp_path_factory, monkeypatch):
    monkeypatch.setattr("fcntl.flock", mock.Mock(side_effect=OSError(number, os.strerror(number))))
    flags, seconds = ["--steps", 2, "--data-dir", tmp_path_factory.mktemp("data")], []
    monkeypatch.setattr("minitransformer.tasks.Task.samples", lambda *_: seconds.append(train(*flags)) or [])
    assert train(*flags).status == 0 and "another run is training" in seconds[0].refusal()
    assert "already finished" in train(*flags).err


def test_hidden_files_in_a_new_runs_folder_are_left_alone(train, tmp_path):
    (tmp_path / ".partial").mkdir()
    for name in (".partial/notes.txt", ".DS_Store"):
        (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    assert train("--steps", 2).status == 0 and before.items() < contents(tmp_path).items()


def test_a_parent_is_known_by_its_weights_and_not_by_its_name(trained, small, text, tmp_path):
    flags = ["--train", *text, "--steps", 1, "--out", tmp_path / "tuned", "--init-from"]
    command("train", *flags, trained)
    assert "already finished" in command("train", *flags, shutil.copytree(trained, tmp_path / "moved")).err
    command("train", *small, "--steps", 1, "--out", tmp_path / trained.name)
    assert "started from other weights" in command("train", *flags, tmp_path / trained.name).refusal()


def test_fine_tuning_on_a_script_that_the_vocabulary_lacks_drops_nothing(trained, text, tmp_path):
    cyrillic = {ord("a") + i: ord("а") + i for i in range(26)}
    (target := tmp_path / "ru").write_bytes(text[1].read_text("utf-8").translate(cyrillic).encode())
    result = command(
        "train", "--train", text[0], target, "--init-from", trained, "--steps", 1, "--out", tmp_path / "run"
    )
    assert "380 pairs" in result.err


@pytest.mark.parametrize("steps", [8, 500])
def test_a_rate_that_is_too_high_stops_the_run_and_is_named(steps, train, tmp_path):
    assert "rate is too high" in train("--lr", 9, "--steps", steps, "--save-every", 1000).refusal()
    assert len(metrics(tmp_path)) < 50 and not (tmp_path / "model.safetensors").exists()


@pytest.mark.parametrize(
    "losses", [np.linspace(15, 10.6, 99), 11 + np.sin(np.arange(99)) / 2, [5] * 40 + [20] * 8 + [5] * 40], ids=range(3)
)
def test_a_slow_start_a_tiny_rate_and_a_passing_spike_are_not_divergence(losses):
    watch = Watch(vocab_size=37_000)
    for step, loss in enumerate(losses):
        watch.add(loss, step)
    watch.end(validation_loss=12, step=len(losses))
    assert min(losses[:20]) >= watch.earlier_low

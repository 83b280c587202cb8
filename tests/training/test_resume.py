"""However a run is stopped, the same command carries it to the very same end."""

import errno
import os
import re
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

from minitransformer.files import storage
from tests.support import assert_same_run, command, contents, merged, metrics, python, start_python

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
SHORT = ["--steps", 8, "--save-every", 2, "--average", 2]


@pytest.fixture(scope="module")
def unbroken(small, tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken")
    assert command("train", *small, *SHORT, "--out", run).status == 0
    return run


def at_every_write(monkeypatch, act):
    """Call `act` before and after everything that changes a run folder."""

    def watched(function):
        def call(*arguments, **options):
            act()
            result = function(*arguments, **options)
            act()
            return result

        return call

    for owner, name in [(storage, "save_file"), (os, "fsync"), (Path, "write_bytes"), (os, "replace")]:
        monkeypatch.setattr(owner, name, watched(getattr(owner, name)))
    monkeypatch.setattr(Path, "unlink", watched(Path.unlink))


def test_a_kill_at_any_write(small, unbroken, tmp_path, monkeypatch):
    """A copy of the folder taken in the middle of a run is what kill -9 would have left."""
    run, states = tmp_path / "run", []

    def remember():
        if (state := {name: x for name, x in contents(run).items() if name.name != ".lock"}) not in states:
            states.append(state)

    with monkeypatch.context() as watching:
        at_every_write(watching, remember)
        command("train", *small, *SHORT, "--out", run)
    assert len(states) > 25
    for i, state in enumerate(states):
        for name, content in state.items():
            (tmp_path / str(i) / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / str(i) / name).write_bytes(
                content[: len(content) // 2] if storage.SCRATCH in name.parts else content
            )
        if Path("metrics.jsonl") in state and i < len(states) - 1:
            with (tmp_path / str(i) / "metrics.jsonl").open("ab") as log:
                log.write(b'{"step": 9')
        assert (result := command("train", *small, *SHORT, "--out", tmp_path / str(i))).status == 0, result
        assert_same_run(tmp_path / str(i), unbroken)
        assert contents(tmp_path / str(i)).keys() == contents(unbroken).keys()


def test_a_disk_that_fills_up_again_and_again(small, unbroken, tmp_path, monkeypatch):
    writes_left = 0

    def fill_up():
        nonlocal writes_left
        writes_left -= 1
        if writes_left < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    at_every_write(monkeypatch, fill_up)
    for room in range(100):
        writes_left = room
        if (result := command("train", *small, *SHORT, "--out", tmp_path)).status == 0:
            break
        assert re.search("cannot write .*No space.*same command", result.refusal())
    assert room > 10
    assert_same_run(tmp_path, unbroken)


@posix_only
def test_a_write_that_the_system_really_cuts_short(small, unbroken, tmp_path):
    script = """import resource, sys
from minitransformer.train import main
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
sys.exit(main())"""
    assert "cannot write" in python("-c", script, *small, *SHORT, "--out", tmp_path).refusal()
    assert command("train", *small, *SHORT, "--out", tmp_path).status == 0
    assert_same_run(tmp_path, unbroken)


@posix_only
def test_real_signals_and_a_second_run_in_the_same_folder(small, tmp_path):
    flags, run = [*small, "--steps", 250, "--save-every", 20], tmp_path / "run"
    resumed_from = None
    for number, past_step in [
        (signal.SIGINT, 5),
        (signal.SIGTERM, 35),
        (signal.SIGUSR1, 65),
        (signal.SIGHUP, 95),
        (signal.SIGKILL, 125),
    ]:
        with start_python("-m", "minitransformer.train", *flags, "--out", run) as process:
            log = run / "metrics.jsonl"
            while process.poll() is None and (not log.exists() or log.read_bytes().count(b"\n") < past_step):
                time.sleep(0.002)
            process.send_signal(signal.SIGSTOP)  # so that it cannot finish meanwhile
            second = command("train", *flags, "--out", run)
            process.send_signal(number)
            process.send_signal(signal.SIGCONT)
            said = process.communicate()[1].decode()
        assert "another run is training" in second.refusal()
        assert resumed_from is None or f"Resuming from step {resumed_from}\n" in said
        if number != signal.SIGKILL:
            resumed_from = metrics(run)[-1]["step"]
            assert process.returncode == 128 + number
            assert said.endswith(
                f"Stopped; saved step {resumed_from} in {run}. Give the same command again to resume.\n"
            )
    assert command("train", *flags, "--out", run).status == 0
    command("train", *flags, "--out", tmp_path / "unbroken")
    assert_same_run(run, tmp_path / "unbroken")
    assert [row["step"] for row in metrics(run)] == list(range(1, 251))


def test_a_finished_run_is_left_untouched(small, unbroken, tmp_path):
    run = shutil.copytree(unbroken, tmp_path / "moved")
    result = command("train", *small, *SHORT, "--out", run)
    assert result.status == 0 and "already finished at step 8" in result.err
    assert contents(run) == contents(unbroken)


def test_more_steps_go_on_from_the_unaveraged_weights(small, tmp_path):
    flags = [*small, "--schedule", "inverse-sqrt", "--save-every", 2, "--lr", 0.2]  # so noisy that averaging wins
    assert "the average of steps" in command("train", *flags, "--steps", 6, "--out", tmp_path / "a").out
    assert "Resuming from step 6\n" in command("train", *flags, "--steps", 10, "--out", tmp_path / "a").err
    command("train", *flags, "--steps", 10, "--out", tmp_path / "b")
    assert_same_run(tmp_path / "a", tmp_path / "b")


def test_minutes_count_across_resumes(small, tmp_path):
    command("train", *small, "--minutes", 0.005, "--out", tmp_path)
    assert "Resuming" in command("train", *small, "--minutes", 0.01, "--out", tmp_path).err
    seconds = [row["seconds"] for row in metrics(tmp_path)]
    assert seconds == sorted(seconds) and seconds[-2] <= 0.6 <= seconds[-1]


@pytest.mark.parametrize("flag", ["--d-model 32", "--dropout 0.2", "--lr 0.1", "--seed 1", "--preset tiny"])
def test_a_changed_setting_is_refused_by_name(small, unbroken, tmp_path, flag):
    run = shutil.copytree(unbroken, tmp_path / "run")
    assert flag.split()[0] in command("train", *merged(*small, *flag.split()), *SHORT, "--out", run).refusal()
    assert contents(run) == contents(unbroken)


def test_other_data_is_refused_but_the_same_text_saved_differently_is_not(small, text, unbroken, tmp_path):
    run, source = shutil.copytree(unbroken, tmp_path / "run"), tmp_path / "renamed.en"
    flags = merged(*small, *SHORT, "--train", source, text[1], "--out", run)
    source.write_bytes(text[0].read_bytes().replace(b"dog", b"cat", 1))
    assert "other training data" in command("train", *flags).refusal()
    source.write_bytes(b"\xef\xbb\xbf" + text[0].read_bytes().replace(b"\n", b"\r\n"))
    assert command("train", *flags).status == 0
    assert contents(run) == contents(unbroken)


@pytest.mark.parametrize("name", ["checkpoints/step-0000008.safetensors", "model.safetensors"])
def test_a_damaged_file_is_named_and_the_cure_works(small, unbroken, tmp_path, name):
    run = shutil.copytree(unbroken, tmp_path / "run")
    (run / name).write_bytes((run / name).read_bytes()[:-4] + b"oops")
    before = contents(run)
    message = command("train", *small, *SHORT, "--out", run).refusal()
    assert f"{run / name} is damaged" in message and "remove it" in message and contents(run) == before
    (run / name).unlink()
    assert command("train", *small, *SHORT, "--out", run).status == 0
    assert contents(run)[Path("model.safetensors")] and metrics(run)[-1]["step"] == 8


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", b"{", "config.json is damaged"),
        ("config.json", b'{"format_version": 99}', "format 99"),
        ("tokenizer.model", b"", "tokenizer.model is missing, damaged"),
    ],
)
def test_other_damage_is_named(small, unbroken, tmp_path, name, content, message):
    run = shutil.copytree(unbroken, tmp_path / "run")
    (run / name).write_bytes(content)
    before = contents(run)
    assert message in command("train", *small, *merged(*SHORT, "--steps", 20), "--out", run).refusal()
    assert message in command("translate", run).refusal()
    assert contents(run) == before

"""What a release stored must open in every later one.

Each `format-N` folder was made by the release that brought in that format: a tiny run of each task on synthetic text,
its prepared data, and in `expected.json` the commands and what they gave. Never make one again; add another.
"""

import json
import shutil
import sys
from itertools import repeat
from pathlib import Path

import pytest

from minitransformer import load
from minitransformer.data.entries import PREPARED_VERSION
from minitransformer.files.storage import FORMAT_VERSION
from tests.support import command, contents, metrics
from tests.training.test_run import script_validation

HOMES = sorted(Path(__file__).parent.glob("format-*"))
RUNS = [
    pytest.param(home, name, expected, id=f"{home.name}-{name}")
    for home in HOMES
    for name, expected in json.loads((home / "expected.json").read_bytes()).items()
]


def test_the_present_formats_have_a_fixture():
    for pattern, version in (("*/config.json", FORMAT_VERSION), ("prepared/*/*/manifest.json", PREPARED_VERSION)):
        stored = {json.loads(path.read_bytes())["format_version"] for home in HOMES for path in home.glob(pattern)}
        assert stored == set(range(1, version + 1))


@pytest.fixture
def copy_of(tmp_path, monkeypatch):
    return lambda home: monkeypatch.chdir(shutil.copytree(home, tmp_path / "copy"))


def assert_resumes(home, name, expected):
    steps, losses = expected["steps"], expected["next_losses"]
    result = command("train", *expected["train"].split(), "--steps", steps + len(losses))
    assert result.status == 0 and f"Resuming from step {steps}" in result.err, result
    assert metrics(Path(name))[:steps] == metrics(home / name)
    # Format 1's linear schedule was a little lower than today's.
    close = 1e-2 if (home.name, name) == ("format-1", "header") else 1e-4
    assert [row["loss"] for row in metrics(Path(name))[steps:]] == pytest.approx(losses, rel=close)
    return result


@pytest.mark.parametrize(("home", "name", "expected"), RUNS)
def test_it_loads_gives_the_same_output_and_resumes_from_its_prepared_data(home, name, expected, copy_of):
    copy_of(home)
    output = command(*expected["use"].split(), stdin=expected["input"].encode()).out
    for line, before in zip(output.splitlines(), expected["output"].splitlines(), strict=True):
        assert line == before if before else line  # format 1's release could answer a sentence with a blank line
    assert_resumes(home, name, expected)
    assert contents(Path("prepared")) == contents(home / "prepared")


@pytest.mark.parametrize("damage", ["deleted", "overwritten"])
@pytest.mark.parametrize(("home", "name", "expected"), RUNS)
def test_it_resumes_on_the_same_ids_if_its_prepared_data_is_lost(home, name, expected, damage, copy_of):
    copy_of(home)
    for path in Path("prepared").glob("*/*/train.target.ids"):
        path.write_bytes((ids := path.read_bytes())[: len(ids) // 2].ljust(len(ids), b"\0"))
    if damage == "deleted":
        shutil.rmtree("prepared")
    if name == "header":  # format 1 trained on that file's header, which is now left out
        assert "an earlier release read these files" in command("train", *expected["train"].split()).refusal()
    else:
        assert_resumes(home, name, expected)


def test_an_old_run_says_that_it_keeps_its_own_reading(copy_of):
    copy_of(home := HOMES[0])
    said = assert_resumes(home, "header", json.loads((home / "expected.json").read_bytes())["header"]).err
    assert 'as an earlier release read it, which begins "en-US"' in said


def test_an_average_of_format_1_is_not_replaced_by_worse_weights(copy_of, monkeypatch):
    copy_of(home := HOMES[0])
    expected = json.loads((home / "expected.json").read_bytes())["header"]
    before = load("header")
    script_validation(monkeypatch, repeat(float(before.weights.split()[-1].rstrip(")")) + 0.001))
    assert "average" in before.weights and before.weights in assert_resumes(home, "header", expected).out
    assert (load("header").model.embedding.data == before.model.embedding.data).all()


def test_a_new_run_reads_a_file_anew_and_closes_format_1s_copy_of_it(copy_of):
    copy_of(HOMES[0])
    before = set(Path("prepared").glob("*/survey/sample.jsonl"))
    Path("header.txt").chmod(0o600)
    said = command("prepare", "--train", "header.txt", "--data-dir", ".").err
    closed = [path.read_bytes() for path in before if not path.parents[1].stat().st_mode & 0o077]
    assert sys.platform == "win32" or [b"en-US" in sample for sample in closed] == [True]
    assert "Left out the header" in said and "their sources are in the validation text" in said

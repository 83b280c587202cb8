"""`grade`, on a small class in which much goes wrong."""

import csv
import json
import os

import pytest

from lessons import stub_source
from lessons.runner import grading
from lessons.runner.result import Result
from tests.support import contents

RIGHT = (
    "def weighted_average(weights, values):\n    return sum(w * v for w, v in zip(weights, values)) / sum(weights)\n"
)
CLASS = {
    "Änne, B/lesson00.py": RIGHT,
    "nested/work/workspace/lesson00.py": RIGHT,
    "nested/.ipynb_checkpoints/lesson00.py": "",
    "clone/workspace/lesson00.py": RIGHT,
    "clone/notebooks/workspace/lesson00.py": f"# Saved from a notebook.\n{stub_source(0)}",
    "clone/lessons/exercises/lesson00.py": "",
    "clone/venv/lib/site-packages/other/lesson00.py": "",
    "clone without work/tests/lessons/variants/lesson00.py": RIGHT,
    "wrong/lesson00.py": RIGHT.replace(" / sum(weights)", ""),
    "=1+1/lesson00.py": "import os\nos.abort()",
    "00123/lesson00.py": "def weighted_average(weights, values):\n    while True: pass",
    "4711/notes.txt": "",
    "scribbles/lesson00.py": f"import os\nos.write(3, b'[1]\\n')\n{RIGHT}",
    "starts a process/lesson00.py": "import os, subprocess, sys\n"
    "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(20)'], stdout=3)\nos._exit(0)",
    "twice/a/lesson00.py": RIGHT,
    "twice/b/lesson00.py": "",
    "zipped.zip": "",
    "__MACOSX/._x": "",
}


@pytest.fixture
def folder(tmp_path):
    for name, source in CLASS.items():
        (file := tmp_path / "class" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(source, "utf-8")
    return tmp_path / "class"


def test_each_submission_costs_only_its_own_marks_and_names_stay_text(run, folder, tmp_path):
    (folder / "nested").chmod(0o700)
    before, out = contents(folder), tmp_path / "grades.csv"
    assert run("grade", folder, "--lessons", 0, "--out", out, "--time-limit", 2)[0] == 0
    with out.open(encoding="utf-8-sig", newline="") as file:
        rows = {row["submission"]: row for row in csv.DictReader(file)}
    expected = {
        "Änne, B": ("1", ""),
        "nested": ("1", ""),
        "clone": ("1", ""),
        "clone without work": ("0", "there is no lesson00.py"),
        "wrong": ("0", "00 weighted_average: "),
        "'=1+1": ("0", "Python itself stopped"),
        "'00123": ("0", "no answer after 2 seconds"),
        "4711": ("0", "there is no lesson00.py"),
        "scribbles": ("0", "file descriptor"),
        "starts a process": ("0", "Python itself stopped"),
        "twice": ("", "different copies of lesson00.py"),
        "zipped.zip": ("", "unpack it"),
    }
    assert rows.keys() == expected.keys() and contents(folder) == before
    for name, (marks, note) in expected.items():
        assert rows[name]["marks"] == rows[name]["00 weighted_average"] == marks and note in rows[name]["notes"], name
    assert os.name == "nt" or not out.stat().st_mode & 0o077
    status, said = run("grade", folder, "--out", out)
    assert status == 2 and "is there already" in said


def test_gradescopes_results(run, folder, tmp_path):
    out = tmp_path / "results" / "results.json"
    assert run("grade", folder / "nested", "--lessons", 0, "--lessons", "capstone", "--out", out)[0] == 0
    results = json.loads(out.read_bytes())
    assert results["score"] == 1 and [(x["score"], x["max_score"]) for x in results["tests"]] == [(1, 1), *[(0, 1)] * 6]
    assert "there is no capstone.py" in results["tests"][1]["output"]
    run("grade", folder / "twice", "--lessons", 0, "--out", out)
    assert "different copies" in json.loads(out.read_bytes())["output"]


def test_gradescopes_results_hold_the_marks_so_far_if_marking_is_stopped(run, folder, tmp_path, monkeypatch):
    def check_file(file, lesson, names, seconds):
        yield from (Result(name, "passed") for name in names[: 2 if lesson == 24 else None])
        if lesson == 24:
            raise KeyboardInterrupt

    monkeypatch.setattr(grading, "check_file", check_file)
    run("grade", folder / "nested", "--lessons", "capstone", "llama", "--out", out := tmp_path / "results.json")
    results = json.loads(out.read_bytes())
    assert [x["score"] for x in results["tests"]] == [1, 1, 0, 0, 0, 0, *[1] * 8] and results["score"] == 10
    assert "ran out of time" in results["tests"][2]["output"]


@pytest.mark.parametrize(
    ("inside", "flags", "words"),
    [
        ("zipped.zip", [], "is not a folder"),
        ("Änne, B", [], "a folder for each student"),
        ("", ["--out", "marks.xlsx"], "must end in .csv"),
        ("", ["--lessons", "25"], "has no exercises"),
    ],
)
def test_a_mistaken_command_gets_one_line(run, folder, inside, flags, words, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    status, said = run("grade", folder / inside, *flags)
    assert status == 2 and said.count("\n") == 1 and words in said

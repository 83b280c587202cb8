"""Surveying and encoding once, and finding the result again."""

import json
import os
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

from minitransformer import UserError
from minitransformer.data import dataset as passes
from minitransformer.data import encoding
from minitransformer.data.columns import Wanted
from minitransformer.data.dataset import Dataset
from minitransformer.data.encoding import Encoded
from minitransformer.data.prepared import PreparedText
from minitransformer.data.source import Source
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.tasks.translation.text import own_source
from tests.support import command, contents, python

PAIRS = [(f"dog number {i}", f"Hund Nummer {i} \u2581") for i in range(200)]


def prepare(folder, pairs=PAIRS, valid=None, vocabulary=320, say=print, load=None):
    text = PreparedText(Source("key", load or (lambda: Dataset(lambda: pairs, valid))), folder, None, say)
    return text.encoded(vocabulary, max_length=30, max_ratio=3)


def decoded(folder):
    data = Encoded.open(folder)

    def texts(packed):
        return [data.tokenizer.decode(packed.select(np.array([i])).ids) for i in range(len(packed))]

    return [list(zip(texts(x.source), texts(x.target), strict=True)) for x in (data.train, data.valid)]


def never():
    raise AssertionError("the text was read again")


def test_every_pair_is_kept_or_counted_by_reason_at_every_start(tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "BLOCK_CHARACTERS", 500)
    faulty = [("", "x"), ("x", ""), ("dog " * 40, "Hund " * 40), ("dog", "Hund " * 20), ("dog " * 20, "Hund")]
    valid, said, again = [("dog", "Hund " * 20), ("", "")], [], []
    folder = prepare(tmp_path, PAIRS[:99] + faulty + PAIRS[99:], valid, say=said.append)
    assert decoded(folder) == [PAIRS, valid[:1]]
    assert prepare(tmp_path, say=again.append, load=never) == folder
    assert again == [
        "Dropped 2 of 205 training pairs: one side or both are empty",
        "Dropped 1 of 2 validation pairs: one side or both are empty",
        "Dropped 1 of 203 training pairs: longer than --max-length 30",
        "Dropped 2 of 203 training pairs: beyond --max-ratio 3",
    ]
    assert set(again) < set(said)


def test_held_out_pairs_are_in_neither_the_training_set_nor_the_vocabularys_sample(tmp_path):
    folder = prepare(tmp_path)
    train, valid = decoded(folder)
    assert len(valid) == 10 and sorted(train + valid) == sorted(PAIRS) and valid != PAIRS[:10]
    sample = [json.loads(line) for line in (folder.parent / "survey" / "sample.jsonl").read_bytes().splitlines()]
    assert sample == [side for pair in train for side in pair]


def test_the_sample_is_spread_over_the_text_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(passes, "SAMPLE_PAIRS", 400)
    dataset = Dataset(lambda: ((str(i), "x" * 500 + str(i)) for i in range(20_000)), [("a", "b")])
    tracemalloc.start()
    found, sample = dataset.take_survey(print)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.pairs == 20_000 and peak < 1_000_000
    assert np.bincount(np.array(sample[::2], int) // 5000) == pytest.approx([100] * 4, abs=30)


def test_another_process_prepares_the_very_same_bytes(text, tmp_path, monkeypatch):
    script = "from minitransformer import prepare; from minitransformer.data import dataset\n"
    flags = ["--train", *text, "--vocab-size", 400, "--data-dir"]
    python("-c", script + "dataset.SAMPLE_PAIRS = 100; prepare.main()", *flags, tmp_path / "a", "--threads", 1)
    monkeypatch.setattr(passes, "SAMPLE_PAIRS", 100)
    assert "395 training pairs" in command("prepare", *flags, tmp_path / "b", "--threads", 3).out
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_a_given_tokenizer_finds_its_ids_or_gets_new_ones(tmp_path):
    folder = prepare(tmp_path)
    assert prepare(tmp_path, vocabulary=Encoded.open(folder).tokenizer, load=never) == folder
    other = prepare(tmp_path, vocabulary=Tokenizer.train(["dog Hund Nummer number"], 300))
    assert other != folder and decoded(other) == decoded(folder)


def test_ids_past_16_bits_survive(tmp_path):
    pairs = encoding.encode_text(PAIRS[:2], Tokenizer.train(["dog"], 300))
    pairs.source.ids[0] = 69_999
    encoding.append_split(tmp_path, "train", pairs, 70_000)
    np.testing.assert_array_equal(encoding.open_split(tmp_path, "train", 70_000).source.ids, pairs.source.ids)


def test_what_a_kill_at_any_moment_leaves_is_never_taken_for_finished(tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "BLOCK_CHARACTERS", 6000)
    copies = []

    def copying(function):
        def call(*arguments):
            copies.append(shutil.copytree(tmp_path / "whole", tmp_path / str(len(copies))))
            return function(*arguments)

        return call

    with (
        mock.patch("os.fsync", copying(os.fsync)),
        mock.patch.object(passes, "append_split", copying(encoding.append_split)),
    ):
        prepare(tmp_path / "whole")
    assert len(copies) > 10
    for copy in copies:
        prepare(copy)
        assert contents(copy) == contents(tmp_path / "whole")


def test_processes_that_start_together_read_the_text_once(tmp_path):
    passes = []
    with ThreadPoolExecutor(3) as pool:
        dataset = Dataset(lambda: passes.append(1) or PAIRS)
        assert len(set(pool.map(lambda _: prepare(tmp_path, load=lambda: dataset), range(3)))) == 1
    assert len(passes) == 2  # the survey, and the encoding


def test_text_that_changes_meanwhile_is_refused(tmp_path):
    versions = iter([PAIRS, PAIRS[1:]])
    with pytest.raises(UserError, match="changed while"):
        prepare(tmp_path, load=lambda: Dataset(lambda: next(versions)))


@pytest.mark.parametrize("damage", ["zeros", "cut", "gone"])
def test_damage_to_any_file_is_noticed_and_mended(damage, tmp_path):
    folder = prepare(tmp_path)
    whole = contents(tmp_path)
    for path in folder.parent.glob("*/*"):
        half, said = len(data := path.read_bytes()) // 2, []
        path.write_bytes(data[:half] + bytes(len(data) - half) * (damage == "zeros"))
        if damage == "gone":
            path.unlink()
        prepare(tmp_path, say=said.append)
        assert contents(tmp_path) == whole and any("is damaged" in line for line in said), path


def test_a_changed_figure_in_a_manifest_is_noticed_and_a_newer_format_is_refused(tmp_path):
    manifest = prepare(tmp_path).parent / "survey" / "manifest.json"
    manifest.write_bytes((whole := manifest.read_bytes()).replace(b'"pairs": 200', b'"pairs": 900'))
    prepare(tmp_path)
    assert manifest.read_bytes() == whole
    manifest.write_bytes(b'{"format_version": 99}')
    with pytest.raises(UserError, match="has format 99"):
        prepare(tmp_path)


@pytest.mark.parametrize("kind", ["--train", "--text"])
def test_a_file_edited_after_its_key_was_found_leaves_no_wrong_entry(kind, tmp_path, monkeypatch):
    first, second = ("".join(f"{word} {i}\t{i} {word}s\n" for i in range(60)) for word in ("dog", "cat"))
    (file := tmp_path / "text").write_text(first)
    flags = [kind, file, "--data-dir", tmp_path]
    with monkeypatch.context() as editing:
        editing.setattr("minitransformer.data.entries.close_to_others", lambda *_: file.write_text(second))
        assert "changed while" in command("prepare", *flags).refusal()
    file.write_text(first)
    assert command("prepare", *flags).status == 0
    (sample,) = tmp_path.glob("prepared/*/survey/sample.jsonl")
    assert "dog" in sample.read_text() and "cat" not in sample.read_text()


def test_prepared_data_is_listed_and_removed_and_an_edit_replaces_its_entry(tmp_path):
    def listed():
        return command("prepare", "--list", "--data-dir", tmp_path).out.splitlines()

    for name, word in (("a.tsv", "dog"), ("b.tsv", "cow"), ("a.tsv", "cat")):
        (tmp_path / name).write_text("".join(f"{word} {i}\t{i} {word}s\n" for i in range(60)))
        assert command("prepare", "--train", tmp_path / name, "--data-dir", tmp_path).status == 0
    entries = {line.split()[-1]: line.split()[0] for line in listed()}
    assert len(listed()) == 2 and entries.keys() == {str(tmp_path / "a.tsv"), str(tmp_path / "b.tsv")}
    assert not any(b"dog" in content for content in contents(tmp_path).values())

    remove = ["prepare", "--data-dir", tmp_path, "--remove"]
    assert "no prepared data called .." in command(*remove, entries[str(tmp_path / "a.tsv")], "..").refusal()
    assert len(listed()) == 2 and command(*remove, entries[str(tmp_path / "a.tsv")]).status == 0
    assert [line.split()[-1] for line in listed()] == [str(tmp_path / "b.tsv")]
    assert command(*remove, "all").status == 0
    assert {str(path) for path in contents(tmp_path)} == {"a.tsv", "b.tsv"}


def test_a_read_only_folder_is_used_and_never_written_to(tmp_path, monkeypatch):
    monkeypatch.setenv("MINITRANSFORMER_DATA", str(tmp_path / "cache"))
    folder = prepare(classroom := tmp_path / "classroom")
    before = contents(classroom)
    classroom.chmod(0o555)
    assert prepare(classroom, load=never) == folder
    assert prepare(classroom, vocabulary=330).is_relative_to(tmp_path / "cache") and contents(classroom) == before


def test_own_files_are_known_by_their_bytes_and_by_how_they_are_read(tmp_path):
    a, b, copy = (tmp_path / name for name in ("a.txt", "b.txt", "copy.txt"))
    for path, content in ((a, b"a\n"), (b, b"b\n"), (copy, b"a\n")):
        path.write_bytes(content)
    ways = [([[a, b]], []), ([[b, a]], []), ([[a]], [[b]]), ([[a], [b]], []), ([[a, b]], [[a]])]
    keys = [own_source(*way, Wanted(languages=languages)).key for languages in (None, ("de", "en")) for way in ways]
    assert len(set(keys)) == 10 and own_source([[copy, b]], [], Wanted()).key == keys[0]
    times = a.stat()
    a.write_bytes(b"c\n")
    os.utime(a, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert own_source([[a, b]], [], Wanted()).key != keys[0]
    with pytest.raises(UserError, match="folder or a pipe"):
        own_source([[tmp_path]], [], Wanted())

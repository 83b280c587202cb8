"""Text that was not what the user meant is refused, and text that only looks like it still trains."""

import gzip
import json
import random
import shutil
from itertools import pairwise

import pytest

from minitransformer import TrainOptions, UserError
from minitransformer.data.grammar import synthetic_corpus
from minitransformer.data.mistakes import in_step, refuse_row_numbers
from minitransformer.tasks.generation.documents import read_text
from minitransformer.tasks.generation.running_text import RunningText
from minitransformer.training.settings import new_config
from tests.data.test_prepared import decoded
from tests.support import command

(PAIRS,) = synthetic_corpus((600,))
ENGLISH, GERMAN = map(list, zip(*PAIRS, strict=True))
BOOK = "".join(f"{line}\n" for line in ENGLISH)


@pytest.fixture
def saved(tmp_path):
    def save(name, rows):
        (tmp_path / name).write_bytes(
            "".join((x if isinstance(x, str) else "\t".join(x)) + "\n" for x in rows).encode()
        )
        return tmp_path / name

    return save


def prepared(**flags):
    """The training and the validation pairs that a run would get, and what it would say."""
    options, said = TrainOptions(**flags), []
    text = options.open_text(said.append)
    training = new_config(options, text.survey, None).training
    return *decoded(text.encoded(600, training.max_length, training.max_ratio)), "\n".join(said)


def test_no_held_out_source_is_trained_on_however_it_is_repeated(saved):
    respelled = [(f"{a.upper()}\u200b".replace(" ", "\u00a0 "), f"{b} Ja.") for a, b in PAIRS]
    train, valid, said = prepared(train=saved("a.tsv", PAIRS * 7 + respelled))
    assert len(valid) == 30 and len(train) == 570 * 8 and "Dropped 210 training pairs: their sources" in said
    assert not {a.lower() for a, _ in train} & {a.lower() for a, _ in valid}


def test_sources_of_given_validation_text_are_not_trained_on(saved):
    train, valid, _ = prepared(train=saved("a.tsv", PAIRS), valid=saved("b.tsv", PAIRS[100:150]))
    assert (train, valid) == (PAIRS[:100] + PAIRS[150:], PAIRS[100:150])


@pytest.mark.parametrize(
    ("flag", "rows"), [("--train", PAIRS), ("--text", ENGLISH), ("--text", ["a", "b"] * 9), ("--trees", ["(S (X a))"])]
)
def test_validating_on_the_training_text_is_refused(flag, rows, saved):
    message = command("prepare", flag, saved("a", rows), "--valid", saved("b", rows)).refusal()
    assert "only show what was memorised" in message


def test_validation_text_in_the_other_direction_is_refused(saved):
    flags = ["--train", saved("a.tsv", PAIRS[50:]), "--valid", saved("de", GERMAN[:50]), saved("en", ENGLISH[:50])]
    assert "opposite direction" in command("prepare", *flags).refusal()


def test_one_file_as_both_sides_is_refused_but_a_copy_task_is_not(saved, tmp_path):
    file = saved("a", ENGLISH[50:])
    assert "both the source and the target" in command("prepare", "--train", file, file).refusal()
    valid = saved("valid.tsv", zip(ENGLISH[:50], ENGLISH[:50], strict=True))
    train, _, _ = prepared(train=(file, shutil.copy(file, tmp_path / "b")), valid=valid)
    assert train == [(x, x) for x in ENGLISH[50:]]


@pytest.mark.parametrize(("start", "stop"), [(0, 600), (300, 600), (150, 420)])
@pytest.mark.parametrize("swapped", [False, True])
def test_a_side_that_a_blank_line_has_shifted_is_refused(start, stop, swapped, saved):
    files = [saved("a", [*ENGLISH[:start], "", *ENGLISH[start:]]), saved("b", [*GERMAN[:stop], "", *GERMAN[stop:]])]
    message = command("prepare", "--train", *files[:: -1 if swapped else 1]).refusal()
    assert f"near line {start + 1};" in message


@pytest.mark.parametrize(("shift", "lines"), [(1, 600), (-1, 40), (7, 600)])
def test_a_file_that_is_shifted_from_top_to_bottom_is_refused(shift, lines, saved, trained):
    files = saved("a", ENGLISH[:lines]), saved("b", GERMAN[:lines][shift:] + GERMAN[:lines][:shift])
    assert "near line 1;" in command("prepare", "--train", *files).refusal()
    assert "near line 1;" in command("evaluate", trained, "--test", *files).refusal()


def test_one_table_is_never_called_shifted(saved):
    train, valid, _ = prepared(train=saved("a.tsv", [("", "Hello."), *zip(ENGLISH, GERMAN[1:], strict=False)]))
    assert len(train) + len(valid) == 599


def test_headers_in_opposite_orders_need_languages(saved):
    files = (
        [saved("a.tsv", [("en", "de"), *PAIRS[:300]])],
        [saved("b.tsv", [x[::-1] for x in [("en", "de"), *PAIRS[300:]]])],
    )
    with pytest.raises(UserError, match="different orders"):
        prepared(train=files)
    train, valid, _ = prepared(train=files, languages=("en", "de"))
    assert sorted(train + valid) == sorted(PAIRS)


@pytest.mark.parametrize(("side", "form"), [(1, "{}"), (-1, "{}"), (1, "{}."), (1, "s{:04}")])
def test_row_numbers_are_refused(side, form, saved):
    rows = [(form.format(i), x)[::side] for i, x in enumerate(GERMAN)]
    assert "row numbers (0, 1, ...)" in command("prepare", "--train", saved("a.tsv", rows)).refusal()


HONEST = {
    "two pairs": PAIRS[:2],
    "missing translations": [(a, b if i % 9 else "") for i, (a, b) in enumerate(PAIRS)],
    "a dialogue": [("", "Hello."), *pairwise(ENGLISH)],
    "long and short turns": list(pairwise(" ".join(ENGLISH[i : i + 1 + 4 * (i % 2)]) for i in range(500))),
    "unrelated lengths": [("", "x"), *zip(ENGLISH, random.Random(0).sample(GERMAN, 600), strict=True)],
    "numbers as words": [(str(i), " ".join(GERMAN[int(x)].split()[1] for x in str(i))) for i in range(600)],
    "numbers in sentences": [(str(i), f"The number is {i:b} in binary.") for i in range(600)],
}


@pytest.mark.parametrize("name", HONEST)
def test_honest_text_is_not_refused(name):
    refuse_row_numbers([pair for pair in HONEST[name][:100] if all(pair)], name)
    assert list(in_step(HONEST[name], name)) == HONEST[name]


@pytest.mark.parametrize("name", ["europarl-5k-with-blanks.raw", "commoncrawl-10k.tok"])
def test_real_noisy_text_is_not_refused(name, data_dir):
    files = [data_dir / "wmt14-train-sample" / f"{name}.en-de.{x}.gz" for x in ("en", "de")]
    pairs = [("", "x"), *zip(*(gzip.decompress(x.read_bytes()).decode().split("\n") for x in files), strict=True)]
    assert list(in_step(pairs, name)) == pairs


def test_the_limits_fit_paragraphs_and_long_targets(saved):
    paragraphs = [(" ".join(ENGLISH[i : i + 40]), " ".join(GERMAN[i : i + 40])) for i in range(100)]
    titles = [(ENGLISH[i], " ".join(GERMAN[i : i + 12])) for i in range(100)]
    for rows in (paragraphs, titles):
        train, valid, _ = prepared(train=saved("a.tsv", rows))
        assert len(train) + len(valid) >= 99


def test_a_gutenberg_book_is_read_without_its_header_and_licence(saved):
    marks = [f"*** {x} OF THE PROJECT GUTENBERG EBOOK THE DOG ***" for x in ("START", "END")]
    wrapped, said = ["Title: The Dog", marks[0], "", *ENGLISH, "", marks[1], *["You may copy it."] * 99], []
    assert read_text([saved("one.txt", wrapped)], said.append) == BOOK and "Gutenberg" in said[0]
    assert read_text([saved("two.txt", wrapped * 2)]) == BOOK * 2
    with pytest.raises(UserError, match="other text besides"):
        read_text([saved("more.txt", ENGLISH + wrapped)])


def test_json_lines_give_their_text_but_text_about_json_is_text(saved):
    records = [json.dumps({"id": i, "text": x}) for i, x in enumerate(ENGLISH)]
    assert read_text([saved("a.jsonl", records)]) == BOOK
    assert read_text([saved("a.txt", records)]).split("\n")[:-1] == records
    with pytest.raises(UserError, match=r'line 1: .*"text".*\.txt'):
        read_text([saved("b.jsonl", ['{"body": "a"}'])])


@pytest.mark.parametrize("shuffled", [False, True])
def test_running_text_that_repeats_itself_is_not_validated_on_what_it_trains_on(shuffled):
    once = [f"word {i:03}\n" for i in range(600)]
    lines = random.Random(0).sample(once * 8, 4800) if shuffled else once * 8
    text = RunningText.split("".join(lines)).without_repeats(is_held_out=True)
    train, valid = text.train.splitlines(), text.valid.splitlines()
    assert 50 < len(valid) < 70 and len(train) == 8 * (600 - len(valid)) and not set(train) & set(valid)


def test_given_validation_lines_are_not_trained_on_but_a_template_is_no_overlap():
    text = RunningText(BOOK, "".join(f"{x}\n" for x in ENGLISH[:50])).without_repeats(is_held_out=False)
    assert text.train.splitlines() == ENGLISH[50:]
    sums = [f"Below is a sum. Write its answer.\nQ: {a}+{b}\nA: {a + b}\n" for a in range(30) for b in range(30)]
    text = RunningText("".join(x for i, x in enumerate(sums) if i % 9), "".join(sums[::9]))
    assert text.without_repeats(is_held_out=False) == text


@pytest.mark.parametrize("text", [BOOK, "hello world\n" * 500, "The quick brown fox jumps over the lazy dog.\n" * 500])
def test_ordinary_text_and_a_toy_keep_their_last_tenth(text):
    assert RunningText.split(text).without_repeats(is_held_out=True) == RunningText.split(text)

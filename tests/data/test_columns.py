"""The one rule for a table's source and target: it takes the right two columns, or refuses and names the flag."""

import csv
import json

import pytest

from minitransformer import TrainOptions, UserError
from minitransformer.data.columns import Wanted
from minitransformer.data.formats import read_pairs
from minitransformer.data.grammar import synthetic_corpus
from tests.support import command

(PAIRS,) = synthetic_corpus((60,))
WORDS = [(f"{a}{b}ing", f"{b.upper()}{a}ung") for a in "bcdfgh" for b in ("al", "em", "ir", "op", "us")]
CELLS = {
    "S": lambda i: PAIRS[i][0],
    "T": lambda i: PAIRS[i][1],
    "word": lambda i: WORDS[i % 30][0] + "s" * (i // 30),
    "Wort": lambda i: WORDS[i % 30][1] + "e" * (i // 30),
    "deu": lambda i: "deu",
    "en": lambda i: "en",
    "code": lambda i: ("eng_Latn", "ces_Latn", "jpn_Jpan")[i % 3],
    "score": lambda i: f"{1.1832 - i / 997:.4f}",
    "n": str,
    "hex": lambda i: f"{0xA81F + 977 * i:x}",
    "part": lambda i: f"chapter {i}",
    "date": lambda i: f"Jan {i % 28 + 1}, {1990 + i}",
    "url": lambda i: f"https://example.org/{WORDS[i % 30][0]}",
    "mail": lambda i: f"{WORDS[i % 30][0]}@example.org",
    "label": lambda i: ("World news", "sport")[i % 2],
    "credit": lambda i: f"CC-BY 2.0 (France) Attribution: the collection, entry #{i} by {WORDS[i % 30][0]}",
    "same": lambda i: "Translate this sentence into German, please.",
}


def table(folder, header, cells, rows=60, name="a.csv"):
    body = [[CELLS[x](i) for x in cells.split()] for i in range(rows)]
    with (folder / name).open("w", newline="", encoding="utf-8") as file:
        if name.endswith(".jsonl"):
            file.writelines(json.dumps(dict(zip(header.split(","), x, strict=True))) + "\n" for x in body)
        else:
            csv.writer(file, delimiter="," if name.endswith(".csv") else "\t").writerows(
                [header.split(",")] * bool(header) + body
            )
    return folder / name


def read(path, **wanted):
    return list(read_pairs([path], Wanted(**wanted), say=lambda _: None))


@pytest.mark.parametrize("rows", [4, 60])
@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
@pytest.mark.parametrize(
    ("header", "cells"),
    [
        *[("", f"{x} S T") for x in ("deu en", "en code", "score", "score deu en", "hex", "url", "mail", "date")],
        *[
            ("", x)
            for x in ("part S T", "label S T", "same S T", "n S n T", "S score T", "n en S n deu T", "S T credit")
        ],
        ("id,dialogue,summary", "hex S T"),
        ("category,question,answer", "label S T"),
        ("category,question,answer", "word S T"),
        ("No,English,German", "n S T"),
        ("Nr,Frage,Antwort", "n S T"),
        (",Frage,Antwort", "n S T"),
        ("src_lang,tgt_lang,src_text,tgt_text", "en deu S T"),
        ("source,target,one,other", "en deu S T"),
        ("English,Translation,Source", "S T credit"),
        ("English,German,Source,Reference", "S T credit credit"),
        ("id,target,source", "n T S"),
        *[(x, "S T") for x in ("question,answer", "Prompt,Completion", "sentence1,sentence2", "informal,formal")],
    ],
)
def test_the_two_texts_are_taken(header, cells, name, rows, tmp_path):
    assert read(table(tmp_path, header, cells, rows, name)) == PAIRS[:rows]


@pytest.mark.parametrize(
    "cells", ["word Wort", "word Wort credit", "n word Wort", "deu en word Wort", "word Wort label"]
)
def test_a_list_of_words(cells, tmp_path):
    assert read(table(tmp_path, "", cells, 30)) == WORDS


def test_two_columns_are_taken_whatever_they_hold(tmp_path):
    assert read(table(tmp_path, "text,label", "S label", 2)) == [(PAIRS[0][0], "World news"), (PAIRS[1][0], "sport")]
    assert read(table(tmp_path, "", "date score", 1)) == [("Jan 1, 1990", "1.1832")]


@pytest.mark.parametrize(
    ("header", "cells", "name", "columns"),
    [
        ("", "n S T credit", "a.tsv", ("2", "3")),
        ("", "word S T", "a.tsv", ("2", "3")),
        ("", "word Wort S T", "a.tsv", ("3", "4")),
        ("context,source,target", "credit S T", "a.csv", ("source", "target")),
        ("English,notes,German", "S credit T", "a.csv", ("English", "3")),
        ("Kürzel,Rede,Gegenrede,Quelle", "hex S T credit", "a.csv", ("Rede", "Gegenrede")),
        ("de,en,source,target", "T S credit credit", "a.jsonl", ("en", "de")),
        ("answer,question", "T S", "a.jsonl", ("question", "answer")),
    ],
)
def test_what_the_rule_cannot_decide_is_refused_and_columns_settles_it(header, cells, name, columns, tmp_path):
    first_cell = header.split(",")[0] or CELLS[cells.split()[0]](0)
    with pytest.raises(UserError, match=f'first row is: 1 "{first_cell}", 2 .* Add --columns'):
        read(path := table(tmp_path, header, cells, name=name))
    assert read(path, columns=columns) == PAIRS


@pytest.mark.parametrize("columns", [("0", "1"), ("1", "4"), ("2", "en"), ("en", "fr")])
def test_columns_that_the_table_lacks_are_refused(columns, tmp_path):
    with pytest.raises(UserError, match="does not name two of them"):
        read(table(tmp_path, "id,en,de", "n S T"), columns=columns)


def test_json_goes_by_its_keys(tmp_path):
    assert read(table(tmp_path, "id,target,source", "n T S", name="a.jsonl")) == PAIRS
    path = table(tmp_path, "de,en,source,target", "T S credit credit", name="a.jsonl")
    assert read(path, languages=("en", "de")) == PAIRS


@pytest.mark.parametrize("with_id", [False, True])
def test_a_table_of_python_dictionaries_is_refused(with_id, tmp_path):
    rows = [["id", "translation"], *([i, {"de": b + "; ja, so", "en": a}] for i, (a, b) in enumerate(PAIRS))]
    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(row[not with_id :] for row in rows)
    with pytest.raises(UserError, match="save it as JSON Lines"):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize("top", ["#separator:tab\n#html:false\n", "#separator:tab\t\n#columns:Front\tBack\n"])
def test_ankis_first_lines_are_left_out_and_counted(top, tmp_path):
    (tmp_path / "a.txt").write_text(f"{top}dog\tHund\n#1: the best\tdas Beste\n")
    pairs = list(read_pairs([tmp_path / "a.txt"], say=(said := []).append))
    assert pairs == [("dog", "Hund"), ("#1: the best", "das Beste")] and "header of a.txt: 2 line(s)" in said[1]


@pytest.mark.parametrize("first", [("Hello", "Hallo"), ("Question", "Frage"), ("text", "Text"), ("No.", "Nein.")])
def test_a_short_first_pair_above_sentences_is_a_pair(first, tmp_path):
    assert read(table(tmp_path, ",".join(first), "S T")) == [first, *PAIRS]


def test_a_title_of_several_cells_and_an_empty_file(tmp_path):
    path = table(tmp_path, "id,score,date,English,German", "n score date S T")
    path.write_bytes(b"Details,Texts,,,\n" + path.read_bytes())
    (tmp_path / "a.jsonl").touch()
    assert read(path) == PAIRS and read(tmp_path / "a.jsonl") == []


def test_a_rare_stray_tab_costs_only_its_row_and_is_counted(tmp_path):
    (tmp_path / "a.tsv").write_text("a\tb\n" * 2000 + "c\td\te\n")
    pairs = list(read_pairs([tmp_path / "a.tsv"], say=(said := []).append))
    assert pairs == [("a", "b")] * 2000 and "1 uneven row(s) of a.tsv, first at line 2001" in said[1]


def test_line_breaks_in_targets_are_counted(tmp_path):
    (tmp_path / "a.csv").write_bytes(b'a poem,"Roses\r\nare red"\n"two\nlines",one\n')
    pairs = list(read_pairs([tmp_path / "a.csv"], say=(said := []).append))
    assert pairs == [("a poem", "Roses are red"), ("two lines", "one")] and "1 target(s) in a.csv hold line" in said[1]


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.tsv", "\t")])
def test_a_cell_over_the_limit_is_called_so(name, separator, tmp_path):
    (tmp_path / name).write_text(f'"a ""b"""{separator}c\nd{separator}{"e" * 140_000}\n')
    with pytest.raises(UserError, match="line 2: a cell is over the limit of 131,072"):
        read(tmp_path / name)


def test_every_start_shows_the_columns_and_the_first_pair(tmp_path):
    path = table(tmp_path, "", "score en deu S T", name="a.tsv")
    for flags, (a, b), (i, j) in [([], PAIRS[0], "45")] * 2 + [(["--columns", 5, 4], PAIRS[0][::-1], "54")]:
        said = command("prepare", "--train", path, *flags).err
        assert f"column {i} of a.tsv as the source, and column {j} as" in said and f'is "{a}" -> "{b}"' in said
    TrainOptions(train=path, columns=(5, 4), reverse=True).open_text((said := []).append)
    assert f'reversed, is "{PAIRS[0][0]}"' in said[1]


def test_evaluate_takes_columns_and_no_command_ignores_them(trained, text, tmp_path):
    path = table(tmp_path, "", "n S T credit", 5)
    assert "Add --columns" in command("evaluate", trained, "--test", path).refusal()
    assert "of 5 sentence(s)" in command("evaluate", trained, "--test", path, "--columns", 2, 3).out
    for arguments in (["evaluate", trained, "--test"], ["prepare", "--train"]):
        assert "--columns picks from a table" in command(*arguments, *text, "--columns", 2, 1).refusal()

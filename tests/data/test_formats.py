"""Each form of file, as people really save it, gives the clean result or names its fault and the line."""

import csv
import gzip
import io
import json
import os
from pathlib import Path

import pytest

from minitransformer import UserError
from minitransformer.data.columns import Wanted
from minitransformer.data.formats import read_pairs, read_parallel, sentences

PAIRS = [('"Hi', "Grüß & dich"), ("Yes", "Ja")]
ATTRIBUTION = "CC-BY 2.0 (France) Attribution: tatoeba.org #1 (a) & #2 (b)"
FORMS = {
    "plain.tsv": "".join(f"{a}\t{b}\n" for a, b in PAIRS),
    "deu.txt": "".join(f"{a}\t{b}\t{ATTRIBUTION}\n" for a, b in PAIRS),
    "export.tsv": "".join(f"1276\t{a}\t77\t{b}\n" for a, b in PAIRS),
    "sheet.tsv": "".join(f" {a} \t{b}\t\t\n\t\t\t\n" for a, b in PAIRS),
    "credits.tsv": "".join(f"{a}\t{b}\tphoto by Kim, 2020\n" for a, b in PAIRS),
    "header.tsv": "en-US\tde-DE\n" + "".join(f"{a}\t{b}\n" for a, b in PAIRS),
    "title.tsv": "My phrases\n\nSource text\tTarget text\n" + "".join(f"{a}\t{b}\n" for a, b in PAIRS),
    "by name.csv": ',Deutsch,English,note\n0,Grüß & dich,"""Hi",new\n1,Ja,Yes,\n',
    "array.json": json.dumps(PAIRS, indent=1),
    "records.json": json.dumps([{"de": b, "en": a} for a, b in PAIRS]),
    "escaped.jsonl": "".join(json.dumps({"id": 1, "translation": {"de": b, "en": a}}) + "\n" for a, b in PAIRS),
    "raw.JSON": "".join(json.dumps({"translation": {"en": a, "de": b}}, ensure_ascii=False) + "\n" for a, b in PAIRS),
}
WAYS = {
    "clean": lambda text: text,
    "Notepad": lambda text: "\ufeff" + text.replace("\n", "\r\n").rstrip(),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n \n"),
}


def read(folder, name, text, languages=("en", "de")):
    (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return list(read_pairs([folder / name], Wanted(languages=languages)))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", [*FORMS, "plain.tsv.gz", "escaped.jsonl.gz"])
def test_one_file_of_pairs(name, way, tmp_path):
    assert [x for x in read(tmp_path, name, WAYS[way](FORMS[name.removesuffix(".gz")])) if any(x)] == PAIRS


def test_a_missing_side_is_empty_and_a_line_break_inside_json_is_a_space(tmp_path):
    assert read(tmp_path, "a.tsv", "a\t\n\tb\n") == [("a", ""), ("", "b")]
    assert read(tmp_path, "a.jsonl", '{"translation": {"en": "a\\nb", "de": null}}', ("de", "en")) == [("", "a b")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tsv", "a\tb\nc d\n", "line 2: 1 column"),
        ("a.tsv", "a\tb\n\nc\td\te\n", "line 3: 3 column"),
        ("a.csv", "a,b\nc,d\ne,f,g\n", "line 3: 3 column"),
        ("a.csv", 'a,b\n"c,d\ne,f\n', "line 2: a quote is out of place"),
        ("a.csv", "Yes, sir;Ja\nNo;Nein, danke\n", "both commas and semicolons"),
        ("a.tmx", "<tmx>", "TMX translation memory; export it as CSV"),
        ("a.txt", '<?xml version="1.0"?>\n<tmx version="1.4">', "TMX"),
        ("a.xml", '<?xml version="1.0"?>\n<dataset id="newstest">', "wmt-unwrap"),
        ("a.jsonl", '{"translation": {"en": "a", "de": "b"}}\n{"translation": {"en', "line 2: not whole JSON"),
        ("a.jsonl", '{"translation": {"en": "a", "fr": "b"}}', "not both of --languages en de"),
        ("a.jsonl", '{"translation": {"en": "a", "de": 3}}', "line 1: each pair must be two texts"),
        ("a.jsonl", '{"translation": {"en": "a", "de": "\\ud83d"}}', "line 1: each pair"),
        ("a.json", '[["a", "b"], ["c"]]', "item 2: each pair"),
        ("a.json", '[["a", "b"]', "not one JSON array"),
        ("a.jsonl", "[" * 100_000, "line 1: not whole JSON"),
    ],
    ids=range(15),
)
def test_a_fault_is_named_with_its_line(name, text, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, text, ("en", "de") if "json" in name else None)


AWKWARD = [
    ("A lady in red, jumping.", "Eine Dame in Rot, die springt."),
    ('"Stop," he said; she ran.', "„Halt“, sagte er; sie lief."),
    ('"Hello."', '"Hallo."'),
    ("a\ttab", "12"),
    ("Plain words", "Schlichte Worte"),
]


def as_spreadsheet(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return "\ufeff" + text.getvalue()


@pytest.mark.parametrize("above", [[], [("English", "German")], [("Phrases", ""), ("", ""), ("en-GB", "de_DE")]])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.csv", ";"), ("a.csv", "\t"), ("a.txt", "\t")])
def test_a_spreadsheets_export(name, delimiter, quoting, above, tmp_path):
    (tmp_path / name).write_bytes(as_spreadsheet(above + AWKWARD, delimiter=delimiter, quoting=quoting).encode())
    said = []
    assert list(read_pairs([tmp_path / name], say=said.append)) == AWKWARD
    assert len(said) == 1 + bool(above) and all("header" in line for line in said[1:])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"a"\t"b"\n"c"\t"d"\n', [("a", "b"), ("c", "d")]),
        ('a\tb\n"c, d"\t"e, f"\n', [("a", "b"), ("c, d", "e, f")]),
        ('a\tb\n"two\nlines"\tc\n', [("a", "b"), ("two lines", "c")]),
        ('a\tb\n"Yes."\t"Ja."\n', [("a", "b"), ('"Yes."', '"Ja."')]),
        ('a, b\tb\n"c, d"\te\n', [("a, b", "b"), ('"c, d"', "e")]),
        ('"a\tb\nc"\td\n', [('"a', "b"), ('c"', "d")]),
    ],
)
def test_quotes_between_tabs_are_text_unless_a_spreadsheet_could_have_put_them_all(text, expected, tmp_path):
    assert read(tmp_path, "a.tsv", text) == expected


@pytest.mark.parametrize("dialect", [{}, {"delimiter": ";"}, {"quoting": csv.QUOTE_ALL}])
@pytest.mark.parametrize("padding", [[], ["", ""]])
def test_two_files_of_one_column(dialect, padding, tmp_path):
    files = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for file, column in zip(files, zip(("English", "German"), *AWKWARD, strict=True), strict=True):
        file.write_bytes(as_spreadsheet([[cell, *padding] for cell in column], **dialect).encode())
    assert list(read_pairs(files)) == AWKWARD


@pytest.mark.parametrize("first", [("Hi.", "Hallo!"), ("no", "nein"), ("German shepherd", "Schäferhund"), ("a", "a")])
def test_a_first_pair_is_not_taken_for_a_header(first, tmp_path):
    assert read(tmp_path, "a.tsv", "\t".join(first) + "\nb\tc\n") == [first, ("b", "c")]


@pytest.mark.parametrize("header", ["Englisch\tDeutsch", "Thai\tVietnamese", "rus_Cyrl\tukr_Cyrl", "src\ttgt"])
def test_headers_of_other_kinds(header, tmp_path):
    assert read(tmp_path, "a.tsv", f"{header}\nb\tc\n", None) == [("b", "c")]


def test_a_header_that_lacks_one_of_the_languages_is_refused(tmp_path):
    with pytest.raises(UserError, match=r'not both of --languages en de\. Its first row is: 1 "en", 2 "fr"'):
        read(tmp_path, "a.csv", "en,fr\nb,c\n")


def test_credits_on_only_some_rows(tmp_path):
    pairs = [(f"{n} dogs bark.", f"{n} Hunde bellen.") for n in range(9)]
    text = "".join(f"{a}\t{b}" + "\tby Kim" * (n % 3 == 2) + "\n" for n, (a, b) in enumerate(pairs))
    assert read(tmp_path, "a.tsv", text) == pairs


def test_a_sentence_about_xml_is_text(tmp_path):
    (tmp_path / "a.txt").write_text(line := '<?xml version="1.0"?> begins such a file.')
    assert list(sentences(tmp_path / "a.txt")) == [line]


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs names for pipes")
def test_a_table_from_a_pipe_is_read_whole():
    reading, writing = os.pipe()
    os.write(writing, b'"a"\t"b"\n' * 500)
    os.close(writing)
    assert list(read_pairs([Path(f"/dev/fd/{reading}")])) == [("a", "b")] * 500
    os.close(reading)


@pytest.mark.parametrize(("name", "text"), [("a.txt", "a\tb\nc\td\ne\t\n"), ("a.csv", "a;b\nc;d\n")])
def test_two_files_of_pairs_are_not_taken_for_two_languages(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=f"--train .*{name} --train"):
        read_pairs([tmp_path / name] * 2)


@pytest.mark.parametrize("name", ["a.jsonl", "a.tsv", "a.csv"])
def test_a_file_of_pairs_is_not_taken_for_sentences(name, tmp_path):
    (tmp_path / name).write_text("a\tb\n")
    with pytest.raises(UserError, match="not one language's sentences"):
        sentences(tmp_path / name)


def test_the_lines_that_describe_a_talk_are_left_out_and_counted(tmp_path):
    page = "<title>A page</title>\n"
    for name, words in (("a.en", "Hello"), ("a.de", "Hallo")):
        (tmp_path / name).write_text(f"{page}<url>x</url>\n<talkid>1</talkid>\n<title>{words}</title>\n{words}\n")
    said = []
    pairs = list(read_pairs([tmp_path / "a.en", tmp_path / "a.de"], say=said.append))
    assert pairs == [(page.strip(),) * 2, ("Hello", "Hallo")] and "Left out 3 lines" in said[0]


def test_the_direction_of_json_lines_is_never_guessed(tmp_path):
    with pytest.raises(UserError, match=r"order of keys does not tell .* --columns"):
        read(tmp_path, "a.jsonl", FORMS["escaped.jsonl"], languages=None)


@pytest.mark.parametrize("way", WAYS)
def test_sgml(way, tmp_path):
    text = '<doc id="x">\n<seg id="1">AT&T <b> &amp;</seg>\n<SEG id=2></SEG><seg id="3">c</seg>\n</doc>\n'
    (tmp_path / "a.de.sgm").write_bytes(WAYS[way](text).encode())
    assert list(sentences(tmp_path / "a.de.sgm")) == ["AT&T <b> &amp;", "", "c"]


@pytest.mark.parametrize(
    ("text", "message"), [('<doc>\n<seg id="1">a\nb</seg>\n', "line 2: a <seg>"), ("a\n", "no <seg>")]
)
def test_faulty_sgml(text, message, tmp_path):
    (tmp_path / "a.sgm").write_bytes(text.encode())
    with pytest.raises(UserError, match=message):
        list(sentences(tmp_path / "a.sgm"))


def test_segments_are_matched_by_document_and_id(tmp_path):
    def saved(name, documents):
        lines = (
            f'<doc sysid="{name}" docid="{doc}">\n' + "".join(f'<seg id="{i}">{name} {doc}{i}</seg>\n' for i in ids)
            for doc, ids in documents.items()
        )
        (tmp_path / f"{name}.sgm").write_text("".join(lines))
        return tmp_path / f"{name}.sgm"

    ref = saved("ref", {"x": "12", "y": "1"})
    assert list(read_parallel([saved("hyp", {"y": "1", "x": "21"}), ref])) == [
        (f"hyp {x}", f"ref {x}") for x in ("x1", "x2", "y1")
    ]
    for documents, odd in (({"y": "1", "x": "13"}, "3 of document x"), ({"y": "11", "x": "12"}, "1 of document y")):
        with pytest.raises(UserError, match=f"segment {odd}"):
            read_parallel([saved("hyp", documents), ref])


@pytest.mark.parametrize("x", ["de", "fr"])
def test_the_real_newstest2014(x, data_dir):
    wmt = data_dir / "wmt14"
    sgm = [wmt / "sgm" / "test-full" / f"newstest2014-{x}en-{name}.sgm" for name in ("src.en", f"ref.{x}")]
    pairs = list(read_pairs(sgm))
    assert len(pairs) == 3003 and pairs == list(read_pairs([wmt / f"newstest2014.en-{x}.{y}" for y in ("en", x)]))

import io

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from minitransformer.pictures.figures import draw_word
from minitransformer.pictures.weights import AttentionWeights, readable
from minitransformer.pictures.words import focus_on, words_of
from tests.support import command

PIECES = [" go", ":", " The", " L", "aw", ",", " but", " its", " ", "aim", " is", " $x$", ".", "<end>"]


def weights_with(looks, pieces=PIECES):
    """`looks` gives, for some (layer, head), the weight that "its" gives to some pieces."""
    encoder = np.zeros((3, 4, len(pieces), len(pieces)))
    for (layer, head), row in looks.items():
        encoder[layer - 1, head - 1, 7, list(row)] = list(row.values())
    return AttentionWeights("", "", pieces, pieces, encoder=encoder, prefix_pieces=2)


def test_pieces_are_joined_into_words():
    assert [text for text, _ in words_of(PIECES)] == ["go", "The", "Law", "but", "its", "aim", "is", "$x$"]


def test_the_strongest_head_is_not_one_that_watches_a_neighbour_a_mark_or_the_prefix():
    idle = {(1, 1): {7: 1}, (1, 2): {6: 1}, (1, 3): {9: 1}, (2, 1): {13: 1}, (2, 2): {5: 1}, (2, 3): {0: 1}}
    weights = weights_with(idle | {(3, 1): {10: 0.6}, (3, 4): {2: 0.2, 3: 0.3, 4: 0.2}})
    assert str(focus_on("ITS", weights, None, None, None)) == 'In layer 3, head 4, "ITS" looks at "Law" 50%, "The" 20%'
    assert list(focus_on("its", weights, None, None, None).heads) == [1, 2, 3, 4]
    assert list(focus_on("its", weights, None, 3, 1).heads) == [1]


@pytest.mark.parametrize(
    ("pieces", "text", "labels"),
    [
        ([" na", "<0xC3>", "<0xAF>", "ve", "<end>"], "naïve", [" na", "ï", "↳ï", "ve", "<end>"]),
        ([r" \xe7\x8a", r"\xac\xe3", r"\x81\x8c", "\n"], " 犬が\n", [" 犬", "↳犬が", "↳が", r"\n"]),
        ([" ", "<unk>", " a", "<unk>", "<end>"], "犬が a<", [" ", "犬が (unknown)", " a", "< (unknown)", "<end>"]),
        (["<unk>", " a"], "a", ["<unk>", " a"]),
    ],
)
def test_bytes_and_unknown_pieces_show_their_characters(pieces, text, labels):
    assert readable(pieces, text) == labels


@pytest.mark.parametrize(
    ("word", "before", "own", "after"),
    [
        ("doesn't", [], [" doesn", "'", "t"], []),
        ("well-known", [], [" well", "-", "known"], []),
        ("naïve", [], [" na", "<0xC3>", "<0xAF>", "ve"], []),
        ("café", [], [" cafe", "\u0301"], []),
        ("dog", [r" \xe2\x80", r"\x9c"], ["dog"], [r"\xe2\x80", r"\x9d"]),
        ("dog", [" ", "<0xC2>", "<0xAB>"], ["dog"], ["<0xC2>", "<0xBB>"]),
        ("dog", [], [" dog"], ["\n", "A"]),
        ("Яд", [], [r" \xd1", r"\x8f", "д"], []),
        ("яд", [], [" ", "<unk>", "д"], []),
        ("犬", ["の"], ["<0xE7>", "<0x8A>", "<0xAC>"], ["が"]),
    ],
)
def test_a_word_is_found_however_it_is_cut(word, before, own, after):
    pieces = readable([" It", *before, *own, *after, " is", "<end>"], "я" * ("<unk>" in own))
    weights = AttentionWeights("", "", pieces, pieces, encoder=np.ones((1, 1, len(pieces), len(pieces))))
    assert focus_on(word, weights, None, None, None).rows == slice(1 + len(before), 1 + len(before) + len(own))


def test_in_the_decoder_a_word_looks_from_the_step_that_reads_it():
    decoder = np.zeros((1, 2, 6, 6))
    decoder[0, 0, 3, 2] = decoder[0, 1, 4, 1] = 1  # step 3 writes "d", and step 4 reads it
    weights = AttentionWeights("", "", [], [" a", " b", " c", " d", " e"], decoder=decoder)
    assert str(focus_on("d", weights, None, None, None)) == 'In layer 1, head 2, "d" looks at "a" 100%'
    assert weights.view().queries == weights.view().keys == ["<start>", " a", " b", " c", " d", " e"]
    with pytest.raises(ValueError, match="no other word to look at"):
        focus_on("a", weights, None, None, None)


@pytest.mark.parametrize("pieces", [PIECES, [*PIECES, " Donaudampfschifffahrt"] * 4])
def test_every_label_is_inside_the_picture_and_stays_text(pieces):
    figure = draw_word(focus_on("its", weights_with({(1, 1): {3: 1}}, pieces), None, None, None))
    FigureCanvasAgg(figure).print_png(io.BytesIO())
    texts = figure.axes[0].texts
    assert all(figure.bbox.contains(*corner) for text in texts for corner in text.get_window_extent().corners())
    assert not next(text for text in texts if text.get_text() == "$x$").get_parse_math()


@pytest.mark.parametrize(("name", "start"), [("a.pdf", b"%PDF"), ("a.svg", b"<?xml"), ("a.html", b"<!doctype")])
def test_a_word_of_the_source_in_each_form(trained, tmp_path, name, start):
    result = command("attention", trained, "The woman has seen the dog.", "--word", "seen", "--out", tmp_path / name)
    assert '"seen" looks at' in result.out and (tmp_path / name).read_bytes().startswith(start)

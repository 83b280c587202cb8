import pytest
from hypothesis import given, strategies

from minitransformer.tasks.translation.sentences import clean_source, join_sentences, split_sentences


@pytest.mark.parametrize(
    "marked",
    [
        "A dog runs.| Two men sit!| Is it late?| Yes.",
        'He said "Stop."| "Why?"| (She left.)| 3 men stayed.',
        "Mr. J. Smith of St. Louis met the U.S. Navy at No. 5 and paid 3.50 dollars, etc. for it.",
        "Am 3. Mai kam Dr. Weber, z. B. mit dem Bus.| Er blieb.",
        '"Is it far?" she asked.',
        "a dog runs .| a cat sleeps .",
        "Собака бежит.| Кошка спит.",
        "小狗在跑。|猫在睡觉！|好。",
        "कुत्ता दौड़ता है।| बिल्ली सोती है।",
        "I love this song.😍| We play it every day.",
        "**Mind the step.**| The floor is wet.",
        "The train left.| - We stayed.",
        "Write to us at example.com.| The office is shut.",
        "The shop opens at 9 a.m.| We will be there.",
        "Mt. Everest is high.",
        "ask dr. smith",
        "See Fig. S2 for more.",
        '"I am tired.| We go home.| It is late," he said.',
        "(It is late.| We don't stay.)",
        "Look at me.| Dogs bark.| I am 5.| Yahoo! is a firm.",
        "1. Open the door.| Well done! 😍",
        "Im 19. Jahrhundert kam er.",
        "他说：「好。」|猫在睡觉。",
        "Il dit : « Viens ! »| Elle vient.",
    ],
)
def test_a_line_is_split_between_its_sentences_and_nowhere_else(marked):
    sentences = split_sentences(line := marked.replace("|", ""))
    assert sentences == [x.strip() for x in marked.split("|")] and join_sentences(sentences) == line


def test_real_news_joined_in_twos_is_parted_again(data_dir):
    lines = [clean_source(x) for x in (data_dir / "wmt14" / "newstest2013.en").read_bytes().decode().split("\n")]
    twos = [(a, b) for a, b in zip(lines[::2], lines[1::2], strict=False) if a.rstrip("\"')").endswith((*".!?",))]
    missed = sum(len(split_sentences(f"{a} {b}")) < len(split_sentences(a) + split_sentences(b)) for a, b in twos)
    assert len(twos) > 1400 and missed <= 5 and sum(len(split_sentences(x)) > 1 for x in lines) <= 30


@given(strategies.text("aB1 .!\"'(»。😍-\x00é"))
def test_splitting_loses_no_character(text):
    assert "".join(split_sentences(line := clean_source(text))).replace(" ", "") == line.replace(" ", "")


def test_cleaning_keeps_the_joiners_that_words_are_spelled_with():
    assert clean_source("\u200fمی\u200cخواهم\u00a0 e\u0301t\u00ade\u200b ") == "می\u200cخواهم éte"

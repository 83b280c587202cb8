"""A synthetic English-German corpus, from a small grammar. It needs no download, and a laptop learns it in a minute.

Each English sentence has exactly one translation, but word-for-word will not find it:

    gender and case    the dog sees the dog              der Hund sieht den Hund
    agreement          an old cat / the old cats         eine alte Katze / die alten Katzen
    the verb second    today the man helps a child       heute hilft der Mann einem Kind
    the verb last      the man has seen the dog          der Mann hat den Hund gesehen
                       ... because the man has a book    ..., weil der Mann ein Buch hat
"""

import random
from typing import NamedTuple

from minitransformer.data.text import TextPairs

MASCULINE, FEMININE, NEUTER, PLURAL = range(4)
NOMINATIVE, ACCUSATIVE, DATIVE = range(3)


class Noun(NamedTuple):
    english: str
    english_plural: str
    german: str
    german_plural: str
    gender: int


class Verb(NamedTuple):
    """Forms are (plural and infinitive, third person singular, past participle)."""

    english: list[str]
    german: list[str]
    case: int  # of its object
    objects: list[Noun]


def _nouns(gender: int, text: str) -> list[Noun]:
    return [Noun(a, b, c, d, gender) for a, b, c, d in (entry.split() for entry in text.split(","))]


def _verbs(case: int, objects: list[Noun], text: str) -> list[Verb]:
    return [Verb(words[:3], words[3:], case, objects) for words in (entry.split() for entry in text.split(","))]


BEINGS = [
    *_nouns(MASCULINE, "man men Mann Männer, dog dogs Hund Hunde, teacher teachers Lehrer Lehrer"),
    *_nouns(MASCULINE, "bird birds Vogel Vögel, king kings König Könige, doctor doctors Arzt Ärzte"),
    *_nouns(FEMININE, "woman women Frau Frauen, cat cats Katze Katzen, mouse mice Maus Mäuse"),
    *_nouns(FEMININE, "sister sisters Schwester Schwestern, cow cows Kuh Kühe, queen queens Königin Königinnen"),
    *_nouns(NEUTER, "child children Kind Kinder, horse horses Pferd Pferde, girl girls Mädchen Mädchen"),
    *_nouns(NEUTER, "pig pigs Schwein Schweine, baby babies Baby Babys, rabbit rabbits Kaninchen Kaninchen"),
]
THINGS = [
    *_nouns(MASCULINE, "apple apples Apfel Äpfel, table tables Tisch Tische, ball balls Ball Bälle"),
    *_nouns(MASCULINE, "hat hats Hut Hüte, key keys Schlüssel Schlüssel, letter letters Brief Briefe"),
    *_nouns(FEMININE, "flower flowers Blume Blumen, bag bags Tasche Taschen, lamp lamps Lampe Lampen"),
    *_nouns(FEMININE, "bottle bottles Flasche Flaschen, clock clocks Uhr Uhren, cup cups Tasse Tassen"),
    *_nouns(NEUTER, "book books Buch Bücher, car cars Auto Autos, picture pictures Bild Bilder"),
    *_nouns(NEUTER, "egg eggs Ei Eier, shirt shirts Hemd Hemden, boat boats Boot Boote"),
]
VERBS = [
    *_verbs(ACCUSATIVE, BEINGS + THINGS, "see sees seen sehen sieht gesehen, find finds found finden findet gefunden"),
    *_verbs(
        ACCUSATIVE, BEINGS + THINGS, "love loves loved lieben liebt geliebt, paint paints painted malen malt gemalt"
    ),
    *_verbs(ACCUSATIVE, BEINGS, "hear hears heard hören hört gehört, visit visits visited besuchen besucht besucht"),
    *_verbs(ACCUSATIVE, THINGS, "buy buys bought kaufen kauft gekauft, carry carries carried tragen trägt getragen"),
    *_verbs(ACCUSATIVE, THINGS, "take takes taken nehmen nimmt genommen, have has had haben hat gehabt"),
    *_verbs(DATIVE, BEINGS, "help helps helped helfen hilft geholfen, thank thanks thanked danken dankt gedankt"),
    *_verbs(DATIVE, BEINGS, "trust trusts trusted vertrauen vertraut vertraut"),
    *_verbs(ACCUSATIVE, [], "sleep sleeps slept schlafen schläft geschlafen, sing sings sung singen singt gesungen"),
    *_verbs(ACCUSATIVE, [], "play plays played spielen spielt gespielt, laugh laughs laughed lachen lacht gelacht"),
]
ADJECTIVES = [
    *[("old", "alt"), ("new", "neu"), ("small", "klein"), ("big", "groß"), ("good", "gut"), ("beautiful", "schön")],
    *[("red", "rot"), ("green", "grün"), ("black", "schwarz"), ("white", "weiß"), ("heavy", "schwer")],
]
MODALS = [("can", "können", "kann"), ("must", "müssen", "muss"), ("will", "werden", "wird")]
PREPOSITIONS = [("with", "mit", DATIVE), ("for", "für", ACCUSATIVE), ("without", "ohne", ACCUSATIVE)]
ADVERBS = [("today", "heute"), ("perhaps", "vielleicht"), ("sometimes", "manchmal"), ("unfortunately", "leider")]
CONJUNCTIONS = [("because", "weil"), ("although", "obwohl"), ("if", "wenn"), ("while", "während")]

# Endings, by case and then by gender.
THE = [["der", "die", "das", "die"], ["den", "die", "das", "die"], ["dem", "der", "dem", "den"]]
EIN_ENDINGS = [["", "e", "", "e"], ["en", "e", "", "e"], ["em", "er", "em", "en"]]
ADJECTIVE_AFTER_THE = [["e", "e", "e", "en"], ["en", "e", "e", "en"], ["en", "en", "en", "en"]]
ADJECTIVE_AFTER_EIN = [["er", "e", "es", "en"], ["en", "e", "es", "en"], ["en", "en", "en", "en"]]


def synthetic_corpus(sizes: tuple[int, ...], seed: int = 0) -> list[TextPairs]:
    """Make sets of these sizes. No sentence occurs twice, in one set or across them."""
    rng = random.Random(seed)
    unique: dict[str, str] = {}
    while len(unique) < sum(sizes):
        english, german = _sentence(rng)
        unique[english] = german
    pairs = list(unique.items())
    rng.shuffle(pairs)  # short sentences run out first, so the order of discovery is not uniform
    return [pairs[sum(sizes[:i]) : sum(sizes[: i + 1])] for i in range(len(sizes))]


def _sentence(rng: random.Random) -> tuple[str, str]:
    english, subject, verb, rest = _clause(rng)
    german = [subject, verb, *rest]
    if rng.random() < 0.25:
        adverb_en, adverb_de = rng.choice(ADVERBS)
        english, german = f"{adverb_en} {english}", [adverb_de, verb, subject, *rest]  # the verb stays second
    if rng.random() < 0.35:
        conjunction_en, conjunction_de = rng.choice(CONJUNCTIONS)
        clause, subject, verb, rest = _clause(rng)
        english += f" {conjunction_en} {clause}"
        german[-1] += ","
        german += [conjunction_de, subject, *rest, verb]  # the verb goes last
    joined = " ".join(german)
    return f"{english[0].upper()}{english[1:]}.", f"{joined[0].upper()}{joined[1:]}."


def _clause(rng: random.Random) -> tuple[str, str, str, list[str]]:
    """The English clause, and the German one in the parts that move: subject, finite verb, and the rest."""
    subject_en, subject_de, plural = _noun_phrase(rng, BEINGS, NOMINATIVE)
    verb, form = rng.choice(VERBS), 0 if plural else 1

    phrases = []
    if verb.objects:
        phrases.append(_noun_phrase(rng, verb.objects, verb.case)[:2])
    if rng.random() < 0.25:
        preposition_en, preposition_de, case = rng.choice(PREPOSITIONS)
        english, german, _ = _noun_phrase(rng, BEINGS, case)
        phrases.append((f"{preposition_en} {english}", f"{preposition_de} {german}"))
    rest = [german for _, german in phrases]

    tense = rng.choice(["present", "present", "modal", "perfect"])
    if tense == "present":
        verb_en, finite = verb.english[form], verb.german[form]
    elif tense == "modal":
        modal_en, *modal_de = rng.choice(MODALS)
        verb_en, finite = f"{modal_en} {verb.english[0]}", modal_de[form]
        rest.append(verb.german[0])
    else:
        verb_en, finite = f"{['have', 'has'][form]} {verb.english[2]}", ["haben", "hat"][form]
        rest.append(verb.german[2])
    return " ".join([subject_en, verb_en, *(english for english, _ in phrases)]), subject_de, finite, rest


def _noun_phrase(rng: random.Random, nouns: list[Noun], case: int) -> tuple[str, str, bool]:
    noun, plural = rng.choice(nouns), rng.random() < 0.3
    gender = PLURAL if plural else noun.gender
    english, german = (noun.english_plural, noun.german_plural) if plural else (noun.english, noun.german)
    if plural and case == DATIVE and not german.endswith(("n", "s")):
        german += "n"

    article_en, stem = rng.choice(
        [("the", ""), ("the", ""), ("my", "mein"), ("our", "unser") if plural else ("a", "ein")]
    )
    article_de = stem + EIN_ENDINGS[case][gender] if stem else THE[case][gender]
    if rng.random() < 0.4:
        adjective_en, adjective_de = rng.choice(ADJECTIVES)
        ending = (ADJECTIVE_AFTER_EIN if stem else ADJECTIVE_AFTER_THE)[case][gender]
        english, german = f"{adjective_en} {english}", f"{adjective_de}{ending} {german}"
    if article_en == "a" and english[0] in "aeiou":
        article_en = "an"
    return f"{article_en} {english}", f"{article_de} {german}", plural

"""The attention weights that lesson 10 draws, against the model that they were measured on.

To write the file again: python -m tests.lessons.test_appendix
"""

import json
import re
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from minitransformer import load
from minitransformer.pictures.weights import attention_weights
from minitransformer.pictures.words import focus_on

FILE = Path(str(files("lessons") / "appendix.json"))
STORED = json.loads(FILE.read_text("utf-8"))


def measure(translator, sentence, word):
    """One figure's entry: where each head looks from the word, in the layer of its strongest head."""
    focus = focus_on(word, attention_weights(translator, sentence, beam=1), "encoder", None, None)
    return {
        "sentence": sentence,
        "word": word,
        "layer": focus.view.layer,
        "head": focus.view.head,
        "pieces": focus.view.keys,
        "weights": [[round(weight, 3) for weight in row.tolist()] for row in focus.heads.values()],
    }


@pytest.fixture(scope="module")
def t5_small():
    from tests.formats.families import downloaded  # here, since that module skips whatever imports it

    return load(downloaded(STORED["model"]), device="cpu", threads=1)


def test_the_file_credits_the_model_and_holds_a_row_of_weights_for_each_head():
    assert STORED["model"] == "google-t5/t5-small" and "Apache" in STORED["credit"]
    assert [(x["word"], x["layer"], x["head"]) for x in STORED["figures"]] == [("making", 3, 2), ("its", 5, 5)]
    for entry in STORED["figures"]:
        assert np.shape(entry["weights"]) == (8, len(entry["pieces"]))
        assert np.allclose(np.sum(entry["weights"], axis=1), 1, atol=0.01)


@pytest.mark.xdist_group("t5-small")
@pytest.mark.parametrize("entry", STORED["figures"], ids=lambda entry: entry["word"])
def test_the_stored_weights_are_those_of_t5_small(entry, t5_small):
    measured = measure(t5_small, entry["sentence"], entry["word"])
    assert measured | {"weights": None} == entry | {"weights": None}
    np.testing.assert_allclose(measured["weights"], entry["weights"], rtol=0, atol=0.0015)  # the last digit may differ


if __name__ == "__main__":
    model = load(f"hf:{STORED['model']}", device="cpu", threads=1)
    fresh = STORED | {"figures": [measure(model, x["sentence"], x["word"]) for x in STORED["figures"]]}
    indented = json.dumps(fresh, indent=2)
    one_list_a_line = re.sub(r"\[[^][{}]*]", lambda found: json.dumps(json.loads(found[0])), indented)
    FILE.write_text(one_list_a_line + "\n", "utf-8")

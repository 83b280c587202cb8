"""Each missing formula is found in several designs, and sound variations are let through. Nothing here trains."""

from pathlib import Path
from types import ModuleType

import pytest

from lessons.exercises.kit import Wrong
from lessons.projects.capstone import V, first_loss, no_future
from lessons.projects.formulas import check_formulas
from lessons.solutions import capstone

SOURCES = {path.stem: path.read_text("utf-8") for path in Path(__file__).with_name("designs").glob("*.py")}
SOURCES["ours"] = Path(capstone.__file__).read_text("utf-8")


def changed(design, *replacements):
    source, module = SOURCES[design], ModuleType("capstone")
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in source, old
        source = source.replace(old, new)
    exec(source, vars(module))
    return module


SCALE, RELU = " / math.sqrt(q.shape[-1])", "relu(self.up(x))"
ADDED = "self.table[ids] * math.sqrt(d) + sinusoids(ids.shape[1], d)"
BARE_TARGET = "y = self.embed(written, p)", "y = self.table[written] * 8"
ONE_OP = (
    "softmax(where(mask, scores, -np.inf)) @ v", "attend(q, k, v, mask=mask)", "class Attention(",
    "from autograd import op\n@op\ndef attend(q, k, v, mask):\n"
    "    return softmax(where(mask, q @ k.swapaxes(-1, -2) / 4, -np.inf)).data @ v, lambda dy: ()\nclass Attention(",
)  # fmt: skip
MISSING = {
    "encoder's self-attention does not divide": [
        ("ours", SCALE, ""),
        ("ours", SCALE, "", "rng.uniform(-1, 1, (outputs, inputs))", "rng.normal(0, 0.1, (outputs, inputs))"),
        ("functional", " / 4 + bias", " + bias"),
        ("unusual", "(1, 2) / 4", "(1, 2)"),
    ],
    "decoder's self-attention does not divide": [("ours", SCALE, " / (1 if mask.ndim == 2 else 4)")],
    "cross-attention does not divide": [
        ("ours", SCALE, " / (4 if x is memory else 1)"),
        ("unusual", "(1, 2) / 4", "(1, 2) / (4 if x is memory else 1)"),
        ("modern", "32**-0.5", "(32**-0.5 if memory is None else 1)"),
    ],
    "divides its scores by": [
        ("ours", SCALE, " / q.shape[-1]"),
        ("ours", SCALE, " / math.sqrt(x.shape[-1])"),
        ("ours", SCALE, " * math.sqrt(q.shape[-1])"),
        ("functional", " / 4 + bias", " / HEADS**0.5 + bias"),
        ("modern", "32**-0.5", "D**-0.5"),
    ],
    "without a softmax": [
        ("ours", "softmax(where(mask, scores, -np.inf))", "where(mask, scores, 0)"),
        ("unusual", "-1e30).softmax()", "0)"),
    ],
    "encoder is linear": [
        ("ours", RELU, "self.up(x)"),
        ("ours", f"self.down({RELU})", "relu(self.down(self.up(x)))"),
        ("functional", '"up"]).relu() @ w[name', '"up"]) @ w[name'),
        ("unusual", ".relu()", ""),
        ("modern", "gelu(x @ self.up)", "x @ self.up"),
    ],
    "decoder is linear": [
        ("ours", "self.feed_forward(y)", "self.feed_forward.down(self.feed_forward.up(y))"),
        ("functional", '{i}up"]).relu()', '{i}up"])'),
    ],
    "has no feed-forward": [
        ("ours", "self.norm_2(x + dropout(self.feed_forward(x), p))", "x"),
        ("modern", "self.decoder[2](", "("),
    ],
    "has no self-attention": [
        ("ours", "y = self.norm_1(y + dropout(self.attention(y, y, past), p))", "pass"),
        ("modern", "self.encoder[0](self.table[source], real[:, None, None])", "self.table[source]"),
    ],
    "encoder lacks positions": [
        ("ours", "x = self.embed(ids, p)", "x = self.table[ids] * 8"),
        ("ours", "sinusoids(ids.shape[1], d)", "sinusoids(len(ids), d)[:, None]"),
        ("functional", ' + w["source at"][: source.shape[1]]', ""),
        ("unusual", " + self.clock[at]", ""),
        ("modern", "rotate(q) @ rotate(k)", "q @ k"),
    ],
    "decoder lacks positions": [
        ("ours", *BARE_TARGET),
        ("ours", *BARE_TARGET, *ONE_OP),
        ("functional", ' + w["target at"][: target.shape[1]]', ""),
        ("unusual", " + self.clock[:T]", ""),
    ],
    "positions drown the tokens": [
        ("ours", " * math.sqrt(d) + ", " + "),
        ("ours", " * math.sqrt(d) + ", " / math.sqrt(d) + "),
        ("ours", ADDED, "(self.table[ids] + sinusoids(ids.shape[1], d)) * math.sqrt(d)"),
        ("unusual", "x = 7 * ", "x = "),
        ("unusual", "y = 7 * ", "y = "),
    ],
    "encoder has no residual": [
        ("ours", "norm_1(x + ", "norm_1("),
        ("ours", "norm_2(x + ", "norm_2("),
        ("functional", "x = x + attend", "x = attend"),
        ("unusual", "rms(x + (x @", "rms((x @"),
        ("modern", "x + self.branch", "self.branch"),
    ],
    "decoder has no residual": [
        *(("ours", f"norm_{i}(y + ", f"norm_{i}(") for i in (1, 2, 3)),
        ("functional", "y = y + (norm", "y = (norm"),
    ],
    "Is a norm missing": [
        *(("ours", f"self.norm_{i}({x} + ", f"({x} + ") for i, x in ("1x", "2x", "1y", "2y", "3y")),
        ("ours", "/ sqrt((centred", "/ ((centred"),
        ("ours", " / sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)", ""),
        ("functional", "(norm(y) @ w[f", "(y @ w[f"),
        ("unusual", "x = rms(x + concatenate", "x = (x + concatenate"),
        ("modern", " / (x.var(-1, keepdims=True) + 1e-5) ** 0.5", ""),
    ],
}
SOUND = [
    *((design,) for design in ("ours", "functional", "unusual", "modern")),
    ("ours", *ONE_OP),
    ("ours", RELU, "(h := self.up(x)) * (h.data > 0)"),
    ("ours", RELU, "where((h := self.up(x)) > 0, h, 0)"),
    ("ours", RELU, "self.up(x).tanh()"),
    ("ours", RELU, "self.up(x) * self.up(x).sigmoid()"),
    ("ours", "q @ k.swapaxes(-1, -2)" + SCALE, "(q / 2) @ (k.swapaxes(-1, -2) * 0.5)"),
    ("ours", "q @ k.swapaxes(-1, -2)", "(q[:, :, :, None] * k[:, :, None]).sum(-1)"),
    ("ours", SCALE, "", "for _ in range(4))", "for _ in range(4)); self.q.weight.data /= 4"),  # as T5 starts
    ("ours", " / math.sqrt(inputs))", ")", "self.weight) + self.bias", "self.weight) / x.shape[-1] ** 0.5 + self.bias"),
    ("ours", "rng.uniform(-1, 1, (outputs, inputs))", "rng.normal(0, 2**0.5, (outputs, inputs))"),
    ("ours", "rng.normal(0, d**-0.5,", "rng.normal(0, 0.02,"),
    ("ours", "rng.normal(0, d**-0.5,", "rng.normal(0, 1,", " * math.sqrt(d) + ", " + "),
    ("ours", "np.ones(d)), parameter(np.zeros(d))", "rng.normal(1, 0.1, d)), parameter(rng.normal(0, 0.1, d))"),
    ("ours", "heads: int = 4, layers: int = 2", "heads: int = 1, layers: int = 1"),
    ("ours", "d: int = 64, heads: int = 4", "d: int = 56, heads: int = 7"),
    ("ours", "d: int = 64, heads: int = 4", "d: int = 56, heads: int = 8"),
    ("ours", ADDED, "self.table[ids]", SCALE, SCALE + " + np.arange(k.shape[2]) / 4"),  # positions as a bias on scores
    ("modern", "x + self.branch(", "x + self.gain * self.branch("),
]


@pytest.mark.parametrize(
    ("words", "bug"), [pytest.param(k, x, id=f"{k}-{i}") for k in MISSING for i, x in enumerate(MISSING[k])]
)
def test_a_missing_formula_is_named(words, bug):
    with pytest.raises(Wrong, match=words):
        check_formulas(changed(*bug).Transformer(V))


@pytest.mark.parametrize("design", SOUND, ids=range(len(SOUND)))
def test_a_sound_variation_passes(design):
    no_future(yours := changed(*design))
    check_formulas(yours.Transformer(V))


@pytest.mark.parametrize(
    "bug",
    [
        ("ours", "x.reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)", "x.reshape(len(x), self.heads, -1, 16)"),
        ("ours", "mixed.swapaxes(1, 2).reshape", "mixed.reshape"),
        ("functional", ".transpose(0, 2, 1, 3).reshape(x.shape)", ".reshape(x.shape)"),
        ("modern", "x.reshape(len(x), -1, HEADS, 32).swapaxes(1, 2)", "x.reshape(len(x), HEADS, -1, 32)"),
    ],
)
def test_a_bare_reshape_is_blamed_for_mixing_tokens(bug):
    with pytest.raises(Wrong, match="A reshape cannot exchange axes"):
        no_future(changed(*bug))


@pytest.mark.parametrize(
    ("words", "bug"),
    [
        ("one in loss", ("ours", "model(sources, targets, p))  #", "model(sources, targets, p).softmax())  #")),
        ("off its end", ("ours", "p), p), self.table)", "p), p), self.table).softmax()")),
        ("one in loss", ("functional", ".log_softmax()", ".softmax().log_softmax()")),
        ("off its end", ("unusual", "reshape(len(y), T, -1)", "reshape(len(y), T, -1).softmax()")),
    ],
)
def test_a_softmax_before_log_softmax_is_blamed(words, bug):
    first_loss(changed(bug[0]))
    with pytest.raises(Wrong, match=f"softmax comes before log_softmax.*{words}"):
        first_loss(changed(*bug))

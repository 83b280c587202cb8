"""The numbers that define a model and its training. The defaults are the paper's base model (Table 3, section 5).

Each `setting` of `ModelConfig`, `TrainingConfig` and `Limits` is also a flag of `train`: d_model is --d-model.
"""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, get_args, get_origin

from minitransformer.errors import UserError, flag
from minitransformer.layers.packing import START

Settings = dict[str, Any]  # values, by the names of their fields
Check = Callable[[Any], str | None]  # if the value is wrong, it says what the value must be
Preset = Literal["toy", "tiny", "base", "big", "wsj"]

MAX_WIDTH = 65_536


def setting(default: Any, help: str, check: Check | None = None) -> Any:
    """A field of a dataclass, with its flag's text for --help, and the check that `check_fields` makes."""
    return field(default=default, metadata={"help": help, "check": check})


def check_fields(settings: Any) -> None:
    """A Literal is a check too. The commands refuse other words, but a call from Python could give anything."""
    for each in fields(settings):
        value, check = getattr(settings, each.name), each.metadata.get("check")
        if value is None:
            continue
        for kind in (each.type, *get_args(each.type)):  # the type may be `Literal[...] | None`
            if get_origin(kind) is Literal and value not in get_args(kind):
                raise UserError(f"{flag(each.name)} must be {' or '.join(get_args(kind))}, not {value!r}")
        if check and (fault := check(value)):
            raise UserError(f"{flag(each.name)} must be {fault}")


def positive(most: int = 10**12) -> Check:
    def check(value: float) -> str | None:
        if not 0 < value < math.inf:
            return f"a number above 0, not {value}"
        return f"at most {most:,}, not {value:,}" if value > most else None

    return check


def between(lowest: int, highest: int) -> Check:
    return lambda value: None if lowest <= value <= highest else f"from {lowest} to {highest:,}, not {value:,}"


def fraction(value: float) -> str | None:
    return None if 0 <= value < 1 else f"at least 0 and below 1, not {value}"


@dataclass(frozen=True)
class ModelConfig:
    vocab_size: int = setting(37_000, "Subword pieces, for both languages together.", positive(1_000_000))
    layers: int = setting(6, "Layers in the encoder, and in the decoder.", positive(1000))  # N
    d_model: int = setting(512, "The width of the model.", positive(MAX_WIDTH))
    heads: int = setting(8, "Attention heads.", positive(MAX_WIDTH))  # h
    d_ff: int = setting(2048, "The width inside the feed-forward layers.", positive(MAX_WIDTH))
    dropout: float = setting(0.1, "The rate of dropout.", fraction)  # P_drop
    d_k: int | None = setting(
        None, "The width of each head's queries and keys (otherwise d_model / heads).", positive(MAX_WIDTH)
    )
    d_v: int | None = setting(None, "The width of each head's values (likewise).", positive(MAX_WIDTH))
    learned_positions: int = setting(
        0,
        "Learn a vector for each of this many positions, in place of the sinusoids; no sentence can then be longer.",
        between(0, 65_536),
    )

    # The paper's translation models have none of these; see docs/paper.md.
    norm: Literal["post", "pre"] = setting(
        "post", "Layer norm after each sum, as in the paper, or before each sub-layer."
    )
    attention_dropout: float = setting(
        0.0, "The rate of dropout on the attention weights, which the paper's translation models do without.", fraction
    )
    relu_dropout: float = setting(0.0, "Likewise, inside the feed-forward layers.", fraction)
    embedding_init: float = setting(
        1.0, "Scales the embedding table's first values. Below 1, positions stand out more at first.", positive(1000)
    )

    # Named parts; see parts.py. Any of them may have settings, as in window:size=8.
    activation: str = setting(
        "relu",
        "Inside the feed-forward layers: relu (the paper's), gelu, exact-gelu, swish, swiglu, geglu, or a --plugin's.",
    )
    norm_kind: str = setting("layer", "layer (the paper's), rms, or a --plugin's.")
    positions: str = setting("sinusoidal", "sinusoidal (the paper's), rotary, relative, or a --plugin's.")
    attention: str = setting("dot-product", "dot-product (the paper's), window:size=N, or a --plugin's.")
    feed_forward: str = setting("dense", "dense (the paper's), moe:experts=N,top_k=K, or a --plugin's.")

    kv_heads: int | None = setting(
        None, "Heads of keys and values, each shared by a group of the --heads (otherwise one each).", positive()
    )

    # The paper's descendants differ in these too. They have no flags.
    biases: bool = True  # in the layers' projections
    tied: bool = True  # the logits are made with the embedding table, and not with a second one
    scale_embedding: bool = True  # embeddings are multiplied by sqrt(d_model)
    scale_scores: bool = True  # attention's scores are divided by sqrt(d_k)
    scale_logits: bool = False  # the logits are divided by sqrt(d_model)
    start_token: int = START  # what the decoder reads first
    labels: tuple[str, ...] = ()  # those that a classifier chooses from, or that were added to a parser's vocabulary

    def __post_init__(self) -> None:
        check_fields(self)
        object.__setattr__(self, "labels", tuple(self.labels))  # JSON has only lists
        if self.d_model % self.heads and not (self.d_k and self.d_v):
            raise UserError(
                f"--d-model {self.d_model} must be a multiple of --heads {self.heads}; "
                "change one of them, or give both --d-k and --d-v"
            )
        if self.kv_heads and self.heads % self.kv_heads:
            raise UserError(f"--kv-heads {self.kv_heads} must divide --heads {self.heads}, so that groups are equal")
        if self.learned_positions and self.positions != "sinusoidal":
            raise UserError(
                f"--learned-positions and --positions {self.positions} both say where a token is; give only one"
            )

    @property
    def head_widths(self) -> tuple[int, int]:
        """(d_k, d_v)."""
        return self.d_k or self.d_model // self.heads, self.d_v or self.d_model // self.heads


PRESETS: dict[str, ModelConfig] = {
    "toy": ModelConfig(vocab_size=1000, layers=2, d_model=64, heads=4, d_ff=256),
    "tiny": ModelConfig(vocab_size=8000, layers=4, d_model=128, heads=4, d_ff=256),
    "base": ModelConfig(),
    "big": ModelConfig(d_model=1024, heads=16, d_ff=4096, dropout=0.3),
    # The parser of section 6.3. The paper does not give its rates of dropout; these are from the authors' code.
    "wsj": ModelConfig(vocab_size=16_000, layers=4, d_model=1024, dropout=0.2, attention_dropout=0.2),
}


@dataclass(frozen=True)
class TrainingConfig:
    batch_tokens: int = setting(
        25_000, "Target tokens in one step of the optimiser; for a classifier, texts.", positive()
    )
    lr: float | None = setting(None, "The peak learning rate.", positive())  # None is (d_model * warmup)^-0.5
    warmup: int = setting(
        4000, "Steps over which the rate rises; under the linear schedule, at most a fifth of the run.", positive()
    )
    schedule: str = setting(
        "inverse-sqrt", "How the rate falls: inverse-sqrt (the paper's), linear (to 0), cosine, or a --plugin's."
    )
    label_smoothing: float = setting(0.1, "The share of each target that is spread over the vocabulary.", fraction)
    max_length: int = setting(
        256,
        "Pairs with more tokens than this on one side are dropped, and counted. A classifier's texts are cut. "
        "For running text it is the context.",
        positive(),
    )
    max_ratio: float = setting(
        9.0,
        "So are pairs with one side more than this many times as long as the other.",
        lambda value: None if 1 <= value < math.inf else f"a number of at least 1, not {value}",
    )
    average: int = setting(5, "How many of the last checkpoints to keep and to average.", positive())
    seed: int = setting(
        0,
        "Decides the first weights, the order of the data, and dropout.",
        lambda value: None if value >= 0 else f"0 or more, not {value}",
    )
    pieces: Literal["bpe", "characters"] = setting(
        "bpe", "Subwords, or single characters, which suit dates, sums and spelling (otherwise bpe)."
    )
    optimizer: str = setting("adam", "adam (the paper's), muon, or a --plugin's.")
    weight_decay: float = setting(
        0.0, "Each step shrinks every matrix by this times the learning rate, as in AdamW.", fraction
    )
    clip_norm: float | None = setting(None, "A gradient that is longer than this is shortened to it.", positive())
    subword_dropout: float = setting(
        0.0, "The chance that a piece of a training pair is split into the two that made it.", fraction
    )
    valid_metric: Literal["loss", "score"] = setting(
        "loss", "What picks the best weights, and what --patience watches: the validation loss, or the task's score."
    )
    loss: str = setting("cross-entropy", "cross-entropy (the paper's) alone; or with the term of z-loss or a --plugin.")
    lora: int | None = setting(
        None, "With --init-from: freeze the model, and train only adapters of this rank, such as 8.", positive(1024)
    )
    head_pace: float = 1.0  # a classifier's head learns this many times as fast as the rest

    def __post_init__(self) -> None:
        check_fields(self)


PAPERS: Settings = asdict(ModelConfig()) | asdict(TrainingConfig())


@dataclass(frozen=True)
class Search:
    """How a run decodes, unless it is told otherwise (section 6.1)."""

    beam: int = setting(
        4,
        "Hypotheses kept for each sentence; 1 is greedy search (otherwise the run's own, usually 4).",
        between(1, 128),
    )
    alpha: float = setting(
        0.6,
        "The length penalty; more favours longer translations (otherwise the run's own).",
        between(0, 10),
    )
    chooses_alpha: bool = False  # when training ends, alpha is chosen on the validation text

    # These two follow from the training text.
    stretch: float = 1.0  # a translation has at most this many tokens for each of its source's, and 50 more
    split_lines: bool = False  # the model knows only single sentences, so a line's are translated one by one

    prefix: str = ""  # is put before every sentence, to tell a model such as T5 what to do
    known_prefixes: list[str] = field(default_factory=list)  # those that the model's own files list
    context: int = 0  # the positions that a pretrained model knows, whatever it was fine-tuned on
    columns: list[str] = field(default_factory=list)  # --columns, so that a classifier is scored on the same ones
    is_chat: bool = False  # it was trained on conversations, so a prompt is the user's turn in one

    def __post_init__(self) -> None:
        check_fields(self)

    def unless(self, beam: int | None, alpha: float | None) -> "Search":
        return replace(self, beam=self.beam if beam is None else beam, alpha=self.alpha if alpha is None else alpha)


@dataclass(frozen=True)
class Limits:
    """When a run saves and when it stops, at whichever limit comes first. These may change when it is resumed."""

    steps: int | None = setting(
        100_000, "Stop after this many steps in all; a larger number extends a finished run.", positive()
    )
    minutes: float | None = setting(None, "Stop after this much training time in all, across resumes.", positive())
    patience: int | None = setting(
        None, "Stop after this many validations in a row without a new best; 0 lifts an earlier limit.", positive()
    )
    save_every: int = setting(1500, "Steps between validations, each of which saves a checkpoint.", positive())

    def __post_init__(self) -> None:
        check_fields(self)

    def progress(self, step: int, seconds: float) -> float:
        """How much of the run is over, from 0 to 1."""
        by_steps = step / self.steps if self.steps else 0.0
        by_time = seconds / (60 * self.minutes) if self.minutes else 0.0
        return min(1.0, max(by_steps, by_time))

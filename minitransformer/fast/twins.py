"""The written formula always wins.

A twin is fused code that computes what some written files say, only sooner. It stands in for them only while they are
as they were when the two were last tested against each other. A check on a small batch could miss an edit that shows
only on long sentences, so we compare fingerprints of the source; see `fingerprints.py`.
"""

from typing import NamedTuple

from minitransformer.errors import say_once
from minitransformer.fingerprints import EDITED
from minitransformer.kernels import Kernels


class Twin(NamedTuple):
    files: set[str]
    fields: set[str]  # of `Kernels`: its fields, and the methods that it would otherwise call


def _twin(written: str, ops: str = "", fields: str = "") -> Twin:
    files = {f"minitransformer/{name}.py" for name in written.split()}
    if ops:  # every formula on Tensors goes through the seam and through these
        engine = ("tensor", "protocols", "recording", "functions", "graph")
        files |= {"minitransformer/kernels.py", *(f"autograd/{name}.py" for name in engine)}
    return Twin(files | {f"autograd/ops/{name}.py" for name in ops.split()}, set(fields.split()))


TWINS = {
    "dropout": _twin("layers/dropout", "arithmetic", "dropout"),
    "embed": _twin("layers/embedding layers/dropout", "arithmetic indexing", "dropout"),
    "linear": _twin("layers/feed_forward", "arithmetic linalg"),
    "feed_forward": _twin("layers/feed_forward", "arithmetic linalg elementwise"),
    "multi_head": _twin(
        "layers/attention layers/packing", "arithmetic linalg probability indexing shaping", "attention"
    ),
    "add": _twin("layers/dropout", "arithmetic", "dropout add"),
    "norm": _twin("layers/layer_norm", "arithmetic reduction elementwise", "layer_norm norm"),
    "logits": _twin("", "linalg shaping", "logits"),
    "loss": _twin("layers/loss", "arithmetic linalg shaping probability indexing reduction", "cross_entropy loss"),
    "adam": _twin("optim"),
    "muon": _twin("optim variations/muon"),
    # A key-value cache is a twin too, of running the whole decoder again for each token. An edit could let positions
    # meet in some way that it does not know of.
    "cache": _twin(
        "model base sublayers heads positions kernels layers/attention layers/packing variations/window variations/moe",
        fields="attention multi_head",
    ),
    "pooled_cache": _twin("decoding/cache decoding/search"),
    "replay": _twin("training/trainer"),  # a GPU's tape of a step, which also needs all the twins that it records
}

EVERY_OP = "arithmetic linalg elementwise reduction indexing shaping"
PART_TWINS = {
    **{name: _twin(f"variations/{name}", EVERY_OP) for name in ("gelu", "swish", "rms_norm", "rotary")},
    "swiglu": _twin("variations/swiglu variations/gelu layers/feed_forward", EVERY_OP, "linear"),
    "grouped": _twin("layers/attention", EVERY_OP),
    "lora": _twin("variations/lora layers/feed_forward", EVERY_OP),
}


def usable_twins(kernels: Kernels) -> set[str]:
    edited, replaced = set(EDITED), set(kernels.replaced)
    unchanged = {name for name, x in (TWINS | PART_TWINS).items() if not x.files & edited and not x.fields & replaced}
    return unchanged - getattr(kernels, "failed", set())


def mention_edits() -> None:
    if files := ", ".join(EDITED):
        say_once(f"You have edited {files}. What is written there is what runs, more slowly; the rest stays fused")

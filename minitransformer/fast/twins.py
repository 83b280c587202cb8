"""The written formula always wins.

A twin is fused code that computes what some written files say, only sooner. It stands in for them only while they are
as they were when the two were last tested against each other. A check on a small batch could miss an edit that shows
only on long sentences, so we compare fingerprints of the source. `make twins` runs the tests and renews the table.
"""

import ast
import functools
import hashlib
from collections.abc import Callable
from importlib import resources
from typing import Any, NamedTuple

from autograd import Tensor
from minitransformer.errors import say_once
from minitransformer.kernels import Kernels
from minitransformer.model import Transformer

FINGERPRINTS: dict[str, str] = {
    "autograd/functions.py": "81de8b733995b1f8",
    "autograd/graph.py": "37bd8828e8a16aa5",
    "autograd/ops/arithmetic.py": "385a61d0c4f21744",
    "autograd/ops/elementwise.py": "4734e6b7686e005f",
    "autograd/ops/indexing.py": "3655cbc79ba02682",
    "autograd/ops/linalg.py": "2a3331b6841da9bf",
    "autograd/ops/probability.py": "524f07457c8560d3",
    "autograd/ops/reduction.py": "bc6370ea5dec9a52",
    "autograd/ops/shaping.py": "011f79344980d5a0",
    "autograd/protocols.py": "3285e860c9bbad03",
    "autograd/recording.py": "d9f54198b9282f31",
    "autograd/tensor.py": "cc7541772fe67be6",
    "minitransformer/decoding/cache.py": "127aad248ea8c09c",
    "minitransformer/decoding/search.py": "91952bdab8bc39a3",
    "minitransformer/kernels.py": "79d66a7f4f45dfbf",
    "minitransformer/layers/attention.py": "cfbc7bbbe3b95ae2",
    "minitransformer/layers/dropout.py": "a90693ac95d4ba91",
    "minitransformer/layers/embedding.py": "53f9f8fe278597c7",
    "minitransformer/layers/feed_forward.py": "6d8580cb514b2ad1",
    "minitransformer/layers/layer_norm.py": "2866ccc41b25d501",
    "minitransformer/layers/loss.py": "80ace09ec17efb67",
    "minitransformer/layers/packing.py": "1ed48e424ac5bea0",
    "minitransformer/model.py": "2f4dfd9e631fe713",
    "minitransformer/optim.py": "69f64adbe482aeca",
    "minitransformer/parts.py": "f0e33a879c7ec095",
    "minitransformer/sublayers.py": "e769f05431ab7f3b",
    "minitransformer/tasks/generation/model.py": "acccad12a94e6643",
    "minitransformer/training/trainer.py": "fe85b2a28511893a",
    "minitransformer/variations/muon.py": "5d08907b13e02b12",
}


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
    "logits": _twin("model", "linalg shaping", "logits"),
    "loss": _twin("model layers/loss", "arithmetic linalg shaping probability indexing reduction", "cross_entropy"),
    "adam": _twin("optim"),
    "muon": _twin("optim parts variations/muon"),
    # A key-value cache is a twin too, of running the whole decoder again for each token. An edit could let positions
    # meet in some way that it does not know of.
    "cache": _twin(
        "model sublayers kernels layers/attention layers/packing tasks/generation/model", fields="attention multi_head"
    ),
    "pooled_cache": _twin("decoding/cache decoding/search"),
    "replay": _twin("training/trainer"),  # a GPU's tape of a step, which also needs all the twins that it records
}
WATCHED = sorted(set().union(*(twin.files for twin in TWINS.values())))


def fingerprint(source: bytes) -> str:
    """Of the code alone: comments, docstrings, layout and the version of Python make no difference."""
    words, waiting = [], list[Any]([ast.parse(source)])
    while waiting:
        node = waiting.pop()
        if isinstance(node, list):
            code = [x for x in node if not (isinstance(x, ast.Expr) and isinstance(x.value, ast.Constant))]
            words.append(f"[{len(code)}]")
            waiting += code
        elif isinstance(node, ast.AST):  # newer versions of Python have more fields, which are left empty
            filled = [name for name in node._fields if getattr(node, name, None) not in (None, [])]
            words += (type(node).__name__, *filled)
            waiting += (getattr(node, name) for name in filled)
        else:
            words.append(ascii(node))
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:16]


def current_fingerprints() -> dict[str, str]:
    places = {name: name.split("/", 1) for name in WATCHED}  # the two packages need not lie side by side
    return {name: fingerprint((resources.files(top) / file).read_bytes()) for name, (top, file) in places.items()}


# They are read now, as Python has just read them: a file that is saved later is not the code that is running.
EDITED = {name: found for name, found in current_fingerprints().items() if found != FINGERPRINTS.get(name)}


def usable_twins(kernels: Kernels) -> set[str]:
    edited, replaced = set(EDITED), set(kernels.replaced)
    unchanged = {name for name, twin in TWINS.items() if not twin.files & edited and not twin.fields & replaced}
    return unchanged - getattr(kernels, "failed", set())


class Fused(Kernels):
    """What the CPU's and the GPU's fused kernels share: knowing which of them may run."""

    @functools.cached_property
    def twins(self) -> set[str]:
        mention_edits()
        return usable_twins(self)

    def knows_logits(self, logits: Callable[[Tensor], Tensor]) -> bool:
        return getattr(logits, "__func__", None) is Transformer.logits and "logits" in self.twins

    def tied_table(self, logits: Any) -> Tensor | None:
        """The embedding table, if `logits` is still only a product with it."""
        return logits.__self__.embedding if self.knows_logits(logits) and logits.__self__.logit_bias is None else None


def mention_edits() -> None:
    if files := ", ".join(EDITED):
        say_once(f"You have edited {files}. What is written there is what runs, more slowly; the rest stays fused")

"""Which of the written files have been edited. Fused code then steps aside, and a run remembers it.

`make twins` tests the fused code against these files, and then renews the table.
"""

import ast
import hashlib
from importlib import resources
from typing import Any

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
    "autograd/tensor.py": "e3c138abf2df964b",
    "minitransformer/base.py": "323360fef6bce04f",
    "minitransformer/decoding/cache.py": "8f63a9d82516de96",
    "minitransformer/decoding/search.py": "ae790b098d0ad9e5",
    "minitransformer/heads.py": "2966e3f8ec40b526",
    "minitransformer/kernels.py": "63489e395f1c79ab",
    "minitransformer/layers/attention.py": "eeaec99f846a2312",
    "minitransformer/layers/dropout.py": "13989aa0068d53ee",
    "minitransformer/layers/embedding.py": "190ff81c283c91fe",
    "minitransformer/layers/feed_forward.py": "290ca1bccc8b86ef",
    "minitransformer/layers/layer_norm.py": "b1854da6bef661a9",
    "minitransformer/layers/loss.py": "80ace09ec17efb67",
    "minitransformer/layers/packing.py": "ecd8ee564e660ba6",
    "minitransformer/model.py": "5f2d40df15f8b2fb",
    "minitransformer/optim.py": "ad7e5637db113508",
    "minitransformer/positions.py": "5817f2bdc157678d",
    "minitransformer/sublayers.py": "8c25fdc64eefcfa5",
    "minitransformer/training/trainer.py": "2548b653b03f80b9",
    "minitransformer/variations/cosine.py": "e38bcef77a135ad6",
    "minitransformer/variations/gelu.py": "ffc44be28439372d",
    "minitransformer/variations/lora.py": "6986cf7e92f79ccf",
    "minitransformer/variations/moe.py": "2a6581ef9171de2e",
    "minitransformer/variations/muon.py": "f471b7dc98fc0a13",
    "minitransformer/variations/relative.py": "2d79a87375ff9412",
    "minitransformer/variations/rms_norm.py": "81e261e531d8bcde",
    "minitransformer/variations/rotary.py": "d54243bbb76a8765",
    "minitransformer/variations/swiglu.py": "ab5096b4ab817a66",
    "minitransformer/variations/swish.py": "a2f6999cf697499f",
    "minitransformer/variations/window.py": "cf0c6255944bc7d1",
    "minitransformer/variations/z_loss.py": "b82ffd592f0924ca",
}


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
    places = {name: name.split("/", 1) for name in FINGERPRINTS}  # the two packages need not lie side by side
    return {name: fingerprint((resources.files(top) / file).read_bytes()) for name, (top, file) in places.items()}


# They are read now, as Python has just read them: a file that is saved later is not the code that is running.
EDITED = {name: found for name, found in current_fingerprints().items() if found != FINGERPRINTS[name]}

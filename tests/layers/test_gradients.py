"""Every plain layer against finite differences."""

import inspect
import pkgutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograd import gradcheck
from minitransformer import PLAIN, Kernels, kernels, layers
from tests.layers.cases import ARGUMENTS, is_input, method
from tests.support import leaf


def test_no_layer_is_left_out():
    """The model computes only through the seam's methods, and those are made of all the layers."""
    others = {
        "exact",
        "sinusoids",
        "nats",
        "intercepted",
        "threads",
        "shard_tokens",
        "twin_of",
        "replay",
        "part",
        "rotate",
    }
    methods = {name for name in vars(Kernels) if inspect.isfunction(getattr(Kernels, name)) and name[0] != "_"}
    assert methods - {*Kernels.__dataclass_fields__, *others} == set(kernels.METHODS) == set(ARGUMENTS) - {"add_norm"}
    seam = Path(kernels.__file__).read_text(encoding="utf-8")
    assert not [m.name for m in pkgutil.iter_modules(layers.__path__) if f"layers.{m.name} import" not in seam]


@pytest.mark.parametrize("name", ARGUMENTS)
@given(data=st.data())
def test_gradient_matches_finite_differences(name, data):
    arguments = [leaf(x) if is_input(x) else x for x in data.draw(ARGUMENTS[name])]
    assert gradcheck(method(PLAIN, name), arguments, max_elements=5)

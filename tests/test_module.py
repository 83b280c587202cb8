from autograd import Tensor
from minitransformer import ModelConfig, Transformer
from minitransformer.module import Module


class Holder(Module):
    def __init__(self, **attributes):
        vars(self).update(attributes)


def test_parameters_are_found_in_any_container_and_named_by_their_path():
    a, b, c, d, e = (Tensor(0.0, requires_grad=True) for _ in range(5))
    model = Holder(
        pair=(Holder(w=a), Holder(w=b)), sizes=[3, 4], nested=[None, [c]], named={"x": d, 7: [Holder(w=e)]}, text="ab"
    )
    found = {p: name for name, p in model.named_parameters()}
    assert found == {a: "pair.0.w", b: "pair.1.w", c: "nested.1.0", d: "named.x", e: "named.7.0.w"}


def test_a_module_shows_its_tree_with_shapes_and_counts():
    shared = Tensor([1.0, 2.0, 3.0])
    layers = [Holder(w=Tensor([[0.0] * width] * 2), p=0.1) for width in (4, 4, 5)]
    assert repr(Holder(table=shared, layers=layers, tied={"out": shared}, empty=Holder())).splitlines() == [
        "Holder, 29 parameters",
        "  table: [3]",
        "  layers: list, 26 parameters",
        "    0, 1: Holder, 8 parameters",
        "      w: [2, 4]",
        "    2: Holder, 10 parameters",
        "      w: [2, 5]",
        "  tied: dict, 3 parameters",
        "    out: [3]",
        "  empty: Holder",
    ]
    assert repr(Holder()) == "Holder"
    assert "0, 1, 2: DecoderLayer" in repr(Transformer(ModelConfig(20, layers=3, d_model=8, heads=2, d_ff=8)))

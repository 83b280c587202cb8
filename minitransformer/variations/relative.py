"""T5's relative positions (Raffel et al., 2020, section 2.1).

Nothing is added to the embeddings. Instead, each head learns a number to add to a score, for each distance from the
query to the key. Near distances have a number each, and far ones share a bucket. All layers of a stack share the table.
"""

import numpy as np

from autograd import Tensor
from minitransformer.config import ModelConfig
from minitransformer.module import normal
from minitransformer.parts import register
from minitransformer.positions import Place, Positions

BUCKETS = 32
FARTHEST = 128  # all distances from here on fall in the last bucket


@register("positions", "relative")
class Relative(Positions):
    def __init__(self, config: ModelConfig, rng: np.random.Generator) -> None:
        self.tables = {stack: normal(rng, (config.heads, BUCKETS), std=1.0) for stack in ("encoder", "decoder")}

    def bias(self, place: Place) -> Tensor:
        ahead = (place.key_positions - place.query_positions)[:, 0]  # [1, Lq, Lk]
        if place.kind == "decoder":  # it looks only back
            buckets = bucket(np.maximum(-ahead, 0), BUCKETS)
        else:  # half of the buckets are for each direction
            buckets = bucket(np.abs(ahead), BUCKETS // 2) + (ahead > 0) * (BUCKETS // 2)
        return self.tables[place.kind][:, buckets].swapaxes(0, 1)  # [1, h, Lq, Lk]


def bucket(distance: np.ndarray, count: int) -> np.ndarray:
    """Half of the buckets hold one distance each. The others grow wider on a logarithmic scale."""
    exact = count // 2
    far = np.log2(np.maximum(distance, exact) / exact) / np.log2(FARTHEST / exact)  # from 0 to 1
    return np.where(distance < exact, distance, np.minimum(exact + (far * exact).astype(int), count - 1))

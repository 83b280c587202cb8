"""The cosine schedule (Loshchilov and Hutter, 2017), as in GPT-3 and Llama: the rate falls along half a wave."""

import math

from minitransformer.parts import register


@register("schedule", "cosine")
def cosine(step: int, peak: float, warmup: int, progress: float, floor: float = 0.1) -> float:
    """The linear schedule's warm-up, then from the peak down to `floor` times it, at the end of the run."""
    rising = max(step / warmup, 5 * progress)
    if rising <= 1:
        return peak * rising
    top = progress / rising  # the progress at which the warm-up ended
    falling = (progress - top) / (1 - top)  # from 0 to 1
    return peak * (floor + (1 - floor) * (1 + math.cos(math.pi * falling)) / 2)

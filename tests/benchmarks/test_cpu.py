"""The parts of `make bench` that its ratios rest on. Nothing here depends on a time."""

from typing import get_args

import numpy as np
import pytest

from autograd import context
from autograd.ops import linalg
from benchmarks.cpu.__main__ import PARTS
from benchmarks.cpu.arithmetic import forward_flops
from benchmarks.cpu.compare import describe, speed_ratio
from benchmarks.cpu.options import Extra, Options
from benchmarks.race import Outcome
from minitransformer import Transformer
from tests.support import SMALL_MODEL, random_pairs


def test_the_count_of_flops_is_what_the_plain_model_multiplies():
    c, batch, ran = SMALL_MODEL, random_pairs([5, 5, 5], [7, 7, 7]), []
    with context.set_to(context.trace, ran):
        Transformer(c)(batch.source, batch.target)
    products = [arguments for function, arguments, _ in ran if function is linalg.matmul]
    multiplied = sum(2 * a.size * b.shape[-1] for a, b in products)
    masked_half = c.layers * 3 * 2 * 7 * 7 * c.d_model
    assert forward_flops(c, batch.source.lengths, batch.target.lengths) == multiplied - masked_half


def test_every_part_can_be_named_and_the_extra_ones_run_only_then():
    assert [*PARTS] == [*Options().parts, *get_args(Extra)]


def test_a_search_of_one_step_has_one_hypothesis():
    source, one = np.array([9]), np.array([1])
    assert forward_flops(SMALL_MODEL, source, one, hypotheses=4) == forward_flops(SMALL_MODEL, source, one)


@pytest.mark.parametrize(("target", "verdict"), [(2.0, "ok"), (2.2, "missed")])
def test_a_ratio_is_the_median_over_turns(target, verdict):
    ours, peer = Outcome([1, 2, 1], [], 0), Outcome([2, 3, 9], [], 0)
    row = speed_ratio("it", ours, peer, target)
    assert (row.measured, row.verdict) == ("2.00x (1.50 to 9.00 over 3 turns)", verdict)


def test_the_share_is_of_the_rate_measured_beside_it():
    row = describe("Ours", Outcome([2], [], 2**21), "done", [60], multiplier=Outcome([0.5], [20], 0))
    assert row.measured == "done; 2 MiB; 75% of the product rate"

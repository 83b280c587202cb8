import os
import threading

import pytest

from minitransformer.fast.threads import Cores
from tests.support import python


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity masks")
def test_threads_follow_the_cores_that_the_process_may_use():
    script = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
    assert python("-c", script + "from minitransformer.fast.threads import Cores; print(Cores().count)").out == "1\n"


def test_one_slow_item_does_not_hold_up_the_others_and_results_keep_their_order():
    last_began = threading.Event()

    def work(i):
        if i == 5:
            last_began.set()
        return (last_began.wait(60) if i == 0 else True), i

    assert Cores(2).map(work, range(6)) == [(True, i) for i in range(6)]
    assert Cores(2).map(work, []) == []


@pytest.mark.parametrize("count", [1, 3])
def test_an_error_in_any_thread_reaches_the_caller(count):
    with pytest.raises(ZeroDivisionError):
        Cores(count).map(lambda i: 1 / (i - 1), range(9))

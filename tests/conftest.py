import functools
import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from minitransformer.data.grammar import synthetic_corpus
from minitransformer.parts import FILES, PARTS
from tests.support import DATA, command

# Seeded, so that a failure repeats. HYPOTHESIS_PROFILE=thorough draws many more examples, afresh each time.
settings.register_profile(
    "quick", max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=1000, derandomize=False)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(scope="session", autouse=True)
def prepared_data_stays_out_of_the_users_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINITRANSFORMER_DATA", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(autouse=True)
def forget_parts():
    """Call it to be like a new process, which knows only the shipped parts. It is also called after each test."""
    shipped, files = {kind: dict(parts) for kind, parts in PARTS.items()}, dict(FILES)

    def forget():
        PARTS.update({kind: dict(parts) for kind, parts in shipped.items()})
        FILES.update(files)

    yield forget
    forget()


@pytest.fixture(scope="session")
def data_dir():
    if not (DATA / "multi30k").is_dir():
        pytest.skip(f"needs the real data sets in {DATA}; set DATA_DIR to their folder")
    return DATA


@pytest.fixture(scope="session")
def text(tmp_path_factory):
    """The source and target files of a small synthetic corpus."""
    folder, (pairs,) = tmp_path_factory.mktemp("text"), synthetic_corpus((400,))
    for name, lines in zip(("small.en", "small.de"), zip(*pairs, strict=True), strict=True):
        (folder / name).write_bytes("".join(f"{line}\n" for line in lines).encode())
    return folder / "small.en", folder / "small.de"


@pytest.fixture(scope="session")
def small(text):
    """Flags for a run whose steps take milliseconds, with dropout on and two threads."""
    flags = "--layers 1 --d-model 16 --heads 2 --d-ff 32 --vocab-size 420 --dropout 0.1 --batch-tokens 600 --warmup 5"
    return ["--train", *text, *flags.split(), "--threads", 2, "--device", "cpu"]


@pytest.fixture(scope="session")
def trained(text, tmp_path_factory):
    """A finished run that has learned a little. Copy it before changing it."""
    run = tmp_path_factory.mktemp("trained") / "run"
    flags = "--layers 1 --d-model 32 --d-ff 64 --vocab-size 500 --batch-tokens 400 --steps 200 --lr 0.01 --warmup 20"
    assert command("train", "--train", *text, "--out", run, *flags.split(), "--dropout=0", "--device=cpu").status == 0
    return run


@pytest.fixture(scope="session")
def pretrained(tmp_path_factory):
    """Given a family's name, the folder of a small random model that Transformers has saved. Copy it to change it."""
    from tests.formats.families import MAKERS

    return functools.cache(lambda family: MAKERS[family](tmp_path_factory.mktemp(family)))


def pytest_configure(config):
    """On some Macs, Apple's Accelerate makes NumPy warn of overflow in matrix products that are right."""
    if sys.platform == "darwin":
        config.addinivalue_line("filterwarnings", "ignore:.* encountered in (matmul|dot):RuntimeWarning")


def pytest_sessionfinish(session):
    """With NO_SKIPS set, only the absence of the real data sets may skip a test."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    skipped = reporter.stats.get("skipped", []) if reporter and os.environ.get("NO_SKIPS") else []
    if any("real data sets" not in str(report.longrepr) for report in skipped):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED

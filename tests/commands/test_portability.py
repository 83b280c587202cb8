"""What differs on Windows, macOS and Colab, imitated here."""

import multiprocessing
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor

import pytest

from minitransformer import TrainOptions, load, run_training
from tests.support import ROOT, command, python


@pytest.fixture(scope="module")
def cp1252(tmp_path_factory):
    """The environment of a real locale whose encoding is that of Windows in western Europe."""
    folder = tmp_path_factory.mktemp("locales")
    environment = {"LOCPATH": str(folder), "LC_ALL": "en_US.CP1252", "PYTHONUTF8": "0", "PYTHONIOENCODING": ""}
    if shutil.which("localedef"):
        subprocess.run(["localedef", "-f", "CP1252", "-i", "en_US", folder / "en_US.CP1252"], capture_output=True)
    if python("-c", "import locale; print(locale.getencoding().lower())", env=environment).out.strip() != "cp1252":
        pytest.skip("needs localedef and the locale sources (Debian's package `locales`)")
    return environment


def test_text_is_utf8_under_a_cp1252_locale(cp1252, tmp_path):
    source, target, run = tmp_path / "a.en", tmp_path / "a.xx", tmp_path / "run"
    (valid := tmp_path / "valid.tsv").write_bytes("“č” two\t狗 „Á“ ś\n".encode())
    source.write_bytes("“č” one\nsecond\n".encode() * 20)
    target.write_bytes("狗 „Á“ ś\nzwei\n".encode() * 20)
    strict = ["-X", "warn_default_encoding", "-W", "error::EncodingWarning:minitransformer"]
    strict += ["-W", "ignore::EncodingWarning:joblib.externals.loky.backend.context"]  # it reads only digits
    flags = ["--train", source, target, "--out", run, "--steps", 60, "--warmup", 10, "--layers", 1, "--save-every", 60]
    assert "“č” two" in python(*strict, "-m", "minitransformer.train", *flags, "--valid", valid, env=cp1252).err
    translated = python(
        *strict, "-m", "minitransformer.translate", run, "--device=cpu", stdin=source.read_bytes(), env=cp1252
    )
    assert translated == (0, target.read_text("utf-8"), "")
    assert python("-m", "minitransformer.translate", "--help", env=cp1252).status == 0


def test_training_in_a_spawned_process_gives_the_same_model(text, tmp_path):
    here, there = (TrainOptions(train=text, out=tmp_path / name, steps=3, device="cpu") for name in "ab")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        runs = pool.submit(run_training, there).result(), run_training(here)
    assert len({load(run.path, "cpu").model.embedding.data.tobytes() for run in runs}) == 1


def test_nothing_needs_linux(small, tmp_path, monkeypatch):
    monkeypatch.delattr("os.sched_getaffinity", raising=False)
    monkeypatch.setattr("platform.libc_ver", lambda: ("", ""))
    monkeypatch.setattr("ctypes.CDLL", None)
    monkeypatch.setattr("os.symlink", None)
    assert command("train", *small[:-4], "--device", "cpu", "--steps", 2, "--out", tmp_path).status == 0


def test_another_package_called_autograd_is_named_with_its_cure(tmp_path):
    (tmp_path / "autograd").mkdir()
    (tmp_path / "autograd" / "__init__.py").write_bytes(b"from .differential_operators import grad\n")
    message = python("-m", "minitransformer.train", cwd=tmp_path).refusal()
    assert "PyPI's `autograd`" in message and "pip uninstall" in message

    shutil.rmtree(tmp_path / "autograd")
    (tmp_path / "autograd-1.8.0.dist-info").mkdir()
    (tmp_path / "autograd-1.8.0.dist-info" / "METADATA").write_bytes(b"Name: autograd\nVersion: 1.8.0\n")
    result = python("-c", "import minitransformer", cwd=tmp_path)
    assert result.status == 0 and result.err.startswith("warning: PyPI's `autograd` 1.8.0")


def test_the_library_may_be_copied_without_the_engine(tmp_path):
    shutil.copytree(ROOT / "minitransformer", tmp_path / "minitransformer")
    result = python("-c", "from minitransformer import fingerprints as f; print(f.__file__, f.EDITED)", cwd=tmp_path)
    assert result.out.startswith(str(tmp_path)) and result.out.endswith(" {}\n"), result.err


def test_translating_imports_nothing_of_training_or_scoring():
    code = "import sys, minitransformer.translate; print(*sys.modules)"
    loaded = set(python("-c", code).out.split())
    assert "minitransformer.model" in loaded
    assert not loaded & {"minitransformer.training.run", "sacrebleu", "requests", "matplotlib", "filelock"}
    assert "minitransformer.tasks.translation.scoring" not in loaded

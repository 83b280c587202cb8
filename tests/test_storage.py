import numpy as np
import pytest

from minitransformer import UserError
from minitransformer.files import storage
from minitransformer.files.storage import Damaged, load_arrays, replacing, save_arrays


def test_a_transposed_array_comes_back_equal(tmp_path):
    x = np.arange(6.0).reshape(2, 3).T
    save_arrays(tmp_path / "x", {"x": x}, {"step": 3})
    np.testing.assert_equal(load_arrays(tmp_path / "x"), ({"x": x}, {"step": 3}))


def test_every_cut_is_noticed_and_no_changed_byte_gives_other_values(tmp_path):
    path, saved = tmp_path / "x", ({"x": np.arange(3, dtype=np.float32)}, {"step": 3})
    save_arrays(path, *saved)
    whole = path.read_bytes()
    for i in range(len(whole)):
        path.write_bytes(whole[:i])
        with pytest.raises(Damaged):
            load_arrays(path)
        path.write_bytes(whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :])
        try:
            arrays, info = load_arrays(path)
        except (Damaged, UserError):  # a changed version reads as a newer one
            continue
        np.testing.assert_equal(arrays, saved[0])
        assert info in ({}, saved[1])  # without our key it counts as someone else's file, which no checkpoint may be


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(storage, "FORMAT_VERSION", 99)
        save_arrays(tmp_path / "x", {}, {})
    with pytest.raises(UserError, match=r"format 99.*upgrade"):
        load_arrays(tmp_path / "x")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "x"
    path.write_bytes(b"old")
    with pytest.raises(UserError, match="No space"), replacing(path, tmp_path / "scratch") as aside:
        aside.write_bytes(b"ha")
        raise OSError(28, "No space left on device")
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


def test_weights_are_as_readable_as_any_other_file(trained):
    assert (trained / "model.safetensors").stat().st_mode == (trained / "metrics.jsonl").stat().st_mode

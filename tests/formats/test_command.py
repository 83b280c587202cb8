"""What the command refuses, and what it leaves behind. None of this needs a peer."""

import errno
import json
import shutil
import sys
from dataclasses import dataclass, replace

import pytest

from minitransformer import ModelConfig, Transformer, UserError
from minitransformer.formats.ctranslate2 import write_ctranslate2
from minitransformer.formats.marian import write_marian
from tests.support import command, contents, python


def export(run, out, format_name="marian"):
    return command("export", run, "--format", format_name, "--out", out)


def test_marian_is_written_without_any_peer(trained, tmp_path):
    before, out = contents(trained), tmp_path / "new" / "Übersetzer 1"
    result = python("-X", "importtime", "-m", "minitransformer.export", trained, "--format", "marian", "--out", out)
    *imports, message = result.err.splitlines()
    assert (result.status, result.out) == (0, "") and message.startswith(f"Wrote {out}, with the ")
    imported = {line.rpartition("|")[2].strip() for line in imports}
    assert "numpy" in imported and not imported & {"torch", "transformers", "ctranslate2"}
    assert list(out.parent.iterdir()) == [out] and (out / "model.safetensors").is_file()
    assert contents(trained) == before


def test_a_missing_ctranslate2_is_named(trained, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    assert "pip install ctranslate2" in export(trained, tmp_path / "out", "ctranslate2").refusal()
    assert not list(tmp_path.iterdir())


def test_a_wrong_run_or_format_is_refused(trained, tmp_path):
    assert "not a run folder" in export(tmp_path, tmp_path / "out").refusal()
    assert "onnx" in export(trained, tmp_path / "out", "onnx").refusal()
    assert not list(tmp_path.iterdir())


def test_an_empty_folder_is_filled(trained, tmp_path):
    (tmp_path / "empty").mkdir(mode=0o700)
    mode = (tmp_path / "empty").stat().st_mode
    assert export(trained, tmp_path / "empty").status == export(trained, tmp_path / "new").status == 0
    assert contents(tmp_path / "empty") == contents(tmp_path / "new") != {}
    assert (tmp_path / "empty").stat().st_mode == mode


@pytest.mark.parametrize("out", ["folder", "folder/.notes"])
def test_nothing_is_overwritten(trained, tmp_path, out):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / ".notes").write_bytes(b"mine")
    before = contents(tmp_path)
    assert "is not an empty folder" in export(trained, tmp_path / out).refusal()
    assert contents(tmp_path) == before


def test_a_folder_that_fills_during_the_export_is_kept(trained, tmp_path, monkeypatch):
    def write(model, tokenizer, folder, search):
        write_marian(model, tokenizer, folder)
        (tmp_path / "out").mkdir()
        (tmp_path / "out" / "config.json").write_bytes(b"mine")

    monkeypatch.setattr("minitransformer.export.write_marian", write)
    assert "cannot write" in export(trained, tmp_path / "out").refusal()
    assert list(contents(tmp_path).values()) == [b"mine"]


def test_the_current_folder_is_not_replaced(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "give a new folder inside it" in export(trained, ".").refusal()


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [(KeyboardInterrupt(), 130, "Stopped"), (OSError(errno.ENOSPC, "No space left"), 1, "free some space")],
)
def test_a_stopped_export_leaves_nothing(trained, tmp_path, monkeypatch, error, status, words):
    def write(model, tokenizer, folder, search):
        (folder / "config.json").write_bytes(b"{")
        raise error

    monkeypatch.setattr("minitransformer.export.write_marian", write)
    result = export(trained, tmp_path / "out")
    assert result.status == status and words in result.err and not list(tmp_path.iterdir())


def test_a_killed_export_leaves_no_out_and_can_be_repeated(trained, tmp_path):
    script = "import os; from minitransformer.export import main; os.fsync = lambda file: os._exit(9); main()"
    assert python("-c", script, trained, "--format", "marian", "--out", tmp_path / "out").status == 9
    assert [path.name.startswith(".partial-export-") for path in tmp_path.iterdir()] == [True]
    assert export(trained, tmp_path / "out").status == 0


@dataclass(frozen=True)
class LaterConfig(ModelConfig):
    new_option: str = "as the paper"


@pytest.mark.parametrize(("format_name", "write"), [("marian", write_marian), ("ctranslate2", write_ctranslate2)])
def test_an_unknown_setting_is_refused_by_name(translator, tmp_path, format_name, write):
    model = Transformer(LaterConfig(**vars(translator.model.config), new_option="other"))
    with pytest.raises(UserError, match=f"--format {format_name} cannot express --new-option other"):
        write(model, translator.tokenizer, tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_unknown_setting_at_its_default_is_accepted(translator, tmp_path):
    write_marian(Transformer(LaterConfig(**vars(translator.model.config))), translator.tokenizer, tmp_path)
    assert (tmp_path / "model.safetensors").is_file()


def test_marian_keeps_each_rate_of_dropout(translator, tmp_path):
    config = replace(translator.model.config, dropout=0.1, attention_dropout=0.2, relu_dropout=0.3)
    write_marian(Transformer(config), translator.tokenizer, tmp_path)
    stored = json.loads((tmp_path / "config.json").read_bytes())
    assert [stored[name] for name in ("dropout", "attention_dropout", "activation_dropout")] == [0.1, 0.2, 0.3]


def test_marian_refuses_another_epsilon(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("minitransformer.formats.marian.EPSILON", 1e-6)
    assert "EPSILON 1e-06" in export(trained, tmp_path / "out").refusal()


def test_the_runs_own_search_is_exported(trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    config = json.loads((run / "config.json").read_bytes()) | {"search": {"beam": 5, "alpha": 1.5}}
    (run / "config.json").write_bytes(json.dumps(config).encode())
    assert export(run, tmp_path / "out").status == 0
    stored = json.loads((tmp_path / "out" / "generation_config.json").read_bytes())
    assert (stored["num_beams"], stored["length_penalty"]) == (5, 1.5)

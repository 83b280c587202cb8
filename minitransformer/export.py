"""python -m minitransformer.export"""

import os
import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import tyro

from minitransformer.cli import command
from minitransformer.console.streams import say
from minitransformer.errors import UserError
from minitransformer.files.storage import new_folder, writing
from minitransformer.formats.common import check_settings
from minitransformer.formats.ctranslate2 import write_ctranslate2
from minitransformer.formats.marian import write_marian
from minitransformer.runs.folder import RunFolder
from minitransformer.runs.loading import load, require_task, tasks_for
from minitransformer.runs.remembered import check_to_export

WRITERS: dict[str, Callable[..., None]] = {"marian": write_marian, "ctranslate2": write_ctranslate2}


@dataclass(frozen=True)
class Options:
    """Write a run's model and tokenizer in another library's format."""

    run: tyro.conf.Positional[Path]
    """The folder of a training run."""
    format: Literal["marian", "ctranslate2"]
    """marian is for Transformers' AutoModelForSeq2SeqLM; ctranslate2 is for ctranslate2.Translator."""
    out: Path
    """A new or empty folder."""


@command("export", Options)
def main(options: Options) -> None:
    config = RunFolder(options.run).read_config()
    require_task(options.run, *tasks_for("export"))
    check_settings(config.model, options.format)
    check_to_export(options.run, config)
    translator = load(options.run, device="cpu", kernels="plain")
    out = options.out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"--out {options.out} exists and is not an empty folder; remove it, or give another --out")
    if out == Path.cwd().resolve() or os.path.ismount(out):  # neither can be replaced by renaming
        raise UserError(f"--out {options.out} is the current folder or a mount point; give a new folder inside it")
    aside = out.with_name(f".partial-export-{uuid.uuid4().hex}")
    with writing(options.out), new_folder(out, aside, [RunFolder(options.run).weights]) as folder:
        search = [translator.defaults] if options.format == "marian" else []  # the other has no place for it
        WRITERS[options.format](translator.model, translator.tokenizer, folder, *search)
    say(f"Wrote {options.out}, with {translator.weights}")
    if options.format == "marian" and config.model.norm == "pre":
        say("This model is pre-norm, so load it with AutoModelForSeq2SeqLM, and not with MarianMTModel")


if __name__ == "__main__":
    sys.exit(main())

"""python -m minitransformer.export"""

import os
import sys
import uuid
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
from minitransformer.formats.transformers import write_transformers
from minitransformer.runs.folder import RunFolder
from minitransformer.runs.loading import open_run, require_task, tasks_for
from minitransformer.runs.remembered import check_to_export
from minitransformer.tasks import TASKS


@dataclass(frozen=True)
class Options:
    """Write a run's model and tokenizer in another library's format."""

    run: tyro.conf.Positional[Path]
    """The folder of a training run."""
    format: Literal["transformers", "marian", "ctranslate2"]
    """transformers is the family that a fine-tuned model came from, and for one of our own translators, marian."""
    out: Path
    """A new or empty folder."""


@command("export", Options)
def main(options: Options) -> None:
    config = RunFolder(options.run).read_config()
    require_task(options.run, *tasks_for("export"))
    if config.family and options.format != "transformers":
        raise UserError(f"{options.run} was fine-tuned from a pretrained model; give --format transformers")
    if not config.family:
        if not TASKS[config.task].translates:
            raise UserError(
                f"{options.run} was not fine-tuned from a pretrained model, so it has no family to export to"
            )
        check_settings(config.model, options.format)
    check_to_export(options.run, config)
    runner = open_run(options.run, "cpu", "plain", None)
    out = options.out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"--out {options.out} exists and is not an empty folder; remove it, or give another --out")
    if out == Path.cwd().resolve() or os.path.ismount(out):  # neither can be replaced by renaming
        raise UserError(f"--out {options.out} is the current folder or a mount point; give a new folder inside it")
    aside = out.with_name(f".partial-export-{uuid.uuid4().hex}")
    with writing(options.out), new_folder(out, aside, [RunFolder(options.run).weights]) as folder:
        if config.family:
            write_transformers(runner.model, runner.tokenizer.files, folder, config.search)
        elif options.format == "ctranslate2":
            write_ctranslate2(runner.model, runner.tokenizer, folder)
        else:
            write_marian(runner.model, runner.tokenizer, folder, config.search)
    say(f"Wrote {options.out}, with {runner.weights}")
    if prefix := config.search.prefix:
        say(f'Put "{prefix} " before each sentence that you give it')
    if not config.family and options.format != "ctranslate2" and config.model.norm == "pre":
        say("This model is pre-norm, so load it with AutoModelForSeq2SeqLM, and not with MarianMTModel")


if __name__ == "__main__":
    sys.exit(main())

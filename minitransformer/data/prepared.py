"""Prepared data: each text is surveyed once and encoded once, and later runs find it. See docs/data.md."""

import json
import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from minitransformer.data.corpus import Pairs, Say
from minitransformer.data.datasets import Source
from minitransformer.data.download import data_folders
from minitransformer.data.encoding import open_split, write_dataset
from minitransformer.data.running_text import RunningText
from minitransformer.data.survey import Survey, take_survey
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.errors import UserError
from minitransformer.storage import SCRATCH, check_version, flush, writing

PREPARED_VERSION = 1
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Encoded:
    tokenizer: Tokenizer
    train: Pairs
    valid: Pairs

    @classmethod
    def open(cls, folder: Path) -> "Encoded":
        tokenizer = Tokenizer((folder / "tokenizer.model").read_bytes())
        return cls(tokenizer, *(open_split(folder, split, len(tokenizer)) for split in ("train", "valid")))


class PreparedText:
    """One text's folder. If the data folder is read-only, what it lacks is made in the default one instead."""

    def __init__(self, source: Source, data_dir: Path | None, threads: int | None, say: Say) -> None:
        self.source, self.threads, self.say = source, threads, say
        self.homes = [root / "prepared" / source.key for root in data_folders(data_dir)]  # only the last is written to

        def write(folder: Path) -> dict[str, Any]:
            text = source.load()
            survey, sample = text.take_survey() if isinstance(text, RunningText) else take_survey(text, say)
            with (folder / "sample.jsonl").open("w", encoding="utf-8", newline="\n") as file:
                file.writelines(json.dumps(sentence, ensure_ascii=False) + "\n" for sentence in sample)
            return asdict(survey)

        self.survey_folder = self._find_or_make("survey", write)
        stored = _read_manifest(self.survey_folder)
        stored["test"] = stored["test"] and [tuple(pair) for pair in stored["test"]]  # JSON has only lists
        self.survey = Survey(**stored)
        for note in self.survey.notes:
            say(note)

    def encoded(self, vocabulary: int | Tokenizer, max_length: int, max_ratio: float) -> Path:
        """The folder of ids, for a given tokenizer or for one of this many pieces that is learned from the text."""
        limits = f"-length-{max_length}-ratio-{float(max_ratio)}"
        if isinstance(vocabulary, int):
            name = f"pieces-{vocabulary}{limits}"
        else:
            candidates = (path for home in self.homes for path in sorted(home.glob(f"*{limits}/tokenizer.model")))
            same = (path.parent.name for path in candidates if path.read_bytes() == vocabulary.model)
            name = next(same, f"tokenizer-{vocabulary.sha256[:16]}{limits}")

        def write(folder: Path) -> dict[str, Any]:
            tokenizer = self._learn(vocabulary) if isinstance(vocabulary, int) else vocabulary
            (folder / "tokenizer.model").write_bytes(tokenizer.model)
            text, settings = self.source.load(), (max_length, max_ratio, self.threads)
            if isinstance(text, RunningText):
                text.write(folder, tokenizer, max_length)
                return {"notes": []}
            return {"notes": write_dataset(folder, text, self.survey, tokenizer, *settings, self.say)}

        folder = self._find_or_make(name, write)
        for note in _read_manifest(folder)["notes"]:
            self.say(note)
        return folder

    def _learn(self, vocab_size: int) -> Tokenizer:
        with (self.survey_folder / "sample.jsonl").open("rb") as file:
            sample = [json.loads(line) for line in file]
        self.say(f"Learning {vocab_size:,} pieces from {len(sample):,} passages, and encoding to {self.homes[-1]}")
        return Tokenizer.train(sample, vocab_size, self.survey.symbols)

    def _find_or_make(self, name: str, write: Callable[[Path], dict[str, Any]]) -> Path:
        """The folder is built aside and renamed, so one that exists is finished. A second maker waits for the first."""
        for home in self.homes:
            if (home / name).exists():
                return home / name
        home = self.homes[-1]
        with writing(home, "give the same command again; or give another --data-dir"):
            home.mkdir(parents=True, exist_ok=True)
            try:
                holding = FileLock(home / ".lock").acquire(timeout=0)
            except Timeout:
                self.say(f"Waiting for another process, which is preparing {home}")
                holding = FileLock(home / ".lock").acquire()
            with holding:
                if not (home / name).exists():
                    _build(home / name, home / SCRATCH, write)
        return home / name


def _build(folder: Path, aside: Path, write: Callable[[Path], dict[str, Any]]) -> None:
    shutil.rmtree(aside, ignore_errors=True)  # what a killed preparation left
    try:
        aside.mkdir()
        content = write(aside)
        sizes = {path.name: path.stat().st_size for path in aside.iterdir()}
        manifest = {"format_version": PREPARED_VERSION, "bytes": sizes, "content": content}
        (aside / MANIFEST).write_bytes(json.dumps(manifest).encode())
        flush(*aside.iterdir())
        aside.rename(folder)
    finally:
        shutil.rmtree(aside, ignore_errors=True)


def _read_manifest(folder: Path) -> dict[str, Any]:
    """The sizes catch a copy of the folder that was cut short."""
    damaged = UserError(
        f"the prepared data in {folder} is damaged or incomplete; remove that folder to prepare it again"
    )
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        check_version(manifest["format_version"], folder, PREPARED_VERSION)
        if all((folder / name).stat().st_size == size for name, size in manifest["bytes"].items()):
            return manifest["content"]
    except (FileNotFoundError, json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise damaged from error
    raise damaged

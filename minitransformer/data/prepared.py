"""Prepared data: each text is surveyed once and encoded once, and later runs find it. See docs/data.md."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

from minitransformer.console.streams import Say
from minitransformer.data import entries
from minitransformer.data.dataset import Survey
from minitransformer.data.download import data_folders
from minitransformer.data.source import Source
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.errors import UserError
from minitransformer.files.locks import locked
from minitransformer.files.storage import Damaged, new_folder, writing

Vocabulary = int | Literal["characters"] | Tokenizer  # how many subwords to learn; single characters; or one to reuse
Content = dict[str, Any]


def find_encoded(fingerprints: object, tokenizer_sha256: str, data_dir: Path | None, entry: str = "*") -> Path | None:
    """The folder of ids that a run with this text and tokenizer trains on, if it is still there, and sound."""
    for root in data_folders(data_dir, Path("prepared")):
        for path in sorted(root.glob(f"prepared/{entry}/[!.]*/tokenizer.model"), reverse=True):  # newer editions first
            with suppress(Damaged, OSError, UserError):
                if hashlib.sha256(path.read_bytes()).hexdigest() != tokenizer_sha256:
                    continue
                if entries.read_manifest(path.parents[1] / "survey")["fingerprints"] == fingerprints:
                    entries.read_manifest(path.parent)
                    return path.parent
    return None


class PreparedText:
    """One text's folder. If the data folder is read-only, what it lacks is made in the default one instead."""

    def __init__(self, source: Source, data_dir: Path | None, threads: int | None, say: Say) -> None:
        self.source, self.threads, self.say = source, threads, say
        inside = Path("prepared", source.key)
        self.homes = [root / inside for root in data_folders(data_dir, inside)]  # only the last is written to
        entries.close_to_others(self.homes[-1], source.files)

        def write(folder: Path) -> Content:
            survey, sample = source.load().take_survey(say)
            with (folder / "sample.jsonl").open("w", encoding="utf-8", newline="\n") as file:
                file.writelines(json.dumps(sentence, ensure_ascii=False) + "\n" for sentence in sample)
            entries.record_origin(folder.parent, source, say)
            return asdict(survey)

        self.survey_folder, stored = self._find_or_make("survey", write)
        stored["test"] = stored["test"] and [tuple(pair) for pair in stored["test"]]  # JSON has only lists
        self.survey = Survey(**stored)
        for note in self.survey.notes:
            say(note)

    def sample(self) -> list[str]:
        with (self.survey_folder / "sample.jsonl").open("rb") as file:
            return [json.loads(line) for line in file]

    def encoded(
        self, vocabulary: Vocabulary, max_length: int, max_ratio: float, *made_from: Path, prefix: str = ""
    ) -> Path:
        """The folder of ids, for a tokenizer that is learned from the text, or for one that is `made_from` a run's."""
        limits = f"-length-{max_length}-ratio-{float(max_ratio)}"
        limits += f"-prefix-{hashlib.sha256(prefix.encode()).hexdigest()[:16]}" * bool(prefix)
        if isinstance(vocabulary, Tokenizer):
            readable = (home for home in self.homes if os.access(home, os.R_OK | os.X_OK))
            folders = (x for home in readable for x in sorted(home.glob(f"*{limits}")))
            candidates = (x / "tokenizer.model" for x in folders if os.access(x / "tokenizer.model", os.R_OK))
            same = (path.parent.name for path in candidates if path.read_bytes() == vocabulary.model)
            name = next(same, f"tokenizer-{vocabulary.sha256[:16]}{limits}")
        else:
            name = f"pieces-{vocabulary}{limits}"

        def write(folder: Path) -> Content:
            tokenizer = vocabulary if isinstance(vocabulary, Tokenizer) else self._learn(vocabulary)
            (folder / "tokenizer.model").write_bytes(tokenizer.model)
            text = replace(self.source.load(), prefix=prefix) if prefix else self.source.load()
            return {"notes": text.write(folder, self.survey, tokenizer, max_length, max_ratio, self.threads, self.say)}

        folder, content = self._find_or_make(name, write, *made_from)
        for note in content["notes"]:
            self.say(note)
        return folder

    def _learn(self, pieces: int | Literal["characters"]) -> Tokenizer:
        sample, what = self.sample(), "the characters" if pieces == "characters" else f"{pieces:,} pieces"
        self.say(f"Learning {what} from {len(sample):,} passages, and encoding to {self.homes[-1]}")
        return Tokenizer.train(sample, pieces, self.survey.symbols)

    def _find_or_make(self, name: str, write: Callable[[Path], Content], *made_from: Path) -> tuple[Path, Content]:
        """The folder is built aside and renamed, so one that exists is finished. A second maker waits for the first."""
        for home in self.homes:
            try:
                if os.access(home / name, os.R_OK):
                    return home / name, entries.read_manifest(home / name)
            except Damaged as error:
                self.say(f"The prepared data in {home / name} is damaged ({error}), so it is made again")
        home = self.homes[-1]
        folder, aside = home / name, home / ".partial"
        with writing(home, "give the same command again; or give another --data-dir"):
            entries.make_home(home, self.source.files)
            with locked(home / ".lock", lambda x: self.say(f"Waiting for another process to prepare {home}{x}")):
                with suppress(Damaged):
                    return folder, entries.read_manifest(folder)
                for old in (aside, folder):  # what a killed preparation left, or what is damaged
                    shutil.rmtree(old, ignore_errors=True)
                with new_folder(folder, aside, made_from):
                    content = write(aside)
                    if self.source.has_changed():
                        raise UserError("the files changed while they were being read; give the same command again")
                    entries.write_manifest(aside, content)
                return folder, content

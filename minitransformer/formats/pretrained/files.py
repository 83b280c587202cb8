"""The files of a Transformers model: in a folder, or on the Hugging Face Hub."""

import hashlib
import importlib.util
import json
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from minitransformer.console.streams import say
from minitransformer.errors import UserError

HUB = "hf:"
WEIGHTS = "model.safetensors"
SMALL = (  # the files that a run keeps, besides the weights
    *("config.json", "generation_config.json", "tokenizer_config.json", "special_tokens_map.json", "tokenizer.json"),
    *("chat_template.jinja", "vocab.txt", "vocab.json", "source.spm", "target.spm"),
)


def pretrained_files(run: str | os.PathLike[str]) -> "Files | None":
    """None if this is not someone else's model, and so should be a run folder."""
    path = Path(run)
    if path.as_posix().startswith(HUB):
        return HubFiles(path)
    try:
        return Files(path) if "model_type" in json.loads((path / "config.json").read_bytes()) else None
    except (OSError, ValueError, TypeError):
        return None


class Files:
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.as_posix()
        self.used: set[str] = set()  # the weights that have been read
        for module in ("huggingface_hub", "tokenizers", "ml_dtypes", "jinja2"):
            if not importlib.util.find_spec(module):
                raise UserError(f'{self.name} needs {module}; install the extra: pip install -e ".[pretrained]"')

    def find(self, name: str) -> Path | None:
        return path if (path := self.path / name).is_file() else None

    def need(self, name: str) -> Path:
        if not (path := self.find(name)):
            raise UserError(f"{self.name} has no {name}; save its model and its tokenizer again, with Transformers 5")
        return path

    def json(self, name: str) -> dict[str, Any]:
        path = self.need(name)
        try:
            return {**json.loads(path.read_bytes())}
        except (ValueError, TypeError) as error:
            raise self.damaged(name, error) from error

    def damaged(self, name: str, error: Exception) -> UserError:
        return UserError(f"the {name} of {self.name} is damaged ({str(error)[:200]}); remove it, and get it again")

    @cached_property
    def small(self) -> dict[str, bytes]:
        return {name: path.read_bytes() for name in SMALL if (path := self.find(name))}

    def weights_sha256(self) -> str:
        digest = hashlib.sha256()
        for path in sorted(set(self.homes.values())):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    @cached_property
    def homes(self) -> dict[str, Path]:
        """The file in which each weight is stored."""
        if path := self.find(WEIGHTS):
            with self._opened(path) as file:
                return dict.fromkeys(file.keys(), path)
        if self.find(index := f"{WEIGHTS}.index.json"):
            return {key: self.need(Path(part).name) for key, part in self.json(index).get("weight_map", {}).items()}
        raise UserError(
            f"{self.name} has no {WEIGHTS}. Other forms, such as pytorch_model.bin, can run code when opened, so "
            "they are never read. If a pull request on the Hub adds it, name that revision, as in hf:NAME@refs/pr/4; "
            "or, if you trust the model, load it in Transformers 5 and call save_pretrained"
        )

    def weight(self, *names: str) -> np.ndarray:
        """By any of its names. Where it is stored under several, they must be copies of one another."""
        if not (stored := [name for name in dict.fromkeys(names) if name in self.homes]):
            raise UserError(f"{self.name} lacks the weight {names[0]}, so it is not a whole model of its family")
        self.used.update(stored)
        value = self._read(stored[0])
        if untied := [name for name in stored[1:] if not np.array_equal(self._read(name), value)]:
            raise UserError(f"the {untied[0]} of {self.name} differs from its {stored[0]}; ours is one tied table")
        return value

    def _read(self, name: str) -> np.ndarray:
        """The file is closed each time, or all that was read of it would stay in memory."""
        importlib.import_module("ml_dtypes")  # teaches NumPy bfloat16
        with self._opened(self.homes[name]) as file:
            return file.get_tensor(name).astype(np.float32, copy=False)

    def _opened(self, path: Path) -> Any:
        try:
            return safe_open(path, "numpy")
        except SafetensorError as error:
            raise self.damaged(path.name, error) from error


class HubFiles(Files):
    """hf:NAME or hf:NAME@REVISION. A file is downloaded once, and the Hub is not asked again: it works offline."""

    snapshot: Path | None = None  # the cache's folder for the revision that the first file came from

    def find(self, name: str) -> Path | None:
        """`hf download` leaves no note of what the Hub lacks. It alone fetches .gitattributes, with all the rest."""
        here = {path.name for path in self.snapshot.iterdir()} if self.snapshot else set()
        is_whole = ".gitattributes" in here and here & {WEIGHTS, f"{WEIGHTS}.index.json"}
        return None if is_whole and name not in here else self._fetch(name)

    def need(self, name: str) -> Path:
        return self._fetch(name) or super().need(name)

    def _fetch(self, name: str) -> Path | None:
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        repository, _, asked_for = self.name.removeprefix(HUB).partition("@")
        revision = self.snapshot.name if self.snapshot else asked_for or None
        try:
            if (found := try_to_load_from_cache(repository, name, revision=revision)) is None:
                if name.endswith(".safetensors"):
                    say(f"Downloading {name} of {self.name}")
                found = hf_hub_download(repository, name, revision=revision)  # it draws a progress bar
        except errors.HFValidationError as error:
            raise UserError(f"{self.name} is not a model's name; write it as in hf:google-t5/t5-small") from error
        except errors.GatedRepoError as error:
            raise UserError(
                f"{self.name} is gated; accept its terms on its page at the Hugging Face Hub, then run `hf auth login`"
            ) from error
        except errors.RepositoryNotFoundError as error:
            raise UserError(
                f"the Hub has no model {repository}; check the name or, if it is private, run `hf auth login`"
            ) from error
        except errors.RevisionNotFoundError as error:
            raise UserError(f"{repository} has no revision {revision}; give a branch, a commit or refs/pr/N") from error
        except errors.RemoteEntryNotFoundError:
            return None
        except Exception as error:  # each way in which a network can fail has its own kind
            response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
            if self.snapshot and getattr(response, "status_code", None) == 404:  # a mirror does not say more
                mark = self.snapshot.parents[1] / ".no_exist" / self.snapshot.name / name  # as the Hub's client would
                with suppress(OSError):
                    mark.parent.mkdir(parents=True, exist_ok=True)
                    mark.touch()
                return None
            cause = " ".join(str(error.__cause__ or error).split())[:200]
            raise UserError(
                f"the {name} of {self.name} is not on this computer yet, and could not be downloaded ({cause}); "
                "check the network, or give a folder that holds the model"
            ) from error
        if not isinstance(found, str):  # the cache remembers that the Hub has no such file
            return None
        self.snapshot = Path(found).parent
        return Path(found)

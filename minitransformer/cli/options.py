"""The flags that `translate`, `evaluate` and `generate` share."""

from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from minitransformer.config import Search
from minitransformer.console.flags import Files, flags_of, with_flags
from minitransformer.console.streams import say
from minitransformer.errors import UserError, one_of, quoted
from minitransformer.fast.choose import Device, KernelChoice, describe
from minitransformer.parts import run_plugins
from minitransformer.runs.loading import open_run, require_task, tasks_for
from minitransformer.tasks.translation.translator import Translator


@dataclass(frozen=True, kw_only=True)
class PluginOptions:
    plugin: Files = ()
    """The Python file that registers the run's own named parts, if it has any."""

    def __post_init__(self) -> None:
        run_plugins(chain(*self.plugin))


@dataclass(frozen=True, kw_only=True)
class DeviceOptions(PluginOptions):
    device: Device = "auto"
    """auto takes a GPU if there is one."""
    kernels: KernelChoice = "fast"
    """The fused operations, or the textbook ones."""
    threads: int | None = None
    """CPU threads (otherwise one for each core)."""

    def open(self, run: Path) -> Any:
        return open_run(run, self.device, self.kernels, self.threads)


SearchFlags: Any = with_flags(x for x in flags_of(Search) if x.name in ("beam", "alpha"))


@dataclass(frozen=True, kw_only=True)
class PrefixOptions:
    prefix: str | None = None
    """Text to put before each sentence, such as "translate English to French:" for T5."""

    def set_prefix(self, runner: Any) -> None:
        if self.prefix is not None and not runner.takes_prefix:
            raise UserError("--prefix is for a model that translates; leave it out")
        if self.prefix is not None:
            runner.prefix, known = self.prefix, runner.defaults.known_prefixes
            if known and self.prefix.strip() not in ("", *known):
                say(f"The model may ignore this --prefix: its files list only {one_of([*map(quoted, known)])}")
        elif runner.takes_prefix and runner.prefix:
            say(f'Each sentence is given the prefix "{runner.prefix}"; --prefix sets another')


@dataclass(frozen=True, kw_only=True)
class DecodingOptions(SearchFlags, PrefixOptions, DeviceOptions):
    no_split_lines: bool = False
    """Give the model each line whole, and not sentence by sentence."""

    def load(self, run: Path) -> Translator:
        """It searches as these flags say."""
        Search().unless(self.beam, self.alpha)  # a mistake is refused before the wait
        require_task(run, *tasks_for("translate"))
        translator = self.open(run)
        translator.defaults = translator.defaults.unless(self.beam, self.alpha)
        if self.no_split_lines:
            translator.defaults = replace(translator.defaults, split_lines=False)
        self.set_prefix(translator)
        if self.device == "auto" and translator.model.embedding.device == "cuda":
            say(f"Translating on {describe(translator.model)}")
        return translator

"""python -m minitransformer.prepare"""

import sys
from dataclasses import dataclass, fields

from minitransformer.cli import command
from minitransformer.console.streams import say
from minitransformer.data import entries
from minitransformer.data.download import data_folders
from minitransformer.data.encoding import Encoded
from minitransformer.errors import UserError, flag, one_line
from minitransformer.training.options import DataOptions, TrainOptions
from minitransformer.training.settings import check_flags, new_config, new_vocabulary


@dataclass(frozen=True, kw_only=True)
class Options(DataOptions):
    """Download, learn the vocabulary and encode, so that `train` with the same flags starts at once, and offline."""

    list: bool = False
    """Only list the prepared data: each entry's name, size, date and files."""
    remove: tuple[str, ...] | None = None
    """Only remove these entries, by the names that --list shows; or all."""


@command("prepare", Options)
def main(options: Options) -> None:
    data_flags = {field.name: getattr(options, field.name) for field in fields(DataOptions)}
    if options.list or options.remove is not None:
        for name, value in data_flags.items():
            if value and name != "data_dir":
                raise UserError(f"{flag(name)} has no effect on --list or --remove; leave it out")
        return _keep_house(options)
    as_train = TrainOptions(**data_flags)
    check_flags(as_train)
    text = options.open_text(say)
    config = new_config(as_train, text.survey, None)
    folder = text.encoded(new_vocabulary(config), config.training.max_length, config.training.max_ratio)
    data, examples = Encoded.open(folder), options.chosen_task.examples
    print(
        f"{one_line(str(folder))} holds {len(data.train):,} training {examples} with {data.train.tokens:,} target "
        f"tokens, {len(data.valid):,} for validation and {len(data.tokenizer):,} pieces, for --preset {config.preset}"
    )


def _keep_house(options: Options) -> None:
    root = data_folders(options.data_dir)[0]
    found = {entry.name: entry for entry in entries.listed(root)}
    if options.remove == ():
        raise UserError("--remove needs the name of an entry, or all")
    names = list(found) if options.remove == ("all",) else dict.fromkeys(options.remove or ())
    for name in names:
        if name not in found:
            raise UserError(f"{root} has no prepared data called {name}; --list shows the names")
    for name in names:
        entries.remove(found.pop(name))
        say(f"Removed {name}")
    say(f"{root / 'prepared'} holds {len(found)} entr{'y' if len(found) == 1 else 'ies'}")
    for entry in found.values() if options.list else ():
        print(one_line(entries.describe(entry)))


if __name__ == "__main__":
    sys.exit(main())

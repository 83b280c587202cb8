"""python -m minitransformer.prepare"""

import sys
from collections.abc import Sequence
from dataclasses import asdict

from minitransformer.cli import run_command
from minitransformer.config import EXAMPLES
from minitransformer.data.prepared import Encoded
from minitransformer.errors import one_line
from minitransformer.training.options import DataOptions, TrainOptions
from minitransformer.training.progress import Progress
from minitransformer.training.settings import check_flags, new_config


def _prepare(options: DataOptions) -> None:
    as_train = TrainOptions(**asdict(options))
    check_flags(as_train, None)
    text = options.open_text(Progress().say)
    config = new_config(as_train, text.survey, None)
    folder = text.encoded(config.model.vocab_size, config.training.max_length, config.training.max_ratio)
    data, examples = Encoded.open(folder), EXAMPLES[config.task]
    print(
        one_line(
            f"{folder} holds {len(data.train):,} training {examples} with {data.train.tokens:,} target tokens, "
            f"{len(data.valid):,} for validation and {len(data.tokenizer):,} pieces, for --preset {config.preset}"
        )
    )


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("prepare", DataOptions, _prepare, argv)


if __name__ == "__main__":
    sys.exit(main())

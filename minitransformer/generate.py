"""python -m minitransformer.generate"""

import itertools
import sys
from dataclasses import dataclass
from pathlib import Path

import tyro

from minitransformer.cli import command
from minitransformer.cli.options import DeviceOptions
from minitransformer.decoding.sampling import Sampling
from minitransformer.errors import one_line
from minitransformer.runs.loading import load_generator


@dataclass(frozen=True)
class Options(DeviceOptions, Sampling):
    """Continue a text with a language model, printing each token as it is drawn."""

    run: tyro.conf.Positional[Path]
    """The folder of a training run or of a GPT-2; or a name, such as hf:distilbert/distilgpt2."""
    prompt: str = ""
    """The beginning of the text."""
    tokens: int = 200
    """How many tokens to write; it may be more than the model's context."""
    seed: int | None = None
    """The same seed gives the same text (otherwise it differs each time)."""

    def __post_init__(self) -> None:
        DeviceOptions.__post_init__(self)
        Sampling.__post_init__(self)


@command("generate", Options)
def main(options: Options) -> None:
    generator = load_generator(options.run, options.device, options.kernels, options.threads)
    prompt = options.prompt.replace("\r\n", "\n")
    stream = generator.stream(prompt, options.tokens, options, options.seed)
    if (length := len(generator.tokenizer.encode(prompt)) - 1) > generator.context:
        print(f"Of the prompt's {length:,} tokens, the model reads the last {generator.context}", file=sys.stderr)
    for text in itertools.chain([prompt], stream, ["\n"]):
        print(*map(one_line, text.split("\n")), sep="\n", end="", flush=True)


if __name__ == "__main__":
    sys.exit(main())

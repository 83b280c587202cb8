"""python -m minitransformer.generate"""

import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import tyro

from minitransformer.cli import command
from minitransformer.cli.options import DeviceOptions
from minitransformer.cli.piping import standard_input
from minitransformer.console.streams import say
from minitransformer.data.formats import sentences
from minitransformer.decoding.sampling import Sampling
from minitransformer.errors import UserError, one_line
from minitransformer.runs.loading import load_generator
from minitransformer.tasks.generation.generator import Generator, Prompt


@dataclass(frozen=True)
class Options(DeviceOptions, Sampling):
    """Continue a text with a language model, or chat with it, printing each token as it is drawn."""

    run: tyro.conf.Positional[Path]
    """The folder of a training run or of a Transformers model; or a name, such as hf:distilbert/distilgpt2."""
    prompt: str = ""
    """The beginning of the text."""
    tokens: int = 200
    """How many tokens to write; it may be more than the model's context."""
    seed: int | None = None
    """The same seed gives the same text (otherwise it differs each time)."""
    chat: bool = False
    """Answer the prompt, in the model's chat template. With no prompt, each line that you type is your next turn."""
    stop: str = ""
    r"""End just before this text. Write a line break as \n."""
    input: Path | None = None
    r"""A file with a prompt on each line. Each gets one line, in which a line break is written as \n."""

    def __post_init__(self) -> None:
        DeviceOptions.__post_init__(self)
        Sampling.__post_init__(self)
        if self.input and self.prompt:
            raise UserError("--input and --prompt both give prompts; give only one of them")


@command("generate", Options)
def main(options: Options) -> None:
    generator = load_generator(options.run, options.device, options.kernels, options.threads)
    if options.chat and not (generator.is_chat or generator.tokenizer.template):
        raise UserError(f"{options.run} has no chat template, and was not trained on conversations; leave out --chat")
    generator.is_chat |= options.chat
    prompt, stop = options.prompt.replace("\r\n", "\n"), options.stop.replace("\\n", "\n")

    def show(prompt: Prompt, first: str = "") -> str:
        written = ""
        for text in itertools.chain([first], generator.stream(prompt, options.tokens, options, options.seed, stop)):
            print(*map(one_line, text.split("\n")), sep="\n", end="", flush=True)
            written += text
        print(flush=True)
        return written

    if options.input:
        _answer_all(generator, options, sentences(options.input), stop)
    elif options.chat and not prompt:
        say("Type a message and press Enter; Ctrl-C ends.")
        messages = []
        for line in filter(str.strip, itertools.chain.from_iterable(standard_input())):
            messages.append({"role": "user", "content": line})
            messages.append({"role": "assistant", "content": show(messages)})
    else:
        if not generator.is_chat and (length := len(generator.tokenizer.encode(prompt)) - 1) > generator.context:
            say(f"Of the prompt's {length:,} tokens, the model reads the last {generator.context}")
        show(prompt, "" if generator.is_chat else prompt)


def _answer_all(generator: Generator, options: Options, lines: Iterator[str], stop: str) -> None:
    """A blank line gets a blank line. So does a message that is too long."""
    done = long = 0
    while some := list(itertools.islice(lines, 128)):
        are_long = [generator.length_of(x) > generator.context for x in some]
        asked = [i for i, x in enumerate(some) if x.strip() and not (are_long[i] and generator.is_chat)]
        seed = None if options.seed is None else options.seed + done
        written = generator.generate_all([some[i] for i in asked], options.tokens, options, seed, stop)
        by_line = dict(zip(asked, written, strict=True))
        print(*(one_line(by_line.get(i, "").replace("\n", "\\n")) for i in range(len(some))), sep="\n", flush=True)
        done, long = done + len(asked), long + sum(are_long)
    if long:
        outcome = "have a blank line for an answer" if generator.is_chat else "only their ends were read"
        say(f"{long:,} prompt(s) were longer than the model's {generator.context:,} tokens, and {outcome}")


if __name__ == "__main__":
    sys.exit(main())

"""python -m minitransformer.attention"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import tyro

from minitransformer.cli import command
from minitransformer.cli.options import PluginOptions, PrefixOptions
from minitransformer.console.streams import say
from minitransformer.errors import UserError, one_line
from minitransformer.files.storage import replacing
from minitransformer.pictures.page import attention_page
from minitransformer.pictures.weights import Kind, attention_weights
from minitransformer.pictures.words import focus_on
from minitransformer.runs.folder import RunFolder
from minitransformer.runs.loading import open_run, require_task, tasks_for


@dataclass(frozen=True)
class Options(PrefixOptions, PluginOptions):
    """Translate a sentence of up to 128 pieces, and show where the model looked: as a page to explore, or a picture."""

    run: tyro.conf.Positional[Path]
    """The folder of a training run or of a Transformers model; or a name, such as hf:google-t5/t5-small."""
    sentence: tyro.conf.Positional[str]
    """The sentence, in quotes."""
    out: Path = Path("attention.html")
    """A .html page with every layer and head, which needs no network; or a .png, .pdf or .svg picture."""
    word: str | None = None
    """Follow this word: find the head in which it looks hardest at another, and draw that layer's heads in colours."""
    kind: Kind | None = None
    """Which attention the picture shows, or the page opens on (otherwise cross; or encoder, for a source's --word)."""
    layer: int | None = None
    """Which layer, counting from 1 (otherwise the last)."""
    head: int | None = None
    """Which head, counting from 1 (otherwise the mean of them all)."""
    style: Literal["grid", "lines"] = "grid"
    """How a picture without --word draws the weights. The page has both."""
    beam: int | None = None
    """The width of the search for the translation; 1 is greedy (otherwise the run's own)."""


@command("attention", Options)
def main(options: Options) -> None:
    out, suffix = options.out, options.out.suffix.lower()
    if suffix not in (".html", ".png", ".pdf", ".svg"):
        raise UserError(f"--out must end in .html, .png, .pdf or .svg, not {out.name}")
    require_task(options.run, *tasks_for("attention"))
    options.set_prefix(runner := open_run(options.run, "cpu", "fast", None))
    weights = attention_weights(runner, options.sentence, options.beam)
    chosen = options.kind, options.layer, options.head
    focus = None if options.word is None else focus_on(options.word, weights, *chosen)
    view = focus.view if focus else weights.view(*chosen)

    verb = "Replaced" if out.exists() else "Wrote"
    with replacing(out, made_from=[RunFolder(options.run).weights]) as aside:
        if suffix == ".html":
            aside.write_bytes(attention_page(weights, view, focus.rows.start if focus else None).encode())
        else:
            from minitransformer.pictures import figures  # matplotlib is slow to import

            draw = figures.draw_grid if options.style == "grid" else figures.draw_lines
            (figures.draw_word(focus) if focus else draw(view)).savefig(aside, format=suffix[1:], dpi=130)
    print(*(one_line(str(x)) for x in (weights.translation, focus) if x), sep="\n")
    say(f"{verb} {out}")


if __name__ == "__main__":
    sys.exit(main())

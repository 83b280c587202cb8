"""40,000 real pairs of WMT14's training text. docs/gpu.md says which files these are."""

from pathlib import Path

from minitransformer.data.formats import read_pairs
from minitransformer.data.text import TextPairs

NAMES = ("europarl-20k.raw", "commoncrawl-10k.tok", "mixed-10k.tok")


def wmt_sample(data_dir: Path) -> TextPairs:
    folder = data_dir / "wmt14-train-sample"
    return [pair for name in NAMES for pair in read_pairs([folder / f"{name}.en-de.{x}.gz" for x in ("en", "de")])]

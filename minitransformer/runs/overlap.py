"""A score flatters a run that was trained on some of the test text."""

from collections.abc import Sequence
from pathlib import Path

from minitransformer.data.encoding import Encoded
from minitransformer.data.prepared import find_encoded
from minitransformer.runs.folder import RunFolder
from minitransformer.tasks import TASKS


def overlap(run: Path, test: Sequence[str], data_dir: Path | None = None) -> str:
    """In words; or nothing, if there is none. A run folder holds no text, so this needs the run's prepared data."""
    config = RunFolder(run).read_config()
    test = [f"{config.search.prefix} {x}" if config.search.prefix and x.strip() else x for x in test]
    folder = find_encoded(config.data, config.tokenizer_sha256, data_dir)
    seen = (
        TASKS[config.task].were_trained_on(Encoded.open(folder, RunFolder(run).read_tokenizer(config)), test)
        if folder
        else []
    )
    return f"{run} was trained on {sum(seen):,} of these {len(seen):,} lines, which flatters its score" * any(seen)

"""The one trained model that the lessons share: the default run, on the synthetic English-German grammar."""

import sys
from pathlib import Path

from minitransformer import TrainOptions, run_training
from minitransformer.console.streams import say
from minitransformer.data.download import data_folders
from minitransformer.files.locks import locked
from minitransformer.runs.folder import RunFolder

NAME = "lessons-toy-run"


def toy_run() -> Path:
    """The run's folder. The first call trains it, or resumes it if it was stopped; later calls only find it."""
    places = [folder / NAME for folder in data_folders(None, Path(NAME))]
    for place in places:  # the first may be a class's read-only folder
        if is_finished(place):
            return place

    run = places[-1]
    print(
        f"Training the lessons' toy model in {run}. It takes a minute or two, and happens only once.",
        file=sys.stderr,
        flush=True,
    )
    run.parent.mkdir(parents=True, exist_ok=True)
    with locked(run.with_suffix(".lock"), lambda advice: say(f"Waiting for the lesson that is training it{advice}")):
        if not is_finished(run):
            run_training(TrainOptions(out=run, device="cpu"))
    return run


def is_finished(run: Path) -> bool:
    folder = RunFolder(run)
    return folder.weights.is_file() and bool(folder.read_weights_file()[1].get("final"))

"""`deltaspeech generate`"""

from pathlib import Path
from typing import Any

from click import argument, command, option

import deltaspeech as ds
from deltaspeech.cli import options
from deltaspeech.cli.terminal import showing_progress


@command
@options.model
@argument("text", help="The words to speak.")
@options.out("FILE", "The audio file to write: .wav, .flac, .mp3, .ogg and others.")
@option("--no-trajectory", is_flag=True, help="Use the HMM's stepwise means, without smoothing.")
@option("--global-variance", is_flag=True, help="Restore the spread that averaging takes away.")
@options.modules
@options.force
def generate(model: Path, text: str, out: Path, no_trajectory: bool, **passed_on: Any) -> None:
    """Speak a text from a trained model.

    \b
    Example:
      deltaspeech generate words.model "one two" -o spoken.wav
    """
    with showing_progress():
        ds.speak(model, text, out, trajectory=not no_trajectory, **passed_on)
    print(out)

"""`deltaspeech score`"""

import json
from pathlib import Path

from click import argument, command, option

import deltaspeech as ds
from deltaspeech.cli import options
from deltaspeech.cli.options import PATH


@command
@options.model
@argument("audio", type=PATH, help="An audio file.")
@option("--text", metavar="WORDS", help="Score these. Default: what is recognised.")
@options.as_json
@options.modules
@option(
    "--plot",
    type=PATH,
    metavar="FILE",
    help="Also draw the path and its rivals: .svg, .pdf or .png.",
)
@options.force
def score(
    model: Path, audio: Path, text: str | None, as_json: bool, plot: Path | None, force: bool
) -> None:
    """Show a clip's score with and without the normaliser Z(s).

    \b
    Example:
      deltaspeech score words.model clip.wav --text "one two" --plot clip.png
    """
    from deltaspeech.runtime.outputs import guarding

    recognizer = ds.load(model)
    if plot is None:
        explanation = recognizer.explain(audio, text)
    else:
        with guarding(model, force=force):
            explanation = ds.draw_score(recognizer, audio, plot, text)
    record = {"path": str(audio), "text": explanation.text, "frames": len(explanation.statics)}
    record |= explanation.score._asdict()
    if as_json:
        print(json.dumps(record, ensure_ascii=False))
        return
    for name, value in record.items():
        print(f"{name:<12}", f"{value:.3f}" if isinstance(value, float) else value)

"""`deltaspeech features`"""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import argument, command, option

import deltaspeech as ds
from deltaspeech.cli import options
from deltaspeech.cli.options import PATH
from deltaspeech.cli.terminal import showing_progress
from deltaspeech.errors import InputError

if TYPE_CHECKING:
    from deltaspeech.corpus.utterance import Utterance
    from deltaspeech.frontend.settings import MelSettings


@command
@argument(
    "audio",
    type=PATH,
    nargs=-1,
    required=True,
    help="Audio files, folders, corpora, or statics to be given deltas.",
)
@options.out("OUT", "A folder, or a file: NAME.npy, .npz, .htk or .ark.")
@option("--preset", default="kaldi", help="Whose features to match: kaldi, htk, librosa.")
@option("--format", help="npy, npz, htk or ark. Default: as OUT's name says, or npy.")
@option(
    "--sample-rate", type=int, metavar="HZ", help="Resample to this rate. Default: the files' own."
)
@option("--channel", type=int, metavar="N", help="Counted from 0. Default: the average of all.")
@options.assignments("As in kind=fbank or n_filters=40.")
@option("--deltas", type=int, metavar="ORDER", help="0 for the statics alone. Default: 2.")
@option(
    "--delta-width", type=int, metavar="N", help="Frames each side. Default: 2, or 4 for librosa."
)
@option("--filters", metavar="JSON", help="Your own windows, as in '[[1], [-0.5, 0, 0.5]]'.")
@option("--plot", type=PATH, metavar="FILE", help="Also draw one recording: .svg, .pdf or .png.")
@options.tier
@options.jobs
@options.scheduler
@options.force
def features(
    audio: tuple[Path, ...],
    out: Path,
    preset: str,
    sample_rate: int | None,
    channel: int | None,
    assignments: tuple[str, ...],
    deltas: int | None,
    delta_width: int | None,
    filters: str | None,
    plot: Path | None,
    force: bool,
    **passed_on: Any,
) -> None:
    """Write MFCCs or log mel filter banks, with their deltas.

    \b
    Examples:
      deltaspeech features clip.wav -o clip.npy --plot clip.png
      deltaspeech features recordings/ -o feats/ --preset htk --format htk
    """
    from deltaspeech.frontend.deltas import preset_windows
    from deltaspeech.frontend.settings import MelSettings
    from deltaspeech.gaussian.windows import Windows
    from deltaspeech.runtime.outputs import guarding

    changes = options.settings_of(assignments).items()
    settings = MelSettings.preset(preset, **{k.removeprefix("mel."): v for k, v in changes})
    if filters is None:
        windows = preset_windows(settings.style, 2 if deltas is None else deltas, delta_width)
    elif deltas is None and delta_width is None:
        windows = Windows(_filters(filters))
    else:
        raise InputError("--filters replaces --deltas and --delta-width; give one or the other")
    with guarding(force=force), showing_progress():
        drawn = plot and _one_to_draw(audio, plot, channel, passed_on["tier"])
        written = ds.write_features(
            audio,
            out,
            settings,
            sample_rate=sample_rate,
            windows=windows,
            channel=channel,
            **passed_on,
        )
        if plot and drawn:
            values, hop = ds.read_features(written[0]), _hop(drawn, settings, sample_rate)
            ds.draw_features(values, plot, hop, len(windows), drawn, sample_rate)
    print(written[0] if len(written) == 1 else f"{len(written)} files in {out}")


def _one_to_draw(
    audio: tuple[Path, ...], plot: Path, channel: int | None, tier: tuple[str, ...]
) -> Utterance:
    from deltaspeech.extraction.targets import name_outputs
    from deltaspeech.plots.style import check_picture

    named, problems = name_outputs(audio, tier)
    check_picture(plot)
    if len(named) != 1:
        raise InputError("\n".join([f"--plot draws one recording, not {len(named)}", *problems]))
    (one,) = named.values()
    return one if channel is None else replace(one, channel=channel)


def _hop(utterance: Utterance, settings: MelSettings, sample_rate: int | None) -> float:
    from deltaspeech.corpus.given_features import read_features_of
    from deltaspeech.frontend.audio import sample_rate_of

    if utterance.is_features:
        return read_features_of(utterance).hop or settings.hop_ms / 1000
    rate = sample_rate or sample_rate_of(utterance.path)
    return settings.frame_samples(rate)[1] / rate


def _filters(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        raise InputError(f"--filters: expected lists of numbers in JSON, got {text!r}") from None

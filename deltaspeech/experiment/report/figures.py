"""The report's figures, each as wide as a journal's column."""

from collections.abc import Iterator
from itertools import zip_longest

from matplotlib.figure import Figure

from deltaspeech.experiment.report.contents import Contents
from deltaspeech.experiment.report.examples import Example
from deltaspeech.experiment.report.question import question_figure
from deltaspeech.plots import results as plots
from deltaspeech.plots.clips import Sound, draw_path
from deltaspeech.plots.style import COLUMN, new_figure

SUMMARIES = (
    "question", "errors", "densities", "speakers", "confusions", "autocorrelation", "training",
)  # fmt: skip

_ROW = 0.17  # inches
_MOST_SECONDS, _MOST_WORDS = 3.5, 12  # in the picture of an utterance
_MOST_CURVES = 10  # folds


def summary_figures(contents: Contents) -> Iterator[tuple[str, Figure]]:
    """Yield those of `SUMMARIES` that have something to show."""
    results = contents.results

    def sized(margins: float, rows: int = 0) -> Figure:
        return new_figure(COLUMN, margins + _ROW * rows, results["note"])

    if contents.readings:
        yield "question", question_figure(contents.readings, results["note"])
    plots.plot_errors((figure := sized(0.75, len(results["systems"]))).subplots(), results)
    yield "errors", figure
    if rows := len(plots.ranked_densities(results)):
        plots.plot_densities((figure := sized(0.55, rows)).subplots(), results)
        yield "densities", figure
    if (rows := len(next(iter(contents.speakers.values())))) > 1:
        figure = sized(0.9, min(rows, plots.MOST_ROWS))
        plots.plot_speakers(figure.subplots(), contents.speakers)
        yield "speakers", figure
    if rows := len(set().union(*contents.confusions.values())):
        figure = sized(0.9, min(rows, plots.MOST_ROWS))
        plots.plot_confusions(figure.subplots(), contents.confusions)
        yield "confusions", figure
    if contents.autocorrelations:
        plots.plot_autocorrelation((figure := sized(2.5)).subplots(), contents.autocorrelations)
        yield "autocorrelation", figure
    curves = {
        system: folds[:_MOST_CURVES]
        for system, folds in contents.curves.items()
        if len(folds[0]) > 1
    }
    if curves:
        columns = min(len(curves), 2)
        figure = sized(0.6 + 0.9 * (rows := -(-len(curves) // columns)))
        figure.supylabel("objective per frame", fontsize="medium")
        for place, (system, own) in enumerate(curves.items(), 1):
            plots.plot_training(axes := figure.add_subplot(rows, columns, place), own, system)
            axes.set_xlabel("step" if place > len(curves) - columns else "")
        yield "training", figure


def span_of(example: Example) -> tuple[float, float]:
    """The seconds to draw: all, or a stretch around the first word on which the systems differ."""
    low, high = float(example.path.times[0]), float(example.path.times[-1]) + example.hop
    said, *chosen = example.tiers.values()
    seconds = _MOST_SECONDS
    if len(said) > _MOST_WORDS:
        seconds = min(seconds, _MOST_WORDS * (said[-1].end - said[0].start) / len(said))
    differences = (
        next(filter(None, words)).start
        for tiers in (chosen, [said, *chosen])
        for words in zip_longest(*tiers)
        if len({word and word.label for word in words}) > 1
    )
    start = max(low, min(next(differences, low) - 0.4 * seconds, high - seconds))
    return start, min(high, start + seconds)


def example_figure(example: Example, sound: Sound | None, note: str) -> Figure:
    figure = new_figure(COLUMN, 2.7 + 0.17 * len(example.tiers) + 0.8 * (sound is not None), note)
    draw_path(figure, example.path, example.tiers, sound, span_of(example))
    return figure

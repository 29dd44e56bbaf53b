"""Timed words and phones, as Praat TextGrids and as CTM."""

from collections.abc import Iterable, Mapping, Sequence

from deltaspeech.runtime.files import PathLike, atomic

Span = tuple[str, float, float]  # label, start, end


def write_textgrid(path: PathLike, tiers: Mapping[str, Sequence[Span]], seconds: float) -> None:
    """Write interval tiers over a recording of that length, with the gaps left blank."""
    from praatio import textgrid

    seconds = max([seconds, *(end for spans in tiers.values() for _, _, end in spans)])
    grid = textgrid.Textgrid(0.0, seconds)
    for name, spans in tiers.items():
        entries = [(start, end, label) for label, start, end in spans]
        grid.addTier(textgrid.IntervalTier(name, entries, 0.0, seconds))
    with atomic(path) as partial:
        grid.save(str(partial), "long_textgrid", includeBlankSpaces=True)


def textgrid_holds(path: PathLike, tiers: Mapping[str, Sequence[Span]]) -> bool:
    """Return whether the file is a TextGrid of just these tiers and labelled intervals."""
    from praatio import textgrid
    from praatio.utilities.errors import PraatioException

    try:
        grid = textgrid.openTextgrid(str(path), False, "silence")
        return tiers == {t.name: [(e[2], e[0], e[1]) for e in t.entries] for t in grid.tiers}
    except OSError, ValueError, LookupError, AttributeError, PraatioException:
        return False


def ctm_lines(name: str, channel: str, spans: Iterable[Span]) -> str:
    """Format the spans as CTM lines of ``name channel start duration label``."""
    # The duration is that of the rounded times, so that adjacent spans never overlap.
    return "".join(
        f"{name} {channel} {start:.3f} {round(end, 3) - round(start, 3):.3f} {label}\n"
        for label, start, end in spans
    )

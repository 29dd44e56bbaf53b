"""One look for every figure, and saving figures."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from textwrap import fill
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from deltaspeech.errors import InputError
from deltaspeech.plots.wording import literal
from deltaspeech.runtime.files import PathLike, atomic
from deltaspeech.runtime.outputs import one_file

COLUMN, PAGE = 3.5, 7.2  # inches: the widths of a journal's figures
INK, MUTED, FAINT, PAPER = "#1c1c1e", "#6b6b70", "#dcdce0", "#ffffff"
# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, RED, GREEN, PINK = "#0072b2", "#d55e00", "#009e73", "#cc79a7"
ORANGE, SKY = "#e69f00", "#56b4e9"

_LOOKS = {
    "hmm": (RED, "s"), "hmm+z": (ORANGE, "D"), "trajectory": (BLUE, "o"), "arhmm": (GREEN, "^"),
    "lds": (PINK, "v"), "hmm-statics": (MUTED, "x"), "hmm+mmi": (RED, "+"),
    "trajectory+mmi": (SKY, "*"), "hmm+fa": (PINK, "1"), "arhmm-0": (GREEN, "2"),
    "hmm+full": (RED, "P"), "trajectory+full": (SKY, "p"), "hmm+sat": (ORANGE, "X"),
    "hybrid": (INK, "h"), "combined": (INK, ">"), "combined-control": (MUTED, "4"),
    "hmmlearn": (MUTED, "d"),
}  # fmt: skip
_METADATA: dict[str, dict[str, Any]] = {
    "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
    "pdf": {"CreationDate": None},
    "png": {},
}
_STYLE = {
    "font.size": 7.5, "font.sans-serif": ["DejaVu Sans", "Arial"], "axes.titlesize": 7.5,
    "axes.titlelocation": "left", "axes.titlepad": 4, "axes.linewidth": 0.6,
    "axes.spines.top": False, "axes.spines.right": False, "axes.edgecolor": MUTED,
    "axes.labelcolor": INK, "text.color": INK, "axes.formatter.useoffset": False,
    "lines.linewidth": 1.1, "lines.markersize": 4, "legend.frameon": False, "legend.fontsize": 7,
    "legend.columnspacing": 1.2, "legend.handlelength": 1.6, "legend.borderaxespad": 0.2,
    "svg.fonttype": "none", "svg.hashsalt": "deltaspeech", "pdf.fonttype": 42, "savefig.dpi": 200,
} | {
    f"{axis}tick.{key}": value
    for axis in "xy"
    for key, value in [
        ("color", MUTED), ("labelcolor", INK), ("labelsize", 7), ("major.size", 2.5),
        ("major.width", 0.6), ("major.pad", 2.5),
    ]
}  # fmt: skip


def look(system: str) -> dict[str, Any]:
    """A system's colour and marker, the same in every figure."""
    colour, marker = _LOOKS.get(system, (INK, "o"))
    return {"color": colour, "marker": marker}


@contextmanager
def styled() -> Iterator[None]:
    """Make and save figures inside this, so that a user's matplotlibrc does not change them."""
    with matplotlib.style.context(["default", _STYLE]):
        yield


def new_figure(width: float, height: float, note: str = "") -> Figure:
    """Make a figure with the note at its foot, so that it cannot travel without it."""
    lines = fill(note, int(18 * width), max_lines=6)
    figure = Figure((width, height + 0.12 * len(lines.splitlines())), layout="constrained")
    if lines:
        figure.supxlabel(literal(lines), x=0.01, ha="left", fontsize=6, color=MUTED)
    return figure


def check_picture(path: PathLike) -> str:
    """Return the format that a name asks for. Fail now if the picture could not be written."""
    format = Path(path).suffix.lower()[1:]
    if format not in _METADATA:
        raise InputError(f"{path}: a picture's name must end in .svg, .pdf or .png")
    one_file(path)
    return format


def render(figure: Figure, format: str) -> bytes:
    """Equal figures give equal bytes. An SVG keeps text as text, for the viewer's fonts to draw."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        if format == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        if engine := figure.get_layout_engine():  # savefig would draw everything twice for this
            engine.execute(figure)
            figure.set_layout_engine(None)
            for axes in figure.axes:  # The solver's last digits vary, and reach an SVG's ids.
                axes.set_position(Bbox(axes.get_position(original=True).get_points().round(5)))
        figure.savefig(buffer, format=format, metadata=_METADATA[format])
    return buffer.getvalue()


def save(figure: Figure, path: PathLike) -> None:
    picture = render(figure, check_picture(path))
    with one_file(path).replacing(), atomic(path) as partial:
        partial.write_bytes(picture)

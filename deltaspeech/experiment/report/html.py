"""Writing a page that has no script and fetches nothing, with its figures inside and beside it."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure

from deltaspeech.plots import style
from deltaspeech.plots.wording import printable
from deltaspeech.runtime.files import write_text

_THEMED = {
    style.INK: "ink", style.MUTED: "muted", style.FAINT: "faint", style.PAPER: "paper",
    style.BLUE: "blue", style.RED: "red",
}  # fmt: skip
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, ""), autoescape=True,
    undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True,
)  # fmt: skip


def write_page(template: str, out: Path, **values: Any) -> None:
    """Fill in one of this package's templates, and write it as report.html."""
    write_text(out / "report.html", printable(_TEMPLATES.get_template(template).render(values)))


def kept(figure: Figure, name: str, out: Path) -> Markup:
    """Write figures/NAME.svg, and return the figure as the page is to hold it."""
    svg = style.render(figure, "svg").decode()
    write_text(out / "figures" / f"{name}.svg", svg)
    return _inline(svg, name)


def _inline(svg: str, name: str) -> Markup:
    """Give a figure ids of its own, the page's colours and font, and no fixed size."""
    root = ElementTree.fromstring(svg)
    colours = re.compile("|".join(_THEMED))
    for element in root.iter():
        element.tag, given = element.tag.rpartition("}")[2], element.attrib
        element.attrib, element.tail = {}, None
        if element.tag != "text":
            element.text = None
        for key, value in given.items():
            key = key.rpartition("}")[2]
            if key == "style":
                value = colours.sub(lambda match: f"var(--{_THEMED[match[0]]})", value)
                value = re.sub(r"font-family:[^;]*;?", "", value)
            elif key == "id":
                value = f"{name}-{value}"
            elif key in ("href", "clip-path"):
                value = value.replace("#", f"#{name}-")
            if key != "id" or element.tag != "g":
                element.set(key, value)
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": name}
    return Markup(ElementTree.tostring(root, encoding="unicode"))

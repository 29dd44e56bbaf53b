"""The results of the `williams` recipe: as text, as JSON and as figures."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

from deltaspeech.experiment.williams.examples import Example
from deltaspeech.experiment.williams.figures import density_figure, plane_figure, ring_figure
from deltaspeech.runtime.files import PathLike, atomic
from deltaspeech.runtime.outputs import Outputs
from deltaspeech.runtime.parsing import Rule
from deltaspeech.runtime.record import read_object

FILES = "ring.png", "plane.png", "speech.png", "image.png", "results.json"


def whole_number(value: object, name: str, allowed: range) -> int:
    """Parse a setting, which comes from a command line as text."""
    return Rule(name, int, allowed[0], allowed[-1]).parse(name, value)


def check_folder(out: PathLike) -> Outputs:
    """Claim the study's files."""
    paths = [Path(out, name) for name in FILES]

    def unrecorded() -> dict[Path, str]:
        if read_object(paths[-1]).keys() != {"seed", "speech", "image", "examples"}:
            return {}
        time = paths[-1].stat().st_mtime_ns
        return {path: "" for path in paths if path.is_file() and path.stat().st_mtime_ns <= time}

    return Outputs(out, "results", paths, unrecorded)


@dataclass(frozen=True, repr=False)
class Study:
    examples: Sequence[Example]
    speech: Mapping[str, Any]
    image: Mapping[str, Any]
    seed: int

    @property
    def results(self) -> dict[str, Any]:
        examples = [each.record() for each in self.examples]
        return {"seed": self.seed, "speech": self.speech, "image": self.image, "examples": examples}

    def write(self, out: PathLike) -> None:
        """Everything is drawn before any file is replaced."""
        figures = ring_figure(self.seed), plane_figure(self.seed)
        contents = []
        for figure in (*figures, density_figure(self.speech), density_figure(self.image)):
            figure.savefig(buffer := BytesIO(), format="png")
            contents.append(buffer.getvalue())
        contents.append(json.dumps(self.results, indent=1).encode() + b"\n")
        with check_folder(out).replacing():
            for name, content in zip(FILES, contents):
                with atomic(Path(out, name)) as partial:
                    partial.write_bytes(content)

    def __repr__(self) -> str:
        lines = [f"{'worked example':46}{'value':>10}  off dense algebra by"]
        for row in self.results["examples"]:
            value = "array" if isinstance(row["value"], list) else f"{row['value']:.4f}"
            lines.append(f"{row['name']:46}{value:>10}  {row['difference']:.0e}")
        for table in self.speech, self.image:
            lines += ["", table["note"], f"Held-out log density, in nats per {table['per']}:"]
            layout = "{:18}{:>6}{:>12}{:>9}{:>20}{:>14}{:>18}".format
            headings = "log p", "95% interval", "gain over AR", "95% interval"
            lines.append(layout("model", "order", "parameters", *headings))
            for row in table["models"]:
                level = _estimate(row["log_density"], row["interval"])
                gain = _estimate(row["gain_over_ar"], row["gain_interval"])
                lines.append(
                    layout(row["model"], row["order"], row["parameters"], *level, *gain).rstrip()
                )
        return "\n".join(lines)


def _estimate(value: float | None, ends: Sequence[float]) -> tuple[str, str]:
    return ("", "") if value is None else (f"{value:.3f}", f"{ends[0]:.3f} to {ends[1]:.3f}")

"""What dynamics bought: each system against its control and against the HMM, in words."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from deltaspeech.acoustic.controls import BASELINE, DYNAMIC

SIGNIFICANT = 0.05


class Gap(NamedTuple):
    """One system's errors beside another's, with the corrected p of their paired test."""

    errors: int
    other_errors: int
    p: float

    @property
    def outcome(self) -> str:
        if self.p >= SIGNIFICANT:
            return "no clear difference"
        return "better" if self.errors < self.other_errors else "worse"

    @property
    def change(self) -> str:
        """Such as "12% fewer errors". A small gap, or one from no errors, is given as a count."""
        gap = abs(self.errors - self.other_errors)
        way = "fewer" if self.errors < self.other_errors else "more"
        if self.other_errors and 200 * gap > self.other_errors:
            return f"{gap / self.other_errors:.0%} {way} errors"
        return f"{gap} {way} error{'s' * (gap > 1)}" if gap else "as many errors"


class Verdict(NamedTuple):
    system: str
    control: str
    against_control: Gap
    against_hmm: Gap | None


def verdicts(results: Mapping[str, Any]) -> list[Verdict]:
    """Return one for each dynamic system whose control is in the table."""
    rows = results["systems"]

    def gap(system: str, other: str, key: str) -> Gap:
        return Gap(rows[system]["errors"], rows[other]["errors"], rows[system][key])

    return [
        Verdict(
            system, control, gap(system, control, "p_against_control"),
            gap(system, BASELINE, "p_against_hmm") if BASELINE in rows else None,
        )
        for system, row in rows.items()
        if system in DYNAMIC and (control := row.get("control"))
    ]  # fmt: skip


def headline(results: Mapping[str, Any]) -> str:
    """Say what dynamics bought, and who beats hmm. It is empty if no dynamic system was tested."""
    if not (found := verdicts(results)):
        return ""
    if results["resampled"] == "speakers" and results["resampled_count"] == 1:
        return "One test speaker cannot show what dynamics buy for unseen speakers."

    def changes(outcome: str) -> str:
        return joined(
            f"{each.system} ({each.against_control.change} than {each.control})"
            for each in found
            if each.against_control.outcome == outcome
        )

    gains, losses = changes("better"), changes("worse")
    text = f"Dynamics helped {gains}" if gains else "Dynamics bought no significant gain"
    text += f", and hurt {losses}." if losses else "."
    if BASELINE not in results["systems"]:
        return text
    winners = [each for each in found if each.against_hmm and each.against_hmm.outcome == "better"]
    if not winners:
        return f"{text} No dynamic model is significantly better than hmm."
    text += f" {joined(each.system for each in winners)} beat{'s' * (len(winners) == 1)} hmm"
    if unearned := [each for each in winners if each.against_control.outcome != "better"]:
        names = joined(each.system for each in unearned)
        subject = "" if unearned == winners else f"for {names} "
        return f"{text}, but {subject}that is not shown to come from dynamics."
    return f"{text}."


def controls_note(results: Mapping[str, Any]) -> str:
    """Say which rows are controls, and of what. It is empty if none is."""
    served: dict[str, list[str]] = {}
    for system, row in results["systems"].items():
        if control := row.get("control"):
            served.setdefault(control, []).append(system)
    pairs = "; ".join(f"{control} for {joined(systems)}" for control, systems in served.items())
    return pairs and f"Controls: {pairs}."


def joined(names: Iterable[str]) -> str:
    """Return "a, b and c"."""
    *others, last = list(names) or [""]
    return f"{', '.join(others)} and {last}" if others else last

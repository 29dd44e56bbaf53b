"""Everything about training and decoding that ``--set key=value`` can change."""

import inspect
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from deltaspeech.acoustic.algorithms.baum_welch import FLOOR_SHARE
from deltaspeech.acoustic.emissions.regressions import MOST_ORDER
from deltaspeech.acoustic.systems import SYSTEMS, model_class
from deltaspeech.errors import InputError
from deltaspeech.frontend.settings import MelSettings
from deltaspeech.gaussian.differences import MOST_DIFFERENCES
from deltaspeech.gaussian.windows import Windows
from deltaspeech.language.numerals import check_language
from deltaspeech.runtime.parsing import Rule, parse, rules_of, setting, validate, values_of
from deltaspeech.training.named_windows import read_windows, windows_record
from deltaspeech.trellis.options import SearchOptions

# The limits of systems' own settings, which are thus checked before anything is trained.
_HIGHEST = {
    "arhmm.order": MOST_ORDER,
    "trajectory.differences": MOST_DIFFERENCES,
    "trajectory+full.differences": MOST_DIFFERENCES,
    "hybrid.epochs": 1000,
    "hybrid.width": 2048,
    "hybrid.depth": 32,
}


@dataclass(frozen=True)
class Settings:
    """None means that the value follows from the data. docs/settings.md describes each."""

    sample_rate: int | None = setting(None, 4000, 48000)
    windows: str | Windows = setting("kaldi", reader=read_windows)  # noqa: RUF009
    projection: str | None = setting(None, choices=("pca", "lda"))
    dimensions: int | None = setting(None, 1, 256)
    prior_frames: float | None = setting(None, 1, 1e9)
    units: str | None = setting(None, choices=("words", "letters"))
    grammar: str | None = setting(None, choices=("word", "loop", "bigram"))
    pause: float = setting(0.8, 0, 0.99)
    states: int | None = setting(None, 2, 100)
    context: bool | None = setting(None)
    tied_states: int | None = setting(None, 1, 50_000)
    gaussians: int | None = setting(None, 1, 10**6)
    mixtures: int | None = setting(None, 1, 1024)
    variance_floor: float = setting(FLOOR_SHARE)
    adapt: bool | None = setting(None)
    augment: bool = setting(False)
    passes: int = setting(3, 1, 20)
    lm_weight: float | None = setting(None, 0.01, 1000)
    word_bonus: float | None = setting(None, -1e4, 1e4)
    dev_fraction: float = setting(0.15, 0.01, 0.5)
    combine: str = setting("hmm,trajectory,lds")
    normalize_text: bool = setting(True)
    language: str | None = setting(None)
    split_characters: bool | None = setting(None)
    skip_bad: bool = setting(False)
    seed: int = setting(0)
    mel: MelSettings = field(default_factory=lambda: MelSettings.preset("kaldi"))
    search: SearchOptions = field(default_factory=SearchOptions)
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # per system

    def __post_init__(self) -> None:
        validate(self)
        if self.language is not None:
            check_language(self.language)
        for name, kind in ("mel", MelSettings), ("search", SearchOptions), ("options", Mapping):
            if not isinstance(value := getattr(self, name), kind):
                raise InputError(f"{name}: expected a {kind.__name__}, got {value!r}")
        parse(values_of(self.search), rules_of(SearchOptions), "search.")
        options = {
            system: parse(own, system_rules(system), f"{system}.")
            for system, own in self.options.items()
        }
        object.__setattr__(self, "options", options)

    @classmethod
    def of(cls, values: Settings | Mapping[str, Any] | None = None) -> Settings:
        return values if isinstance(values, Settings) else cls().updated(values or {})

    def updated(self, values: Mapping[str, Any]) -> Settings:
        """With new values for keys such as ``states``, ``mel.lifter`` or ``trajectory.n_iter``.

        Values may be text, as they come from a command line.
        """
        sections: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in values.items():
            section, _, name = str(key).rpartition(".")
            sections[section][name] = value
        changes = parse(sections.pop("", {}), rules_of(self))
        for name, part in ("mel", self.mel), ("search", self.search):
            own = parse(sections.pop(name, {}), rules_of(part), f"{name}.")
            changes[name] = replace(part, **own)
        options = {name: {**self.options.get(name, {}), **own} for name, own in sections.items()}
        return replace(self, **changes, options={**self.options, **options})

    def record(self) -> dict[str, Any]:
        """The settings as results.json holds them."""
        parts = {"mel": values_of(self.mel), "search": values_of(self.search)}
        windows = windows_record(self.windows)
        return values_of(self) | parts | {"windows": windows, "options": self.options}


def system_rules(system: str) -> dict[str, Rule]:
    """A system's own settings are the keyword arguments of its `train`."""
    if system not in SYSTEMS and ":" not in system:
        raise InputError(f"{system}: expected mel, search or a system's name before the dot")
    parameters = inspect.signature(model_class(system).train).parameters.values()
    return {
        p.name: Rule(p.name, type(p.default), high=_HIGHEST.get(f"{system}.{p.name}", math.inf))
        for p in parameters
        if p.default is not p.empty
    }

"""What defines a mel front end, and the presets that match other toolkits."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from deltaspeech.errors import InputError
from deltaspeech.runtime.parsing import parse, rules_of, setting, validate

# A preset is the settings in which it differs from the defaults.
PRESETS: dict[str, dict[str, Any]] = {
    "kaldi": {},
    "htk": {
        "style": "htk", "taper": "hamming", "spectrum": "magnitude", "n_filters": 26,
        "low_hz": 0.0, "energy": "c0",
    },
    "librosa": {
        "style": "librosa", "window_samples": 2048, "hop_samples": 512, "preemphasis": 0.0,
        "taper": "hann", "n_filters": 128, "low_hz": 0.0, "lifter": 0.0, "energy": "c0",
    },
}  # fmt: skip


@dataclass(frozen=True)
class MelSettings:
    """How samples become statics. The defaults are Kaldi's, without dither.

    Every field is a JSON scalar, so that a model file can hold its whole front end.

    Parameters
    ----------
    window_ms, hop_ms
        Length and spacing of the frames. Both are rounded down to whole samples.
    preemphasis
        k in x[n] - k x[n-1], applied within each frame.
    taper
        ``"povey"`` (a Hann window to the power 0.85), ``"hamming"``, or the periodic ``"hann"``.
    n_filters, low_hz, high_hz
        Triangles evenly spaced in mel between two frequencies. None is half the sample rate.
    n_cepstra, lifter
        Columns kept, and L in their weights 1 + (L/2) sin(pi j / L). 0 means no liftering.
    energy
        The level column: ``"raw"`` is the log energy before pre-emphasis and taper, ``"c0"`` is
        C0, and ``"none"`` leaves the column out.
    kind
        ``"mfcc"``, or ``"fbank"`` for the log filter outputs themselves, which have no C0.
    spectrum
        Whether the filters sum ``"power"`` or ``"magnitude"``.
    style
        Whose conventions settle the rest: padding, filter shape, floor, units and column order.
    window_samples, hop_samples
        If given, these replace `window_ms` and `hop_ms` at every sample rate.
    range_db
        If given, no band falls further than this under its frame's strongest. It fills the holes
        that coarse lossy coding leaves in a spectrum.
    """

    window_ms: float = setting(25.0, 1, 1000)
    hop_ms: float = setting(10.0, 1, 1000)
    preemphasis: float = setting(0.97, 0, 1)
    taper: str = setting("povey", choices=("povey", "hamming", "hann"))
    n_filters: int = setting(23, 1, 512)
    low_hz: float = setting(20.0)
    high_hz: float | None = setting(None, 1)
    n_cepstra: int = setting(13, 1, 512)
    lifter: float = setting(22.0, 0, 1000)
    energy: str = setting("raw", choices=("raw", "c0", "none"))
    kind: str = setting("mfcc", choices=("mfcc", "fbank"))
    spectrum: str = setting("power", choices=("power", "magnitude"))
    style: str = setting("kaldi", choices=PRESETS)
    window_samples: int | None = setting(None, 8, 1 << 16)
    hop_samples: int | None = setting(None, 1, 1 << 16)
    range_db: float | None = setting(None, 10, 200)

    def __post_init__(self) -> None:
        validate(self)
        if self.kind == "fbank" and self.energy == "c0":
            raise InputError("energy: a filter bank has no C0; choose raw or none")
        if not self.n_columns:
            raise InputError("n_cepstra: without the level column, 1 leaves nothing")
        if self.kind == "mfcc" and self.n_cepstra > self.n_filters:
            raise InputError(f"n_cepstra: {self.n_filters} filters give at most as many cepstra")
        if self.high_hz is not None and self.high_hz <= self.low_hz:
            raise InputError(f"high_hz: must be above low_hz, {self.low_hz:g}")

    @classmethod
    def preset(cls, name: str, **overrides: Any) -> MelSettings:
        """Return a toolkit's settings, with any fields changed."""
        if not isinstance(name, str) or name not in PRESETS:
            raise InputError(f"preset: expected one of {', '.join(PRESETS)}, got {name!r}")
        if not overrides:
            return _plain(name)
        overrides = parse(overrides, rules_of(cls))
        implied: dict[str, Any] = {"energy": "none"} if overrides.get("kind") == "fbank" else {}
        implied |= {f"{n}_samples": None for n in ("window", "hop") if f"{n}_ms" in overrides}
        return cls(**PRESETS[name] | implied | overrides)

    @classmethod
    def of(cls, preset: str | MelSettings) -> MelSettings:
        return preset if isinstance(preset, MelSettings) else cls.preset(preset)

    @property
    def n_columns(self) -> int:
        shape = self.n_filters if self.kind == "fbank" else self.n_cepstra - 1
        return shape + (self.energy != "none")

    def frame_samples(self, rate: int) -> tuple[int, int]:
        """Return (window, hop) in samples. Frames are exactly hop / rate seconds apart."""
        return (
            self.window_samples or int(rate * self.window_ms / 1000 + 1e-6),
            self.hop_samples or int(rate * self.hop_ms / 1000 + 1e-6),
        )

    def fft_size(self, rate: int) -> int:
        """Return the least power of two that holds a window."""
        return 1 << (self.frame_samples(rate)[0] - 1).bit_length()


@cache
def _plain(name: str) -> MelSettings:
    return MelSettings(**PRESETS[name])

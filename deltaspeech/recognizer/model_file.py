"""The model file's format: which classes it may hold, under what names, and how old files upgrade.

The names in a file are fixed once released, and need not be those in the code. To rename a class or
a field, change its entry in `_LAYOUTS`. To change what is stored, add a function to `_MIGRATIONS`,
which raises the format's version.
"""

import sys
from collections.abc import Callable
from dataclasses import fields
from importlib import import_module
from typing import Any

from deltaspeech.acoustic.protocol import Model
from deltaspeech.errors import InputError
from deltaspeech.runtime.archive import Layout, load_archive, save_archive
from deltaspeech.runtime.files import PathLike

# The stored name of each class: its module, its name there, and its fields' stored names. A field
# that the code calls something else is written stored=attribute.
_LAYOUTS = {
    "Adapter": "acoustic.algorithms.fmllr Adapter hmm silent prior_frames",
    "Calibration": "recognizer.confidence Calibration coefficients error_rates",
    "Combined": "acoustic.combined Combined members shares",
    "CombinedControl": "acoustic.combined_control CombinedControl members shares",
    "DiscriminativeHMM": "acoustic.hmm_mmi DiscriminativeHMM windows mixtures",
    "DiscriminativeTrajectory": "acoustic.trajectory_mmi DiscriminativeTrajectory guide=hmm "
        "experts",
    "Effort": "trellis.options SearchOptions beam most=max_active margin candidates width",
    "Experts": "gaussian.trajectory Experts windows precisions scaled_means",
    "FactorAnalysedHMM": "acoustic.hmm_fa FactorAnalysedHMM hmm weights transitions drifts "
        "noises loadings offsets variances",
    "FirstPass": "recognizer.first_pass FirstPass front_end normalizer lexicon grammar pause "
        "tying stay hmm unadapted passes weights effort=search noise truncation_cost",
    "FrontEnd": "frontend.speech FrontEnd mel sample_rate columns width projection",
    "FullExperts": "gaussian.full_trajectory FullExperts windows precisions means jitter",
    "FullHMM": "acoustic.hmm_full FullHMM windows mixtures",
    "FullMixtures": "acoustic.emissions.full FullMixtures first weights means variances",
    "FullTrajectory": "acoustic.trajectory_full FullTrajectory hmm experts",
    "Grammar": "language.grammar Grammar first final source target word weight",
    "HMM": "acoustic.hmm HMM windows mixtures",
    "Hybrid": "acoustic.hybrid Hybrid windows network log_priors",
    "JitterExperts": "gaussian.jitter JitterExperts windows precisions scaled_means jitter",
    "Lexicon": "language.lexicon Lexicon kind words units first pronunciations "
        "log_probabilities stress guessed language text_version",
    "MelSettings": "frontend.settings MelSettings window_ms hop_ms preemphasis taper n_filters "
        "low_hz high_hz n_cepstra lifter energy kind spectrum style window_samples hop_samples "
        "range_db",
    "MemorylessAR": "acoustic.arhmm_0 MemorylessAR regressions opening",
    "Mixtures": "acoustic.emissions.diagonal Mixtures first weights means variances",
    "NGramGrammar": "language.grammar NGramGrammar first final source target word weight",
    "Network": "acoustic.neural.network Network input input_bias kernels up up_bias down "
        "down_bias output output_bias",
    "Normalized": "acoustic.hmm_z NormalizedHMM guide=hmm experts",
    "Normalizer": "frontend.normalize Normalizer mean variance prior_frames",
    "Ragged": "runtime.ragged Ragged values offsets",
    "Recognizer": "recognizer.recognizer Recognizer system first_pass model weights "
        "normalize_text calibration",
    "Regressions": "acoustic.emissions.regressions Regressions first weights matrices offsets "
        "covariances",
    "Rescorer": "acoustic.algorithms.rescoring Rescorer splice projection gaussians classes share "
        "prior_frames",
    "SpeakerAdapted": "acoustic.hmm_sat SpeakerAdapted splice projection adapter hmm rescorer",
    "StaticsHMM": "acoustic.hmm_statics StaticsHMM windows mixtures",
    "SwitchingAR": "acoustic.arhmm SwitchingAR regressions opening",
    "SwitchingLDS": "acoustic.lds SwitchingLDS guide=hmm weights transitions drifts noises "
        "loadings offsets variances",
    "Trajectory": "acoustic.trajectory Trajectory guide=hmm experts",
    "Tying": "acoustic.algorithms.tying Tying first root child side question sets",
    "Weights": "trellis.graphs Weights scale bonus reach",
    "WhitenedGaussians": "gaussian.whitened WhitenedGaussians means triangles",
    "Windows": "gaussian.windows Windows filters edges",
}  # fmt: skip


def _version_2(tree: Any) -> Any:
    """Version 1 had no calibration, projection, stress marks or rescorer."""
    tree["fields"]["calibration"] = None
    tree["fields"]["first_pass"]["fields"]["front_end"]["fields"]["projection"] = None
    lexicon = tree["fields"]["first_pass"]["fields"]["lexicon"]["fields"]
    lexicon |= {"stress": None, "guessed": [], "language": None}
    if (model := tree["fields"]["model"])["type"] == "SpeakerAdapted":
        model["fields"]["rescorer"] = None
    return tree


def _version_3(tree: Any) -> Any:
    """Version 2 had no `NGramGrammar`. Its grammars stay plain graphs, and are searched as such."""
    return tree


def _migrate_to_version_4(tree: Any) -> Any:
    """Version 3 had the first text rules, a guard on bandwidth, and no background model."""
    first_pass = tree["fields"]["first_pass"]["fields"]
    first_pass["lexicon"]["fields"]["text_version"] = 1
    first_pass.pop("empty_from", None)
    first_pass |= {"noise": None, "truncation_cost": None}
    if calibration := tree["fields"]["calibration"]:
        calibration["fields"]["error_rates"] = None
    return tree


# _MIGRATIONS[n - 1] turns the JSON tree of a version n file into that of version n + 1.
_MIGRATIONS: list[Callable[[Any], Any]] = [_version_2, _version_3, _migrate_to_version_4]

_NAMES = {tuple(f"deltaspeech.{entry}".split()[:2]): name for name, entry in _LAYOUTS.items()}


def write_tree(path: PathLike, value: Any) -> None:
    save_archive(path, value, _layout_of, len(_MIGRATIONS) + 1)


def read_tree(path: PathLike) -> Any:
    return load_archive(path, _layout_named, _MIGRATIONS)


def _layout_of(kind: type) -> Layout:
    if kind.__module__.startswith("deltaspeech."):
        return _layout_named(_NAMES[kind.__module__, kind.__name__])
    return _own_layout(f"{kind.__module__}:{kind.__name__}", kind)


def _layout_named(name: str) -> Layout:
    """A file never makes us import a user's module: the user must have named or imported it."""
    if name in _LAYOUTS:
        module, attribute, *stored = _LAYOUTS[name].split()
        kind = getattr(import_module(f"deltaspeech.{module}"), attribute)
        return Layout(name, kind, {each.split("=")[0]: each.split("=")[-1] for each in stored})
    module, _, attribute = name.partition(":")
    found = getattr(sys.modules.get(module), attribute, None)
    if not (isinstance(found, type) and issubclass(found, Model)):
        raise InputError(
            f"it holds a {name}; if you trust that code, add --module {module} to the command, "
            "or in Python import that model class before loading the file"
        )
    return _own_layout(name, found)


def _own_layout(name: str, kind: Any) -> Layout:
    """A user's class is stored under its own names."""
    names = getattr(kind, "_fields", None) or [each.name for each in fields(kind)]
    return Layout(name, kind, dict(zip(names, names)))

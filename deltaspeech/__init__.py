"""Speech features and acoustic models.

Names are imported on first use, so that the command line starts without loading numba.
"""

from importlib import import_module
from typing import Any

__version__ = "0.4.0"

_HOMES = {
    "Corpus": "corpus.corpus",
    "GMMHMM": "estimators.gmmhmm",
    "MelSettings": "frontend.settings",
    "Utterance": "corpus.corpus",
    "features": "frontend.extract",
    "fetch": "corpus.download",
    "mfcc": "frontend.extract",
    "fbank": "frontend.extract",
    "FeatureStream": "frontend.stream",
    "read_features": "formats.features",
    "read_feature_archive": "formats.features",
    "normalize_text": "corpus.text",
    "info": "recognizer.info",
    "generate": "gaussian.generation",
    "trajectory_score": "gaussian.generation",
    "to_audio": "frontend.inversion",
    "write_features": "extraction.export",
    "cmvn": "frontend.normalize",
    "FrameModel": "acoustic.protocol",
    "PathModel": "acoustic.protocol",
    "Recognizer": "recognizer.recognizer",
    "Settings": "training.settings",
    "load": "recognizer.recognizer",
    "train": "training.train",
    "compare": "experiment.compare",
    "run": "experiment.recipes",
    "ARHMM": "estimators.arhmm",
    "TrajectoryHMM": "estimators.trajectoryhmm",
    "LDS": "estimators.lds",
    "FactorAnalysis": "estimators.factor",
    "SPCA": "estimators.factor",
    "PCA": "estimators.factor",
    "ARProcess": "williams.autoregression",
    "DifferenceForm": "williams.difference",
    "ProductOfExperts": "williams.product",
    "MarkovMesh": "williams.fields",
    "MarkovField": "williams.fields",
    "speak": "recognizer.speaking",
    "align": "recognizer.alignments",
    "plot_spectrogram": "plots.speech",
    "plot_features": "plots.speech",
    "plot_alignment": "plots.speech",
    "plot_trajectory": "plots.speech",
    "plot_candidates": "plots.speech",
    "plot_errors": "plots.results",
    "plot_densities": "plots.results",
    "plot_speakers": "plots.results",
    "plot_confusions": "plots.results",
    "plot_training": "plots.results",
    "plot_autocorrelation": "plots.results",
    "draw_features": "plots.clips",
    "draw_score": "plots.clips",
    "InputError": "errors",
    "Windows": "gaussian.windows",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

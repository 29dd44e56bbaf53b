"""Telling a feature file's format from its extension."""

import os

from deltaspeech.runtime.files import PathLike

_HTK = (".htk", ".mfc", ".mfcc", ".fea", ".fbank", ".fbk", ".plp")
_FORMATS = {".npy": "npy", ".npz": "npz", ".ark": "ark"} | dict.fromkeys(_HTK, "htk")


def format_of(path: PathLike) -> str | None:
    """Return npy, npz, htk or ark, or None if the extension is not a feature file's."""
    return _FORMATS.get(os.path.splitext(path)[1].lower())

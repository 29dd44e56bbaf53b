"""Where a model file may be written."""

import json
import zipfile
from pathlib import Path

from deltaspeech.errors import InputError
from deltaspeech.runtime.archive import FORMAT
from deltaspeech.runtime.extensions import has_format_extension
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.outputs import Outputs, one_file


def claim_model(path: PathLike) -> Outputs:
    outputs = one_file(path, _is_untouched_model)
    extension = Path(path).suffix
    if has_format_extension(Path(path)) and extension.lower() != ".zip":
        raise InputError(f"{path}: a model is not written as {extension}; use .model")
    return outputs


def _is_untouched_model(path: Path) -> bool:
    """deltaspeech gives a model's members no date, and tools that edit a zip file give them one."""
    undated = zipfile.ZipInfo().date_time
    try:
        with zipfile.ZipFile(path) as archive:
            dates = {member.date_time for member in archive.infolist()}
            return dates == {undated} and json.loads(archive.read("index.json"))["format"] == FORMAT
    except OSError, ValueError, LookupError, TypeError, zipfile.BadZipFile:
        return False

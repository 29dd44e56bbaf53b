"""Refusing output paths whose extension promises a format that would not be written."""

from pathlib import Path

from deltaspeech.errors import InputError

# Other suffixes, as in ``features.train`` or ``words.v2``, are part of the name.
_FORMAT_NAMES = """
    txt text csv tsv json jsonl xml yaml yml toml md html htm tex doc docx xls xlsx ods
    ctm stm trn textgrid srt vtt ass eaf lab mlf scp arpa
    npy npz ark htk mfc mat h5 hdf hdf5 nc parquet feather arrow sqlite db
    pkl pickle joblib pt pth ckpt onnx safetensors gguf tflite pb keras
    wav flac mp3 ogg opus m4a aac aif aiff au sph wma mp4 mov mkv webm avi
    png jpg jpeg gif svg pdf eps tif tiff webp
    zip tar gz tgz bz2 xz zst 7z
"""
_FORMAT_EXTENSIONS = frozenset(f".{name}" for name in _FORMAT_NAMES.split())


def has_format_extension(path: Path) -> bool:
    """Return whether `path` ends in the extension of a well-known file format."""
    return path.suffix.lower() in _FORMAT_EXTENSIONS


def check_directory_name(path: Path) -> None:
    """Raise `InputError` if a directory named like a file would be created at `path`."""
    if has_format_extension(path) and not path.exists():
        raise InputError(
            f"{path}: the output is a directory, not a {path.suffix} file; "
            "give a name without that extension"
        )

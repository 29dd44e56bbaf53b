"""What to tell a user whose command has run out of memory."""

import errno
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

# By the module that asked for the memory, or a package above it.
_PLACES = {
    "deltaspeech.runtime.archive": "the model does not fit, so train a smaller one",
    "deltaspeech.formats.features": "a feature file is read whole, so split it into smaller ones",
    "deltaspeech.acoustic.neural": "set a lower hybrid.width or hybrid.depth",
}
_TRAINING = "cut long utterances into segments, or spread the work over machines with --scheduler"
_COMMANDS = {
    "run": _TRAINING,
    "compare": _TRAINING,
    "train": _TRAINING,
    "recognize": "narrow the search with --set search.most, or give fewer recordings at a time",
    "score": "every frame is held, so score a shorter recording",
    "align": "split long recordings with their transcripts, or align fewer at a time",
    "generate": "give a shorter text",
    "features": "ask for fewer filters or deltas",
    "info": "describe fewer files at a time",
}
# The settings with which memory grows, by the part of the key after its last dot.
_SIZES = frozenset([
    "states", "gaussians", "mixtures", "tied_states", "dimensions", "full_dimensions", "splice",
    "order", "latent", "width", "depth", "beam", "most", "margin", "candidates",
])  # fmt: skip


@contextmanager
def naming_remedies(arguments: Sequence[str]) -> Iterator[None]:
    """Turn a failure to get memory into a `MemoryError` that says what would need less."""
    try:
        yield
    except (MemoryError, OSError, RuntimeError) as error:
        if not _is_lack_of_memory(error):
            raise
        frames = traceback.walk_tb(error.__traceback__)
        modules = [frame.f_globals.get("__name__", "") for frame, _ in frames]
        traceback.clear_frames(error.__traceback__)  # They hold the large arrays.
        advice = "\n  ".join(dict.fromkeys(_remedies(arguments, modules)))
        raise MemoryError(f"out of memory. To need less:\n  {advice}") from None


def _is_lack_of_memory(error: Exception) -> bool:
    """The system, PyTorch and `threading` each have their own way to say so."""
    if isinstance(error, RuntimeError):
        return "can't allocate memory" in str(error) or "can't start new thread" in str(error)
    return not isinstance(error, OSError) or error.errno == errno.ENOMEM


def _remedies(arguments: Sequence[str], modules: Sequence[str]) -> Iterator[str]:
    """Yield those that apply, likeliest first. `modules` were running when memory ran out."""
    words = [part for word in arguments for part in word.split("=", word.startswith("--"))]
    command, options = next(iter(words), ""), list(pairwise(words))
    places = [say for name, say in _PLACES.items() if any(e.startswith(name) for e in modules)]
    yield from places
    if "--lm" in words:
        yield "prune the language model, or give it fewer words"
    if "--phrases" in words:
        yield "list fewer phrases"
    keys = [value.partition("=")[0] for name, value in options if name in ("--set", "--vary")]
    unnamed = [key for key in keys if not any(key in each for each in places)]
    if sizes := [key for key in unnamed if key.rpartition(".")[2] in _SIZES]:
        yield f"lower {' or '.join(sizes)}"
    if "--vary" in words:
        yield "sweep fewer points at a time, since each keeps its models until the end"
    if any(each.startswith("concurrent.futures") for each in modules):  # One thread needs no pool.
        yield "use fewer threads with --jobs"
    if not places:
        yield _COMMANDS.get(command, "close other programs")

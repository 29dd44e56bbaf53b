"""Speech from a trained recogniser: its Gaussians, read as a model that generates statics."""

import numpy as np

from deltaspeech.errors import InputError
from deltaspeech.formats.audio import get_audio_format, write_audio
from deltaspeech.frontend.inversion import to_audio
from deltaspeech.gaussian.generation import compensated
from deltaspeech.recognizer.first_pass import FirstPass
from deltaspeech.recognizer.recognizer import Recognizer, load
from deltaspeech.recognizer.segments import typical_states
from deltaspeech.recognizer.transcripts import prepare_text
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.outputs import guarding, one_file

_PEAK = 0.5  # of full scale. A model knows levels only relative to a clip's loudest frame.


def speak(
    model: Recognizer | PathLike, text: str, out: PathLike | None = None, *,
    trajectory: bool = True, global_variance: bool = False, force: bool = False,
) -> np.ndarray:  # fmt: skip
    """Samples of a text at the model's rate, which are also written to the audio file `out`.

    The statics are those of `Recognizer.generate`, or without `trajectory` the HMM's stepwise
    means. `global_variance` stretches them to the spread of a sample from the model.
    """
    with guarding(model, force=force):
        output = None if out is None else one_file(out)
    if out is not None:
        get_audio_format(out)  # Refuses an unknown extension before the synthesis.
    recognizer = model if isinstance(model, Recognizer) else load(model)
    if recognizer.first_pass.front_end.columns:
        raise InputError(
            "the model was trained on features computed elsewhere, which have no sound"
        )
    if not text.strip():
        raise InputError("the text has no words")
    means, variances = recognizer.generate(text) if trajectory else _stepwise(recognizer, text)
    statics = compensated(means, variances, True) if global_variance else means
    samples = audible(recognizer.first_pass, statics)
    if out is not None and output:
        with output.replacing():
            write_audio(out, samples, recognizer.sample_rate)
    return samples


def audible(first_pass: FirstPass, statics: np.ndarray) -> np.ndarray:
    """Undo the normalisation of (T, D) statics as for an average speaker, and make them sound."""
    normalizer, front_end = first_pass.normalizer, first_pass.front_end
    frames = normalizer.mean + np.sqrt(normalizer.variance) * statics
    if front_end.mel.style == "htk":  # A recogniser has the level first, and HTK has it last.
        frames = np.roll(frames, -1, axis=1)
    samples = to_audio(frames, front_end.sample_rate, front_end.mel)
    return samples * np.float32(_PEAK / max(float(abs(samples).max()), 1e-30))


def _stepwise(recognizer: Recognizer, text: str) -> tuple[np.ndarray, np.ndarray]:
    first_pass, text = prepare_text(recognizer.first_pass, recognizer.normalize_text, text)
    mixtures, size = first_pass.hmm.mixtures, len(first_pass.normalizer.mean)
    components = mixtures.heaviest[typical_states(first_pass, text.split())]
    return mixtures.means[components, :size], mixtures.variances[components, :size]

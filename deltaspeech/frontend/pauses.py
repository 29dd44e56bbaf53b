"""Finding where sounds begin and where pauses follow them, from band powers, without looking ahead.

The background at a frame is each band's least mean power over the length of a pause. A frame
sounds if its power over the background's, averaged across the bands, passes a threshold. Every
level is relative, to that background or to the stretch's own peak, so loudness plays no part.
"""

import numpy as np

from deltaspeech.runtime.jit import inline, kernel, subroutine

PAUSE = 30  # frames of 10 ms without sound, which end a stretch
_RUN = 6  # frames in a row, which a click does not fill
_MEAN = 8  # frames in one estimate of the background
HISTORY = PAUSE + _MEAN + _RUN  # frames before the present one that are looked at

# Ratios of power.
_OVER_BACKGROUND = 5.0
_CLEAR_FALL = 16.0  # from the peak, to a background that has not been heard before
_FADED = 1000.0  # from the peak, to where even a changing sound is no longer part of the stretch

# The places of the state's values. Each band's least background since the last pause follows them.
ONSET, PEAK, _BANDS = 0, 1, 2
NO_ONSET = -1


def fresh_state(n_bands: int) -> np.ndarray:
    """The state for `next_pause` where sound may be under way already, as at the start."""
    return np.r_[NO_ONSET, 0.0, np.full(n_bands, np.inf)]


def state_after_pause(n_bands: int) -> np.ndarray:
    """The state for `next_pause` in which nothing counts until an onset. Its peak is negative."""
    return np.r_[NO_ONSET, -1.0, np.full(n_bands, np.inf)]


@kernel
def next_pause(
    powers: np.ndarray, first: int, start: int, stop: int, pause: int, state: np.ndarray
) -> int:
    """Return the first frame from `start` to `stop` that completes a pause, or else `stop`.

    `powers` is (frames, bands), and its row 0 is frame `first`. It must reach `HISTORY` frames
    back from `start`, or to the recording's beginning. `state` is updated with the frame of the
    stretch's onset and with its peak, which is the greatest power held for `_RUN` frames.
    """
    background, quietest = np.empty(powers.shape[1]), state[_BANDS:]
    means = np.empty((pause - _MEAN + 1, powers.shape[1]))  # a ring of the latest
    means[:] = np.inf
    for t in range(max(start - first - len(means), _MEAN - 1), stop - first):
        for band in range(powers.shape[1]):
            total = 0.0
            for back in range(_MEAN):
                total += powers[t - back, band]
            means[t % len(means), band] = total / _MEAN
        if t < start - first:
            continue
        for band in range(powers.shape[1]):
            least = np.inf
            for row in range(len(means)):
                least = min(least, means[row, band])
            background[band], quietest[band] = least, min(quietest[band], least)
        if state[ONSET] == NO_ONSET and _run(powers, t, background, 0.0) == _RUN:
            state[ONSET], state[PEAK] = first + t - _RUN + 1, max(state[PEAK], 0.0)
        if state[PEAK] < 0:
            continue
        held = np.inf
        for back in range(_RUN):
            held = min(held, _total(powers[t - back]))
        state[PEAK] = max(state[PEAK], held)
        if first + t >= state[ONSET] + _RUN + pause and _is_pause(
            powers, t, pause, background, state
        ):
            return first + t
    return stop


@subroutine
def _is_pause(
    powers: np.ndarray, t: int, pause: int, background: np.ndarray, state: np.ndarray
) -> bool:
    """Whether the last `pause` frames hold no sound, and are not one steady sound, like a vowel."""
    fell = _total(background) * _CLEAR_FALL < state[PEAK]
    returned = state[ONSET] != NO_ONSET and _ratio(background, state[_BANDS:]) < _OVER_BACKGROUND
    faded = state[PEAK] / _FADED
    if not (fell or returned) or _run(powers, t, background, faded):
        return False
    latest = t
    while latest > t - pause and _run(powers, latest, background, faded) < _RUN:
        latest -= 1
    return latest == t - pause


@subroutine
def _run(powers: np.ndarray, t: int, background: np.ndarray, least: float) -> int:
    """Count the frames in a row, back from t and up to `_RUN`, that sound and exceed `least`."""
    for back in range(min(_RUN, t + 1)):
        frame = powers[t - back]
        if _total(frame) <= least or _ratio(frame, background) <= _OVER_BACKGROUND:
            return back
    return min(_RUN, t + 1)


@inline
def _ratio(power: np.ndarray, background: np.ndarray) -> float:
    total = 0.0
    for band in range(len(power)):
        total += power[band] / background[band]
    return total / len(power)


@inline
def _total(power: np.ndarray) -> float:
    total = 0.0
    for band in range(len(power)):
        total += power[band]
    return total

"""Telling the user where a trained first pass is not of the size that the settings asked for."""

from collections.abc import Iterator

import numpy as np

from deltaspeech.recognizer.first_pass import FirstPass
from deltaspeech.training.settings import Settings

_ROUNDING = 0.05  # of `gaussians`, which is shared among the states in whole numbers
_LEAST_LOST = 0.005  # of the frames; pruning alone loses fewer


def unmet_settings(settings: Settings, first_pass: FirstPass, lost: float) -> Iterator[str]:
    """A sentence for each. `lost` is the share of the training frames that no path covered."""
    sizes, tying = np.diff(first_pass.hmm.mixtures.first), first_pass.tying
    states, gaussians, untied = len(sizes), int(sizes.sum()), int(tying.first[-1])
    scarce = "a state gets at most one Gaussian for every 25 of its frames"
    if settings.mixtures and gaussians < settings.mixtures * states:
        yield (
            f"mixtures={settings.mixtures} gave {gaussians:,} Gaussians in {states:,} states, "
            f"not {settings.mixtures * states:,}: {scarce}"
        )
    if settings.gaussians and abs(gaussians / settings.gaussians - 1) > _ROUNDING:
        cause = scarce if gaussians < settings.gaussians else "every state needs at least one"
        if settings.mixtures:
            cause = "mixtures takes its place"
        elif np.abs(gaussians - settings.gaussians) < states / 2 and states < settings.gaussians:
            cause = "each state's share is rounded"
        yield f"gaussians={settings.gaussians} gave {gaussians:,} in {states:,} states: {cause}"
    if settings.tied_states and states != settings.tied_states:
        if settings.tied_states < untied:
            cause = f"the units have {untied:,} before any is split by context"
        elif len(tying.sets):
            cause = "no further split by context leaves 50 frames on each side"
        else:
            cause = "states are split only with context=true"
        yield f"tied_states={settings.tied_states} gave {states:,} states: {cause}"
    elif settings.context and not settings.tied_states and not tying.uses_context:
        yield "context=true split no state: there is too little data, or gaussians is too low"
    if settings.states and lost > _LEAST_LOST:
        yield (
            f"states={settings.states} left {lost:.1%} of the frames out of training: "
            "an utterance needs a frame for each state of its transcript"
        )
    for system in "arhmm", "lds":
        if (most := settings.options.get(system, {}).get("mixtures", 0)) > sizes.max():
            yield (
                f"{system}.mixtures={most} gives at most {sizes.max()} in a state: "
                "no state gets more than it has in hmm"
            )

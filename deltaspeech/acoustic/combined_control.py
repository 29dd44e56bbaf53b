"""`combined-control`: the members of `combined`, with each dynamic one replaced by its control."""

from collections.abc import Sequence
from typing import Any

from deltaspeech.acoustic.combined import Combined
from deltaspeech.acoustic.controls import DYNAMIC


class CombinedControl(Combined):
    @classmethod
    def builds_on(cls, settings: Any) -> Sequence[str]:
        return list(dict.fromkeys(DYNAMIC.get(name, name) for name in super().builds_on(settings)))

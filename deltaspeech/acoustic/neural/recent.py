"""A store of the latest results, so that a search does not run a network twice on an utterance."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock

import numpy as np


class Recent:
    """Arrays by key, up to so many bytes. The least recently used go first. It is thread-safe."""

    def __init__(self, most_bytes: int) -> None:
        self.free = most_bytes
        self.arrays: OrderedDict[Hashable, np.ndarray] = OrderedDict()
        self.lock = Lock()

    def get(self, key: Hashable, compute: Callable[[], np.ndarray]) -> np.ndarray:
        with self.lock:
            if key in self.arrays:
                self.arrays.move_to_end(key)
                return self.arrays[key]
        array = compute()
        with self.lock:
            if self.arrays.setdefault(key, array) is array:
                self.free -= array.nbytes
            while self.free < 0:
                self.free += self.arrays.popitem(last=False)[1].nbytes
        return array

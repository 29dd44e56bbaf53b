"""Where one machine keeps shards: in memory up to a fixed amount, and beyond it in files."""

import pickle
import tempfile
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from deltaspeech.runtime.files import writing


class Shelved:
    """A handle on one shard. Its memory or its private file goes when the handle does."""

    shard: Any = None
    path: Path | None = None

    def load(self) -> Any:
        if self.path is None:
            return self.shard
        with self.path.open("rb") as file:
            return pickle.load(file)


class Shelf:
    def __init__(self, folder: Path, memory: int) -> None:
        self.folder, self.memory, self._sizes = folder, memory, dict[int, int]()

    def put(self, shard: Any) -> Shelved:
        handle, buffers = Shelved(), list[pickle.PickleBuffer]()
        data = pickle.dumps(shard, protocol=5, buffer_callback=buffers.append)
        size = len(data) + sum(each.raw().nbytes for each in buffers)
        if sum(list(self._sizes.values())) + size <= self.memory:
            # A copy has that size for certain, unlike views, which keep larger arrays alive.
            copies = [np.array(each.raw()) for each in buffers]
            handle.shard, self._sizes[id(handle)] = pickle.loads(data, buffers=copies), size
            weakref.finalize(handle, self._sizes.pop, id(handle))
            return handle
        place = f"the temporary folder {self.folder.parent} (TMPDIR chooses another)"
        with writing(place), tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as file:
            handle.path = Path(file.name)
            weakref.finalize(handle, handle.path.unlink, missing_ok=True)
            pickle.dump(shard, file, protocol=5)
        return handle

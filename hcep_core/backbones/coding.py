"""Compressing patch vectors as the backbone gives them, into a temporary file, so that memory does not grow."""

from collections.abc import Hashable, Sequence
from tempfile import TemporaryFile

import numpy as np

from hcep_core.backbones.patches import Patches
from hcep_core.linalg.sampling import sample_of
from hcep_core.patches.codes import Codebook, as_records, encode_weights
from hcep_core.runtime.paths import home

_HELD = 200
"""Images are coded so many at a time, and the first such lot is what a new codebook is learnt from."""


def sample_first(numbers: Sequence[int]) -> list[int]:
    """The order in which to give a coder images: a random sample for its codebook, and then the rest as they lie."""
    return list(dict.fromkeys([*sample_of(np.array(numbers), _HELD).tolist(), *numbers]))


class PatchCoder:
    """Takes images' patches under any keys, and gives back their records, as ``PatchCodes`` holds them."""

    def __init__(self, book: Codebook | None = None) -> None:
        home().mkdir(parents=True, exist_ok=True)
        self._file = TemporaryFile(dir=home())  # noqa: SIM115 (it goes with this object)
        self._book = book
        self._waiting: list[Patches] = []
        self._numbers: dict[Hashable, int] = {}

    def __del__(self) -> None:
        self._file.close()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._numbers

    def add(self, key: Hashable, patches: Patches) -> None:
        self._numbers[key] = len(self._numbers)
        self._waiting.append(patches)
        if len(self._waiting) == _HELD:
            self.finish()

    def finish(self) -> Codebook:
        """Code the images that wait. Call it after the last, and before ``record``."""
        self._book = self._book or Codebook.learn(np.concatenate([row for p in self._waiting for row in p.vectors]))
        for patches in self._waiting:
            codes = self._book.encode(patches.vectors)
            record = as_records(codes[None], encode_weights(patches.weights)[None], np.array([patches.window]))
            self._type = record.dtype
            self._file.write(record.tobytes())
        self._waiting = []
        return self._book

    def record(self, key: Hashable) -> np.ndarray:
        self._file.seek(self._numbers[key] * self._type.itemsize)
        return np.frombuffer(self._file.read(self._type.itemsize), self._type)[0]

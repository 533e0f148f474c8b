"""Features for rows that have none."""

from typing import Literal

import numpy as np
import pyarrow as pa

from hopline._arrays import Float32s, Mask
from hopline.workers.tables.arrow import nulls
from hopline.workers.tables.as_text import as_text
from hopline.workers.tables.encoders.base import Encoder
from hopline.workers.tables.encoders.counting import hash_text


class RandomEncoder(Encoder):
    """Signs that follow from a row's id alone, so it has the same ones in every table."""

    type: Literal["random"] = "random"
    length: int

    def value_names(self) -> list[str]:
        return [f"random[{place}]" for place in range(self.length)]

    def fill(self, values: pa.Array, out: Float32s) -> Mask:
        ids = as_text(values)
        words = np.stack([hash_text(ids, seed) for seed in range(-(-self.length // 64))], axis=1)
        out[:] = np.unpackbits(words.view(np.uint8), axis=1, count=self.length)
        out *= 2
        out -= 1
        return nulls(ids)

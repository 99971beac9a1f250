"""The image features that need no download, at the size and in the colours that a column has."""

from typing import ClassVar

import numpy as np
import polars as pl

from classwise.features.images.decode import BACKGROUND, Source, open_image, read_column, read_each
from classwise.features.images.descriptors import (
    N_COLOURS,
    N_GRADIENTS,
    N_PIXELS,
    SMALL_SIDE,
    describe_images,
)
from classwise.runtime.progress import Progress
from classwise.runtime.records import record, require

_SIDES = (SMALL_SIDE, 2 * SMALL_SIDE)
_BATCH = 128
_PROBED = 100


@record("image.builtin")
class BuiltinFeatures:
    """Images are squeezed to `side` by `side` pixels, in colour or in grey."""

    kind: ClassVar[str] = "image"
    dtype: ClassVar[type] = np.uint8

    side: int
    colour: bool

    @property
    def sections(self) -> tuple[tuple[int, float], ...]:
        """The width and the weight of pixels, gradients and colour."""
        return ((N_PIXELS, 1.0), (N_GRADIENTS, 2.0), (N_COLOURS, 1.0))[: 3 if self.colour else 2]

    @property
    def width(self) -> int:
        return sum(width for width, _ in self.sections)

    def pixels(self, source: Source | None) -> np.ndarray:
        """Return an image as the uint8 square that `features` takes a stack of."""
        from PIL.Image import Resampling

        size = (self.side, self.side)
        if source is None:
            return np.full((*size, 3) if self.colour else size, BACKGROUND, np.uint8)
        image, mode = open_image(source, 2 * self.side), "RGB" if self.colour else "L"
        if image.size != size:
            image = image.resize(size, Resampling.BILINEAR, reducing_gap=3)
        return np.asarray(image if image.mode == mode else image.convert(mode))

    def features(self, images: np.ndarray) -> np.ndarray:
        return describe_images(images)

    def extract(self, column: pl.Series, progress: Progress | None = None) -> np.ndarray:
        return read_column(self, column, _BATCH, progress)

    def check(self) -> None:
        require(isinstance(self.side, int) and self.side in _SIDES, "a side of 28 or 56")


def fit_builtin(column: pl.Series) -> BuiltinFeatures:
    """Choose the size and the colours from images spread over the column."""

    def probe(source: Source) -> tuple[int, bool]:
        image = open_image(source, _SIDES[1])
        small = np.asarray(image.resize((16, 16)).convert("RGB"))
        return max(image.size), bool(np.ptp(small, axis=2).max() > 4)

    known = column.drop_nulls()
    probed, _ = read_each(known, range(0, len(known), max(1, len(known) // _PROBED)), probe)
    sizes, colours = zip(*probed.values(), strict=True) if probed else ((0,), (False,))
    return BuiltinFeatures(_SIDES[int(np.median(sizes) > 1.1 * SMALL_SIDE)], any(colours))

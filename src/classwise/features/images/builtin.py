"""The image features that need no download, at the size and in the colours that a column has."""

from typing import ClassVar

import numpy as np
import polars as pl

from classwise.features.images import descriptors
from classwise.features.images.decode import BACKGROUND, Source, open_image, read_each
from classwise.features.images.descriptors import N_COLOURS, N_GRADIENTS, N_PIXELS, SMALL_SIDE
from classwise.runtime.records import record, require

_SIDES = (SMALL_SIDE, 2 * SMALL_SIDE)
_SAMPLE_IMAGES = 100


@record("image.builtin")
class BuiltinFeatures:
    """Images are resized to `side` by `side` pixels, in colour or in grey."""

    kind: ClassVar[str] = "image"
    dtype: ClassVar[type] = np.uint8
    batch_size: ClassVar[int] = 128

    side: int
    colour: bool

    @property
    def sections(self) -> tuple[tuple[int, float], ...]:
        """The width and the weight of pixels, gradients and colour."""
        grey = (N_PIXELS, 1.0), (N_GRADIENTS, 2.0)
        return (*grey, (N_COLOURS, 1.0)) if self.colour else grey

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
        return descriptors.describe_images(images)

    def check(self) -> None:
        require(isinstance(self.side, int) and self.side in _SIDES, "a side of 28 or 56")


def fit_builtin(column: pl.Series) -> BuiltinFeatures:
    """Choose the size and the colours from images spread over the column."""

    def size_and_colour(source: Source) -> tuple[int, bool]:
        image = open_image(source, _SIDES[1])
        small = np.asarray(image.resize((16, 16)).convert("RGB"))
        return max(image.size), bool(np.ptp(small, axis=2).max() > 4)

    known = column.drop_nulls()
    step = max(1, len(known) // _SAMPLE_IMAGES)
    sampled, _ = read_each(known, range(0, len(known), step), size_and_colour)
    sizes, colours = zip(*sampled.values(), strict=True) if sampled else ((0,), (False,))
    side = _SIDES[1] if np.median(sizes) > 1.1 * SMALL_SIDE else _SIDES[0]
    return BuiltinFeatures(side, any(colours))

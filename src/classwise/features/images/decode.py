"""Opening images as people save them, and naming those that cannot be opened."""

import io
import struct
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from classwise.errors import InputError
from classwise.runtime.progress import Progress, map_with_progress

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 89_000_000

BACKGROUND = 128  # Behind transparency. Neither a black nor a white drawing vanishes on grey.

_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP", "TIFF", "PPM")  # Some others run a program.
_NAMED = 10

Source = str | bytes


class UnreadableImages(InputError):
    """Some images cannot be used. `reasons` has a sentence for each of their row positions.

    `features` has every row, with a blank image for each of those, for whoever can go on.
    """

    def __init__(self, reasons: dict[int, str], features: np.ndarray) -> None:
        self.reasons, self.features = reasons, features
        super().__init__(describe_unreadable(reasons))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reasons, self.features)


def describe_unreadable(reasons: dict[int, str]) -> str:
    """Return the first few reasons, and how many more there are."""
    more = f" So it is with {len(reasons) - _NAMED:,} more." if len(reasons) > _NAMED else ""
    return " ".join(list(reasons.values())[:_NAMED]) + more


def open_image(source: Source, at_least: int) -> "Image":
    """Return an upright, opaque image in mode L or RGB. A JPEG may shrink to `at_least` a side."""
    from PIL import Image, ImageOps

    with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
        image: Image.Image = Image.open(file, formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image.draft(None, (at_least, at_least))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode[0] in "IF":
        image = Image.fromarray(_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        backdrop = Image.new("RGBA", image.size, (BACKGROUND,) * 3)
        image = Image.alpha_composite(backdrop, image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _eight_bits(values: np.ndarray) -> np.ndarray:
    """Scale deep greys by their own peak, as most use only part of their range."""
    values = np.nan_to_num(values.astype(np.float32), posinf=0).clip(0)
    return np.rint(values / (values.max() or 1) * 255).astype(np.uint8)


def read_each(
    column: pl.Series, rows: range, read: Callable[[Source], Any]
) -> tuple[dict[int, Any], dict[int, str]]:
    """Return `read` of each image in these rows, and the reason for each that failed."""
    from PIL.Image import DecompressionBombError, UnidentifiedImageError

    results, reasons = {}, {}
    for row, source in zip(rows, column[rows.start : rows.stop : rows.step], strict=True):
        try:
            if source is not None:
                results[row] = read(source)
            continue
        except DecompressionBombError:
            problem = f"has more than {MAX_PIXELS // 10**6} million pixels"
        except UnidentifiedImageError:
            problem = "is not a PNG, JPEG, GIF, BMP, WebP, TIFF or PPM image"
        except (OSError, ValueError, SyntaxError, TypeError, EOFError, struct.error) as error:
            problem = f"cannot be read ({getattr(error, 'strerror', None) or error})"
        name = f"'{source}'" if isinstance(source, str) else f"The image in row {row + 1}"
        reasons[row] = f"{name} {problem}."
    return results, reasons


def read_column(maker: Any, column: pl.Series, batch: int, progress: Progress | None) -> np.ndarray:
    """Return `maker.features` of `maker.pixels` of each image. A missing image is a blank one."""
    blank = maker.pixels(None)
    out = np.empty((len(column), maker.width), maker.dtype)

    def fill(rows: range) -> dict[int, str]:
        images, reasons = read_each(column, rows, maker.pixels)
        out[rows.start : rows.stop] = maker.features(np.array([images.get(r, blank) for r in rows]))
        return reasons

    batches = [range(len(column))[at : at + batch] for at in range(0, len(column), batch)]
    failures = map_with_progress(fill, batches, "Reading images", progress)
    if reasons := {row: reason for each in failures for row, reason in each.items()}:
        raise UnreadableImages(reasons, out)
    return out

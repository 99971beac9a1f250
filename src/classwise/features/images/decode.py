"""Opening images as people save them, and naming those that cannot be opened."""

import io
import struct
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from classwise.runtime.progress import Progress, map_with_progress

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 89_000_000

BACKGROUND = 128  # Behind transparency. Neither a black nor a white drawing vanishes on grey.

_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP", "TIFF", "PPM")  # Some others run a program.
_MAX_NAMED = 10

Source = str | bytes


def describe_unreadable(reasons: dict[int, str]) -> str:
    """Return the first few reasons, and how many more there are."""
    n_more = len(reasons) - _MAX_NAMED
    more = f" So it is with {n_more:,} more." if n_more > 0 else ""
    return " ".join(list(reasons.values())[:_MAX_NAMED]) + more


def open_image(source: Source, min_side: int) -> "Image":
    """Return an upright, opaque image in mode L or RGB. A JPEG may shrink to `min_side` a side."""
    from PIL import Image, ImageOps

    with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
        image: Image.Image = Image.open(file, formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image.draft(None, (min_side, min_side))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode[0] in "IF":
        image = Image.fromarray(_to_uint8(np.asarray(image)))
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, (BACKGROUND,) * 3)
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _to_uint8(values: np.ndarray) -> np.ndarray:
    """Scale 16-bit and float images by their maximum, as most use only part of their range."""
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


def read_images(
    reader: Any, column: pl.Series, progress: Progress | None = None
) -> tuple[np.ndarray, dict[int, str]]:
    """Return the features of each image, and the reason for each row whose image is unreadable.

    The `reader` is `BuiltinFeatures` or a `Backbone`. A missing or unreadable image is a blank one.
    """
    blank = reader.pixels(None)
    out = np.empty((len(column), reader.width), reader.dtype)

    def fill(rows: range) -> dict[int, str]:
        images, reasons = read_each(column, rows, reader.pixels)
        out[rows] = reader.features(np.array([images.get(row, blank) for row in rows]))
        return reasons

    n_rows, size = len(column), reader.batch_size
    batches = [range(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
    failures = map_with_progress(fill, batches, "Reading images", progress)
    return out, {row: reason for batch in failures for row, reason in batch.items()}

"""Built-in image features: pixels, histograms of oriented gradients, and colour.

An image is a square of 28 or 56 pixels a side, on a grid of 7 by 7 cells. Its features are bytes:

- the square root of its brightness at 28 by 28, which brings out detail in the dark;
- histograms of oriented gradients (HOG; Dalal and Triggs, 2005), with L1-sqrt normalization in
  every 2 by 2 block of cells so that contrast does not matter;
- for colour, each cell's two opponent hues, and the square roots of a 4 by 4 by 4 histogram.

scikit-image has HOG, but without signed orientations or interpolation between cells.
"""

import math

import numpy as np

from classwise.runtime.jit import kernel

SMALL_SIDE = 28

_CELLS = 7
_ORIENTATIONS = 12  # Over a whole turn, so dark-to-light and light-to-dark edges differ.
_BLOCK_EPSILON = 0.25
_COLOUR_BINS = 4

N_PIXELS = SMALL_SIDE**2
N_GRADIENTS = (_CELLS - 1) ** 2 * 4 * _ORIENTATIONS
N_COLOURS = 2 * _CELLS**2 + _COLOUR_BINS**3


@kernel
def _fill_histograms(grey: np.ndarray, cells: np.ndarray) -> None:
    """Add each gradient to its two nearest orientations in its four nearest cells.

    `cells` has a border of one cell, which takes the votes that fall outside.
    """
    side = len(grey)
    for y in range(side):
        row = (y + 0.5) * _CELLS / side + 0.5
        top = int(row)
        for x in range(side):
            dx = grey[y, min(x + 1, side - 1)] - grey[y, max(x - 1, 0)]
            dy = grey[min(y + 1, side - 1), x] - grey[max(y - 1, 0), x]
            if dx == 0 and dy == 0:
                continue
            magnitude = math.sqrt(dx * dx + dy * dy)
            orientation = (math.atan2(dy, dx) / (2 * math.pi) + 1) * _ORIENTATIONS
            column = (x + 0.5) * _CELLS / side + 0.5
            left, first = int(column), int(orientation)
            for i in range(2):
                for j in range(2):
                    vote = magnitude * (1 - abs(row - top - i)) * (1 - abs(column - left - j))
                    histogram = cells[top + i, left + j]
                    histogram[first % _ORIENTATIONS] += vote * (first + 1 - orientation)
                    histogram[(first + 1) % _ORIENTATIONS] += vote * (orientation - first)


def _hog(grey: np.ndarray) -> np.ndarray:
    cells = np.zeros((len(grey), _CELLS + 2, _CELLS + 2, _ORIENTATIONS), np.float32)
    for image, histograms in zip(grey, cells, strict=True):
        _fill_histograms(image, histograms)
    corners = [cells[:, y : y + _CELLS - 1, x : x + _CELLS - 1] for y in (1, 2) for x in (1, 2)]
    blocks = np.concatenate(corners, axis=3)
    # The epsilon keeps the noise in a flat block small.
    epsilon = _BLOCK_EPSILON * (grey.shape[1] / SMALL_SIDE) ** 2
    blocks /= blocks.sum(axis=3, keepdims=True) + epsilon
    return np.sqrt(blocks)


def _average_pool(images: np.ndarray, side: int) -> np.ndarray:
    step = images.shape[1] // side
    return images.reshape(len(images), side, step, side, step).mean(axis=(2, 4))


def _colours(images: np.ndarray) -> list[np.ndarray]:
    red, green, blue = (_average_pool(images[..., channel], _CELLS) / 255 for channel in range(3))
    channel_bins = (images // (256 // _COLOUR_BINS)).reshape(len(images), -1, 3)
    colour_bins = channel_bins @ _COLOUR_BINS ** np.arange(3)
    shares = [np.bincount(bins, minlength=_COLOUR_BINS**3) / len(bins) for bins in colour_bins]
    return [(1 + red - green) / 2, (1 + (red + green) / 2 - blue) / 2, np.sqrt(shares)]


def describe_images(images: np.ndarray) -> np.ndarray:
    """Return the features of uint8 images, (n, side, side) for grey or (n, side, side, 3)."""
    is_colour = images.ndim == 4
    grey = images @ np.array([0.299, 0.587, 0.114], np.float32) if is_colour else images
    grey = np.sqrt(grey / np.float32(255))
    parts = [_average_pool(grey, SMALL_SIDE), _hog(grey), *(_colours(images) if is_colour else [])]
    features = np.hstack([part.reshape(len(images), -1) for part in parts])
    return (features * 255 + 0.5).astype(np.uint8)

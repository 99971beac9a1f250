"""Built-in image features: pixels, histograms of oriented gradients, and colour.

An image is a square of 28 or 56 pixels a side, on a grid of 7 by 7 cells. Its features are bytes:

- the square root of its brightness at 28 by 28, which brings out detail in the dark;
- each cell's gradients by direction, scaled within every 2 by 2 block of cells so that contrast
  does not matter (Dalal and Triggs, 2005);
- for colour, each cell's two opponent hues, and the square roots of a 4 by 4 by 4 histogram.
"""

import math

import numpy as np

from classwise.runtime.jit import kernel, subroutine

SMALL_SIDE = 28

_CELLS = 7
_DIRECTIONS = 12  # Over a whole turn, so dark-to-light and light-to-dark edges differ.
_QUIET = 0.25
_SHADES = 4

N_PIXELS = SMALL_SIDE**2
N_GRADIENTS = (_CELLS - 1) ** 2 * 4 * _DIRECTIONS
N_COLOURS = 2 * _CELLS**2 + _SHADES**3


@subroutine
def _vote(grey: np.ndarray, cells: np.ndarray) -> None:
    """Add each gradient to its two nearest directions in its four nearest cells.

    `cells` has a border of one cell, which takes the votes that fall outside.
    """
    side = len(grey)
    for y in range(side):
        row = (y + 0.5) * _CELLS / side + 0.5
        top = int(row)
        for x in range(side):
            across = grey[y, min(x + 1, side - 1)] - grey[y, max(x - 1, 0)]
            down = grey[min(y + 1, side - 1), x] - grey[max(y - 1, 0), x]
            if across == 0 and down == 0:
                continue
            strength = math.sqrt(across * across + down * down)
            turn = (math.atan2(down, across) / (2 * math.pi) + 1) * _DIRECTIONS
            column = (x + 0.5) * _CELLS / side + 0.5
            left, first = int(column), int(turn)
            for i in range(2):
                for j in range(2):
                    vote = strength * (1 - abs(row - top - i)) * (1 - abs(column - left - j))
                    cells[top + i, left + j, first % _DIRECTIONS] += vote * (first + 1 - turn)
                    cells[top + i, left + j, (first + 1) % _DIRECTIONS] += vote * (turn - first)


@kernel
def _gradient_cells(grey: np.ndarray, cells: np.ndarray) -> None:
    for i in range(len(grey)):
        _vote(grey[i], cells[i])


def _gradients(grey: np.ndarray) -> np.ndarray:
    cells = np.zeros((len(grey), _CELLS + 2, _CELLS + 2, _DIRECTIONS), np.float32)
    _gradient_cells(grey, cells)
    corners = [cells[:, y : y + _CELLS - 1, x : x + _CELLS - 1] for y in (1, 2) for x in (1, 2)]
    blocks = np.concatenate(corners, axis=3)
    floor = _QUIET * (grey.shape[1] / SMALL_SIDE) ** 2  # Keeps noise in a flat block small.
    blocks /= blocks.sum(axis=3, keepdims=True) + floor
    return np.sqrt(blocks)


def _shrink(images: np.ndarray, side: int) -> np.ndarray:
    step = images.shape[1] // side
    return images.reshape(len(images), side, step, side, step).mean(axis=(2, 4))


def _colours(images: np.ndarray) -> list[np.ndarray]:
    red, green, blue = (_shrink(images[..., channel], _CELLS) / 255 for channel in range(3))
    shades = (images // (256 // _SHADES)).reshape(len(images), -1, 3) @ _SHADES ** np.arange(3)
    shares = [np.bincount(each, minlength=_SHADES**3) / len(each) for each in shades]
    return [(1 + red - green) / 2, (1 + (red + green) / 2 - blue) / 2, np.sqrt(shares)]


def describe_images(images: np.ndarray) -> np.ndarray:
    """Return the features of uint8 images, (n, side, side) for grey or (n, side, side, 3)."""
    is_colour = images.ndim == 4
    grey = images @ np.array([0.299, 0.587, 0.114], np.float32) if is_colour else images
    grey = np.sqrt(grey / np.float32(255))
    parts = [_shrink(grey, SMALL_SIDE), _gradients(grey), *(_colours(images) if is_colour else [])]
    features = np.hstack([part.reshape(len(images), -1) for part in parts])
    return (features * 255 + 0.5).astype(np.uint8)

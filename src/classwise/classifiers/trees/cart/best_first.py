"""The binary heap of searched nodes, with the split that gains most on top."""

import numpy as np

from classwise.classifiers.trees.cart.layout import Record
from classwise.runtime.jit import inline


@inline
def hold(node: Record, progress: Record, heap: np.ndarray) -> None:
    """Add a copy of a node."""
    # Other branches will reorder the features before this node's children are searched.
    node.n_constant, place = 0, progress.n_open
    while place and _goes_first(node, heap[(place - 1) // 2]):
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    heap[place] = node
    progress.n_open += 1


@inline
def take_best(in_hand: np.ndarray, progress: Record, heap: np.ndarray) -> None:
    """Move the top node to `in_hand[0]`."""
    progress.n_open -= 1
    in_hand[0], size, place = heap[0], progress.n_open, 0
    while 2 * place + 1 < size:
        left, right = 2 * place + 1, min(2 * place + 2, size - 1)
        child = right if _goes_first(heap[right], heap[left]) else left
        if _goes_first(heap[size], heap[child]):
            break
        heap[place], place = heap[child], child
    if place < size:
        heap[place] = heap[size]


@inline
def _goes_first(a: Record, b: Record) -> bool:
    return a.gain > b.gain or (a.gain == b.gain and a.index < b.index)

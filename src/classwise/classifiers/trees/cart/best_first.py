"""The binary heap for best-first growth: searched nodes, with the greatest gain on top.

Numba's `heapq` needs a list, which a kernel would have to allocate and could not pause with.
"""

import numpy as np

from classwise.runtime.jit import inline
from classwise.runtime.structs import Struct


@inline
def push(node: Struct, progress: Struct, heap: np.ndarray) -> None:
    """Add a copy of a node."""
    # Other branches will reorder the features before this node's children are searched.
    node.n_constant, position = 0, progress.n_open
    while position and _has_priority(node, heap[(position - 1) // 2]):
        heap[position] = heap[(position - 1) // 2]
        position = (position - 1) // 2
    heap[position] = node
    progress.n_open += 1


@inline
def pop_best(current: np.ndarray, progress: Struct, heap: np.ndarray) -> None:
    """Move the top node to `current[0]`."""
    progress.n_open -= 1
    current[0], size, position = heap[0], progress.n_open, 0
    while 2 * position + 1 < size:
        left, right = 2 * position + 1, min(2 * position + 2, size - 1)
        child = right if _has_priority(heap[right], heap[left]) else left
        if _has_priority(heap[size], heap[child]):
            break
        heap[position], position = heap[child], child
    if position < size:
        heap[position] = heap[size]


@inline
def _has_priority(a: Struct, b: Struct) -> bool:
    return a.gain > b.gain or (a.gain == b.gain and a.index < b.index)

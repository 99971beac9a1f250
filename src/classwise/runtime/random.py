"""Seeded random numbers for kernels.

The generator is SplitMix64 (Steele, Lea and Flood, 2014): a counter and a mixing function. Its
state is a uint64 array of one item, which, unlike a NumPy `Generator`, fits in any kernel's record.
Give each unit of work, such as a tree, its own stream, so that results do not depend on which
thread ran it. `scramble(seed + i)` is the stateless form.
"""

import numpy as np

from classwise.runtime.jit import inline, kernel

_STEP = np.uint64(0x9E3779B97F4A7C15)
_MIX_1, _MIX_2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@inline
def scramble(word: np.uint64) -> np.uint64:
    """Return 64 well-mixed bits for any integer."""
    word = np.uint64(word)
    word = (word ^ (word >> np.uint64(30))) * _MIX_1
    word = (word ^ (word >> np.uint64(27))) * _MIX_2
    return word ^ (word >> np.uint64(31))


@kernel
def seed_stream(state: np.ndarray, seed: int, index: int) -> None:
    """Set `state` to the start of the stream numbered `index` of `seed`."""
    state[0] = scramble(scramble(np.uint64(seed) + _STEP) + np.uint64(index))


def stream(seed: int, index: int = 0) -> np.ndarray:
    """Return the state of the stream numbered `index` of `seed`."""
    state = np.empty(1, np.uint64)
    seed_stream(state, int(seed), int(index))
    return state


@inline
def random_bits(state: np.ndarray) -> np.uint64:
    """Return the next 64 bits."""
    state[0] += _STEP
    return scramble(state[0])


@inline
def random_below(state: np.ndarray, stop: int) -> int:
    """Return an integer in `range(stop)`, for `stop` up to 2^32."""
    high = random_bits(state) >> np.uint64(32)
    return int(np.int64((high * np.uint64(stop)) >> np.uint64(32)))


@inline
def random_unit(state: np.ndarray) -> float:
    """Return a float in [0, 1)."""
    return np.int64(random_bits(state) >> np.uint64(11)) * 2.0**-53


@kernel
def shuffle(state: np.ndarray, items: np.ndarray, count: int) -> None:
    """Move `count` random items to the front of `items`: a partial Fisher-Yates shuffle."""
    for i in range(count):
        j = i + random_below(state, len(items) - i)
        items[i], items[j] = items[j], items[i]

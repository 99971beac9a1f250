import numpy as np
import pytest

from classwise.runtime.jit import kernel
from classwise.runtime.lookup import LOOKUP_LANES, SHORT_TABLE, flags, look_up
from classwise.runtime.vector import convert, load, store


@kernel
def _look_up(table, count, positions, out):
    store(out, 0, look_up(table, count, load(positions, 0, LOOKUP_LANES)))


@kernel
def _unpack(words, out):
    store(out, 0, convert(flags(load(words, 0, 2)), np.uint8))


@pytest.mark.parametrize("count", [1, 16, 17, 32, 33, 256])
def test_look_up_is_indexing(count):
    rng = np.random.default_rng(count)
    table, out = rng.normal(size=max(count, SHORT_TABLE)), np.empty(LOOKUP_LANES)
    positions = np.append(rng.integers(count, size=LOOKUP_LANES - 1), count - 1).astype(np.uint8)
    _look_up(table, count, positions, out)
    assert (out == table[positions]).all()


def test_flags_are_the_bits_from_the_lowest():
    words, out = (
        np.random.default_rng(0).integers(2**64, size=2, dtype=np.uint64),
        np.empty(128, "u1"),
    )
    _unpack(words, out)
    assert out.tolist() == [int(word) >> bit & 1 for word in words for bit in range(64)]

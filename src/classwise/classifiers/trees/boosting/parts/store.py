"""The shards that one process holds, in memory as far as there is room, and else in files.

A shard's file is mapped only while a thread works on it, so its pages leave the resident set again.
The system may still cache them. Arrays that are written often are the last to leave memory.
"""

import math
import mmap
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from classwise.classifiers.trees.boosting.codes import dense_codes
from classwise.classifiers.trees.boosting.gradients import ScoredRows, new_scored_rows
from classwise.classifiers.trees.boosting.histograms import PREFETCH_ROWS
from classwise.classifiers.trees.boosting.layout import RowCells, list_cells
from classwise.classifiers.trees.boosting.parts.batch import Answerer, Batch, Requests, unpack
from classwise.classifiers.trees.boosting.parts.part import CodedRows, Coding, Part, PartTotals
from classwise.classifiers.trees.boosting.protocol import NO_NODE, ShardRequest
from classwise.classifiers.trees.boosting.shard import Shards
from classwise.runtime.pool import parallel_map
from classwise.runtime.stopping import checkpoint
from classwise.runtime.tile import aligned_zeros, round_up

_STATE = ("order", "packed", "scores", "in_bag", "softmax", "derivatives")
_GIVEN = ("weights", "y", "codes", "offsets")
_ALIGNMENT = 64


class Start(NamedTuple):
    """What the shards need to know of all the rows before the first request."""

    first_rows: list[int]  # of each part
    weight_factors: np.ndarray  # for each class
    base: np.ndarray
    request: ShardRequest  # whose types all batches have


class _StoredShard:
    """A shard's arrays. Each is resident, or in the shard's file, or else still all zeros."""

    def __init__(self, coding: Coding, part: int, coded: CodedRows) -> None:
        self.part, self.first_row = part, coded.first_row
        self.n_answered = -1  # batches, once it has started
        self._codes = dense_codes(coded.codes[:, :0].copy())
        self._blocks, offsets = list_cells(
            dense_codes(coded.codes), len(coded.y), coding.layout, coding.blocks, None
        )
        rows = new_scored_rows(coded.y, coded.weights, np.zeros((coding.n_scores, 1)))
        arrays = rows._asdict() | {
            "codes": coded.codes,
            "offsets": offsets,
            "packed": np.empty((coding.n_output_groups, len(rows.y)), np.int64),
            "order": np.empty(len(rows.y) + PREFETCH_ROWS, np.uint32),
        }
        self._forms = {name: (arrays[name].shape, arrays[name].dtype) for name in _STATE + _GIVEN}
        self.sizes = {name: arrays[name].nbytes for name in self._forms}
        self._resident = {name: arrays[name] for name in _GIVEN}
        self._offsets: dict[str, int] = {}
        self._file_size = 0
        self._bounds, self._ranges = np.array([0, len(rows.y)]), np.zeros((1, 1, 2, 2), np.int64)

    def move_to_file(self, name: str, folder: Path) -> None:
        if name in self._offsets and name not in self._resident:
            return
        if name not in self._offsets:
            self._offsets[name] = self._file_size
            self._file_size += round_up(self.sizes[name], _ALIGNMENT)
        self._path = folder / f"{self.part}-{self.first_row}"
        self._path.touch()
        array = self._resident.pop(name, None)
        # Zeros are written too. A full disk is then an error here, and not a crash in a kernel.
        with self._path.open("r+b") as file:
            file.seek(self._offsets[name])
            file.write(bytes(self.sizes[name]) if array is None else array.data)

    def move_to_memory(self, name: str) -> None:
        if name not in self._resident:
            array = aligned_zeros(*self._forms[name])
            if name in self._offsets and array.size:
                array[...] = self.arrays()[name]
            self._resident[name] = array

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays. The file stays mapped for as long as any of them lives."""
        arrays = self._resident.copy()
        if names := self._offsets.keys() - arrays.keys():
            with self._path.open("r+b") as file:
                mapped = mmap.mmap(file.fileno(), 0)
            for name in names:
                offset = self._offsets[name] if self.sizes[name] else 0
                arrays[name] = np.ndarray(*self._forms[name], mapped, offset)
        return arrays

    def start(self, start: Start) -> None:
        arrays = self.arrays()
        arrays["scores"][:] = start.base[:, None]
        if (start.weight_factors != 1).any():
            arrays["weights"] *= start.weight_factors[arrays["y"]]
        self._position, self.n_answered = start.first_rows[self.part] + self.first_row, 0

    def answer(self, n_nodes: int, answerer: Answerer) -> None:
        if self._ranges.shape[1] < n_nodes:
            self._ranges = np.pad(self._ranges, [(0, 0), (0, n_nodes + 64), (0, 0), (0, 0)])
        arrays = self.arrays()
        rows = [arrays[name] for name in ScoredRows._fields[:-2]]
        answerer.add(
            Shards(
                bounds=self._bounds,
                codes=self._codes._replace(dense=arrays["codes"]),
                cells=RowCells(self._blocks, arrays["offsets"]),
                rows=ScoredRows._make([*rows, False, self._position]),
                packed=arrays["packed"],
                order=arrays["order"],
                scratch=answerer.scratch,
                ranges=self._ranges,
                answers=answerer.answers,
            )
        )
        self.n_answered += 1


class ShardStore:
    """Some of the parts of one fit. Its methods may be called from any thread.

    The shards keep at most `room` bytes resident, and the rest in a new folder inside `folder`.
    """

    def __init__(
        self, coding: Coding, n_threads: int, room: float = math.inf, folder: Path | None = None
    ) -> None:
        self._coding, self._room, self._parent_folder = coding, room, folder
        shape = coding.n_output_groups, int(coding.blocks["stop"][-1])
        self._answerers = [
            Answerer(coding.shard_rows, coding.n_scores, shape) for _ in range(n_threads)
        ]
        self._shards: list[_StoredShard] = []
        self._n_bytes = 0
        self._temporary: tempfile.TemporaryDirectory[str] | None = None
        self._lock = threading.Lock()
        self._number, self._total = -1, np.zeros((), np.int64)  # the last batch, and its answer

    def add(self, index: int, load: Callable[[], Part], n_parts: int) -> PartTotals:
        """Load and keep the part numbered `index`, which is one of about `n_parts` here.

        Dask may run a task again after a worker is lost, so this replaces any earlier copy.
        """
        with self._lock:
            self._shards = [shard for shard in self._shards if shard.part != index]
        min_shards = -(-len(self._answerers) // n_parts)
        totals, pieces = self._coding.code(load(), min_shards)
        for coded in pieces:
            shard = _StoredShard(self._coding, index, coded)
            with self._lock:
                checkpoint()
                had_room = self._n_bytes <= self._room
                self._shards.append(shard)
                self._n_bytes += sum(shard.sizes.values())
                if self._n_bytes > self._room:
                    for moved in self._shards if had_room else [shard]:
                        for name in _GIVEN:
                            moved.move_to_file(name, self._folder())
        return totals

    def start(self, start: Start, history: Sequence[Batch] = ()) -> int:
        """Start the new shards, bring them up to date with earlier batches, and count them."""
        with self._lock:
            self._request = start.request
            new = [shard for shard in self._shards if shard.n_answered < 0]
            if new:
                self._place_arrays()
                parallel_map(lambda shard: shard.start(start), new, len(self._answerers))
                for batch in history:
                    requests = unpack(batch, self._request)
                    requests.headers["histogram_node"] = NO_NODE
                    self._answer(requests, new)
            return len(new)

    def answer(self, number: int, batch: Batch) -> np.ndarray:
        """Return the sum of the shards' answers. Asked again, each shard still acts only once."""
        with self._lock:
            if number > self._number:
                self._number, self._total = number, np.zeros((), np.int64)
            if due := [shard for shard in self._shards if shard.n_answered == number]:
                earlier = self._total.copy()
                self._total = self._answer(unpack(batch, self._request), due)
                if earlier.ndim:
                    self._total += earlier
            return self._total

    def close(self) -> None:
        """Drop the shards, and delete their files."""
        with self._lock:
            self._shards, self._answerers = [], []
            if self._temporary:
                self._temporary.cleanup()

    def _folder(self) -> Path:
        self._temporary = self._temporary or tempfile.TemporaryDirectory(
            prefix="shards-", dir=self._parent_folder, ignore_cleanup_errors=True
        )
        return Path(self._temporary.name)

    def _place_arrays(self) -> None:
        kept, n_bytes = [], 0
        for name in _STATE + _GIVEN:
            for shard in self._shards:
                checkpoint()
                n_bytes += shard.sizes[name]
                if n_bytes <= self._room:
                    kept.append((shard, name))
                else:
                    shard.move_to_file(name, self._folder())
        for shard, name in kept:
            checkpoint()
            shard.move_to_memory(name)

    def _answer(self, requests: Requests, shards: list[_StoredShard]) -> np.ndarray:
        waiting, n_nodes = iter(shards), int(requests.headers["n_nodes"].max())

        def work(answerer: Answerer) -> np.ndarray:
            answerer.begin(requests)
            for shard in waiting:
                checkpoint()
                shard.answer(n_nodes, answerer)
            return answerer.total

        total, *others = parallel_map(work, self._answerers[: len(shards)], len(self._answerers))
        for other in others:
            total += other
        return total

"""Where boosting on all rows keeps them: on this machine's disk, or on a cluster's workers.

A backend's `loaders` each give one part of the encoded rows. Its `fit` fits an estimator to them,
and returns the number of rows.
"""

import math
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from classwise.classifiers.trees.boosting import parts as boosting
from classwise.compare.all_rows.parts import PartMaker
from classwise.compare.trials.journal import discard_shards
from classwise.compare.trials.problem import Problem
from classwise.dataset.sampling import Sample
from classwise.errors import InputError
from classwise.io.pieces import Piece, parquet_pieces
from classwise.io.several import files_or_table
from classwise.runtime.memory import release_freed
from classwise.workflow.folder import TRIALS
from classwise.workflow.load import read_again
from classwise.workflow.options import TrainOptions

if TYPE_CHECKING:
    from classwise.runtime.cluster import Cluster

Loader = Callable[[], boosting.Part]
Report = Callable[[boosting.Progress], None]

_MIN_PIECE_ROWS = 250_000
# Every part's histograms are added up apart, so a part is several batches if there is room.
_PART_ROWS, _PART_CELL_BYTES = 260_000, 16


@dataclass(frozen=True, eq=False)
class DiskBackend:
    """Reads the source here, and keeps in files what memory cannot hold."""

    options: TrainOptions
    sample: Sample
    description = "from disk"

    def loaders(self, make: PartMaker) -> list[Loader]:
        batches = read_again(self.options, self.sample)  # The fit calls each loader once, in order.
        affordable = self.options.memory.for_batch // (_PART_CELL_BYTES * make.encoder.n_features)
        batches_per_part = max(1, min(affordable, _PART_ROWS) // self.sample.batch_rows)
        n_parts = math.ceil(self.sample.n_rows / (batches_per_part * self.sample.batch_rows))
        return [lambda: make(islice(batches, batches_per_part))] * n_parts

    def fit(
        self, estimator: Any, loaders: list[Loader], binned: Any, n_classes: int, report: Report
    ) -> int:
        counts = []

        def load_and_count(load: Loader) -> boosting.Part:
            part = load()
            counts.append(len(part.y))
            return part

        folder, memory = self._room(estimator, binned.shape[1], n_classes)
        counting = [partial(load_and_count, load) for load in loaders]
        boosting.fit_parts(
            estimator,
            counting,
            binned,
            n_classes=n_classes,
            progress=report,
            folder=folder,
            memory=memory,
        )
        return sum(counts)

    def _room(self, estimator: Any, n_features: int, n_classes: int) -> tuple[Path, int]:
        """Return the folder for the fit's files and the memory for the fit, if there is enough."""
        folder, budget = Path(tempfile.gettempdir()), self.options.memory
        if self.options.out is not None:
            folder = self.options.out / TRIALS
            discard_shards(folder)
        needed = boosting.disk_bytes(estimator, self.sample.n_rows, n_features, n_classes)
        if needed > (free := shutil.disk_usage(folder).free):
            raise InputError(
                f"it needs {needed / 1e9:.3g} GB of disk in {folder}, which has {free / 1e9:.3g} "
                "GB free. Make room, or give --out a folder on another disk."
            )
        release_freed()
        memory = budget.free() - budget.for_batch - self.sample.reading_bytes
        if memory < (least := boosting.least_memory(estimator, n_features, n_classes)):
            raise InputError(f"it needs {budget.raised_by(least - memory)}.")
        return folder, memory


@dataclass(frozen=True, eq=False)
class ClusterBackend:
    """Has each worker read its own `pieces` of the source."""

    cluster: "Cluster"
    pieces: list[Piece]
    sample: Sample
    description = "on the workers"

    def loaders(self, make: PartMaker) -> list[Loader]:
        return [partial(_load_piece, make, piece, self.sample.batch_rows) for piece in self.pieces]

    def fit(
        self, estimator: Any, loaders: list[Loader], binned: Any, n_classes: int, report: Report
    ) -> int:
        counted = self.cluster.map(_count_rows, loaders, 2 * self.cluster.n_threads)
        n_rows = sum(count for _, count in counted)
        client = self.cluster.client
        boosting.fit_parts(
            estimator, loaders, binned, n_classes=n_classes, progress=report, client=client
        )
        return n_rows


Backend = DiskBackend | ClusterBackend


def shared_pieces(cluster: "Cluster", data: Any) -> list[Piece]:
    """Return the data's Parquet pieces, or none unless every worker would read them as we do."""
    pieces = parquet_pieces(files_or_table(data), _MIN_PIECE_ROWS)
    look = partial(_version_and_sizes, sorted({piece.path for piece in pieces}))
    if pieces and all(seen == look() for seen in cluster.client.run(look).values()):
        return pieces
    return []


def _version_and_sizes(paths: list[Path]) -> tuple[str, list[int | None]]:
    return pl.__version__, [path.stat().st_size if path.is_file() else None for path in paths]


def _load_piece(make: PartMaker, piece: Piece, batch_rows: int) -> boosting.Part:
    return make(piece.batches(batch_rows))


def _count_rows(_: Problem, load: Loader) -> int:
    return len(load().y)

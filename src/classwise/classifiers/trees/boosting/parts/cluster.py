"""The parts of a fit, spread over a store on each Dask worker.

A shard's state follows from its rows and the batches that it has answered. So when a worker is
lost, others load its parts again, and replay those batches without building their histograms.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from classwise.classifiers.trees.boosting.parts.batch import Batch
from classwise.classifiers.trees.boosting.parts.part import Coding, Part, PartTotals
from classwise.classifiers.trees.boosting.parts.store import ShardStore, Start
from classwise.errors import InputError
from classwise.runtime.actors import Actors, NoAnswerError, WorkerResources
from classwise.runtime.cluster import WorkerLostError, connect
from classwise.runtime.pool import n_threads, thread_budget

# Dask pauses a worker at 80% of its limit, which two fits and their input should stay under.
_SHARE_OF_MEMORY = 0.3
_MAX_LOSSES, _RETRY_SECONDS, _PATIENCE_SECONDS = 4, 0.2, 120


class HeldPart(NamedTuple):
    """A part that is made from data on the cluster, as `load(*results of futures)`."""

    load: Callable[..., Part]
    futures: Sequence[Any] = ()  # It goes to the worker that has the first, if that has room.
    n_rows: int = 1  # or any measure of its size


class WorkerStores:
    """The `Stores` of a fit on a cluster. `n_jobs` is the threads of a worker, by default all."""

    def __init__(
        self, client: Any, parts: Sequence[Any], n_jobs: int | None, coding: Coding
    ) -> None:
        self._client, self._cleanup = client, ExitStack()
        self._parts = [part if isinstance(part, HeldPart) else HeldPart(part) for part in parts]
        self._actors = Actors(client, partial(_new_store, coding, n_jobs))
        self._holders: dict[int, str] = {}  # of each part that is loaded, or is being
        self._addresses: list[str] = []
        self._loading: dict[int, Any] = {}
        self._totals: dict[int, PartTotals] = {}
        self._start: Start | None = None
        self._history: list[Batch] = []
        self._is_whole = False

    def load(self, report: Callable[[int], None]) -> list[PartTotals]:
        self._report = report
        self._cleanup.enter_context(connect(self._client))
        self._retry(lambda: None)
        return [self._totals[index] for index in range(len(self._parts))]

    def start(self, start: Start) -> None:
        self._start = start
        self._retry(self._start_new_shards)

    def ask(self, batch: Batch) -> np.ndarray:
        question = partial(ShardStore.answer, number=len(self._history), batch=batch)
        total = self._retry(lambda: self._actors.add_up(self._addresses, question))
        self._history.append(batch)
        return total

    def close(self) -> None:
        with self._cleanup:
            self._actors.close()

    def _retry(self, action: Callable[[], Any]) -> Any:
        """Return what `action` does once all parts are in place, whichever workers are lost."""
        losses, silent_since = Counter[int](), None
        while True:
            try:
                if not self._is_whole:
                    if lost_workers := self._actors.refresh():
                        losses.update(self._forget_parts_of(lost_workers))
                        silent_since = None
                    if max(losses.values(), default=0) > _MAX_LOSSES:
                        raise WorkerLostError(
                            "Every worker that takes some of the rows is lost. Give the workers "
                            "more memory, or use smaller parts."
                        )
                    self._load_missing_parts()
                    self._is_whole = True
                return action()
            except NoAnswerError as error:
                self._is_whole, silent_since = False, silent_since or time.monotonic()
                if time.monotonic() > silent_since + _PATIENCE_SECONDS:
                    raise InputError(
                        f"A worker is in the cluster, but cannot be reached ({error}). Workers "
                        "must be able to connect to each other."
                    ) from error
                time.sleep(_RETRY_SECONDS)  # The scheduler may not have noticed yet.

    def _forget_parts_of(self, lost_workers: set[str]) -> list[int]:
        lost = [index for index, holder in self._holders.items() if holder in lost_workers]
        for index in lost:
            del self._holders[index]
            if index in self._loading:
                self._loading.pop(index).release()
        return lost

    def _load_missing_parts(self) -> None:
        chosen = self._choose_holders()
        n_parts = Counter((self._holders | chosen).values())
        for index, address in chosen.items():
            part = self._parts[index]
            add = partial(_add_part, index, n_parts[address], part.load)
            self._loading[index] = self._actors.submit(address, add, *part.futures)
            self._holders[index] = address
        for index, totals in self._actors.results(self._loading):
            if index not in self._totals:
                self._totals[index] = totals
                self._report(len(self._totals))
            elif totals.checksum != self._totals[index].checksum:
                raise InputError(
                    "A worker was lost, and its rows came out differently when they were computed "
                    "again. Give random steps a seed, or write the rows to files first."
                )
        holders = {self._holders[index] for index, part in self._totals.items() if part.n_rows}
        self._addresses = sorted(holders)
        self._start_new_shards()

    def _start_new_shards(self) -> None:
        if self._start:
            start = partial(ShardStore.start, start=self._start, history=self._history)
            self._actors.add_up(self._addresses, start)

    def _choose_holders(self) -> dict[int, str]:
        """Leave each missing part where its data is, as far as the threads get equal shares."""
        threads, sizes = self._actors.threads, [part.n_rows for part in self._parts]
        share, rows = sum(sizes) / sum(threads.values()), Counter[str]()
        for index, address in self._holders.items():
            rows[address] += sizes[index]
        missing = sorted(set(range(len(sizes))) - self._holders.keys(), key=lambda i: -sizes[i])
        data = {i: self._parts[i].futures[0] for i in missing if self._parts[i].futures}
        places, chosen = self._client.who_has(list(data.values())) if data else {}, {}

        def fullness(address: str, index: int) -> float:
            return (rows[address] + sizes[index] / 2) / threads[address]

        for index in data:
            near = [address for address in places.get(data[index].key, ()) if address in threads]
            if near and fullness(address := min(near, key=rows.__getitem__), index) < share:
                chosen[index] = address
                rows[address] += sizes[index]
        for index in missing:
            if index not in chosen:
                chosen[index] = min(threads, key=partial(fullness, index=index))
                rows[chosen[index]] += sizes[index]
        return dict(sorted(chosen.items()))


def _new_store(coding: Coding, n_jobs: int | None, worker: WorkerResources) -> ShardStore:
    with thread_budget(worker.n_threads):
        threads = n_threads(n_jobs)
    return ShardStore(coding, threads, _SHARE_OF_MEMORY * worker.memory, worker.folder)


def _add_part(
    index: int, n_parts: int, load: Callable[..., Part], store: ShardStore, *data: Any
) -> PartTotals:
    return store.add(index, partial(load, *data), n_parts)

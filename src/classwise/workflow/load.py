"""Reading the training data within the memory limit.

Data that does not fit is compared on a stratified sample, and the families that learn
incrementally see the remaining rows in a second pass. Neither pass counts against the time limit.
"""

from collections.abc import Iterator
from dataclasses import replace

from classwise.compare.budget import Deadline
from classwise.compare.search.portfolio import Portfolio
from classwise.compare.search.streaming import incremental, stream, why_not_streamed
from classwise.compare.trials.trial import Candidate
from classwise.dataset.dataset import Dataset, build_dataset
from classwise.dataset.dependence.runs import Runs
from classwise.dataset.sampling import Sample, read_or_sample
from classwise.dataset.spill import rows_left_out, spill
from classwise.io.raw import RawTable
from classwise.io.several import files_or_table
from classwise.io.table import read_chunks
from classwise.runtime.progress import Progress
from classwise.runtime.stopping import clock
from classwise.workflow.options import TrainOptions
from classwise.workflow.prepare import Prepared

_BATCH_ROWS = 100_000
_NOT_STREAMED = "No model learned from the rows outside the sample, since {}."


def load_dataset(
    options: TrainOptions, deadline: Deadline, progress: Progress
) -> tuple[Dataset, Sample | None]:
    """Return the dataset, and which rows it holds if it is only a sample."""
    progress("Reading", 0, 0)
    start = clock()
    raw, sample = read_or_sample(_read(options), options.columns, options.memory, progress)
    if sample is None:
        return build_dataset(raw, options.columns), None
    deadline.exclude(clock() - start)
    return sample.locate(build_dataset(raw, options.columns), options.memory), sample


def _read(options: TrainOptions) -> Iterator[RawTable]:
    target = options.columns.target or ()
    expected = [target] if isinstance(target, str) else target
    return read_chunks(files_or_table(options.data), options.reading, expected, _BATCH_ROWS)


def stream_remaining_rows(
    prepared: Prepared, options: TrainOptions, deadline: Deadline, progress: Progress
) -> tuple[list[Candidate], list[str]]:
    """Return the candidates that have learned from the rows outside the sample, and notes."""
    problem, dataset, sample = prepared.problem, prepared.dataset, prepared.sample
    if sample is None or not (candidates := incremental(Portfolio(problem, options.compare).quick)):
        return [], []
    if why := why_not_streamed(problem, prepared.repeats_test):
        return [], [_NOT_STREAMED.format(why)]
    start = clock()
    runs = Runs(sample)
    remaining = rows_left_out(
        runs.gather(_read(options)), sample, replace(dataset, schema=prepared.schema), progress
    )
    with spill(remaining, sample, options.out) as spilled:
        if not spilled.n_rows:
            return [], []
        if runs.are_dependent(options.columns):
            deadline.exclude(clock() - start)
            return [], [
                _NOT_STREAMED.format("they are like their neighbours among the scored rows")
            ]
        chunks = (
            (prepared.extractor.extract(frame), y, weights)
            for frame, y, weights in spilled.chunks(problem.seed)
        )
        streamed, failures = stream(candidates, problem, chunks, spilled.n_rows, progress)
    deadline.exclude(clock() - start)
    notes = [f"Streaming failed for {family}: {why}" for family, why in failures.items()]
    if streamed:
        notes.append(
            f"All {spilled.n_rows + len(problem.y):,} labelled rows were streamed through "
            f"{', '.join(one.family for one in streamed)}. A model whose name gives no number of "
            "rows learned from the whole sample."
        )
    return streamed, notes

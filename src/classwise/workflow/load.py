"""Reading the training data within the memory limit.

Of data that does not fit, one pass keeps a stratified sample. It is outside the time limit.
"""

from collections.abc import Iterator

from classwise.compare.budget import Deadline
from classwise.dataset.capacity import Capacity
from classwise.dataset.dataset import Dataset, build_dataset
from classwise.dataset.sampling import Sample, read_or_sample
from classwise.errors import InputError
from classwise.io.raw import RawTable
from classwise.io.reading_memory import bytes_to_read
from classwise.io.several import files_or_table
from classwise.io.table import read_batches, read_chunks
from classwise.runtime.memory import release_freed
from classwise.runtime.progress import Progress
from classwise.runtime.stopping import clock
from classwise.workflow.options import TrainOptions

_BATCH_ROWS = 100_000
_PRETRAINED_BYTES = 500_000_000  # ONNX Runtime, a small encoder, and a batch in it.


def load_dataset(
    options: TrainOptions, deadline: Deadline, progress: Progress
) -> tuple[Dataset, Sample | None]:
    """Return the dataset, and which rows it holds if it is only a sample."""
    progress("Reading", 0, 0)
    start, source, budget = clock(), files_or_table(options.data), options.memory
    reading = bytes_to_read(source, options.reading) + (_PRETRAINED_BYTES if options.embed else 0)
    if options.test is not None:
        reading += bytes_to_read(options.test, options.reading, whole=True)
    if reading > budget.room:
        # As much again as the lowest limit leaves for rows, since their shape is not known yet.
        enough = budget.raised_by(1.1 * reading + 1e8 - budget.room)
        raise InputError(
            f"Reading the data would take more than the memory limit of {budget}. Give {enough}, "
            "or save it as CSV or Parquet in small row groups, which are read a part at a time. "
            "--test is always read whole."
        )
    chunks = read_chunks(source, options.reading, _targets(options), _BATCH_ROWS)
    capacity = Capacity(options.columns, budget, reading)
    raw, sample = read_or_sample(chunks, options.columns, capacity, progress)
    if sample is None:
        return build_dataset(raw, options.columns), None
    deadline.exclude(clock() - start)
    release_freed()
    return sample.locate(build_dataset(raw, options.columns), budget), sample


def _targets(options: TrainOptions) -> list[str]:
    target = options.columns.target or ()
    return [target] if isinstance(target, str) else list(target)


def read_again(options: TrainOptions, sample: Sample) -> Iterator[tuple[int, RawTable]]:
    """Yield the source in batches of `sample.batch_rows`, each after its first row's position."""
    source, start = files_or_table(options.data), 0
    for raw in read_batches(source, options.reading, _targets(options), sample.batch_rows):
        if raw.frame.height != min(sample.batch_rows, sample.n_rows - start):
            break
        yield start, raw
        start += raw.frame.height
    else:
        if start == sample.n_rows:
            return
    raise InputError(
        f"{raw.name} no longer has {sample.n_rows:,} rows. Leave it as it is until the run ends."
    )

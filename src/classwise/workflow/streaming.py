"""Streaming the rows outside a sample through the families that learn incrementally.

It comes before the search, and is outside the time limit.
"""

from collections.abc import Iterator

from classwise.compare.budget import Deadline
from classwise.compare.memory.gate import MemoryGate
from classwise.compare.search.portfolio import Portfolio
from classwise.compare.search.streaming import incremental, stream, why_not_streamed
from classwise.compare.trials.trial import Candidate
from classwise.dataset.sampling import Sample
from classwise.dataset.source_rows import Exclusion, LabelledRows
from classwise.dataset.spill import spill
from classwise.messages import list_some
from classwise.runtime.progress import Progress
from classwise.runtime.stopping import clock
from classwise.workflow.load import read_again
from classwise.workflow.options import TrainOptions
from classwise.workflow.prepare import Prepared


def stream_remaining_rows(
    prepared: Prepared,
    options: TrainOptions,
    gate: MemoryGate,
    deadline: Deadline,
    progress: Progress,
) -> tuple[list[Candidate], list[str]]:
    """Return the candidates that have learned from the rows outside the sample, and notes."""
    problem, sample = prepared.problem, prepared.sample
    if sample is None or options.sample_only:
        return [], []
    if not (candidates := incremental(Portfolio(problem, options.compare).quick)):
        return [], []
    families = list_some([candidate.family for candidate in candidates])
    not_streamed = f"The rows outside the sample were not streamed through {families}, since {{}}."
    why = why_not_streamed(problem)
    if not why and sample.has_alike_neighbours:
        why = "they are like their neighbours among the scored rows"
    if not why and not gate.has_room_to_stream(candidates, sample.reading_bytes):
        why = "that needs a higher --memory-limit"
    if why:
        return [], [not_streamed.format(why)]
    start = clock()
    try:
        with spill(
            _rows_left_out(prepared, sample, options, progress), sample, options.out
        ) as disk:
            if not (n_rows := disk.n_rows):
                return [], []
            chunks = (
                (prepared.extractor.extract(frame), y, weights)
                for frame, y, weights in disk.chunks(problem.seed)
            )
            streamed, failures = stream(candidates, problem, chunks, n_rows, progress)
    except OSError as error:
        return [], [not_streamed.format(f"they could not be put on disk ({error.strerror})")]
    finally:
        deadline.exclude(clock() - start)
    notes = [f"Streaming failed for {family}: {why}" for family, why in failures.items()]
    if streamed:
        notes.append(
            f"All {n_rows + len(problem.y):,} labelled rows were streamed through "
            f"{', '.join(one.family for one in streamed)}. A model whose name gives no number of "
            "rows learned from the whole sample."
        )
    return streamed, notes


def _rows_left_out(
    prepared: Prepared, sample: Sample, options: TrainOptions, progress: Progress
) -> Iterator[LabelledRows]:
    parser, exclusion = prepared.row_parser(), Exclusion(sample.rows)
    for start, raw in read_again(options, sample):
        progress("Shuffling the other rows", start, sample.n_rows)
        if rows := parser.parse(raw, start, exclusion):
            yield rows

"""One training run: load, prepare, search, finish."""

from contextlib import ExitStack

from classwise.compare.budget import Deadline
from classwise.compare.comparison import search_models
from classwise.compare.trials.trial import Executor, run_on_threads
from classwise.runtime.pool import serial_blas, thread_budget
from classwise.runtime.progress import Progress
from classwise.workflow.finish import finish
from classwise.workflow.load import load_dataset, stream_remaining_rows
from classwise.workflow.options import TrainOptions
from classwise.workflow.prepare import prepare
from classwise.workflow.result import TrainResult
from classwise.workflow.resume import keeping_trials, open_journal


def run_training(options: TrainOptions, progress: Progress) -> TrainResult:
    """Compare the models, build the best, and write the run's folder if it has one."""
    deadline = Deadline(options.compare.budget)
    with thread_budget(options.jobs), serial_blas(), ExitStack() as stack:
        if options.out is not None:
            stack.enter_context(keeping_trials(options.out))
        cluster = None
        if options.cluster is not None:
            from classwise.runtime.cluster import connect

            progress("Reaching the cluster", 0, 0)
            cluster = stack.enter_context(connect(options.cluster))

        dataset, sample = load_dataset(options, deadline, progress)
        prepared = prepare(dataset, sample, options, progress)
        del dataset  # Frees its memory, if `prepared` holds a filtered copy.

        execute: Executor = run_on_threads
        lookahead = 0
        if cluster is not None:
            from classwise.compare.trials.remote import ClusterExecutor

            execute = ClusterExecutor(cluster, prepared.problem)
            lookahead = cluster.n_threads // 2 + 2  # Enough candidates to keep the workers busy.
        journal = open_journal(prepared, options, execute)

        streamed, notes = stream_remaining_rows(prepared, options, deadline, progress)
        n_test_rows = 0 if prepared.test is None else prepared.test.frame.height
        search = search_models(
            prepared.problem,
            options.compare,
            strong=prepared.dataset.strong,
            end=deadline.search_end(prepared.problem, n_test_rows, options.out is not None),
            progress=progress,
            execute=journal or execute,
            lookahead=lookahead,
            streamed=streamed,
        )
        return finish(search, prepared, options, deadline, journal, notes, progress)
